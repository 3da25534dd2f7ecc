#include "stream.h"

#include "batch.h"
#include "operation.h"
#include "timer.h"

#include <stdlib.h>

/* Creating an event fails when the GPU is full, and a full pool needs events to learn which blocks are free. So each
 * stream starts with a few, and reuses them. */
enum { INITIAL_EVENTS = 4 };

typedef struct cuda_stream {
    cuda_device *device;
    CUstream handle;
    CUcontext context; /* the device's, or a green context that is part of it */
    bool is_adopted;
    atomic_bool is_shared; /* the runtime knows the handle, and so may capture the stream */

    /* The core counts one command for each operation or batch. These count the further ones that may be pending. */
    _Atomic uint64_t extra_commands;
    uint64_t extra_commands_since_event;
    cuda_timer *timer; /* NULL unless there is a profile */

    pthread_mutex_t lock; /* guards `spare_events` */
    dvb_list spare_events;
} cuda_stream;

typedef struct cuda_event {
    dvb_link link;
    cuda_stream *stream;
    CUevent handle;
    cuda_interval interval;
    uint64_t extra_commands;  /* those of the stream's extra commands that end with this event */
    _Atomic CUresult failure; /* of an earlier query, which could not be reported during a capture */
} cuda_event;

/* Stands in for an event that could not be created, once the stream has been waited for instead. It never changes. */
static cuda_event finished_event;

static CUresult enter(cuda_scope *scope, const cuda_stream *stream)
{
    return cuda_enter(scope, stream->device->cu, stream->context);
}

/* Needs the stream's scope. */
static CUresult create_event(cuda_stream *stream, cuda_event **out)
{
    cuda_event *event = calloc(1, sizeof *event);
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    event->stream = stream;
    CUresult result = stream->device->cu->EventCreate(&event->handle, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS)
        *out = event;
    else
        free(event);
    return result;
}

static cuda_event *take_spare_event(cuda_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    cuda_event *event = DVB_ITEM(dvb_list_pop(&stream->spare_events), cuda_event, link);
    pthread_mutex_unlock(&stream->lock);
    return event;
}

static void release_event(void *state)
{
    cuda_event *event = state;
    if (event == &finished_event)
        return;
    cuda_stream *stream = event->stream;
    stream->extra_commands -= event->extra_commands;
    event->extra_commands = 0;
    event->failure = CUDA_SUCCESS;
    if (stream->timer)
        cuda_timer_recycle(stream->timer, &event->interval);
    pthread_mutex_lock(&stream->lock);
    dvb_list_append(&stream->spare_events, &event->link);
    pthread_mutex_unlock(&stream->lock);
}

static void destroy(void *state)
{
    cuda_stream *stream = state;
    cuda_scope scope;
    bool entered = enter(&scope, stream) == CUDA_SUCCESS;
    for (cuda_event *event; (event = take_spare_event(stream)); free(event))
        if (entered)
            stream->device->cu->EventDestroy(event->handle);
    cuda_timer_destroy(stream->timer, entered);
    if (entered && stream->handle && !stream->is_adopted)
        stream->device->cu->StreamDestroy(stream->handle);
    cuda_leave(&scope);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

/* On a GPU that is already full the stream starts with fewer, since a pool may still have blocks to give it. */
static CUresult create_initial_events(cuda_stream *stream)
{
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; result == CUDA_SUCCESS && i < INITIAL_EVENTS; i++) {
        cuda_event *event = NULL;
        result = create_event(stream, &event);
        if (event)
            release_event(event);
    }
    return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
}

/* Makes the state for the runtime's stream `adopted` or, if that is NULL, for a new stream of this CUDA priority. */
static devbuf_status make_stream(cuda_device *device, CUcontext context, CUstream adopted, int priority, void **out)
{
    cuda_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return cuda_no_host_memory(device->cu);
    *stream = (cuda_stream){.device = device,
                            .handle = adopted,
                            .context = context,
                            .is_adopted = adopted != NULL,
                            .is_shared = adopted != NULL};
    pthread_mutex_init(&stream->lock, NULL);

    cuda_scope scope;
    CUresult result = enter(&scope, stream);
    if (result == CUDA_SUCCESS)
        result = create_initial_events(stream);
    CUstream created = NULL;
    if (result == CUDA_SUCCESS && !adopted)
        result = device->cu->StreamCreateWithPriority(&created, CU_STREAM_NON_BLOCKING, priority);
    cuda_leave(&scope);
    if (result != CUDA_SUCCESS) {
        destroy(stream);
        return cuda_status(device->cu, result, adopted ? "create events" : "create a stream");
    }
    stream->handle = adopted ? adopted : created;
    *out = stream;
    return DEVBUF_OK;
}

