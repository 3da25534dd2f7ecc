#include "queue.h"

#include "commands.h"

#include <stdlib.h>

/* Batches are recorded in parts of this size, which bounds the memory that describes them. */
enum { MAX_BATCH = 1024 };

typedef struct vulkan_queue {
    vulkan_device *device;
    vulkan_stream *stream;
    void *adopted; /* the runtime's own devbuf_vulkan_queue, or NULL */
} vulkan_queue;

static devbuf_status make_queue(vulkan_device *device, const devbuf_vulkan_queue *checked, void *adopted, void **out)
{
    vulkan_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return vulkan_no_host_memory(device->context.env);
    *queue = (vulkan_queue){.device = device, .adopted = adopted};
    const devbuf_status status = vulkan_stream_create(&device->context, checked, &queue->stream);
    if (status == DEVBUF_OK)
        *out = queue;
    else
        free(queue);
    return status;
}

/* A VkQueue's priority is fixed when its device is created, so the hint has no effect. */
static devbuf_status create(const devbuf_device *owner, int32_t priority, void **out)
{
    (void)priority;
    return make_queue(devbuf_backend_state(owner), NULL, NULL, out);
}

static devbuf_status adopt(const devbuf_device *owner, void *native_stream, void **out)
{
    vulkan_device *device = devbuf_backend_state(owner);
    devbuf_vulkan_queue checked = {0};
    const devbuf_status status = vulkan_context_read_queue(&device->context, native_stream, "the queue", &checked);
    if (status != DEVBUF_OK)
        return status;
    if (!vulkan_context_has_family(&device->context, checked.family))
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID,
                                   "the queue family %u does not share the device's buffers: add it to the context's "
                                   "`families`",
                                   checked.family);
    return make_queue(device, &checked, native_stream, out);
}

static void destroy(void *handle)
{
    vulkan_queue *queue = handle;
    vulkan_stream_destroy(queue->stream);
    free(queue);
}

/* A failure here sticks to the stream, and the next `record` reports it. */
static void *native(void *handle)
{
    const vulkan_queue *queue = handle;
    const devbuf_vulkan_queue *shared = vulkan_stream_share(queue->stream);
    return queue->adopted ? queue->adopted : (void *)shared;
}

/* Host memory that is not pinned is declined, and the core copies it once earlier work has finished. Staging it here
 * would read or write its bytes out of the stream's order. */
static devbuf_status submit(void *handle, const devbuf_op *op, bool may_block)
{
    (void)may_block;
    const vulkan_queue *queue = handle;
    vulkan_command command;
    if (!vulkan_command_prepare(queue->device, op, &command))
        return DEVBUF_ERR_UNSUPPORTED;
    vulkan_commands_record(queue->device, queue->stream, &command, 1);
    return vulkan_stream_status(queue->stream);
}

static devbuf_status submit_batch(void *handle, const devbuf_op *const *ops, size_t count, bool may_block)
{
    (void)may_block;
    const vulkan_queue *queue = handle;
    vulkan_command *commands = vulkan_commands_prepare_batch(queue->device, ops, count);
    if (!commands)
        return DEVBUF_ERR_UNSUPPORTED;
    vulkan_commands_record(queue->device, queue->stream, commands, count);
    free(commands);
    return vulkan_stream_status(queue->stream);
}

static devbuf_status record(void *handle, void **event)
{
    const vulkan_queue *queue = handle;
    vulkan_point end;
    const devbuf_status status = vulkan_stream_flush(queue->stream, &end);
    if (status != DEVBUF_OK)
        return status;
    vulkan_point *point = malloc(sizeof *point);
    if (!point) {
        vulkan_stream_wait(&end, UINT64_MAX);
        return vulkan_no_host_memory(queue->device->context.env);
    }
    *point = end;
    *event = point;
    return DEVBUF_OK;
}

static devbuf_status poll_event(void *event, uint64_t patience_ns)
{
    return vulkan_stream_wait(event, patience_ns);
}

static devbuf_status follow(void *handle, void *event)
{
    const vulkan_queue *queue = handle;
    return vulkan_stream_follow(queue->stream, event) ? vulkan_stream_status(queue->stream) : DEVBUF_ERR_UNSUPPORTED;
}

static bool enable_timestamps(void *handle)
{
    const vulkan_queue *queue = handle;
    return vulkan_stream_enable_timestamps(queue->stream);
}

static void timestamps(void *event, uint64_t *start_ns, uint64_t *end_ns)
{
    vulkan_stream_timestamps(event, start_ns, end_ns);
}

const devbuf_stream_ops vulkan_stream_ops = {
    .struct_size = sizeof vulkan_stream_ops,
    .create = create,
    .destroy = destroy,
    .submit = submit,
    .record = record,
    .poll = poll_event,
    .release_event = free,
    .adopt = adopt,
    .native = native,
    .follow = follow,
    .submit_batch = submit_batch,
    .max_batch = MAX_BATCH,
    .enable_timestamps = enable_timestamps,
    .timestamps = timestamps,
};
