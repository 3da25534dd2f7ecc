#include "event.h"

#include "capture.h"
#include "context.h"
#include "stream.h"

#include <stdlib.h>
#include <time.h>

struct CUevent_st {
    tracked handle;
    CUstream stream; /* NULL until it is recorded, when it counts as complete */
    uint64_t position;
    unsigned queries;
    bool captured;
    bool has_timing;
    double time_ms;
    CUevent next_timed;
};

void event_note_progress(CUstream stream)
{
    struct timespec now;
    if (stream->timed_events)
        clock_gettime(CLOCK_MONOTONIC, &now);
    for (CUevent *link = &stream->timed_events; *link;) {
        CUevent event = *link;
        if (event->position > stream->done) {
            link = &event->next_timed;
            continue;
        }
        event->time_ms = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
        *link = event->next_timed;
    }
}

static void stop_timing(CUevent event)
{
    CUevent *link = event->stream ? &event->stream->timed_events : NULL;
    while (link && *link && *link != event)
        link = &(*link)->next_timed;
    if (link && *link)
        *link = event->next_timed;
}

static CUresult check_event(CUevent event)
{
    return handle_is(event, EVENT_HANDLE) ? CUDA_SUCCESS : violation("an event handle is not valid");
}

static CUresult check_not_captured(CUevent event)
{
    TRY(check_event(event));
    return event->captured ? invalidate_capture(event->stream, CUDA_ERROR_CAPTURED_EVENT) : CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
    ENTER(IN_CONTEXT);
    REQUIRE(phEvent && !(Flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)));
    TRY(charge(current_context()->device, EVENT_BYTES, EVENT_NS));
    *phEvent = allocate(sizeof **phEvent);
    (*phEvent)->has_timing = !(Flags & CU_EVENT_DISABLE_TIMING);
    handle_open(&(*phEvent)->handle, EVENT_HANDLE, current_context());
    return CUDA_SUCCESS;
}

void event_delete(CUevent event)
{
    handle_close(&event->handle);
    stop_timing(event);
    stream_release(event->stream);
    free(event);
}

CUresult cuEventDestroy(CUevent hEvent)
{
    ENTER(IN_CONTEXT | RELEASES);
    TRY(check_event(hEvent));
    event_delete(hEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    TRY(check_event(hEvent));
    TRY(stream_find(&hStream));
    if (hStream->context != hEvent->handle.context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!hStream->capture)
        stream_join_implicit(hStream);
    stop_timing(hEvent);
    CUstream earlier = hEvent->stream;
    hEvent->stream = stream_retain(hStream);
    hEvent->position = hStream->submitted;
    hEvent->queries = 0;
    hEvent->captured = hStream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
    if (hEvent->has_timing && !hEvent->captured) {
        hEvent->next_timed = hStream->timed_events;
        hStream->timed_events = hEvent;
        event_note_progress(hStream);
    }
    stream_release(earlier);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    ENTER(IN_CONTEXT | UNSAFE);
    TRY(check_not_captured(hEvent));
    return hEvent->stream ? stream_query(hEvent->stream, hEvent->position, &hEvent->queries) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER(IN_CONTEXT | UNSAFE);
    TRY(check_not_captured(hEvent));
    return hEvent->stream ? stream_finish(hEvent->stream, hEvent->position) : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    ENTER(IN_CONTEXT | UNSAFE);
    REQUIRE(pMilliseconds);
    TRY(check_not_captured(hStart));
    TRY(check_not_captured(hEnd));
    if (!hStart->has_timing || !hEnd->has_timing || !hStart->stream || !hEnd->stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (hStart->stream->done < hStart->position || hEnd->stream->done < hEnd->position)
        return CUDA_ERROR_NOT_READY;
    *pMilliseconds = (float)(hEnd->time_ms - hStart->time_ms);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags)
{
    ENTER(IN_CONTEXT);
    REQUIRE(Flags == CU_EVENT_WAIT_DEFAULT);
    TRY(check_event(hEvent));
    TRY(stream_find(&hStream));
    if (hEvent->captured)
        return violation("drawing a second stream into a capture is not simulated");
    if (hStream->capture)
        return invalidate_capture(hStream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    if (hEvent->stream)
        stream_enqueue(hStream, (command){.kind = WAIT, .awaited = hEvent->stream, .position = hEvent->position});
    return CUDA_SUCCESS;
}
