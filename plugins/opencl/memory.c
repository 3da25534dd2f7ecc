#include "memory.h"

#include "destructor_wait.h"
#include "errors.h"
#include "support/units.h"
#include "svm.h"

#include <stdlib.h>

/* How long the release of registered memory waits for the driver. It needs a limit, because a runtime that has
 * retained the cl_mem could make it wait for ever. */
#define UNREGISTER_TIMEOUT_NS DVB_SECOND

/* Says whether a CL_MEM_USE_HOST_PTR buffer on `memory` is that memory itself. Other devices may work on a copy of it,
 * and so may a CPU if it is not aligned. */
static bool works_in_place(const opencl_device *device, const void *memory)
{
    return device->zero_copy && device->traits.is_cpu && (uintptr_t)memory % device->traits.alignment == 0;
}

/* Works out where the bytes of an object really are, from its `mem` and `offset`.
 *
 * Intel's CPU runtime makes each buffer on SVM a sub-buffer of an object of its own, and accepts that one's handle in
 * no call. Such a parent still tells which buffers share bytes. */
static void locate(opencl_object *object)
{
    cl_mem parent = NULL;
    size_t origin = 0;
    void *backing = NULL;
    clGetMemObjectInfo(object->mem, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
    if (parent)
        clGetMemObjectInfo(object->mem, CL_MEM_OFFSET, sizeof origin, &origin, NULL);
    object->root = parent ? parent : object->mem;
    object->root_offset = origin + object->offset;
    object->is_root_usable =
        clGetMemObjectInfo(object->root, CL_MEM_HOST_PTR, sizeof backing, &backing, NULL) == CL_SUCCESS;
    if (!object->is_root_usable)
        clGetMemObjectInfo(object->mem, CL_MEM_HOST_PTR, sizeof backing, &backing, NULL);
    const uint64_t offset = object->is_root_usable ? object->root_offset : object->offset;
    object->backing_address = backing ? (uintptr_t)backing + offset : 0;
    object->is_backed_in_place = works_in_place(object->device, backing);
}

static devbuf_status create_buffer(opencl_object *object, opencl_device *device, cl_mem_flags flags, uint64_t size,
                                   void *host)
{
    cl_int code;
    cl_mem mem = clCreateBuffer(device->context.handle, flags, size, host, &code);
    if (code != CL_SUCCESS)
        return opencl_check(object->env, code, "clCreateBuffer");
    *object = (opencl_object){.env = object->env, .device = device, .mem = mem, .size = size};
    locate(object);
    return DEVBUF_OK;
}

static devbuf_status free_if_failed(opencl_object *object, devbuf_status status)
{
    if (status != DEVBUF_OK)
        opencl_free(object);
    return status;
}

/* Makes the object start at the first aligned byte of its mapping. */
static void align_in_mapping(opencl_object *object, uint64_t size)
{
    const uint64_t padding = -(uintptr_t)object->mapping & (object->device->alignment - 1);
    object->host = (unsigned char *)object->mapping + padding;
    object->offset = padding;
    object->root_offset += padding;
    object->size = size;
    if (object->backing_address)
        object->backing_address += padding;
}

/* Allocates SVM and makes a cl_mem on it. The SVM is freed by the cl_mem's destructor callback, because the runtime
 * may retain the cl_mem for longer than the object lives. */
static devbuf_status create_shared(opencl_object *object, opencl_device *device, uint64_t size)
{
    opencl_svm_block *block = NULL;
    devbuf_status status = opencl_svm_alloc(&device->context, &device->traits, size, device->alignment, &block);
    if (status != DEVBUF_OK)
        return status;

    status = create_buffer(object, device, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, block->start);
    if (status == DEVBUF_OK) {
        object->host = block->start;
        cl_int code = clSetMemObjectDestructorCallback(object->mem, opencl_svm_free, block);
        status = free_if_failed(object, opencl_check(device->context.env, code, "clSetMemObjectDestructorCallback"));
    }
    if (status != DEVBUF_OK)
        opencl_svm_free(NULL, block);
    return status;
}

/* Takes `size` bytes from the device's budget. The plugin keeps one because drivers hand out more buffers than they
 * have memory for, and then fail or abort at the first use. */
static devbuf_status charge(opencl_device *device, uint64_t size)
{
    const devbuf_services *services = devbuf_services_of(device->context.env);
    uint64_t used = atomic_load(&device->used_bytes);
    do {
        if (size > device->capacity - used)
            return devbuf_backend_fail(device->context.env, DEVBUF_ERR_NO_MEMORY, "%s free of %s",
                                       services->size_format(device->capacity - used).text,
                                       services->size_format(device->capacity).text);
        if (size > device->max_alloc_bytes)
            return devbuf_backend_fail(device->context.env, DEVBUF_ERR_NO_MEMORY,
                                       "one buffer holds at most %llu bytes (CL_DEVICE_MAX_MEM_ALLOC_SIZE)",
                                       (unsigned long long)device->max_alloc_bytes);
    } while (!atomic_compare_exchange_weak(&device->used_bytes, &used, used + size));
    return DEVBUF_OK;
}

devbuf_status opencl_malloc(void *obj, const devbuf_device *handle, uint64_t size)
{
    opencl_object *object = obj;
    if (!handle || devbuf_backend_user(handle) != &opencl_device_ops)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the device is not an OpenCL device");
    if (object->mem)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the object already has memory");
    if (size == 0)
        return DEVBUF_OK;

    opencl_device *device = devbuf_backend_state(handle);
    devbuf_status status = charge(device, size);
    if (status != DEVBUF_OK)
        return status;
    status = device->zero_copy ? create_shared(object, device, size)
                               : create_buffer(object, device, CL_MEM_READ_WRITE, size, NULL);
    if (status == DEVBUF_OK)
        object->charged_bytes = size;
    else
        atomic_fetch_sub(&device->used_bytes, size);
    return status;
}

static devbuf_status enqueue_map(opencl_stream *stream, void *argument)
{
    opencl_object *object = argument;
    cl_event *event;
    const devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    cl_int code;
    object->mapping = clEnqueueMapBuffer(stream->queue, object->mem, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                         object->size, 0, NULL, event, &code);
    return opencl_stream_commit(stream, code, "clEnqueueMapBuffer");
}

static devbuf_status enqueue_unmap(opencl_stream *stream, void *argument)
{
    const opencl_object *object = argument;
    cl_event *event;
    const devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    const cl_int code = clEnqueueUnmapMemObject(stream->queue, object->mem, object->mapping, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueUnmapMemObject");
}

/* The host may use a cl_mem's memory only while it is mapped, so the object stays mapped until it is freed. OpenCL
 * promises no alignment for a mapping, so the cl_mem is padded. */
static devbuf_status create_mapped(opencl_object *object, opencl_device *device, uint64_t size)
{
    devbuf_status status =
        create_buffer(object, device, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size + device->alignment, NULL);
    if (status == DEVBUF_OK)
        status = free_if_failed(object, opencl_stream_pool_run(&device->blocking_streams, enqueue_map, object));
    if (status == DEVBUF_OK)
        align_in_mapping(object, size);
    return status;
}

static devbuf_status unmap(opencl_object *object)
{
    return opencl_stream_pool_run(&object->device->blocking_streams, enqueue_unmap, object);
}

static bool fits_one_buffer(const opencl_device *device, uint64_t size)
{
    return size <= device->traits.max_alloc_bytes - device->alignment;
}

static devbuf_status alloc_host(void *obj, const devbuf_device *handle, uint64_t size, uint32_t flags)
{
    opencl_object *object = obj;
    opencl_device *device = devbuf_backend_state(handle);
    if (!fits_one_buffer(device, size))
        return DEVBUF_ERR_UNSUPPORTED;

    const devbuf_status status =
        device->zero_copy ? create_shared(object, device, size) : create_mapped(object, device, size);
    if (status != DEVBUF_OK)
        return status;
    object->is_host_memory = true;
    /* OpenCL has no query for pinning. GPU drivers usually pin such memory, and CPU drivers have no reason to. */
    object->host_flags = device->traits.is_cpu ? 0 : DEVBUF_HOST_PINNED;
    if (device->zero_copy)
        object->host_flags |= flags & DEVBUF_HOST_MAPPED;
    return DEVBUF_OK;
}

static devbuf_status register_host(void *obj, const devbuf_device *handle, void *memory, uint64_t size, uint32_t flags)
{
    opencl_object *object = obj;
    opencl_device *device = devbuf_backend_state(handle);
    /* Where the driver would work on a copy, no transfer would gain from it, and the driver might write that copy back
     * over pages that are read-only. UNSUPPORTED makes the core treat them as ordinary host memory. */
    if (!works_in_place(device, memory) || !fits_one_buffer(device, size) || (flags & DEVBUF_HOST_IO_MEMORY))
        return DEVBUF_ERR_UNSUPPORTED;

    const cl_mem_flags access = flags & DEVBUF_HOST_READ_ONLY ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    devbuf_status status = create_buffer(object, device, access | CL_MEM_USE_HOST_PTR, size, memory);
    if (status == DEVBUF_OK)
        status = opencl_destructor_wait_create(object->env, object->mem, &object->destroyed);
    if (status != DEVBUF_OK) {
        opencl_free(object);
        return status == DEVBUF_ERR_DEVICE_LOST ? status : DEVBUF_ERR_UNSUPPORTED;
    }
    object->host = memory;
    object->is_host_memory = true;
    object->host_flags = flags & (DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_MAPPED);
    return DEVBUF_OK;
}

static devbuf_status wrap(void *obj, const devbuf_device *handle, const devbuf_native *native, uint64_t size)
{
    opencl_object *object = obj;
    opencl_device *device = devbuf_backend_state(handle);
    cl_mem mem = (cl_mem)(uintptr_t)native->handle;
    cl_mem_object_type type;
    cl_context context;
    size_t total;
    if (!mem || clGetMemObjectInfo(mem, CL_MEM_TYPE, sizeof type, &type, NULL) || type != CL_MEM_OBJECT_BUFFER ||
        clGetMemObjectInfo(mem, CL_MEM_CONTEXT, sizeof context, &context, NULL) ||
        clGetMemObjectInfo(mem, CL_MEM_SIZE, sizeof total, &total, NULL))
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the handle is not an OpenCL buffer");
    if (context != device->context.handle)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the cl_mem is of another context; adopt that context");
    if (!devbuf_range_fits(native->offset, size, total))
        return devbuf_backend_fail(handle, DEVBUF_ERR_RANGE, "%llu bytes at offset %llu are outside a cl_mem of %zu",
                                   (unsigned long long)size, (unsigned long long)native->offset, total);

    clRetainMemObject(mem);
    *object = (opencl_object){.env = object->env, .device = device, .mem = mem, .offset = native->offset, .size = size};
    locate(object);
    return DEVBUF_OK;
}

devbuf_status opencl_free(void *obj)
{
    opencl_object *object = obj;
    if (!object->mem)
        return DEVBUF_OK;
    devbuf_status status = object->mapping ? unmap(object) : DEVBUF_OK;
    cl_int code = clReleaseMemObject(object->mem);
    if (status == DEVBUF_OK)
        status = opencl_check(object->env, code, "clReleaseMemObject");
    /* The owner of registered memory may free it as soon as this returns, so the driver must be done with it. */
    if (object->destroyed && !opencl_destructor_wait_finish(object->destroyed, UNREGISTER_TIMEOUT_NS))
        devbuf_backend_log(object->env, DEVBUF_LOG_WARNING,
                           "opencl: the cl_mem of the memory registered at %p is still in use after its release",
                           (void *)object->host);
    atomic_fetch_sub(&object->device->used_bytes, object->charged_bytes);
    *object = (opencl_object){.env = object->env};
    return status;
}

static devbuf_status describe(void *obj, devbuf_memory_info *info)
{
    const opencl_object *object = obj;
    info->host = object->host;
    info->host_flags = object->host_flags;
    if (!object->is_host_memory || (object->host_flags & DEVBUF_HOST_MAPPED)) {
        info->native_kind = DEVBUF_NATIVE_OPENCL;
        info->native_handle = (uintptr_t)object->mem;
        info->native_offset = object->offset;
    }
    /* The core of devbuf 0.1 passes a smaller struct, without these fields. */
    if (object->root != object->mem && info->struct_size > offsetof(devbuf_memory_info, parent_offset)) {
        info->parent_handle = (uintptr_t)object->root;
        info->parent_offset = object->root_offset;
    }
    return DEVBUF_OK;
}

const devbuf_memory_ops opencl_memory_ops = {
    .struct_size = sizeof(devbuf_memory_ops),
    .describe = describe,
    .wrap = wrap,
    .alloc_host = alloc_host,
    .register_host = register_host,
};
