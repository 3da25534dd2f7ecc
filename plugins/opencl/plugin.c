/* The entry point of the backend "opencl": its table of callbacks, and the blocking calls in it. */
#include "commands.h"
#include "memory.h"
#include "queue.h"

#include <stdlib.h>

static void *create(devbuf_env *env)
{
    opencl_object *object = calloc(1, sizeof *object);
    if (object)
        object->env = env;
    return object;
}

static devbuf_status destroy(devbuf_env *env, void *obj)
{
    (void)env;
    devbuf_status status = obj ? opencl_free(obj) : DEVBUF_OK;
    free(obj);
    return status;
}

static devbuf_status enqueue_blocking(opencl_stream *stream, void *op)
{
    return opencl_enqueue(stream, op, CL_TRUE);
}

static devbuf_status run_on(opencl_device *device, const devbuf_op *op)
{
    return opencl_stream_pool_run(&device->blocking_streams, enqueue_blocking, (void *)op);
}

static devbuf_status run(const devbuf_device *handle, const devbuf_op *op)
{
    return run_on(devbuf_backend_state(handle), op);
}

typedef struct op_list {
    const devbuf_op *const *ops;
    size_t count;
} op_list;

static devbuf_status enqueue_all(opencl_stream *stream, void *argument)
{
    const op_list *list = argument;
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < list->count && status == DEVBUF_OK; i++)
        status = opencl_enqueue(stream, list->ops[i], CL_FALSE);
    return status;
}

static devbuf_status run_batch(const devbuf_device *handle, const devbuf_op *const *ops, size_t count)
{
    opencl_device *device = devbuf_backend_state(handle);
    return opencl_stream_pool_run(&device->blocking_streams, enqueue_all, &(op_list){.ops = ops, .count = count});
}

/* The core has checked its own calls. But a program may call the table directly, and drivers miss some bad ranges. */
static devbuf_status check_copy(const opencl_object *object, const void *host, uint64_t offset, uint64_t size)
{
    if (!devbuf_range_fits(offset, size, object->size))
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE,
                                   "%llu bytes at offset %llu are outside an object of %llu", (unsigned long long)size,
                                   (unsigned long long)offset, (unsigned long long)object->size);
    if (!host && size > 0)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the host pointer is NULL");
    return DEVBUF_OK;
}

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    const opencl_object *object = obj;
    devbuf_status status = check_copy(object, src, offset, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    if (object->is_host_memory) {
        memcpy(object->host + offset, src, size);
        return DEVBUF_OK;
    }
    devbuf_op op = {.struct_size = sizeof op,
                    .kind = DEVBUF_OP_WRITE,
                    .dst = obj,
                    .dst_offset = offset,
                    .host = (void *)src,
                    .size = size};
    return run_on(object->device, &op);
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    const opencl_object *object = obj;
    devbuf_status status = check_copy(object, dst, offset, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    if (object->is_host_memory) {
        memcpy(dst, object->host + offset, size);
        return DEVBUF_OK;
    }
    devbuf_op op = {
        .struct_size = sizeof op, .kind = DEVBUF_OP_READ, .src = obj, .src_offset = offset, .host = dst, .size = size};
    return run_on(object->device, &op);
}

/* OpenCL drivers are thread-safe, except for Oclgrind. The `oclgrind` command loads it through LD_PRELOAD. */
static bool runs_under_oclgrind(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "liboclgrind");
}

DEVBUF_PLUGIN(env)
{
    const devbuf_callbacks callbacks = {
        .struct_size = sizeof callbacks,
        .create = create,
        .destroy = destroy,
        .malloc = opencl_malloc,
        .free = opencl_free,
        .memcpy_cpu_to_device = upload,
        .memcpy_device_to_cpu = download,
        .flags = runs_under_oclgrind() ? 0 : DEVBUF_BACKEND_THREAD_SAFE,
        .user = (void *)&opencl_device_ops, /* a tag, by which opencl_malloc recognises this backend's devices */
        .devices = &opencl_device_ops,
        .memory = &opencl_memory_ops,
        .streams = &opencl_stream_ops,
        .run = run,
        .run_batch = run_batch,
    };
    return DEVBUF_INSTALL(env, "opencl", &callbacks);
}
