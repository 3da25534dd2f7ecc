#include "capture.h"

#include "context.h"
#include "graph.h"

/* Its address also tells threads apart. */
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult invalidate_capture(CUstream stream, CUresult why)
{
    if (stream->capture)
        stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return why;
}

static bool forbids_unsafe_calls(CUstream stream)
{
    if (stream->capture_thread == &thread_mode)
        return stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    if (thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        for (CUstream stream = all_streams; stream; stream = stream->next)
            if (stream->capture && forbids_unsafe_calls(stream))
                result = invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

static CUstream capturing_blocking_stream(CUcontext context)
{
    CUstream stream = all_streams;
    while (stream && !(stream->capture && stream->context == context && !(stream->flags & CU_STREAM_NON_BLOCKING)))
        stream = stream->next;
    return stream;
}

CUresult check_legacy_use(CUcontext context)
{
    CUstream stream = capturing_blocking_stream(context);
    return stream ? invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

static bool is_mode(CUstreamCaptureMode mode)
{
    return mode == CU_STREAM_CAPTURE_MODE_GLOBAL || mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ||
           mode == CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER(RELEASES);
    REQUIRE(mode && is_mode(*mode));
    CUstreamCaptureMode earlier = thread_mode;
    thread_mode = *mode;
    *mode = earlier;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    ENTER(IN_CONTEXT);
    REQUIRE(is_mode(mode));
    if (!handle_is(hStream, STREAM_HANDLE))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (hStream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    hStream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    hStream->capture_mode = mode;
    hStream->capture_thread = &thread_mode;
    graph_free(hStream->graph);
    hStream->graph = graph_new();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    ENTER(IN_CONTEXT);
    if (!handle_is(hStream, STREAM_HANDLE) || !hStream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (hStream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && hStream->capture_thread != &thread_mode)
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    bool valid = hStream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    hStream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
    *phGraph = NULL;
    if (!valid)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *phGraph = graph_hand_out(hStream->graph);
    hStream->graph = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    ENTER(IN_CONTEXT);
    REQUIRE(captureStatus);
    if (hStream && hStream != CU_STREAM_LEGACY && hStream != CU_STREAM_PER_THREAD) {
        if (!handle_is(hStream, STREAM_HANDLE))
            return violation("a stream handle is not valid");
        *captureStatus = hStream->capture;
        return CUDA_SUCCESS;
    }
    if (capturing_blocking_stream(current_context()))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}
