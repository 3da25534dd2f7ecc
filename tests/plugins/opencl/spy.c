#include "spy.h"

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { MAPPING_SKEW = 8, SVM_SKEW = 128 };

opencl_spy spy;
_Thread_local int spy_writes_here;

static _Atomic(cl_event) failed_event;
static atomic_int failed_status;

static bool fails(const char *call)
{
    const char *only = spy.fail_only;
    return spy.fails_all || ((!only || strcmp(only, call) == 0) && atomic_fetch_sub(&spy.fail_countdown, 1) == 1);
}

static void *refuse(cl_int *code)
{
    if (code)
        *code = spy.fail_code;
    return NULL;
}

static void *count_made(void *made, atomic_int *counter)
{
    *counter += made != NULL;
    return made;
}

static cl_int count_event(cl_int code, const cl_event *event)
{
    spy.events += code == CL_SUCCESS && event;
    return code;
}

#define COUNTED(name, type, counter, change)                                                                           \
    cl_int name(type handle)                                                                                           \
    {                                                                                                                  \
        spy.counter += (change);                                                                                       \
        return REAL(name)(handle);                                                                                     \
    }

COUNTED(clRetainContext, cl_context, contexts, 1)
COUNTED(clReleaseContext, cl_context, contexts, -1)
COUNTED(clRetainCommandQueue, cl_command_queue, queues, 1)
COUNTED(clReleaseCommandQueue, cl_command_queue, queues, -1)
COUNTED(clRetainMemObject, cl_mem, mems, 1)
COUNTED(clReleaseMemObject, cl_mem, mems, -1)
COUNTED(clFinish, cl_command_queue, finishes, 1)

#define ENQUEUE(name, ...)                                                                                             \
    (fails(#name) ? spy.fail_code : count_event(REAL(name)(__VA_ARGS__, wait_count, waits, event), event))
#define WAITS cl_uint wait_count, const cl_event *waits, cl_event *event

static cl_int answer(const void *bytes, size_t size, void *value, size_t *size_out)
{
    if (value)
        memcpy(value, bytes, size);
    if (size_out)
        *size_out = size;
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t size, void *value, size_t *size_out)
{
    if (fails(__func__))
        return spy.fail_code;
    if (spy.uuid && what == CL_DEVICE_EXTENSIONS)
        return answer("cl_khr_device_uuid", sizeof "cl_khr_device_uuid", value, size_out);
    if (spy.uuid && what == CL_DEVICE_UUID_KHR)
        return answer(spy.uuid, CL_UUID_SIZE_KHR, value, size_out);
    cl_int code = REAL(clGetDeviceInfo)(id, what, size, value, size_out);
    if (what == CL_DEVICE_VERSION && spy.version)
        snprintf(value, size, "%s", spy.version);
    if (what == CL_DEVICE_TYPE && spy.type)
        *(cl_device_type *)value = spy.type;
    if (what == CL_DEVICE_HOST_UNIFIED_MEMORY && spy.has_own_memory)
        *(cl_bool *)value = CL_FALSE;
    return code;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                           void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *), void *user,
                           cl_int *code)
{
    return fails(__func__)
               ? refuse(code)
               : count_made(REAL(clCreateContext)(properties, count, ids, notify, user, code), &spy.contexts);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id, cl_command_queue_properties properties,
                                      cl_int *code)
{
    return fails(__func__) ? refuse(code)
                           : count_made(REAL(clCreateCommandQueue)(context, id, properties, code), &spy.queues);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code)
{
    return fails(__func__) ? refuse(code)
                           : count_made(REAL(clCreateBuffer)(context, flags, size, host, code), &spy.mems);
}

cl_int clSetMemObjectDestructorCallback(cl_mem mem, void(CL_CALLBACK *notify)(cl_mem, void *), void *user)
{
    return fails(__func__) ? spy.fail_code : REAL(clSetMemObjectDestructorCallback)(mem, notify, user);
}

void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    if (fails(__func__) || (spy.misaligns && alignment > SVM_SKEW))
        return NULL;
    char *base =
        count_made(REAL(clSVMAlloc)(context, flags, size + alignment + 3 * SVM_SKEW, alignment), &spy.svm_blocks);
    if (!base)
        return NULL;
    /* The word before the block leads clSVMFree back to the driver's pointer. */
    const uintptr_t unit = alignment > 2 * SVM_SKEW ? alignment : 2 * SVM_SKEW;
    char *block = base + (unit - (uintptr_t)base % unit) + (spy.misaligns ? SVM_SKEW : 0);
    ((void **)block)[-1] = base;
    spy.last_svm_block = block;
    return block;
}

