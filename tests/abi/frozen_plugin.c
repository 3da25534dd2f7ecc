/* A plugin as its author would have written it for 0.1. It is built against the recorded headers, never today's, and
 * reaches the core through an optional group, an optional slot and the services. Its devices are frozen:0 and 1. */
#include <devbuf/backend.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEVICE_COUNT = 2 };

typedef struct frozen_device {
    uint64_t largest;
} frozen_device;

typedef struct frozen_buffer {
    const devbuf_device *device;
    char *bytes;
    uint64_t size;
} frozen_buffer;

static devbuf_status count_devices(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env;
    *out = *(const uint32_t *)user;
    return DEVBUF_OK;
}

static devbuf_status describe_device(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)env, (void)user;
    snprintf(info->name, sizeof info->name, "Frozen device %u", index);
    info->index = index;
    info->max_alloc_bytes = UINT64_C(1) << 28;
    info->abilities &= ~(uint64_t)(DEVBUF_CAN_FILL | DEVBUF_CAN_COPY_ROWS | DEVBUF_CAN_COPY_PEER);
    return DEVBUF_OK;
}

static devbuf_status open_device(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    const devbuf_services *services = devbuf_services_of(device);
    uint32_t index;
    devbuf_status status = services->index(device, *(const uint32_t *)devbuf_backend_user(device), &index);
    if (status != DEVBUF_OK)
        return status;
    describe_device(services->env(device), NULL, index, info);
    status = services->option_size(device, "largest", &info->max_alloc_bytes);
    if (status != DEVBUF_OK)
        return status;

    frozen_device *opened = malloc(sizeof *opened);
    if (!opened)
        return DEVBUF_ERR_NO_MEMORY;
    opened->largest = info->max_alloc_bytes;
    *state = opened;
    return DEVBUF_OK;
}

static void close_device(const devbuf_device *device)
{
    free(devbuf_backend_state(device));
}

static void *create(devbuf_env *env)
{
    (void)env;
    return calloc(1, sizeof(frozen_buffer));
}

static devbuf_status destroy(devbuf_env *env, void *obj)
{
    (void)env;
    free(obj);
    return DEVBUF_OK;
}

static devbuf_status allocate(void *obj, const devbuf_device *device, uint64_t size)
{
    const frozen_device *opened = devbuf_backend_state(device);
    char *bytes = size <= opened->largest ? malloc(size) : NULL;
    if (!bytes)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "at most %s at once",
                                   devbuf_services_of(device)->size_format(opened->largest).text);
    *(frozen_buffer *)obj = (frozen_buffer){device, bytes, size};
    return DEVBUF_OK;
}

static devbuf_status release(void *obj)
{
    frozen_buffer *buffer = obj;
    free(buffer->bytes);
    *buffer = (frozen_buffer){0};
    return DEVBUF_OK;
}

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    const frozen_buffer *buffer = obj;
    if (!devbuf_range_fits(offset, size, buffer->size))
        return DEVBUF_ERR_RANGE;
    devbuf_services_of(buffer->device)->host_copy(buffer->device, buffer->bytes + offset, src, size);
    return DEVBUF_OK;
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    const frozen_buffer *buffer = obj;
    if (!devbuf_range_fits(offset, size, buffer->size))
        return DEVBUF_ERR_RANGE;
    memcpy(dst, buffer->bytes + offset, size);
    return DEVBUF_OK;
}

static devbuf_status run(const devbuf_device *device, const devbuf_op *op)
{
    (void)device;
    if (op->kind != DEVBUF_OP_COPY)
        return DEVBUF_ERR_UNSUPPORTED;
    const frozen_buffer *src = op->src;
    return upload(op->dst, src->bytes + op->src_offset, op->dst_offset, op->size);
}

DEVBUF_PLUGIN(env)
{
    static uint32_t device_count = DEVICE_COUNT;
    static const char *const options[] = {"largest", NULL};
    static const devbuf_device_ops devices = {
        .struct_size = sizeof devices,
        .options = options,
        .count = count_devices,
        .describe = describe_device,
        .open = open_device,
        .close = close_device,
    };
    static const devbuf_callbacks callbacks = {
        .struct_size = sizeof callbacks,
        .create = create,
        .destroy = destroy,
        .malloc = allocate,
        .free = release,
        .memcpy_cpu_to_device = upload,
        .memcpy_device_to_cpu = download,
        .flags = DEVBUF_BACKEND_THREAD_SAFE,
        .user = &device_count,
        .devices = &devices,
        .run = run,
    };
    return DEVBUF_INSTALL(env, "frozen", &callbacks);
}
