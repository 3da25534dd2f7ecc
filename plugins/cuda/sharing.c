#include "sharing.h"

#include "physical.h"
#include "support/math.h"

#include <fcntl.h>
#include <unistd.h>

enum { DATA_VERSION = 1 };

/* The start of devbuf_external_memory.data. An ordinal would not do, since each process numbers the GPUs itself. */
typedef struct shared_data {
    uint8_t version;
    uint8_t uuid[16];
} shared_data;

static uint64_t mapped_size(const cuda_device *device, uint64_t size)
{
    return dvb_round_up(size, device->gpu.page_size);
}

static CUresult map(const cuda_device *device, const cuda_physical *physical, const devbuf_external_memory *wanted,
                    CUdeviceptr *address)
{
    const cuda_driver *cu = device->cu;
    CUresult result =
        cu->MemAddressReserve(address, physical->size, dvb_max(wanted->alignment, device->gpu.page_size), 0, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = cuda_physical_map(device, physical, *address);
    if (result == CUDA_SUCCESS) {
        const CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->gpu.ordinal},
                                        .flags = wanted->is_read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                                                      : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        result = cu->MemSetAccess(*address, physical->size, &access, 1);
        if (result != CUDA_SUCCESS)
            cuda_physical_unmap(device, physical, *address);
    }
    if (result != CUDA_SUCCESS)
        cu->MemAddressFree(*address, physical->size);
    return result;
}

/* Takes over the handle. The mapping keeps the memory alive, so the handle is released whatever happens. */
static CUresult fill(cuda_memory *memory, cuda_device *device, const cuda_physical *physical,
                     const devbuf_external_memory *wanted)
{
    CUdeviceptr address = 0;
    const CUresult result = map(device, physical, wanted, &address);
    cuda_physical_release(device, physical);
    if (result == CUDA_SUCCESS)
        *memory = (cuda_memory){
            .env = memory->env, .device = device, .kind = CUDA_SHARED, .address = address, .size = wanted->size};
    return result;
}

static devbuf_status check_call(const cuda_memory *memory, const devbuf_device *owner, uint64_t size)
{
    const devbuf_status status = cuda_check_fillable(memory, owner, size);
    if (status == DEVBUF_OK && !((const cuda_device *)devbuf_backend_state(owner))->gpu.can_export)
        return devbuf_backend_fail(owner, DEVBUF_ERR_UNSUPPORTED, "this GPU cannot share memory by descriptor");
    return status;
}

static CUresult create_and_export(cuda_memory *memory, cuda_device *device, devbuf_external_memory *external)
{
    if (external->size > device->gpu.total_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    cuda_physical physical;
    CUresult result = cuda_physical_create_exportable(device, mapped_size(device, external->size), &physical);
    if (result != CUDA_SUCCESS)
        return result;
    int fd = -1;
    result = device->cu->MemExportToShareableHandle(&fd, physical.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (result != CUDA_SUCCESS) {
        cuda_physical_release(device, &physical);
        return result;
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC); /* the driver does not promise it */
    result = fill(memory, device, &physical, external);
    if (result == CUDA_SUCCESS)
        external->fd = fd;
    else
        close(fd);
    return result;
}

static devbuf_status alloc(void *obj, const devbuf_device *owner, devbuf_external_memory *external)
{
    devbuf_status status = check_call(obj, owner, external->size);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    shared_data data = {.version = DATA_VERSION};
    memcpy(data.uuid, device->gpu.uuid, sizeof data.uuid);
    memcpy(external->data, &data, sizeof data);

    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = create_and_export(obj, device, external);
    status = cuda_allocation_status(device, result, "allocate shareable memory");
    cuda_leave(&scope);
    return status;
}

static devbuf_status check_data(const cuda_device *device, const devbuf_external_memory *external)
{
    shared_data data;
    memcpy(&data, external->data, sizeof data);
    if (data.version != DATA_VERSION)
        return devbuf_backend_fail(device->cu->env, DEVBUF_ERR_VERSION,
                                   "the exporter's CUDA backend describes memory in version %u, and this one in %d",
                                   data.version, DATA_VERSION);
    if (memcmp(data.uuid, device->gpu.uuid, sizeof data.uuid) != 0)
        return devbuf_backend_fail(device->cu->env, DEVBUF_ERR_UNSUPPORTED,
                                   "the memory is on another GPU; import it on that one, and copy from there");
    return DEVBUF_OK;
}

static devbuf_status import(void *obj, const devbuf_device *owner, const devbuf_external_memory *external)
{
    devbuf_status status = check_call(obj, owner, external->size);
    if (status == DEVBUF_OK)
        status = check_data(devbuf_backend_state(owner), external);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    const cuda_driver *cu = device->cu;
    cuda_physical physical = {.size = mapped_size(device, external->size)};
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, cu, device->context);
    if (result == CUDA_SUCCESS)
        result = cu->MemImportFromShareableHandle(&physical.handle, (void *)(intptr_t)external->fd,
                                                  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result == CUDA_SUCCESS)
        result = fill(obj, device, &physical, external);
    cuda_leave(&scope);
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE)
        return devbuf_backend_fail(owner, DEVBUF_ERR_FORMAT,
                                   "the descriptor is of the wrong kind or size for its description (%s)",
                                   cuda_name(cu, result).text);
    return cuda_status(cu, result, "import memory");
}

CUresult cuda_shared_free(const cuda_memory *memory)
{
    const cuda_driver *cu = memory->device->cu;
    const uint64_t size = mapped_size(memory->device, memory->size);
    const CUresult result = cu->MemUnmap(memory->address, size);
    return result == CUDA_SUCCESS ? cu->MemAddressFree(memory->address, size) : result;
}

const devbuf_share_ops cuda_share_ops = {.struct_size = sizeof cuda_share_ops, .alloc = alloc, .import = import};
