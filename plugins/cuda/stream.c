#include "stream.h"

#include "operation.h"

#include <stdlib.h>

typedef struct cuda_stream {
    cuda_device *device;
    CUstream handle;
    bool adopted;
    atomic_uint extra_commands; /* that may be pending, beyond one for each operation */
    unsigned extra_since_event;
    pthread_mutex_t lock; /* guards the spare events, and the recording of one that was put off */
    struct cuda_event *spare_events;
} cuda_stream;

/* An event recorded during a graph capture can never be queried, and trying invalidates the capture. So while its
 * stream is capturing, an event is put off: it counts as pending, and is recorded by the first poll after that. */
typedef struct cuda_event {
    struct cuda_event *next;
    cuda_stream *stream;
    CUevent handle;
    atomic_bool recorded;
    unsigned extra_commands; /* those of the stream's that end with this event */
} cuda_event;

static CUresult enter(cuda_scope *scope, const cuda_stream *stream)
{
    return cuda_enter(scope, stream->device->cu, stream->device->context);
}

static cuda_stream *new_stream(cuda_device *device)
{
    cuda_stream *stream = calloc(1, sizeof *stream);
    if (stream) {
        stream->device = device;
        pthread_mutex_init(&stream->lock, NULL);
    }
    return stream;
}

static void delete_stream(cuda_stream *stream)
{
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

static devbuf_status create(const devbuf_device *owner, int32_t priority, void **out)
{
    cuda_device *device = devbuf_backend_state(owner);
    cuda_stream *stream = new_stream(device);
    if (!stream)
        return cuda_no_host_memory(device->cu);

    /* CUDA's urgent priorities are the low ones, and it clamps what is out of its range. */
    int urgency = priority > 0 ? -priority : 0;
    cuda_scope scope;
    CUresult result = enter(&scope, stream);
    if (result == CUDA_SUCCESS)
        result = device->cu->StreamCreateWithPriority(&stream->handle, CU_STREAM_NON_BLOCKING, urgency);
    cuda_leave(&scope);
    if (result == CUDA_SUCCESS)
        *out = stream;
    else
        delete_stream(stream);
    return cuda_status(device->cu, result, "create a stream");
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
    if (context != device->context)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the stream belongs to another CUDA context");

    cuda_stream *stream = new_stream(device);
    if (!stream)
        return cuda_no_host_memory(device->cu);
    stream->handle = handle;
    stream->adopted = true;
    *out = stream;
    return DEVBUF_OK;
}

static void destroy(void *state)
{
    cuda_stream *stream = state;
    cuda_scope scope;
    bool entered = enter(&scope, stream) == CUDA_SUCCESS;
    for (cuda_event *event = stream->spare_events, *next; event; event = next) {
        next = event->next;
        if (entered)
            stream->device->cu->EventDestroy(event->handle);
        free(event);
    }
    if (entered && !stream->adopted)
        stream->device->cu->StreamDestroy(stream->handle);
    cuda_leave(&scope);
    delete_stream(stream);
}

static void *native(void *state)
{
    const cuda_stream *stream = state;
    return stream->handle;
}

/* The legacy stream is as good as capturing while any blocking stream is. */
static CUresult ask_if_capturing(const cuda_stream *stream, bool *capturing)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = stream->device->cu->StreamIsCapturing(stream->handle, &capture);
    bool implied = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *capturing = implied || (result == CUDA_SUCCESS && capture != CU_STREAM_CAPTURE_STATUS_NONE);
    return implied ? CUDA_SUCCESS : result;
}

/* Enters the scope, and fails unless work put on the stream now would really run. */
static devbuf_status enter_for_work(cuda_scope *scope, const cuda_stream *stream)
{
    bool capturing = false;
    CUresult result = enter(scope, stream);
    if (result == CUDA_SUCCESS)
        result = ask_if_capturing(stream, &capturing);
    if (capturing)
        return devbuf_backend_fail(stream->device->cu->env, DEVBUF_ERR_UNSUPPORTED,
                                   "the stream is capturing a CUDA graph; end the capture first");
    return cuda_status(stream->device->cu, result, "use the stream");
}

/* The core frees what failed work was using, so that work must have ended. Waiting would invalidate a capture. */
static void drain_after_failure(const cuda_stream *stream)
{
    bool capturing = false;
    ask_if_capturing(stream, &capturing);
    if (!capturing)
        stream->device->cu->StreamSynchronize(stream->handle);
}

static devbuf_status check(void *state)
{
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, state);
    cuda_leave(&scope);
    return status;
}

/* Some commands of a failed operation or batch may have started. */
static devbuf_status leave_after_start(cuda_scope *scope, const cuda_stream *stream, devbuf_status status)
{
    if (status == DEVBUF_ERR_DRIVER || status == DEVBUF_ERR_NO_MEMORY)
        drain_after_failure(stream);
    cuda_leave(scope);
    return status;
}

