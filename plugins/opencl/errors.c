#include "errors.h"

static const char *name_of(cl_int code)
{
#define NAMED(name)                                                                                                    \
    case name:                                                                                                         \
        return #name
    switch (code) {
        NAMED(CL_DEVICE_NOT_FOUND);
        NAMED(CL_DEVICE_NOT_AVAILABLE);
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAMED(CL_OUT_OF_RESOURCES);
        NAMED(CL_OUT_OF_HOST_MEMORY);
        NAMED(CL_MEM_COPY_OVERLAP);
        NAMED(CL_MAP_FAILURE);
        NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET);
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAMED(CL_INVALID_VALUE);
        NAMED(CL_INVALID_PLATFORM);
        NAMED(CL_INVALID_DEVICE);
        NAMED(CL_INVALID_CONTEXT);
        NAMED(CL_INVALID_COMMAND_QUEUE);
        NAMED(CL_INVALID_HOST_PTR);
        NAMED(CL_INVALID_MEM_OBJECT);
        NAMED(CL_INVALID_EVENT_WAIT_LIST);
        NAMED(CL_INVALID_EVENT);
        NAMED(CL_INVALID_OPERATION);
        NAMED(CL_INVALID_BUFFER_SIZE);
    default:
        return "OpenCL error";
    }
#undef NAMED
}

/* CL_OUT_OF_RESOURCES does not become NO_MEMORY, because drivers also give it after a kernel has crashed. */
devbuf_status opencl_status_of(cl_int code)
{
    switch (code) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_INVALID_BUFFER_SIZE:
        return DEVBUF_ERR_NO_MEMORY;
    case CL_DEVICE_NOT_AVAILABLE:
        return DEVBUF_ERR_DEVICE_LOST;
    default:
        return DEVBUF_ERR_DRIVER;
    }
}

devbuf_status opencl_call_failed(devbuf_env *env, devbuf_status status, cl_int code, const char *call)
{
    return devbuf_backend_fail(env, status, "%s failed (%s, %d)", call, name_of(code), code);
}

devbuf_status opencl_check(devbuf_env *env, cl_int code, const char *call)
{
    return code == CL_SUCCESS ? DEVBUF_OK : opencl_call_failed(env, opencl_status_of(code), code, call);
}

/* The text gives the number without a name. A driver may use any negative number here: PoCL's -1 does not mean
 * CL_DEVICE_NOT_FOUND. */
devbuf_status opencl_command_failed(devbuf_env *env, devbuf_status status, cl_int execution_status)
{
    return devbuf_backend_fail(env, status, "an OpenCL command ended with execution status %d", execution_status);
}
