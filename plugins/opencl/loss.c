#include "loss.h"

#include "errors.h"
#include "support/clock.h"

/* A device that takes longer is taken to be busy, and not lost. */
#define PROBE_TIMEOUT_NS DVB_SECOND

/* Gives the command's negative status if it fails in time, and CL_SUCCESS if it succeeds or is still waiting. */
static cl_int await_failure(cl_event event)
{
    const uint64_t deadline = dvb_deadline(PROBE_TIMEOUT_NS);
    const struct timespec interval = dvb_timespec(DVB_MILLISECOND);
    for (;;) {
        cl_int status;
        const cl_int code = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        if (code != CL_SUCCESS || status <= CL_COMPLETE)
            return code != CL_SUCCESS ? code : status;
        if (dvb_time_left(deadline) == 0)
            return CL_SUCCESS;
        nanosleep(&interval, NULL);
    }
}

/* A fill is used because a driver may complete a marker without asking the device. */
static cl_int fill_a_word(opencl_context *context, cl_command_queue queue)
{
    const cl_uint word = 0;
    cl_int code;
    cl_event event;
    cl_mem mem = clCreateBuffer(context->handle, CL_MEM_READ_WRITE, sizeof word, NULL, &code);
    if (code != CL_SUCCESS)
        return code;
    code = clEnqueueFillBuffer(queue, mem, &word, sizeof word, 0, sizeof word, 0, NULL, &event);
    if (code == CL_SUCCESS) {
        code = clFlush(queue);
        if (code == CL_SUCCESS)
            code = await_failure(event);
        opencl_context_release_events(context, &event, 1, code != CL_SUCCESS);
    }
    clReleaseMemObject(mem);
    return code;
}

static cl_int probe(opencl_context *context)
{
    cl_int code;
    cl_command_queue queue = clCreateCommandQueue(context->handle, context->device, 0, &code);
    if (code != CL_SUCCESS)
        return code;
    code = fill_a_word(context, queue);
    clReleaseCommandQueue(queue);
    return code;
}

devbuf_status opencl_diagnose(opencl_context *context, cl_int code)
{
    const devbuf_status status = opencl_status_of(code);
    if (status != DEVBUF_ERR_DRIVER)
        return status;
    const cl_int probed = probe(context);
    return probed == CL_SUCCESS || opencl_status_of(probed) == DEVBUF_ERR_NO_MEMORY ? status : DEVBUF_ERR_DEVICE_LOST;
}

devbuf_status opencl_check_command(opencl_context *context, cl_int code, const char *call)
{
    return code == CL_SUCCESS ? DEVBUF_OK
                              : opencl_call_failed(context->env, opencl_diagnose(context, code), code, call);
}
