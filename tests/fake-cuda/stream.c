#include "stream.h"

#include "capture.h"
#include "context.h"
#include "copy.h"
#include "event.h"
#include "graph.h"
#include "kernel.h"

#include <stdlib.h>

/* A stream with more than MAX_PENDING commands blocks its caller. A query answers NOT_READY for pending work
 * REFUSED_QUERIES times, and then runs that work. */
enum { MAX_PENDING = 1024, REFUSED_QUERIES = 2, HIGHEST_PRIORITY = -5 };

CUstream all_streams;

CUstream stream_new(CUcontext context, unsigned flags)
{
    CUstream stream = allocate(sizeof *stream);
    *stream = (struct CUstream_st){.next = all_streams, .context = context, .references = 1, .flags = flags};
    stream->last = &stream->first;
    all_streams = stream;
    return stream;
}

CUstream stream_retain(CUstream stream)
{
    stream->references++;
    return stream;
}

void stream_release(CUstream stream)
{
    if (!stream || --stream->references > 0)
        return;
    CUstream *link = &all_streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    graph_free(stream->graph);
    free(stream);
}

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUresult stream_find(CUstream *stream)
{
    if (is_default(*stream)) {
        TRY(check_current_context());
        *stream = current_context()->legacy;
        return check_legacy_use(current_context());
    }
    if (!handle_is(*stream, STREAM_HANDLE))
        return violation("a stream handle is not valid");
    if ((*stream)->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return (*stream)->lost;
}

static void append(CUstream stream, command work)
{
    *stream->last = allocate(sizeof work);
    **stream->last = work;
    stream->last = &(*stream->last)->next;
    stream->submitted++;
    stream->depth += !work.joined;
    stream->queries = 0;
    counts.pending++;
    stream_retain(stream);
    if (work.awaited)
        stream_retain(work.awaited);
}

/* The legacy stream and its context's blocking streams wait for each other. */
void stream_join_implicit(CUstream stream)
{
    if (stream->flags & CU_STREAM_NON_BLOCKING)
        return;
    CUstream legacy = stream->context->legacy;
    for (CUstream other = all_streams; other; other = other->next) {
        bool joined = stream == legacy ? other != legacy && !(other->flags & CU_STREAM_NON_BLOCKING) : other == legacy;
        if (joined && other->first && other->context == stream->context)
            append(stream, (command){.kind = WAIT, .awaited = other, .position = other->submitted});
    }
}

void stream_enqueue(CUstream stream, command work)
{
    if (stream->capture) {
        graph_append(stream->graph, work);
        free(work.staged);
        return;
    }
    stream_join_implicit(stream);
    uint64_t before = stream->submitted;
    append(stream, work);
    if ((work.dst.pageable || work.src.pageable) && is_holding())
        stream_finish(stream, before);
    else if (stream->depth > MAX_PENDING)
        stream_finish(stream, stream->done + stream->depth - MAX_PENDING);
}

void lose_context(CUcontext context, CUresult why)
{
    context->lost = why;
    for (CUstream stream = all_streams; stream; stream = stream->next)
        if (stream->context == context)
            stream->lost = why;
}

static bool run(CUstream stream, const command *work)
{
    switch (work->kind) {
    case HOLD:
        return *work->flag >= work->ticket;
    case WAIT:
        return stream_advance(work->awaited, work->position);
    case FAULT:
        lose_context(stream->context, CUDA_ERROR_ILLEGAL_ADDRESS);
        return true;
    case HOST_FUNCTION:
        in_host_function = true;
        work->function(work->user);
        in_host_function = false;
        return true;
    default:
        run_transfer(work);
        return true;
    }
}

/* A lost context drops its commands, host functions included. The caller holds a reference. */
bool stream_advance(CUstream stream, uint64_t position)
{
    while (stream->first && stream->done < position) {
        command *work = stream->first;
        if (!stream->lost && !run(stream, work))
            return false;
        stream->first = work->next;
        if (!stream->first)
            stream->last = &stream->first;
        stream->done++;
        event_note_progress(stream);
        stream->depth -= !work->joined;
        stream->references--;
        counts.pending--;
        if (work->kind == HOLD)
            end_hold();
        stream_release(work->awaited);
        free(work->staged);
        free(work);
    }
    return true;
}

CUresult stream_finish(CUstream stream, uint64_t position)
{
    stream_retain(stream);
    const uint64_t deadline = deadlock_deadline();
    while (!stream_advance(stream, position))
        nap_before(deadline);
    CUresult result = stream->lost;
    stream_release(stream);
    return result;
}

CUresult stream_query(CUstream stream, uint64_t position, unsigned *queries)
{
    if (stream->lost)
        return stream->lost;
    if (stream->done < position && (++*queries <= REFUSED_QUERIES || !stream_advance(stream, position)))
        return CUDA_ERROR_NOT_READY;
    return stream->lost;
}

CUresult finish_streams_of(CUcontext context)
{
    for (;;) {
        CUstream busy = all_streams;
        while (busy && !(busy->first && busy->context == context))
            busy = busy->next;
        if (!busy)
            return context->lost;
        stream_finish(busy, busy->submitted);
    }
}

static bool touches(place side, size_t extent, const unsigned char *bytes, size_t size)
{
    uintptr_t start = (uintptr_t)side.bytes;
    return start && !side.pageable && start < (uintptr_t)bytes + size && (uintptr_t)bytes < start + extent;
}

CUresult check_unused(const unsigned char *bytes, size_t size, const char *action)
{
    for (CUstream stream = all_streams; stream; stream = stream->next)
        for (const command *work = stream->lost ? NULL : stream->first; work; work = work->next)
            if (touches(work->dst, (work->rows - 1) * work->dst_pitch + work->width, bytes, size) ||
                touches(work->src, (work->rows - 1) * work->src_pitch + work->width, bytes, size))
                return violation("memory is %s while a command that uses it is pending", action);
    return CUDA_SUCCESS;
}

CUresult stream_create(CUcontext context, unsigned flags, int priority, CUstream *out)
{
    REQUIRE(out && (flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING));
    TRY(charge(context->device, STREAM_BYTES, STREAM_NS));
    *out = stream_new(context, flags);
    (*out)->priority = priority > 0 ? 0 : priority < HIGHEST_PRIORITY ? HIGHEST_PRIORITY : priority;
    handle_open(&(*out)->handle, STREAM_HANDLE, context);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
    ENTER(IN_CONTEXT);
    return stream_create(current_context(), Flags, 0, phStream);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned int flags, int priority)
{
    ENTER(IN_CONTEXT);
    return stream_create(current_context(), flags, priority, phStream);
}

/* Its pending commands stay pending. */
CUresult cuStreamDestroy(CUstream hStream)
{
    ENTER(IN_CONTEXT | RELEASES);
    if (!handle_is(hStream, STREAM_HANDLE))
        return violation("a stream is destroyed that is not valid");
    handle_close(&hStream->handle);
    stream_release(hStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream hStream, int *priority)
{
    ENTER(IN_CONTEXT);
    TRY(stream_find(&hStream));
    *priority = hStream->priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    ENTER(IN_CONTEXT);
    if (!is_default(hStream) && !handle_is(hStream, STREAM_HANDLE))
        return violation("a stream handle is not valid");
    *pctx = is_default(hStream) ? current_context() : hStream->context;
    return CUDA_SUCCESS;
}

static CUresult find_for_waiting(CUstream *stream)
{
    TRY(stream_find(stream));
    if ((*stream)->capture)
        return invalidate_capture(*stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (*stream == (*stream)->context->legacy)
        stream_join_implicit(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream)
{
    ENTER(IN_CONTEXT | UNSAFE);
    TRY(find_for_waiting(&hStream));
    return stream_query(hStream, hStream->submitted, &hStream->queries);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER(IN_CONTEXT | UNSAFE | RELEASES);
    TRY(find_for_waiting(&hStream));
    return stream_finish(hStream, hStream->submitted);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    ENTER(IN_CONTEXT);
    REQUIRE(fn);
    TRY(stream_find(&hStream));
    stream_enqueue(hStream, (command){.kind = HOST_FUNCTION, .function = fn, .user = userData});
    return CUDA_SUCCESS;
}
