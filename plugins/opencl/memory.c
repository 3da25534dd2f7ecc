/* Filling and emptying objects: device memory under a budget, the runtime's own cl_mem, and host memory. */
#include "opencl.h"

#include <errno.h>
#include <semaphore.h>
#include <time.h>

enum { FAREWELL_PATIENCE_SECONDS = 1 };

typedef struct svm_block {
    cl_context context;
    void *base;
} svm_block;

/* Tells when the driver has let go of registered memory. The object and the driver's callback each hold it. */
typedef struct opencl_farewell {
    sem_t gone;
    atomic_int holders;
} opencl_farewell;

static void hold(opencl_object *object, opencl_device *device, cl_mem mem, uint64_t size)
{
    *object = (opencl_object){.env = object->env, .device = device, .mem = mem, .root = mem, .size = size};
}

static devbuf_status create_buffer(opencl_object *object, opencl_device *device, cl_mem_flags flags, uint64_t size,
                                   void *host)
{
    cl_int code;
    cl_mem mem = clCreateBuffer(device->context, flags, size, host, &code);
    if (code == CL_SUCCESS)
        hold(object, device, mem, size);
    return opencl_check(device->env, code, "clCreateBuffer");
}

static devbuf_status free_if_failed(opencl_object *object, devbuf_status status)
{
    if (status != DEVBUF_OK)
        opencl_free(object);
    return status;
}

static void CL_CALLBACK free_svm_block(cl_mem mem, void *user)
{
    (void)mem;
    svm_block *block = user;
    clSVMFree(block->context, block->base);
    clReleaseContext(block->context);
    free(block);
}

/* Shared virtual memory behind a cl_mem. It goes when the cl_mem does, which the runtime may put off. */
static devbuf_status create_shared(opencl_object *object, opencl_device *device, uint64_t size)
{
    svm_block *block = malloc(sizeof *block);
    if (!block)
        return opencl_no_host_memory(device->env);
    /* clSVMAlloc need not accept an alignment beyond that of the largest data type. */
    void *base =
        clSVMAlloc(device->context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, size + device->alignment, 0);
    if (!base) {
        free(block);
        return devbuf_backend_fail(device->env, DEVBUF_ERR_NO_MEMORY, "clSVMAlloc gave no memory");
    }
    clRetainContext(device->context); /* the device may be closed before the block is freed */
    *block = (svm_block){device->context, base};
    unsigned char *host = (unsigned char *)base + (-(uintptr_t)base & (device->alignment - 1));

    devbuf_status status = create_buffer(object, device, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, host);
    if (status == DEVBUF_OK) {
        cl_int code = clSetMemObjectDestructorCallback(object->mem, free_svm_block, block);
        status = free_if_failed(object, opencl_check(device->env, code, "clSetMemObjectDestructorCallback"));
    }
    if (status == DEVBUF_OK)
        object->host = host;
    else
        free_svm_block(NULL, block);
    return status;
}