void clSVMFree(cl_context context, void *memory)
{
    REAL(clSVMFree)(context, ((void **)memory)[-1]);
    spy.svm_blocks--;
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocking, cl_map_flags flags, size_t offset,
                         size_t size, WAITS, cl_int *code)
{
    if (fails(__func__))
        return refuse(code);
    void *host = REAL(clEnqueueMapBuffer)(queue, mem, blocking, flags, offset, size, wait_count, waits, event, code);
    count_event(*code, event);
    return count_made(host && spy.misaligns ? (char *)host + MAPPING_SKEW : host, &spy.mappings);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem mem, void *host, WAITS)
{
    spy.mappings--;
    host = spy.misaligns ? (char *)host - MAPPING_SKEW : host;
    return count_event(REAL(clEnqueueUnmapMemObject)(queue, mem, host, wait_count, waits, event), event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocking, size_t offset, size_t size,
                            const void *host, WAITS)
{
    spy.writes++;
    spy_writes_here++;
    cl_int code = ENQUEUE(clEnqueueWriteBuffer, queue, mem, blocking, offset, size, host);
    cl_int status = atomic_exchange(&spy.next_write_status, 0);
    if (status != 0 && code == CL_SUCCESS && event) {
        failed_status = status;
        failed_event = *event;
    }
    return code;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocking, size_t offset, size_t size, void *host,
                           WAITS)
{
    return ENQUEUE(clEnqueueReadBuffer, queue, mem, blocking, offset, size, host);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem mem, const void *pattern, size_t pattern_size, size_t offset,
                           size_t size, WAITS)
{
    return ENQUEUE(clEnqueueFillBuffer, queue, mem, pattern, pattern_size, offset, size);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t src_offset, size_t dst_offset,
                           size_t size, WAITS)
{
    return ENQUEUE(clEnqueueCopyBuffer, queue, src, dst, src_offset, dst_offset, size);
}

cl_int clEnqueueCopyBufferRect(cl_command_queue queue, cl_mem src, cl_mem dst, const size_t *src_origin,
                               const size_t *dst_origin, const size_t *region, size_t src_pitch, size_t src_slice,
                               size_t dst_pitch, size_t dst_slice, WAITS)
{
    return ENQUEUE(clEnqueueCopyBufferRect, queue, src, dst, src_origin, dst_origin, region, src_pitch, src_slice,
                   dst_pitch, dst_slice);
}

cl_int clEnqueueWriteBufferRect(cl_command_queue queue, cl_mem mem, cl_bool blocking, const size_t *origin,
                                const size_t *host_origin, const size_t *region, size_t pitch, size_t slice,
                                size_t host_pitch, size_t host_slice, const void *host, WAITS)
{
    return ENQUEUE(clEnqueueWriteBufferRect, queue, mem, blocking, origin, host_origin, region, pitch, slice,
                   host_pitch, host_slice, host);
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem mem, cl_bool blocking, const size_t *origin,
                               const size_t *host_origin, const size_t *region, size_t pitch, size_t slice,
                               size_t host_pitch, size_t host_slice, void *host, WAITS)
{
    return ENQUEUE(clEnqueueReadBufferRect, queue, mem, blocking, origin, host_origin, region, pitch, slice, host_pitch,
                   host_slice, host);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, WAITS)
{
    spy.markers++;
    return ENQUEUE(clEnqueueMarkerWithWaitList, queue);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, WAITS)
{
    return ENQUEUE(clEnqueueBarrierWithWaitList, queue);
}

cl_int clFlush(cl_command_queue queue)
{
    return fails(__func__) ? spy.fail_code : REAL(clFlush)(queue);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    cl_int code = REAL(clWaitForEvents)(count, events);
    for (cl_uint i = 0; i < count; i++)
        if (events[i] == failed_event)
            return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    return code;
}

cl_int clGetEventInfo(cl_event event, cl_event_info what, size_t size, void *value, size_t *size_out)
{
    cl_int code = REAL(clGetEventInfo)(event, what, size, value, size_out);
    if (event == failed_event && what == CL_EVENT_COMMAND_EXECUTION_STATUS && *(cl_int *)value == CL_COMPLETE)
        *(cl_int *)value = failed_status;
    return code;
}

cl_int clReleaseEvent(cl_event event)
{
    cl_event expected = event;
    atomic_compare_exchange_strong(&failed_event, &expected, NULL);
    spy.events--;
    return REAL(clReleaseEvent)(event);
}