static devbuf_status create(const devbuf_device *owner, int32_t priority, void **out)
{
    /* CUDA's urgent priorities are the low ones, and it clamps what is out of its range. */
    cuda_device *device = devbuf_backend_state(owner);
    return make_stream(device, device->context, NULL, priority > 0 ? -priority : 0, out);
}

/* A green context is a share of a GPU's multiprocessors, and uses the memory of that GPU's primary context. */
static bool is_green_stream_of(const cuda_device *device, CUstream handle, CUcontext context)
{
    const cuda_driver *cu = device->cu;
    if (!device->owns_context || !cu->StreamGetGreenCtx)
        return false;
    CUgreenCtx green = NULL;
    CUdevice gpu = 0;
    cuda_scope scope;
    bool is_green = cuda_enter(&scope, cu, context) == CUDA_SUCCESS &&
                    cu->StreamGetGreenCtx(handle, &green) == CUDA_SUCCESS && green &&
                    cu->CtxGetDevice(&gpu) == CUDA_SUCCESS;
    cuda_leave(&scope);
    return is_green && gpu == device->gpu.handle;
}

static devbuf_status adopt(const devbuf_device *owner, void *native_stream, void **out)
{
    cuda_device *device = devbuf_backend_state(owner);
    CUstream handle = native_stream ? native_stream : CU_STREAM_LEGACY;
    if (handle == CU_STREAM_PER_THREAD)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID,
                                   "CU_STREAM_PER_THREAD would be another stream on the queue's own thread");
    CUcontext context = device->context;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS && handle != CU_STREAM_LEGACY)
        result = device->cu->StreamGetCtx(handle, &context);
    cuda_leave(&scope);
    if (result != CUDA_SUCCESS)
        return cuda_status(device->cu, result, "look up the stream");
    if (context != device->context && !is_green_stream_of(device, handle, context))
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the stream belongs to another CUDA context");
    return make_stream(device, context, handle, 0, out);
}

static void *native(void *state)
{
    cuda_stream *stream = state;
    stream->is_shared = true;
    return stream->handle;
}

/* Succeeds if work put on the stream now would really run. During a graph capture it gives STREAM_CAPTURE_UNSUPPORTED,
 * as it does for the legacy stream while any blocking stream is capturing. */
static CUresult require_no_capture(const cuda_stream *stream)
{
    if (!stream->is_shared)
        return CUDA_SUCCESS;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = stream->device->cu->StreamIsCapturing(stream->handle, &capture);
    bool is_capturing = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
                        (result == CUDA_SUCCESS && capture != CU_STREAM_CAPTURE_STATUS_NONE);
    return is_capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : result;
}

/* True if a call failed only because the stream is, or just was, capturing. */
static bool means_capture(CUresult result)
{
    return result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED || result == CUDA_ERROR_CAPTURED_EVENT;
}

static devbuf_status stream_status(const cuda_stream *stream, CUresult result, const char *action)
{
    if (means_capture(result))
        return devbuf_backend_fail(stream->device->cu->env, DEVBUF_ERR_UNSUPPORTED,
                                   "the stream is capturing a CUDA graph; end the capture first");
    return cuda_status(stream->device->cu, result, action);
}

/* Enters the scope, and fails if the stream is capturing. Leave the scope in either case. */
static devbuf_status enter_for_work(cuda_scope *scope, const cuda_stream *stream)
{
    CUresult result = enter(scope, stream);
    return stream_status(stream, result == CUDA_SUCCESS ? require_no_capture(stream) : result, "use the stream");
}

/* The allocator hooks call this for every allocation, so it first asks without a scope. The question is allowed in any
 * capture mode, and only the legacy stream takes its meaning from the current context. */
