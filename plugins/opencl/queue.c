#include "queue.h"

#include "commands.h"
#include "device.h"
#include "errors.h"
#include "loss.h"

#include <stdlib.h>

typedef struct queue_state {
    const opencl_device *device;
    opencl_stream stream;
    bool is_shared; /* the runtime has the command queue too, and may put its own commands on it */
} queue_state;

static void destroy(void *state)
{
    queue_state *queue = state;
    opencl_stream_deinit(&queue->stream);
    opencl_context_release_expired(queue->stream.context);
    free(queue);
}

static devbuf_status make_queue(const devbuf_device *handle, bool adopts, void *native_stream, void **out)
{
    opencl_device *device = devbuf_backend_state(handle);
    queue_state *queue = malloc(sizeof *queue);
    if (!queue)
        return opencl_no_host_memory(device->context.env);
    *queue = (queue_state){.device = device, .is_shared = adopts};
    const devbuf_status status = adopts ? opencl_stream_adopt(&queue->stream, &device->context, native_stream)
                                        : opencl_stream_init(&queue->stream, &device->context);
    if (status == DEVBUF_OK)
        *out = queue;
    else
        destroy(queue);
    return status;
}

static devbuf_status create(const devbuf_device *handle, int32_t priority, void **out)
{
    (void)priority; /* OpenCL 1.2 has no priorities */
    return make_queue(handle, false, NULL, out);
}

static devbuf_status adopt(const devbuf_device *handle, void *native_stream, void **out)
{
    return make_queue(handle, true, native_stream, out);
}

static void *share_native_stream(void *state)
{
    queue_state *queue = state;
    queue->is_shared = true;
    return queue->stream.queue;
}

/* A CPU driver with one compute unit may run each command as it is enqueued, as PoCL's "basic" does. A GPU's driver
 * may finish a transfer of pageable memory before it returns. */
static bool could_block(const opencl_device *device, const devbuf_op *op)
{
    return device->traits.is_cpu ? device->traits.compute_units == 1 : op->host != NULL;
}

static devbuf_status submit(void *state, const devbuf_op *op, bool may_block)
{
    queue_state *queue = state;
    if (!may_block && could_block(queue->device, op))
        return DEVBUF_ERR_TIMEOUT;
    return opencl_enqueue(&queue->stream, op, CL_FALSE);
}

static devbuf_status enqueue_marker(opencl_stream *stream)
{
    cl_event *event;
    const devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    const cl_int code = clEnqueueMarkerWithWaitList(stream->queue, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueMarkerWithWaitList");
}

static devbuf_status record(void *state, void **event)
{
    queue_state *queue = state;
    opencl_stream *stream = &queue->stream;

    /* A marker costs a command, so leave it out when the batch already has the event of the queue's last command. */
    const bool has_last_event = !queue->is_shared && stream->batch && stream->batch->count > 0;
    devbuf_status status = has_last_event ? DEVBUF_OK : enqueue_marker(stream);
    if (status == DEVBUF_OK)
        status = opencl_check_command(stream->context, clFlush(stream->queue), "clFlush");
    if (status != DEVBUF_OK) {
        clFinish(stream->queue); /* after a failed record, the core assumes that the work has ended */
        return status;
    }
    *event = stream->batch;
    stream->batch = NULL;
    return DEVBUF_OK;
}

/* clWaitForEvents has no timeout. So with limited patience, it is called only once the last command has ended. It is
 * still needed then, because only a wait makes the commands' bytes visible to the host. */
static devbuf_status poll_event(void *event, uint64_t patience_ns)
{
    cl_int last_status;
    if (patience_ns != DEVBUF_FOREVER && opencl_batch_last_status(event, &last_status) && last_status > CL_COMPLETE)
        return DEVBUF_ERR_TIMEOUT;
    return opencl_batch_wait(event);
}

static void release_event(void *event)
{
    opencl_batch_destroy(event);
}

static devbuf_status follow(void *state, void *event)
{
    opencl_stream *stream = &((queue_state *)state)->stream;
    const opencl_batch *awaited = event;
    if (awaited->context->handle != stream->context->handle)
        return DEVBUF_ERR_UNSUPPORTED;

    /* PoCL hangs on a command that waits for an event that has already failed. */
    cl_int last_status;
    if (!opencl_batch_last_status(awaited, &last_status) || last_status < 0)
        return DEVBUF_ERR_UNSUPPORTED;

    cl_event *barrier;
    const devbuf_status status = opencl_stream_reserve(stream, &barrier);
    if (status != DEVBUF_OK)
        return status;
    const cl_int code = clEnqueueBarrierWithWaitList(stream->queue, 1, &awaited->events[awaited->count - 1], barrier);
    return opencl_stream_commit(stream, code, "clEnqueueBarrierWithWaitList");
}

/* Only a command queue that was made with profiling on has times. So ours, which is still unused, is made again. */
static bool enable_timestamps(void *state)
{
    queue_state *queue = state;
    opencl_stream *stream = &queue->stream;
    const opencl_context *context = stream->context;
    cl_command_queue timed =
        queue->is_shared ? NULL
                         : clCreateCommandQueue(context->handle, context->device, CL_QUEUE_PROFILING_ENABLE, NULL);
    if (timed) {
        clReleaseCommandQueue(stream->queue);
        stream->queue = timed;
    }
    cl_command_queue_properties properties = 0;
    clGetCommandQueueInfo(stream->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    return properties & CL_QUEUE_PROFILING_ENABLE;
}

static uint64_t time_of(cl_event event, cl_profiling_info which)
{
    cl_ulong ns = 0;
    return clGetEventProfilingInfo(event, which, sizeof ns, &ns, NULL) == CL_SUCCESS ? ns : 0;
}

static void timestamps(void *event, uint64_t *start_ns, uint64_t *end_ns)
{
    const opencl_batch *batch = event;
    *start_ns = time_of(batch->events[0], CL_PROFILING_COMMAND_START);
    *end_ns = time_of(batch->events[batch->count - 1], CL_PROFILING_COMMAND_END);
}

const devbuf_stream_ops opencl_stream_ops = {
    .struct_size = sizeof(devbuf_stream_ops),
    .create = create,
    .destroy = destroy,
    .submit = submit,
    .record = record,
    .poll = poll_event,
    .release_event = release_event,
    .adopt = adopt,
    .native = share_native_stream,
    .follow = follow,
    .enable_timestamps = enable_timestamps,
    .timestamps = timestamps,
};
