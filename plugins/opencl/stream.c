/* Command queues and their events: the streams behind devbuf's queues, and the lanes that blocking calls borrow. */
#include "opencl.h"

enum { FIRST_BATCH_CAPACITY = 8, MAX_HELD_BYTES = 256 * 1024 };

static void release_events(opencl_batch *batch)
{
    for (cl_uint i = 0; i < batch->count; i++)
        clReleaseEvent(batch->events[i]);
    batch->count = 0;
}

static void release_batch(void *event)
{
    opencl_batch *batch = event;
    if (batch && batch->has_failed) {
        batch->next_failed = atomic_exchange(&batch->device->failed_batches, batch);
        return;
    }
    if (batch)
        release_events(batch);
    free(batch);
}

void opencl_release_failed_batches(opencl_device *device)
{
    for (opencl_batch *batch = device->failed_batches, *next; batch; batch = next) {
        next = batch->next_failed;
        batch->has_failed = false;
        release_batch(batch);
    }
}

static cl_int execution_status(cl_event event, cl_int *status)
{
    return clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *status, status, NULL);
}

/* Only a wait makes a command's bytes visible, and only its own event tells how it ended. */
static devbuf_status wait_for(const opencl_batch *batch)
{
    if (!batch || batch->count == 0)
        return DEVBUF_OK;
    cl_int code = clWaitForEvents(batch->count, batch->events);
    if (code == CL_SUCCESS)
        return DEVBUF_OK;

    /* A driver may give up at the first failure, while later commands still use host memory. */
    clWaitForEvents(1, &batch->events[batch->count - 1]);
    for (cl_uint i = 0; i < batch->count; i++) {
        cl_int status;
        if (execution_status(batch->events[i], &status) == CL_SUCCESS && status < 0)
            return opencl_command_failed(batch->device->env, status);
    }
    return opencl_check(batch->device->env, code, "clWaitForEvents");
}

devbuf_status opencl_stream_reserve(opencl_stream *stream, cl_event **event)
{
    opencl_batch *batch = stream->batch;
    cl_uint count = batch ? batch->count : 0;
    if (!batch || count == batch->capacity) {
        cl_uint capacity = count ? 2 * count : FIRST_BATCH_CAPACITY;
        batch = realloc(batch, sizeof *batch + capacity * sizeof *batch->events);
        if (!batch)
            return opencl_no_host_memory(stream->device->env);
        *batch = (opencl_batch){stream->device, count, capacity};
        stream->batch = batch;
    }
    *event = &batch->events[count];
    return DEVBUF_OK;
}

devbuf_status opencl_stream_commit(opencl_stream *stream, cl_int code, const char *call)
{
    if (code == CL_SUCCESS)
        stream->batch->count++;
    return opencl_check(stream->device->env, code, call);
}

static devbuf_status create_queue(const opencl_device *device, cl_command_queue *out)
{
    cl_int code;
    *out = clCreateCommandQueue(device->context, device->id, 0, &code);
    return opencl_check(device->env, code, "clCreateCommandQueue");
}

void opencl_stream_clear(opencl_stream *stream)
{
    release_batch(stream->batch);
    if (stream->scratch)
        clReleaseMemObject(stream->scratch);
    if (stream->queue)
        clReleaseCommandQueue(stream->queue);
}

/* The first free lane, so that calls from several threads overlap and a lone thread keeps to one command queue. */
static opencl_lane *lock_lane(opencl_device *device)
{
    for (unsigned i = 0; i < device->lane_count; i++)
        if (pthread_mutex_trylock(&device->lanes[i].lock) == 0)
            return &device->lanes[i];
    opencl_lane *lane = &device->lanes[atomic_fetch_add(&device->next_lane, 1) % device->lane_count];
    pthread_mutex_lock(&lane->lock);
    return lane;
}

devbuf_status opencl_lane_enter(opencl_device *device, opencl_lane **out)
{
    opencl_lane *lane = *out = lock_lane(device);
    lane->stream.device = device;
    devbuf_status status = lane->stream.queue ? DEVBUF_OK : create_queue(device, &lane->stream.queue);
    if (status != DEVBUF_OK)
        pthread_mutex_unlock(&lane->lock);
    return status;
}

/* This waits after a blocking write too, which may return once its source is copied but before its bytes arrive. */
devbuf_status opencl_lane_leave(opencl_lane *lane, devbuf_status so_far)
{
    devbuf_status status = wait_for(lane->stream.batch);
    if (lane->stream.batch)
        release_events(lane->stream.batch);
    pthread_mutex_unlock(&lane->lock);
    return status != DEVBUF_OK ? status : so_far;
}

/* Takes over one reference to the queue. */
static devbuf_status make_stream(opencl_device *device, cl_command_queue queue, bool is_exposed, void **out)
{
    opencl_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        clReleaseCommandQueue(queue);
        return opencl_no_host_memory(device->env);
    }
    *stream = (opencl_stream){.device = device, .queue = queue, .is_exposed = is_exposed};
    *out = stream;
    return DEVBUF_OK;
}

static devbuf_status create_stream(const devbuf_device *handle, int32_t priority, void **out)
{
    (void)priority; /* OpenCL 1.2 has none */
    opencl_device *device = devbuf_backend_state(handle);
    cl_command_queue queue;
    devbuf_status status = create_queue(device, &queue);
    return status == DEVBUF_OK ? make_stream(device, queue, false, out) : status;
}

