/* Turns the driver's error codes into a devbuf status and the thread's last error. */
#ifndef PLUGINS_OPENCL_ERRORS_H
#define PLUGINS_OPENCL_ERRORS_H

#include "api.h"

#pragma GCC visibility push(hidden)

/* The status for a code other than CL_SUCCESS. */
devbuf_status opencl_status_of(cl_int code);

/* Reports that `call` failed with `code`, and returns `status`. */
devbuf_status opencl_call_failed(devbuf_env *env, devbuf_status status, cl_int code, const char *call);

/* Gives OK for CL_SUCCESS. Otherwise it reports that `call` failed with `code`. */
devbuf_status opencl_check(devbuf_env *env, cl_int code, const char *call);

/* Reports a command that was enqueued, and whose event then showed this negative status. Returns `status`. */
devbuf_status opencl_command_failed(devbuf_env *env, devbuf_status status, cl_int execution_status);

static inline devbuf_status opencl_no_host_memory(devbuf_env *env)
{
    devbuf_backend_fail(env, DEVBUF_ERR_NO_MEMORY, "out of host memory");
    return DEVBUF_ERR_NO_MEMORY;
}

#pragma GCC visibility pop
#endif