static devbuf_status submit(void *state, const devbuf_op *op, bool may_block)
{
    cuda_stream *stream = state;
    unsigned extra = cuda_extra_commands(op);
    if (stream->extra_commands + extra > CUDA_STREAM_DEPTH)
        return DEVBUF_ERR_UNSUPPORTED;
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    if (status == DEVBUF_OK)
        status = cuda_start(stream->device, stream->handle, op, may_block);
    if (status == DEVBUF_OK) {
        stream->extra_commands += extra;
        stream->extra_since_event += extra;
    }
    return leave_after_start(&scope, stream, status);
}

static devbuf_status submit_batch(void *state, const devbuf_op *const *ops, size_t count, bool may_block)
{
    (void)may_block;
    const cuda_stream *stream = state;
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    if (status == DEVBUF_OK)
        status = cuda_start_batch(stream->device, stream->handle, ops, count);
    return leave_after_start(&scope, stream, status);
}

static devbuf_status follow(void *state, void *followed)
{
    const cuda_stream *stream = state;
    cuda_event *event = followed;
    if (!atomic_load(&event->recorded))
        return DEVBUF_ERR_UNSUPPORTED;
    const cuda_driver *cu = stream->device->cu;
    cuda_scope scope;
    devbuf_status status = enter_for_work(&scope, stream);
    if (status == DEVBUF_OK)
        status = cuda_status(cu, cu->StreamWaitEvent(stream->handle, event->handle, 0), "make a stream wait");
    cuda_leave(&scope);
    return status;
}

static CUresult take_event(cuda_stream *stream, cuda_event **out)
{
    pthread_mutex_lock(&stream->lock);
    cuda_event *event = stream->spare_events;
    if (event)
        stream->spare_events = event->next;
    pthread_mutex_unlock(&stream->lock);

    if (!event) {
        event = calloc(1, sizeof *event);
        if (!event)
            return CUDA_ERROR_OUT_OF_MEMORY;
        event->stream = stream;
        CUresult result = stream->device->cu->EventCreate(&event->handle, CU_EVENT_DISABLE_TIMING);
        if (result != CUDA_SUCCESS) {
            free(event);
            return result;
        }
    }
    atomic_store(&event->recorded, false);
    event->extra_commands = stream->extra_since_event;
    stream->extra_since_event = 0;
    *out = event;
    return CUDA_SUCCESS;
}

static void release_event(void *state)
{
    cuda_event *event = state;
    cuda_stream *stream = event->stream;
    stream->extra_commands -= event->extra_commands;
    pthread_mutex_lock(&stream->lock);
    event->next = stream->spare_events;
    stream->spare_events = event;
    pthread_mutex_unlock(&stream->lock);
}

/* Asks twice, since another thread may begin a capture meanwhile. A record inside a capture does it no harm. */
static CUresult record_unless_capturing(cuda_event *event)
{
    bool capturing = false;
    CUresult result = ask_if_capturing(event->stream, &capturing);
    if (result != CUDA_SUCCESS || capturing)
        return result;
    result = event->stream->device->cu->EventRecord(event->handle, event->stream->handle);
    if (result == CUDA_SUCCESS)
        result = ask_if_capturing(event->stream, &capturing);
    atomic_store(&event->recorded, result == CUDA_SUCCESS && !capturing);
    return result;
}

static devbuf_status record(void *state, void **out)
{
    cuda_stream *stream = state;
    cuda_event *event = NULL;
    cuda_scope scope;
    CUresult result = enter(&scope, stream);
    if (result == CUDA_SUCCESS)
        result = take_event(stream, &event);
    if (result == CUDA_SUCCESS)
        result = record_unless_capturing(event);
    if (result != CUDA_SUCCESS)
        drain_after_failure(stream);
    cuda_leave(&scope);
    if (result == CUDA_SUCCESS)
        *out = event;
    else if (event)
        release_event(event);
    return cuda_status(stream->device->cu, result, "record an event");
}

static CUresult query(cuda_event *event)
{
    CUresult result = CUDA_SUCCESS;
    if (!atomic_load(&event->recorded)) {
        pthread_mutex_lock(&event->stream->lock);
        if (!atomic_load(&event->recorded))
            result = record_unless_capturing(event);
        pthread_mutex_unlock(&event->stream->lock);
    }
    if (result != CUDA_SUCCESS)
        return result;
    return atomic_load(&event->recorded) ? event->stream->device->cu->EventQuery(event->handle) : CUDA_ERROR_NOT_READY;
}

/* The driver's own wait has no timeout, so the waiting is left to the core. */
static devbuf_status poll_event(void *state, uint64_t patience_ns)
{
    (void)patience_ns;
    cuda_event *event = state;
    cuda_scope scope;
    CUresult result = enter(&scope, event->stream);
    if (result == CUDA_SUCCESS)
        result = query(event);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        drain_after_failure(event->stream);
    cuda_leave(&scope);
    if (result == CUDA_ERROR_NOT_READY)
        return DEVBUF_ERR_TIMEOUT;
    return cuda_status(event->stream->device->cu, result, "finish queued work");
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
};
