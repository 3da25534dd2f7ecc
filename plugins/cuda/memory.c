#include "memory.h"

#include "range.h"
#include "sharing.h"

#include <inttypes.h>
#include <stdlib.h>

/* What the driver knows of an address; all zero if it knows nothing. */
typedef struct pointer_facts {
    unsigned type, managed;
    int ordinal;
    CUdeviceptr start;
    size_t size;
} pointer_facts;

/* Tells whether the byte at `address` is pinned and, if so, which allocation it is in. */
static bool find_pinned(const cuda_driver *cu, uintptr_t address, unsigned long long *allocation_id,
                        CUdeviceptr *device_address)
{
    unsigned type = 0;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                   CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *values[] = {&type, allocation_id, device_address};
    return cu->PointerGetAttributes(sizeof names / sizeof *names, names, values, address) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_HOST;
}

cuda_host_bytes cuda_query_host_bytes(const cuda_driver *cu, const void *memory, uint64_t size)
{
    unsigned long long first_id = 0, last_id = 0;
    CUdeviceptr first = 0, last = 0;
    bool is_pinned = find_pinned(cu, (uintptr_t)memory, &first_id, &first) &&
                     find_pinned(cu, (uintptr_t)memory + size - 1, &last_id, &last) && first_id == last_id;
    return (cuda_host_bytes){.is_pinned = is_pinned, .address = is_pinned ? first : 0};
}

static bool is_pageable(const devbuf_device *owner, const void *memory, uint64_t size)
{
    const cuda_device *device = devbuf_backend_state(owner);
    cuda_scope scope;
    bool is_pinned = cuda_enter(&scope, device->cu, device->context) == CUDA_SUCCESS &&
                     cuda_query_host_bytes(device->cu, memory, size).is_pinned;
    cuda_leave(&scope);
    return !is_pinned;
}

void *cuda_create(devbuf_env *env)
{
    cuda_memory *memory = calloc(1, sizeof *memory);
    if (memory)
        memory->env = env;
    return memory;
}

devbuf_status cuda_destroy(devbuf_env *env, void *obj)
{
    (void)env;
    devbuf_status status = cuda_free(obj);
    free(obj);
    return status;
}

devbuf_status cuda_check_fillable(const cuda_memory *memory, const devbuf_device *owner, uint64_t size)
{
    if (!memory || !owner)
        return DEVBUF_ERR_INVALID;
    if (memory->kind != CUDA_EMPTY)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the object already has memory; free it first");
    if (size == 0)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the size is 0");
    return DEVBUF_OK;
}

static void fill(cuda_memory *memory, cuda_device *device, cuda_memory_kind kind, CUdeviceptr address, uint64_t size)
{
    *memory = (cuda_memory){.env = memory->env, .device = device, .kind = kind, .address = address, .size = size};
}

devbuf_status cuda_malloc(void *obj, const devbuf_device *owner, uint64_t size)
{
    devbuf_status status = cuda_check_fillable(obj, owner, size);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    CUdeviceptr address = 0;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = size > device->gpu.total_bytes ? CUDA_ERROR_OUT_OF_MEMORY : device->cu->MemAlloc(&address, size);
    status = cuda_allocation_status(device, result, "allocate");

    /* Every driver gives this alignment, but none promises it. */
    if (status == DEVBUF_OK && address % CUDA_ALIGNMENT) {
        device->cu->MemFree(address);
        status = devbuf_backend_fail(owner, DEVBUF_ERR_DRIVER, "the driver gave memory not aligned to %d bytes",
                                     CUDA_ALIGNMENT);
    }
    cuda_leave(&scope);
    if (status == DEVBUF_OK)
        fill(obj, device, CUDA_ALLOCATED, address, size);
    return status;
}

static CUresult free_in_driver(const cuda_memory *memory)
{
    const cuda_driver *cu = memory->device->cu;
    switch (memory->kind) {
    case CUDA_ALLOCATED:
        return cu->MemFree(memory->address);
    case CUDA_RANGE:
        return cuda_range_free(memory);
    case CUDA_SHARED:
        return cuda_shared_free(memory);
    case CUDA_HOST_ALLOCATED:
        return cu->MemFreeHost(memory->host);
    case CUDA_HOST_REGISTERED:
        return cu->MemHostUnregister(memory->host);
    default:
        return CUDA_SUCCESS;
    }
}

devbuf_status cuda_free(void *obj)
{
    cuda_memory *memory = obj;
    if (!memory || memory->kind == CUDA_EMPTY)
        return DEVBUF_OK;
    const cuda_driver *cu = memory->device->cu;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, cu, memory->device->context);
    if (result == CUDA_SUCCESS)
        result = free_in_driver(memory);
    cuda_leave(&scope);
    cuda_range_delete(memory->range);
    fill(memory, NULL, CUDA_EMPTY, 0, 0);

    /* A lost context's memory goes with the context. */
    return cuda_is_fatal(result) ? DEVBUF_OK : cuda_status(cu, result, "free memory");
}

static devbuf_status describe(void *obj, devbuf_memory_info *info)
{
    const cuda_memory *memory = obj;
    info->host = memory->host;
    info->host_flags = memory->host_flags;
    if (!memory->host || (memory->host_flags & DEVBUF_HOST_MAPPED)) {
        info->native_kind = DEVBUF_NATIVE_CUDA;
        info->native_handle = memory->address;
    }
    return DEVBUF_OK;
}

static CUresult ask_about(const cuda_device *device, CUdeviceptr address, pointer_facts *facts)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&facts->type, &facts->managed, &facts->ordinal, &facts->start, &facts->size};
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = device->cu->PointerGetAttributes(sizeof names / sizeof *names, names, values, address);
    cuda_leave(&scope);
    return result;
}