static devbuf_status check(void *state)
{
    const cuda_stream *stream = state;
    CUcontext current = NULL;
    if (stream->handle != CU_STREAM_LEGACY ||
        (stream->device->cu->CtxGetCurrent(&current) == CUDA_SUCCESS && current == stream->context)) {
        CUresult result = require_no_capture(stream);
        if (result == CUDA_SUCCESS || means_capture(result))
            return stream_status(stream, result, "use the stream");
    }
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    cuda_leave(&scope);
    return status;
}

/* Waits until none of the stream's work is running. That would invalidate a capture, so during one this answers
 * UNSUPPORTED. Needs the stream's scope. */
static devbuf_status wait_until_idle(const cuda_stream *stream)
{
    const cuda_driver *cu = stream->device->cu;
    CUresult result = CUDA_ERROR_NOT_READY;
    for (int attempt = 0; attempt < 2 && result != CUDA_SUCCESS && !cuda_is_fatal(result); attempt++) {
        result = require_no_capture(stream);
        if (!means_capture(result))
            result = cu->StreamSynchronize(stream->handle);
        if (means_capture(result))
            return stream_status(stream, result, "wait for the stream");
    }
    return result == CUDA_SUCCESS ? DEVBUF_OK : cuda_cannot_wait(cu, result);
}

/* The core frees the memory of work that it has been told has failed. So this first waits for the stream, and then
 * returns `failure`, whose text stays the last error. */
static devbuf_status fail_when_idle(const cuda_stream *stream, devbuf_status failure)
{
    devbuf_status status = failure == DEVBUF_ERR_DEVICE_LOST ? failure : wait_until_idle(stream);
    return status == DEVBUF_OK ? failure : status;
}

/* Counts the extra commands of work that has started, or waits for the part of failed work that may have. */
static devbuf_status conclude_start(cuda_stream *stream, devbuf_status status, uint64_t extra_commands)
{
    if (status == DEVBUF_OK) {
        stream->extra_commands += extra_commands;
        stream->extra_commands_since_event += extra_commands;
    }
    return status == DEVBUF_ERR_DRIVER || status == DEVBUF_ERR_NO_MEMORY ? fail_when_idle(stream, status) : status;
}

static bool has_room(const cuda_stream *stream, uint64_t extra_commands)
{
    return stream->extra_commands + extra_commands <= CUDA_STREAM_DEPTH;
}

static devbuf_status submit(void *state, const devbuf_op *op, bool may_block)
{
    cuda_stream *stream = state;
    uint64_t extra_commands = cuda_extra_commands(op);
    if (!may_block && !has_room(stream, extra_commands))
        return DEVBUF_ERR_TIMEOUT;
    /* A call that blocks inside the driver can hold up other threads, so the core drains the stream instead. */
    if (extra_commands && !has_room(stream, extra_commands))
        return DEVBUF_ERR_UNSUPPORTED;
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    if (status == DEVBUF_OK && stream->timer)
        cuda_timer_start(stream->timer);
    if (status == DEVBUF_OK)
        status = conclude_start(stream, cuda_start(stream->device, stream->handle, op, may_block), extra_commands);
    cuda_leave(&scope);
    return status;
}

/* The driver does not say how much of a stream's room a batch takes, so each entry counts as a command. */
static devbuf_status submit_batch(void *state, const devbuf_op *const *ops, size_t count, bool may_block)
{
    cuda_stream *stream = state;
    const cuda_driver *cu = stream->device->cu;
    if (count == 0 || !cuda_can_batch(cu, stream->handle))
        return DEVBUF_ERR_UNSUPPORTED;
    if (!may_block && !has_room(stream, count - 1))
        return DEVBUF_ERR_TIMEOUT;
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    if (status == DEVBUF_OK && stream->timer)
        cuda_timer_start(stream->timer);
    if (status == DEVBUF_OK)
        status = conclude_start(stream, cuda_start_batch(cu, stream->handle, ops, count), count - 1);
    cuda_leave(&scope);
    return status;
}

static devbuf_status follow(void *state, void *followed)
{
    const cuda_stream *stream = state;
    const cuda_event *event = followed;
    if (event == &finished_event)
        return DEVBUF_OK;
    const cuda_driver *cu = stream->device->cu;
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    if (status == DEVBUF_OK)
        status = cuda_status(cu, cu->StreamWaitEvent(stream->handle, event->handle, 0), "make a stream wait");
    cuda_leave(&scope);
    return status;
}

