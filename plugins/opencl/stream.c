#include "stream.h"

#include "errors.h"
#include "loss.h"

devbuf_status opencl_stream_init(opencl_stream *stream, opencl_context *context)
{
    cl_int code;
    cl_command_queue queue = clCreateCommandQueue(context->handle, context->device, 0, &code);
    *stream = (opencl_stream){.context = context, .queue = queue};
    return opencl_check(context->env, code, "clCreateCommandQueue");
}

/* Says why the queue cannot be adopted, or gives NULL if it can. */
static const char *why_unfit(const opencl_context *context, cl_command_queue queue)
{
    cl_context handle;
    cl_device_id device;
    cl_command_queue_properties properties;
    if (!queue || clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof handle, &handle, NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL))
        return "the native stream is not a cl_command_queue";
    if (handle != context->handle)
        return "the command queue is of another context; adopt that context";
    if (device != context->device)
        return "the command queue is of another device";
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return "the command queue is out-of-order; an in-order one is needed";
    return NULL;
}

devbuf_status opencl_stream_adopt(opencl_stream *stream, opencl_context *context, cl_command_queue queue)
{
    *stream = (opencl_stream){.context = context};
    const char *problem = why_unfit(context, queue);
    if (problem)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID, "%s", problem);
    clRetainCommandQueue(queue);
    stream->queue = queue;
    return DEVBUF_OK;
}

void opencl_stream_deinit(opencl_stream *stream)
{
    opencl_batch_destroy(stream->batch);
    if (stream->scratch)
        clReleaseMemObject(stream->scratch);
    if (stream->queue)
        clReleaseCommandQueue(stream->queue);
}

devbuf_status opencl_stream_reserve(opencl_stream *stream, cl_event **event)
{
    const devbuf_status status = opencl_batch_grow(stream->context, &stream->batch);
    *event = status == DEVBUF_OK ? &stream->batch->events[stream->batch->count] : NULL;
    return status;
}

devbuf_status opencl_stream_commit(opencl_stream *stream, cl_int code, const char *call)
{
    if (code == CL_SUCCESS)
        stream->batch->count++;
    return opencl_check_command(stream->context, code, call);
}