static devbuf_status wrap(void *obj, const devbuf_device *owner, const devbuf_native *native, uint64_t size)
{
    devbuf_status status = cuda_check_fillable(obj, owner, size);
    if (status != DEVBUF_OK)
        return status;
    if (native->kind != DEVBUF_NATIVE_CUDA)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the handle is not a CUdeviceptr");
    cuda_device *device = devbuf_backend_state(owner);
    uint64_t address = native->handle + native->offset;
    pointer_facts facts = {0};
    status = cuda_status(device->cu, ask_about(device, address, &facts), "look up the address");
    if (status != DEVBUF_OK)
        return status;

    if (address < native->handle || (facts.type != CU_MEMORYTYPE_DEVICE && !facts.managed))
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "0x%" PRIx64 " is not device memory", address);
    if (!facts.managed && facts.ordinal != device->gpu.ordinal)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "0x%" PRIx64 " is memory of device %d", address,
                                   facts.ordinal);
    if (!devbuf_range_fits(address - facts.start, size, facts.size))
        return devbuf_backend_fail(owner, DEVBUF_ERR_RANGE, "the allocation ends %" PRIu64 " bytes after 0x%" PRIx64,
                                   (uint64_t)(facts.start + facts.size - address), address);
    fill(obj, device, CUDA_WRAPPED, address, size);
    return DEVBUF_OK;
}

/* A driver accepts DEVICEMAP even where it cannot map the memory, so MAPPED is granted only if it gives an address.
 * The address is kept in any case, because a batch of copies needs it. Needs a scope. */
static void fill_host(cuda_memory *memory, cuda_device *device, cuda_memory_kind kind, void *host, uint64_t size,
                      uint32_t flags)
{
    CUdeviceptr address = 0;
    if (device->cu->MemHostGetDevicePointer(&address, host, 0) != CUDA_SUCCESS) {
        address = 0;
        flags &= ~(uint32_t)DEVBUF_HOST_MAPPED;
    }
    fill(memory, device, kind, address, size);
    memory->host = host;
    memory->host_flags = flags | DEVBUF_HOST_PINNED;
}

/* Here and below, memory is always pinned as portable. That costs nothing, and any device may be asked to copy it. */
static devbuf_status alloc_host(void *obj, const devbuf_device *owner, uint64_t size, uint32_t flags)
{
    devbuf_status status = cuda_check_fillable(obj, owner, size);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    flags &= DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED | DEVBUF_HOST_WRITE_COMBINED;
    unsigned driver_flags = CU_MEMHOSTALLOC_PORTABLE | (flags & DEVBUF_HOST_MAPPED ? CU_MEMHOSTALLOC_DEVICEMAP : 0) |
                            (flags & DEVBUF_HOST_WRITE_COMBINED ? CU_MEMHOSTALLOC_WRITECOMBINED : 0);
    void *host = NULL;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = size > PTRDIFF_MAX ? CUDA_ERROR_OUT_OF_MEMORY : device->cu->MemHostAlloc(&host, size, driver_flags);
    if (result == CUDA_SUCCESS)
        fill_host(obj, device, CUDA_HOST_ALLOCATED, host, size, flags);
    cuda_leave(&scope);
    return cuda_status(device->cu, result, "allocate pinned memory");
}

static devbuf_status registration_status(const cuda_driver *cu, CUresult result)
{
    switch (result) {
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_EXISTS, "some of these bytes are already pinned (%s)",
                                   cuda_name(cu, result).text);
    /* File mappings, read-only pages and more than the system will lock: all can still be copied unpinned. */
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NOT_PERMITTED:
    case CUDA_ERROR_OPERATING_SYSTEM:
    case CUDA_ERROR_OUT_OF_MEMORY:
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNSUPPORTED, "the driver cannot pin these bytes (%s)",
                                   cuda_name(cu, result).text);
    default:
        return cuda_status(cu, result, "register host memory");
    }
}

static devbuf_status register_host(void *obj, const devbuf_device *owner, void *host, uint64_t size, uint32_t flags)
{
    devbuf_status status = cuda_check_fillable(obj, owner, size);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    flags &= DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED | DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_IO_MEMORY;
    bool read_only = (flags & DEVBUF_HOST_READ_ONLY) && device->gpu.can_register_read_only;
    unsigned driver_flags = CU_MEMHOSTREGISTER_PORTABLE |
                            (flags & DEVBUF_HOST_MAPPED ? CU_MEMHOSTREGISTER_DEVICEMAP : 0) |
                            (flags & DEVBUF_HOST_IO_MEMORY ? CU_MEMHOSTREGISTER_IOMEMORY : 0) |
                            (read_only ? CU_MEMHOSTREGISTER_READ_ONLY : 0);
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result =
            device->gpu.can_register ? device->cu->MemHostRegister(host, size, driver_flags) : CUDA_ERROR_NOT_SUPPORTED;
    if (result == CUDA_SUCCESS)
        fill_host(obj, device, CUDA_HOST_REGISTERED, host, size, flags);
    /* For memory from cuMemHostAlloc, the driver reports a bad argument and not that it is already pinned. */
    if (result == CUDA_ERROR_INVALID_VALUE && cuda_query_host_bytes(device->cu, host, 1).is_pinned)
        result = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    cuda_leave(&scope);
    return registration_status(device->cu, result);
}

const devbuf_memory_ops cuda_memory_ops = {
    .struct_size = sizeof cuda_memory_ops,
    .describe = describe,
    .wrap = wrap,
    .alloc_host = alloc_host,
    .register_host = register_host,
    .is_pageable = is_pageable,
};