/* Drivers hand out buffers that they cannot back, and fail or abort at the first use. So the plugin counts. */
static devbuf_status charge(opencl_device *device, uint64_t size)
{
    const devbuf_services *services = devbuf_services_of(device->env);
    uint64_t used = atomic_load(&device->used_bytes);
    do {
        if (size > device->capacity - used)
            return devbuf_backend_fail(device->env, DEVBUF_ERR_NO_MEMORY, "%s free of %s",
                                       services->size_format(device->capacity - used).text,
                                       services->size_format(device->capacity).text);
        if (size > device->max_alloc_bytes)
            return devbuf_backend_fail(device->env, DEVBUF_ERR_NO_MEMORY,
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

/* The host may use a buffer's memory only while it is mapped, so it stays mapped until it is freed. */
static devbuf_status map(opencl_object *object, cl_map_flags flags)
{
    opencl_lane *lane;
    cl_event *event;
    devbuf_status status = opencl_lane_enter(object->device, &lane);
    if (status != DEVBUF_OK)
        return status;
    status = opencl_stream_reserve(&lane->stream, &event);
    if (status == DEVBUF_OK) {
        cl_int code;
        object->host =
            clEnqueueMapBuffer(lane->stream.queue, object->mem, CL_TRUE, flags, 0, object->size, 0, NULL, event, &code);
        status = opencl_stream_commit(&lane->stream, code, "clEnqueueMapBuffer");
        object->is_mapped = status == DEVBUF_OK;
    }
    return opencl_lane_leave(lane, status);
}

static devbuf_status unmap(const opencl_object *object)
{
    opencl_lane *lane;
    cl_event *event;
    devbuf_status status = opencl_lane_enter(object->device, &lane);
    if (status != DEVBUF_OK)
        return status;
    status = opencl_stream_reserve(&lane->stream, &event);
    if (status == DEVBUF_OK) {
        cl_int code = clEnqueueUnmapMemObject(lane->stream.queue, object->mem, object->host, 0, NULL, event);
        status = opencl_stream_commit(&lane->stream, code, "clEnqueueUnmapMemObject");
    }
    return opencl_lane_leave(lane, status);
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

    devbuf_status status;
    if (device->zero_copy) {
        status = create_shared(object, device, size);
    } else {
        status = create_buffer(object, device, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size, NULL);
        if (status == DEVBUF_OK)
            status = free_if_failed(object, map(object, CL_MAP_READ | CL_MAP_WRITE));
    }
    if (status != DEVBUF_OK)
        return status;
    object->is_host_memory = true;
    /* OpenCL cannot be asked. Drivers of GPUs pin such memory, and those of CPUs have no reason to. */
    object->host_flags = device->traits.is_cpu ? 0 : DEVBUF_HOST_PINNED;
    if (device->zero_copy)
        object->host_flags |= flags & DEVBUF_HOST_MAPPED;
    return DEVBUF_OK;
}

static void drop_farewell(opencl_farewell *farewell)
{
    if (atomic_fetch_sub(&farewell->holders, 1) == 1) {
        sem_destroy(&farewell->gone);
        free(farewell);
    }
}

static void CL_CALLBACK say_farewell(cl_mem mem, void *user)
{
    (void)mem;
    opencl_farewell *farewell = user;
    sem_post(&farewell->gone);
    drop_farewell(farewell);
}

static devbuf_status expect_farewell(opencl_object *object)
{
    opencl_farewell *farewell = malloc(sizeof *farewell);
    if (!farewell)
        return opencl_no_host_memory(object->env);
    sem_init(&farewell->gone, 0, 0);
    atomic_init(&farewell->holders, 2);
    cl_int code = clSetMemObjectDestructorCallback(object->mem, say_farewell, farewell);
    if (code == CL_SUCCESS) {
        object->farewell = farewell;
    } else {
        sem_destroy(&farewell->gone);
        free(farewell);
    }
    return opencl_check(object->env, code, "clSetMemObjectDestructorCallback");
}

/* The wait is bounded because a runtime that has retained the cl_mem would make it endless. */
static void await_farewell(const opencl_object *object)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FAREWELL_PATIENCE_SECONDS;
    int result;
    do
        result = sem_timedwait(&object->farewell->gone, &deadline);
    while (result != 0 && errno == EINTR);
    if (result != 0)
        devbuf_backend_log(object->env, DEVBUF_LOG_WARNING,
                           "opencl: the cl_mem of the memory registered at %p is still in use after its release",
                           (void *)object->host);
    drop_farewell(object->farewell);
}

/* Other devices may work on a copy of the caller's memory, and so may a CPU if that memory is not aligned. */
static bool works_in_place(const opencl_device *device, const void *memory)
{
    return device->zero_copy && device->traits.is_cpu && (uintptr_t)memory % device->traits.alignment == 0;
}

static devbuf_status register_host(void *obj, const devbuf_device *handle, void *memory, uint64_t size, uint32_t flags)
{
    opencl_object *object = obj;
    opencl_device *device = devbuf_backend_state(handle);
    if (!fits_one_buffer(device, size) || (flags & DEVBUF_HOST_IO_MEMORY))
        return DEVBUF_ERR_UNSUPPORTED;

    bool read_only = flags & DEVBUF_HOST_READ_ONLY, in_place = works_in_place(device, memory);
    cl_mem_flags access = read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    devbuf_status status = create_buffer(object, device, access | CL_MEM_USE_HOST_PTR, size, memory);
    if (status == DEVBUF_OK)
        status = expect_farewell(object);
    if (status == DEVBUF_OK && !in_place)
        status = map(object, read_only ? CL_MAP_READ : CL_MAP_READ | CL_MAP_WRITE);
    if (status != DEVBUF_OK) {
        opencl_free(object);
        /* Memory that a driver will not take is still good as ordinary memory. */
        return status == DEVBUF_ERR_DEVICE_LOST ? status : DEVBUF_ERR_UNSUPPORTED;
    }
    object->host = memory;
    object->is_host_memory = true;
    object->host_flags = flags & (DEVBUF_HOST_READ_ONLY | (in_place ? DEVBUF_HOST_MAPPED : 0));
    return DEVBUF_OK;
}

static devbuf_status wrap(void *obj, const devbuf_device *handle, const devbuf_native *native, uint64_t size)
{
    opencl_object *object = obj;
    opencl_device *device = devbuf_backend_state(handle);
    cl_mem mem = (cl_mem)(uintptr_t)native->handle, parent;
    cl_mem_object_type type;
    cl_context context;
    size_t total, origin;
    if (!mem || clGetMemObjectInfo(mem, CL_MEM_TYPE, sizeof type, &type, NULL) || type != CL_MEM_OBJECT_BUFFER ||
        clGetMemObjectInfo(mem, CL_MEM_CONTEXT, sizeof context, &context, NULL) ||
        clGetMemObjectInfo(mem, CL_MEM_SIZE, sizeof total, &total, NULL) ||
        clGetMemObjectInfo(mem, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL) ||
        clGetMemObjectInfo(mem, CL_MEM_OFFSET, sizeof origin, &origin, NULL))
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the handle is not an OpenCL buffer");
    if (context != device->context)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the cl_mem is of another context; adopt that context");
    if (!devbuf_range_fits(native->offset, size, total))
        return devbuf_backend_fail(handle, DEVBUF_ERR_RANGE, "%llu bytes at offset %llu are outside a cl_mem of %zu",
                                   (unsigned long long)size, (unsigned long long)native->offset, total);

    clRetainMemObject(mem);
    hold(object, device, mem, size);
    object->offset = native->offset;
    object->root = parent ? parent : mem;
    object->root_offset = origin + native->offset;
    return DEVBUF_OK;
}

devbuf_status opencl_free(void *obj)
{
    opencl_object *object = obj;
    if (!object->mem)
        return DEVBUF_OK;
    devbuf_status status = object->is_mapped ? unmap(object) : DEVBUF_OK;
    cl_int code = clReleaseMemObject(object->mem);
    if (status == DEVBUF_OK)
        status = opencl_check(object->env, code, "clReleaseMemObject");
    if (object->farewell)
        await_farewell(object);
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
    return DEVBUF_OK;
}

const devbuf_memory_ops opencl_memory_ops = {
    .struct_size = sizeof(devbuf_memory_ops),
    .describe = describe,
    .wrap = wrap,
    .alloc_host = alloc_host,
    .register_host = register_host,
};
