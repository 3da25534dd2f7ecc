#include "batch.h"

#include "errors.h"
#include "loss.h"

#include <stdlib.h>

enum { MIN_CAPACITY = 8 };

static bool get_status(cl_event event, cl_int *status)
{
    return clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *status, status, NULL) == CL_SUCCESS;
}

devbuf_status opencl_batch_grow(opencl_context *context, opencl_batch **batch)
{
    const cl_uint count = *batch ? (*batch)->count : 0;
    if (*batch && count < (*batch)->capacity)
        return DEVBUF_OK;
    const cl_uint capacity = count ? 2 * count : MIN_CAPACITY;
    opencl_batch *grown = realloc(*batch, sizeof *grown + capacity * sizeof *grown->events);
    if (!grown)
        return opencl_no_host_memory(context->env);
    *grown = (opencl_batch){.context = context, .count = count, .capacity = capacity};
    *batch = grown;
    return DEVBUF_OK;
}

bool opencl_batch_last_status(const opencl_batch *batch, cl_int *status)
{
    return get_status(batch->events[batch->count - 1], status);
}

devbuf_status opencl_batch_wait(opencl_batch *batch)
{
    if (!batch || batch->count == 0)
        return DEVBUF_OK;
    const cl_int code = clWaitForEvents(batch->count, batch->events);
    if (code == CL_SUCCESS)
        return DEVBUF_OK;
    batch->has_failed = true;

    /* A driver may stop waiting at the first failure, while later commands still use host memory. */
    clWaitForEvents(1, &batch->events[batch->count - 1]);
    for (cl_uint i = 0; i < batch->count; i++) {
        cl_int status;
        if (get_status(batch->events[i], &status) && status < 0)
            return opencl_command_failed(batch->context->env, opencl_diagnose(batch->context, status), status);
    }
    return opencl_check_command(batch->context, code, "clWaitForEvents");
}

void opencl_batch_clear(opencl_batch *batch)
{
    if (!batch)
        return;
    opencl_context_release_events(batch->context, batch->events, batch->count, batch->has_failed);
    batch->count = 0;
    batch->has_failed = false;
}

void opencl_batch_destroy(opencl_batch *batch)
{
    opencl_batch_clear(batch);
    free(batch);
}
