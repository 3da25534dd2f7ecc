/* The backend's table, and its copies. */
#include "faults.h"
#include "memory.h"
#include "range.h"
#include "sharing.h"

#include <inttypes.h>
#include <stdlib.h>

static void *create(devbuf_env *env)
{
    cpu_object *object = calloc(1, sizeof *object);
    if (object)
        object->env = env;
    return object;
}

static devbuf_status destroy(devbuf_env *env, void *obj)
{
    (void)env;
    if (obj)
        cpu_free(obj);
    free(obj);
    return DEVBUF_OK;
}

static uint8_t *bytes_at(void *obj, uint64_t offset, void *host)
{
    return obj ? ((cpu_object *)obj)->bytes + offset : host;
}

static devbuf_status run_on(cpu_device *device, const devbuf_op *op)
{
    const devbuf_services *services = devbuf_services_of(device->handle);
    uint8_t *dst = bytes_at(op->dst, op->dst_offset, op->host), *src = bytes_at(op->src, op->src_offset, op->host);
    const uint64_t rows = op->rows ? op->rows : 1;
    uint64_t ends_at = 0;
    const devbuf_status status = cpu_begin_copy(device, op->host ? op->size * rows : 0, &ends_at);
    if (status != DEVBUF_OK)
        return status;
    if (op->kind == DEVBUF_OP_FILL)
        services->host_fill(device->handle, dst, op->size, op->pattern, op->pattern_size);
    else
        for (uint64_t row = 0; row < rows; row++)
            services->host_copy(device->handle, dst + row * op->dst_pitch, src + row * op->src_pitch, op->size);
    cpu_finish_copy(ends_at);
    return DEVBUF_OK;
}

static devbuf_status run(const devbuf_device *handle, const devbuf_op *op)
{
    if (op->kind < DEVBUF_OP_WRITE || op->kind > DEVBUF_OP_COPY_ROWS)
        return DEVBUF_ERR_UNSUPPORTED;
    /* A device that injects faults declines peer copies. The core then reads one and writes the other, so both count.
     */
    const cpu_object *dst = op->dst, *src = op->src;
    if (op->kind == DEVBUF_OP_COPY_PEER && !(dst->device->has_host_pointer && src->device->has_host_pointer))
        return DEVBUF_ERR_UNSUPPORTED;
    return run_on(devbuf_backend_state(handle), op);
}

/* A program may call the two copies directly, unchecked by the core. */
static devbuf_status run_checked(const cpu_object *object, uint64_t offset, const devbuf_op *op)
{
    if (!devbuf_range_fits(offset, op->size, object->size))
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE,
                                   "%" PRIu64 " bytes at offset %" PRIu64 " are outside an object of %" PRIu64,
                                   op->size, offset, object->size);
    if (op->size && !op->host)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the host pointer is NULL");
    return op->size ? run_on(object->device, op) : DEVBUF_OK;
}

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    const devbuf_op op = {.struct_size = sizeof op,
                          .kind = DEVBUF_OP_WRITE,
                          .dst = obj,
                          .host = (void *)src,
                          .dst_offset = offset,
                          .size = size};
    return run_checked(obj, offset, &op);
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    const devbuf_op op = {
        .struct_size = sizeof op, .kind = DEVBUF_OP_READ, .src = obj, .host = dst, .src_offset = offset, .size = size};
    return run_checked(obj, offset, &op);
}

static const devbuf_callbacks callbacks = {
    .struct_size = sizeof callbacks,
    .create = create,
    .destroy = destroy,
    .malloc = cpu_malloc,
    .free = cpu_free,
    .memcpy_cpu_to_device = upload,
    .memcpy_device_to_cpu = download,
    .flags = DEVBUF_BACKEND_THREAD_SAFE | DEVBUF_BACKEND_SHARED_OBJECTS,
    .devices = &cpu_device_ops,
    .memory = &cpu_memory_ops,
    .ranges = &cpu_range_ops,
    .run = run,
    .sharing = &cpu_share_ops,
};

DEVBUF_PLUGIN(env)
{
    return DEVBUF_INSTALL(env, "cpu", &callbacks);
}