/* Another thread may begin a capture after the stream was checked. Recording does such a capture no harm, but the event
 * then belongs to the graph, and a query of it would invalidate a capture that is under way. So this asks again whether
 * the stream is capturing and, if not, queries the event once in case a whole capture has come and gone. */
static CUresult record_outside_capture(const cuda_stream *stream, const cuda_event *event)
{
    const cuda_driver *cu = stream->device->cu;
    CUresult result = cu->EventRecord(event->handle, stream->handle);
    if (result != CUDA_SUCCESS || !stream->is_shared)
        return result;
    result = require_no_capture(stream);
    if (result == CUDA_SUCCESS)
        result = cu->EventQuery(event->handle);
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

/* A full GPU has no room for another event. Waiting is slow, but keeps the queue working. Needs the stream's scope. */
static devbuf_status wait_instead_of_recording(cuda_stream *stream, void **out)
{
    devbuf_status status = wait_until_idle(stream);
    if (status != DEVBUF_OK)
        return status;
    stream->extra_commands -= stream->extra_commands_since_event;
    stream->extra_commands_since_event = 0;
    *out = &finished_event;
    return DEVBUF_OK;
}

static devbuf_status record(void *state, void **out)
{
    cuda_stream *stream = state;
    cuda_event *event = NULL;
    cuda_scope scope;
    CUresult result = enter(&scope, stream);
    if (result == CUDA_SUCCESS)
        result = require_no_capture(stream);
    if (result == CUDA_SUCCESS && !(event = take_spare_event(stream)))
        result = create_event(stream, &event);
    if (result == CUDA_SUCCESS && stream->timer)
        event->interval = cuda_timer_stop(stream->timer);
    if (result == CUDA_SUCCESS)
        result = record_outside_capture(stream, event);
    devbuf_status status = stream_status(stream, result, "record an event");
    if (result == CUDA_ERROR_OUT_OF_MEMORY && !event)
        status = wait_instead_of_recording(stream, out);
    else if (result != CUDA_SUCCESS && !means_capture(result))
        status = fail_when_idle(stream, status);
    cuda_leave(&scope);

    if (result == CUDA_SUCCESS) {
        event->extra_commands = stream->extra_commands_since_event;
        stream->extra_commands_since_event = 0;
        *out = event;
    } else if (event) {
        release_event(event);
    }
    return status;
}

/* The driver's own wait has no timeout, so the waiting is left to the core. */
static devbuf_status poll_event(void *state, uint64_t patience_ns)
{
    (void)patience_ns;
    cuda_event *event = state;
    if (event == &finished_event)
        return DEVBUF_OK;
    const cuda_driver *cu = event->stream->device->cu;
    cuda_scope scope;
    CUresult result = enter(&scope, event->stream);
    if (result == CUDA_SUCCESS)
        result = event->failure;
    if (result == CUDA_SUCCESS)
        result = cu->EventQuery(event->handle);
    devbuf_status status = result == CUDA_SUCCESS ? DEVBUF_OK : DEVBUF_ERR_TIMEOUT;
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        event->failure = result;
        status = fail_when_idle(event->stream, cuda_status(cu, result, "finish queued work"));
    }
    cuda_leave(&scope);

    /* During a capture the work may still be running, so its failure waits for a later poll. */
    return status == DEVBUF_ERR_UNSUPPORTED ? DEVBUF_ERR_TIMEOUT : status;
}

static bool enable_timestamps(void *state)
{
    cuda_stream *stream = state;
    stream->timer = cuda_timer_create(stream->device->cu, stream->handle);
    return stream->timer;
}

static void timestamps(void *state, uint64_t *start_ns, uint64_t *end_ns)
{
    cuda_event *event = state;
    cuda_scope scope;
    if (enter(&scope, event->stream) == CUDA_SUCCESS)
        cuda_timer_read(event->stream->timer, &event->interval, start_ns, end_ns);
    cuda_leave(&scope);
}

const devbuf_stream_ops cuda_stream_ops = {
    .struct_size = sizeof cuda_stream_ops,
    .create = create,
    .destroy = destroy,
    .submit = submit,
    .record = record,
    .poll = poll_event,
    .release_event = release_event,
    .adopt = adopt,
    .native = native,
    .check = check,
    .follow = follow,
    .submit_batch = submit_batch,
    .max_batch = CUDA_MAX_BATCH,
    .enable_timestamps = enable_timestamps,
    .timestamps = timestamps,
};
