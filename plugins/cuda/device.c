#include "device.h"

#include "peer.h"
#include "physical.h"

#include <stdio.h>
#include <stdlib.h>

static devbuf_status count_devices(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env;
    cuda_driver *cu = user;
    int count = 0;
    devbuf_status status = cuda_driver_start(cu);
    if (status == DEVBUF_OK)
        status = cuda_status(cu, cu->DeviceGetCount(&count), "count its devices");
    *out = status == DEVBUF_OK ? (uint32_t)count : 0;
    return status;
}

/* An attribute that the driver does not know is an ability that it lacks. */
static int attribute(const cuda_driver *cu, CUdevice handle, CUdevice_attribute which)
{
    int value = 0;
    return cu->DeviceGetAttribute(&value, which, handle) == CUDA_SUCCESS ? value : 0;
}

/* Retains no context: that costs hundreds of megabytes, and fails on a GPU that another process holds. */
static devbuf_status inspect(const cuda_driver *cu, uint32_t index, cuda_gpu *gpu, devbuf_device_info *info)
{
    CUuuid uuid;
    CUresult result = cu->DeviceGet(&gpu->handle, (int)index);
    if (result == CUDA_SUCCESS)
        result = cu->DeviceGetName(info->name, sizeof info->name, gpu->handle);
    if (result == CUDA_SUCCESS)
        result = cu->DeviceTotalMem(&gpu->total_bytes, gpu->handle);
    if (result == CUDA_SUCCESS)
        result = cu->DeviceGetUuid(&uuid, gpu->handle);
    if (result != CUDA_SUCCESS)
        return cuda_status(cu, result, "describe the device");

    gpu->ordinal = (int)index;
    gpu->max_pitch = attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
    gpu->can_register = attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
    gpu->can_register_read_only = attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
    gpu->can_rdma = attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    gpu->is_integrated = attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_INTEGRATED);
    if (attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED))
        gpu->page_size = cuda_page_size(cu, gpu);
    gpu->can_export =
        gpu->page_size && attribute(cu, gpu->handle, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    memcpy(gpu->uuid, uuid.bytes, sizeof gpu->uuid);

    info->index = index;
    info->type = gpu->is_integrated ? DEVBUF_DEVICE_INTEGRATED : DEVBUF_DEVICE_DISCRETE;
    memcpy(info->uuid, uuid.bytes, sizeof info->uuid);
    info->total_bytes = gpu->total_bytes;
    info->alignment = CUDA_ALIGNMENT;
    info->page_size = gpu->page_size;
    info->native_kind = DEVBUF_NATIVE_CUDA;
    info->stream_depth = CUDA_STREAM_DEPTH;
    info->abilities |= DEVBUF_CAN_SHARE_OBJECTS | DEVBUF_CAN_COPY_PEER;
    if (!gpu->can_register)
        info->abilities &= ~(uint64_t)DEVBUF_CAN_REGISTER_HOST;
    if (!gpu->page_size)
        info->abilities &= ~(uint64_t)DEVBUF_CAN_GROW;
    if (!gpu->can_export)
        info->abilities &= ~(uint64_t)DEVBUF_CAN_EXPORT;
    return DEVBUF_OK;
}

static devbuf_status describe_device(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)env;
    cuda_gpu gpu = {0};
    devbuf_status status = cuda_driver_start(user);
    return status == DEVBUF_OK ? inspect(user, index, &gpu, info) : status;
}

CUresult cuda_borrow_stream(cuda_device *device, cuda_borrowed_stream **out)
{
    pthread_mutex_lock(&device->lock);
    *out = DVB_ITEM(dvb_list_pop(&device->idle_streams), cuda_borrowed_stream, link);
    pthread_mutex_unlock(&device->lock);
    if (*out)
        return CUDA_SUCCESS;

    cuda_borrowed_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = device->cu->StreamCreateWithPriority(&stream->handle, CU_STREAM_NON_BLOCKING, 0);
    if (result == CUDA_SUCCESS)
        *out = stream;
    else
        free(stream);
    return result;
}