static devbuf_status adopt_stream(const devbuf_device *handle, void *native_stream, void **out)
{
    opencl_device *device = devbuf_backend_state(handle);
    cl_command_queue queue = native_stream;
    cl_context context;
    cl_device_id id;
    cl_command_queue_properties properties;
    if (!queue || clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof id, &id, NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL))
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the native stream is not a cl_command_queue");
    if (context != device->context)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID,
                                   "the command queue is of another context; adopt that context");
    if (id != device->id)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the command queue is of another device");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID,
                                   "the command queue is out-of-order; an in-order one is needed");
    clRetainCommandQueue(queue);
    return make_stream(device, queue, true, out);
}

static void destroy_stream(void *stream)
{
    opencl_stream_clear(stream);
    free(stream);
}

static devbuf_status enqueue_held(opencl_stream *stream)
{
    if (stream->has_lost_write)
        return devbuf_backend_fail(stream->device->env, DEVBUF_ERR_DRIVER, "the driver refused an earlier write");
    if (stream->held.size == 0)
        return DEVBUF_OK;
    devbuf_status status = opencl_enqueue(stream, &stream->held, CL_FALSE);
    stream->held.size = 0;
    stream->has_lost_write = status != DEVBUF_OK;
    return status;
}

static void *native_stream(void *state)
{
    opencl_stream *stream = state;
    enqueue_held(stream); /* the next record reports a failure */
    stream->is_exposed = true;
    return stream->queue;
}

/* A CPU driver with one compute unit may run each command as it is enqueued, as PoCL's "basic" does. A GPU's driver
 * may finish a transfer of pageable memory before it returns. */
static bool could_block(const opencl_device *device, const devbuf_op *op)
{
    return device->traits.is_cpu ? device->traits.compute_units == 1 : op->host != NULL;
}

static bool extends(const devbuf_op *held, const devbuf_op *op)
{
    return held->size > 0 && held->size + op->size <= MAX_HELD_BYTES && op->kind == DEVBUF_OP_WRITE &&
           op->dst == held->dst && op->dst_offset == held->dst_offset + held->size &&
           op->host == (const char *)held->host + held->size;
}

/* A command costs more than a small write does, so such a write waits for the next call on the stream, and writes
 * that continue it on both sides join it. */
static devbuf_status submit(void *state, const devbuf_op *op, bool may_block)
{
    opencl_stream *stream = state;
    bool is_slow = could_block(stream->device, op);
    if (is_slow && !may_block)
        return DEVBUF_ERR_TIMEOUT;
    if (extends(&stream->held, op)) {
        stream->held.size += op->size;
        return DEVBUF_OK;
    }
    devbuf_status status = enqueue_held(stream);
    if (status != DEVBUF_OK)
        return status;
    if (op->kind != DEVBUF_OP_WRITE || op->size >= MAX_HELD_BYTES || is_slow || stream->is_exposed)
        return opencl_enqueue(stream, op, CL_FALSE);
    stream->held = (devbuf_op){sizeof *op,       DEVBUF_OP_WRITE, .dst = op->dst, .dst_offset = op->dst_offset,
                               .host = op->host, .size = op->size};
    return DEVBUF_OK;
}

static devbuf_status enqueue_marker(opencl_stream *stream)
{
    cl_event *event;
    devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    cl_int code = clEnqueueMarkerWithWaitList(stream->queue, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueMarkerWithWaitList");
}

static devbuf_status record(void *state, void **event)
{
    opencl_stream *stream = state;
    devbuf_status status = enqueue_held(stream);
    bool batch_ends_the_queue = !stream->is_exposed && stream->batch && stream->batch->count > 0;
    if (status == DEVBUF_OK && !batch_ends_the_queue)
        status = enqueue_marker(stream);
    if (status == DEVBUF_OK)
        status = opencl_check(stream->device->env, clFlush(stream->queue), "clFlush");
    if (status != DEVBUF_OK) {
        clFinish(stream->queue);
        return status;
    }
    *event = stream->batch;
    stream->batch = NULL;
    return DEVBUF_OK;
}

/* clWaitForEvents has no timeout, so it comes first only where the patience has no end either. */
static devbuf_status poll_batch(void *event, uint64_t patience_ns)
{
    opencl_batch *batch = event;
    cl_int status;
    if (patience_ns != DEVBUF_FOREVER && execution_status(batch->events[batch->count - 1], &status) == CL_SUCCESS &&
        status > CL_COMPLETE)
        return DEVBUF_ERR_TIMEOUT;
    const devbuf_status outcome = wait_for(batch);
    batch->has_failed = outcome != DEVBUF_OK;
    return outcome;
}

static devbuf_status follow(void *state, void *event)
{
    opencl_stream *stream = state;
    const opencl_batch *batch = event;
    const cl_event *last = &batch->events[batch->count - 1];
    cl_int last_status;
    /* PoCL hangs on a command that waits for an event that has already failed. */
    if (batch->device->context != stream->device->context || execution_status(*last, &last_status) != CL_SUCCESS ||
        last_status < 0)
        return DEVBUF_ERR_UNSUPPORTED;

    cl_event *barrier;
    devbuf_status status = enqueue_held(stream);
    if (status == DEVBUF_OK)
        status = opencl_stream_reserve(stream, &barrier);
    if (status != DEVBUF_OK)
        return status;
    cl_int code = clEnqueueBarrierWithWaitList(stream->queue, 1, last, barrier);
    return opencl_stream_commit(stream, code, "clEnqueueBarrierWithWaitList");
}

const devbuf_stream_ops opencl_stream_ops = {
    .struct_size = sizeof(devbuf_stream_ops),
    .create = create_stream,
    .destroy = destroy_stream,
    .submit = submit,
    .record = record,
    .poll = poll_batch,
    .release_event = release_batch,
    .adopt = adopt_stream,
    .native = native_stream,
    .follow = follow,
};