void cuda_return_stream(cuda_device *device, cuda_borrowed_stream *stream)
{
    pthread_mutex_lock(&device->lock);
    dvb_list_insert_after(&device->idle_streams, NULL, &stream->link);
    pthread_mutex_unlock(&device->lock);
}

static void destroy_device(cuda_device *device)
{
    cuda_forget_peers(device);

    cuda_scope scope;
    bool entered = cuda_enter(&scope, device->cu, device->context) == CUDA_SUCCESS;
    while (device->idle_streams.first) {
        cuda_borrowed_stream *stream = DVB_ITEM(dvb_list_pop(&device->idle_streams), cuda_borrowed_stream, link);
        if (entered)
            device->cu->StreamDestroy(stream->handle);
        free(stream);
    }
    cuda_leave(&scope);

    if (device->owns_context) {
        cuda_enter(&scope, device->cu, NULL);
        device->cu->DevicePrimaryCtxRelease(device->gpu.handle);
        cuda_leave(&scope);
    }
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static devbuf_status retain_primary_context(cuda_device *device)
{
    cuda_scope scope;
    CUcontext context = NULL;
    CUresult result = cuda_enter(&scope, device->cu, NULL);
    if (result == CUDA_SUCCESS)
        result = device->cu->DevicePrimaryCtxRetain(&context, device->gpu.handle);
    cuda_leave(&scope);
    if (result == CUDA_ERROR_DEVICE_UNAVAILABLE || result == CUDA_ERROR_UNKNOWN)
        return devbuf_backend_fail(device->cu->env, DEVBUF_ERR_UNAVAILABLE,
                                   "the GPU takes no context; its compute mode may be exclusive or prohibited (%s)",
                                   cuda_name(device->cu, result).text);
    device->owns_context = result == CUDA_SUCCESS;
    device->context = device->owns_context ? context : NULL;
    return cuda_status(device->cu, result, "retain the primary context");
}

/* Creating a stream can wait for a running kernel, and that kernel may be waiting for the very copy that needs the
 * stream. So the first stream is created when the device opens. */
static devbuf_status make_first_stream(cuda_device *device)
{
    cuda_scope scope;
    cuda_borrowed_stream *stream = NULL;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = cuda_borrow_stream(device, &stream);
    cuda_leave(&scope);
    if (stream)
        cuda_return_stream(device, stream);
    return cuda_status(device->cu, result, "create a stream");
}

/* If `context` is NULL, the device uses the GPU's primary context. */
static devbuf_status make_device(const devbuf_device *owner, uint32_t index, CUcontext context,
                                 devbuf_device_info *info, void **state)
{
    cuda_driver *cu = devbuf_backend_user(owner);
    cuda_device *device = malloc(sizeof *device);
    if (!device)
        return cuda_no_host_memory(cu);
    *device = (cuda_device){.cu = cu, .context = context, .wants_peers = true};
    pthread_mutex_init(&device->lock, NULL);

    devbuf_status status = devbuf_services_of(owner)->option_switch(owner, "peer", &device->wants_peers);
    bool opens_ranges = false;
    if (status == DEVBUF_OK)
        status = devbuf_services_of(owner)->option_switch(owner, "peer_ranges", &opens_ranges);
    if (status == DEVBUF_OK)
        status = inspect(cu, index, &device->gpu, info);
    if (status == DEVBUF_OK && opens_ranges)
        status = cuda_status(cu, cuda_find_peers(device, &device->range_peers), "find the GPU's peers");
    if (status == DEVBUF_OK && !context)
        status = retain_primary_context(device);
    if (status == DEVBUF_OK)
        status = make_first_stream(device);
    if (status != DEVBUF_OK) {
        destroy_device(device);
        return status;
    }
    *state = device;
    return DEVBUF_OK;
}

static devbuf_status read_index(const devbuf_device *owner, uint32_t *count, uint32_t *index)
{
    devbuf_status status = count_devices(NULL, devbuf_backend_user(owner), count);
    return status == DEVBUF_OK ? devbuf_services_of(owner)->index(owner, *count, index) : status;
}

static devbuf_status open_device(const devbuf_device *owner, devbuf_device_info *info, void **state)
{
    uint32_t count = 0, index = 0;
    devbuf_status status = read_index(owner, &count, &index);
    return status == DEVBUF_OK ? make_device(owner, index, NULL, info, state) : status;
}

static CUresult find_ordinal(const cuda_driver *cu, CUcontext context, uint32_t count, uint32_t *ordinal)
{
    cuda_scope scope;
    CUdevice wanted = 0, handle = 0;
    CUresult result = cuda_enter(&scope, cu, context);
    if (result == CUDA_SUCCESS)
        result = cu->CtxGetDevice(&wanted);
    cuda_leave(&scope);
    for (*ordinal = 0; result == CUDA_SUCCESS && *ordinal < count; ++*ordinal) {
        result = cu->DeviceGet(&handle, (int)*ordinal);
        if (result == CUDA_SUCCESS && handle == wanted)
            return CUDA_SUCCESS;
    }
    return result == CUDA_SUCCESS ? CUDA_ERROR_INVALID_DEVICE : result;
}

static devbuf_status adopt_device(const devbuf_device *owner, void *native_context, void *native_device,
                                  devbuf_device_info *info, void **state)
{
    (void)native_device;
    const cuda_driver *cu = devbuf_backend_user(owner);
    if (!native_context)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the CUcontext is NULL");
    uint32_t count = 0, named = 0, ordinal = 0;
    devbuf_status status = read_index(owner, &count, &named);
    if (status == DEVBUF_OK)
        status = cuda_status(cu, find_ordinal(cu, native_context, count, &ordinal), "use the context");
    if (status != DEVBUF_OK)
        return status;
    if (*devbuf_services_of(owner)->address(owner) && named != ordinal)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the context is on device %u, not on device %u", ordinal,
                                   named);
    snprintf(info->spec, sizeof info->spec, "cuda:%u", ordinal);
    return make_device(owner, ordinal, native_context, info, state);
}

static void close_device(const devbuf_device *owner)
{
    destroy_device(devbuf_backend_state(owner));
}

static devbuf_status native_device(const devbuf_device *owner, void **context, void **handle)
{
    const cuda_device *device = devbuf_backend_state(owner);
    if (context)
        *context = device->context;
    if (handle)
        *handle = (void *)(intptr_t)device->gpu.handle;
    return DEVBUF_OK;
}

static devbuf_status count_free_bytes(const devbuf_device *owner, uint64_t *out)
{
    const cuda_device *device = devbuf_backend_state(owner);
    size_t free_bytes = 0, total_bytes = 0;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = device->cu->MemGetInfo(&free_bytes, &total_bytes);
    cuda_leave(&scope);
    *out = free_bytes;
    return cuda_status(device->cu, result, "count its free memory");
}

devbuf_status cuda_allocation_status(const cuda_device *device, CUresult result, const char *action)
{
    const cuda_driver *cu = device->cu;
    size_t free_bytes = 0, total_bytes = 0;
    if (result != CUDA_ERROR_OUT_OF_MEMORY || cu->MemGetInfo(&free_bytes, &total_bytes) != CUDA_SUCCESS)
        return cuda_status(cu, result, action);
    const devbuf_services *core = devbuf_services_of(cu->env);
    return devbuf_backend_fail(cu->env, DEVBUF_ERR_NO_MEMORY, "%s free of %s (%s)", core->size_format(free_bytes).text,
                               core->size_format(total_bytes).text, cuda_name(cu, result).text);
}

static const char *const option_names[] = {"peer", "peer_ranges", NULL};

const devbuf_device_ops cuda_device_ops = {
    .struct_size = sizeof cuda_device_ops,
    .options = option_names,
    .count = count_devices,
    .describe = describe_device,
    .open = open_device,
    .close = close_device,
    .adopt = adopt_device,
    .native = native_device,
    .free_bytes = count_free_bytes,
};
