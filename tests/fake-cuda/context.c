#include "context.h"

#include "capture.h"
#include "event.h"
#include "kernel.h"
#include "stream.h"

#include <stdio.h>
#include <stdlib.h>

enum { STACK_DEPTH = 16 };

/* As in the real driver, a primary context keeps its address when it is reset. */
static struct CUctx_st primary[MAX_DEVICES];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local unsigned depth;

bool is_device(CUdevice device)
{
    return device >= 0 && device < settings.device_count;
}

static CUresult check_device(CUdevice device)
{
    return is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult check_context(CUcontext context)
{
    return handle_is(context, CONTEXT_HANDLE) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUcontext current_context(void)
{
    return depth && handle_is(stack[depth - 1], CONTEXT_HANDLE) ? stack[depth - 1] : NULL;
}

CUresult check_current_context(void)
{
    CUcontext context = current_context();
    if (context)
        return context->lost;
    return depth ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(0);
    REQUIRE(count);
    *count = settings.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(0);
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    ENTER(0);
    TRY(check_device(dev));
    REQUIRE(name && len > 0);
    snprintf(name, (size_t)len, "Simulated GPU %d", dev);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    ENTER(0);
    TRY(check_device(dev));
    *uuid = (CUuuid){.bytes = "simulated GPU "};
    uuid->bytes[sizeof uuid->bytes - 1] = (char)dev;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    ENTER(0);
    TRY(check_device(dev));
    *bytes = settings.total_bytes;
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        return MAX_PITCH;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        return 1;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
        return !settings.no_host_mapping;
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
        return !settings.no_host_register;
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
        return !settings.no_read_only_register;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return !settings.no_virtual_memory;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return !settings.no_virtual_memory && !settings.no_rdma;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return !settings.no_virtual_memory;
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
        return 1;
    default:
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    ENTER(0);
    TRY(check_device(dev));
    REQUIRE(pi && attrib > 0 && attrib < CU_DEVICE_ATTRIBUTE_MAX);
    *pi = attribute_value(attrib);
    return CUDA_SUCCESS;
}

static void start_context(CUcontext context, CUdevice device)
{
    *context = (struct CUctx_st){.device = device, .owner = context};
    handle_open(&context->handle, CONTEXT_HANDLE, NULL);
    context->legacy = stream_new(context, CU_STREAM_DEFAULT);
}

/* The real driver frees what is left without a word. Here it is a leak, unless the context's loss made it so. */
static void end_context(CUcontext context)
{
    finish_streams_of(context);
    unsigned left = free_regions_of(context);
    for (tracked *object; (object = handle_of_context(context)); left++) {
        if (object->kind == EVENT_HANDLE) {
            event_delete((CUevent)object);
        } else if (object->kind == MODULE_HANDLE) {
            handle_close(object);
            free(object);
        } else {
            handle_close(object);
            stream_release((CUstream)object);
        }
    }
    if (left && !context->lost)
        violation("a context ends with %u allocations, streams or events still alive", left);
    stream_release(context->legacy);
    for (int device = 0; device < MAX_DEVICES && context->owner == context; device++)
        primary[device].reaches[context->device] = false;
    handle_close(&context->handle);
}

static CUresult retain_primary(CUdevice device)
{
    TRY(check_device(device));
    TRY(settings.retain_result);
    if (primary[device].retains == 0)
        start_context(&primary[device], device);
    primary[device].retains++;
    return CUDA_SUCCESS;
}

static CUresult release_primary(CUdevice device)
{
    TRY(check_device(device));
    if (primary[device].retains == 0)
        return violation("a primary context is released more often than it was retained");
    if (--primary[device].retains == 0)
        end_context(&primary[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    ENTER(UNSAFE);
    TRY(retain_primary(dev));
    *pctx = &primary[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    ENTER(UNSAFE | RELEASES);
    return release_primary(dev);
}

CUresult start_green_context(CUdevice device, CUcontext *out)
{
    TRY(retain_primary(device));
    *out = allocate(sizeof **out);
    start_context(*out, device);
    (*out)->owner = &primary[device];
    return CUDA_SUCCESS;
}

CUresult end_green_context(CUcontext context)
{
    CUdevice device = context->device;
    end_context(context);
    free(context);
    return release_primary(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int *flags, int *active)
{
    ENTER(0);
    TRY(check_device(dev));
    *flags = 0;
    *active = primary[dev].retains > 0;
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
    TRY(check_context(context));
    if (depth == STACK_DEPTH)
        return violation("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned int flags, CUdevice dev)
{
    ENTER(UNSAFE);
    TRY(check_device(dev));
    REQUIRE(pctx && !ctxCreateParams && !(flags & ~CU_CTX_FLAGS_MASK));
    *pctx = allocate(sizeof **pctx);
    start_context(*pctx, dev);
    return push(*pctx);
}

CUresult cuCtxDestroy(CUcontext ctx)
{
    ENTER(UNSAFE | RELEASES);
    TRY(check_context(ctx));
    if (ctx == &primary[ctx->device])
        return CUDA_ERROR_INVALID_CONTEXT;
    if (current_context() == ctx)
        depth--;
    end_context(ctx);
    free(ctx);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    ENTER(RELEASES);
    return push(ctx);
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    ENTER(RELEASES);
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (pctx)
        *pctx = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    ENTER(0);
    if (ctx)
        TRY(check_context(ctx));
    if (depth)
        depth--;
    return ctx ? push(ctx) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    ENTER(0);
    *pctx = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(IN_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(IN_CONTEXT | UNSAFE);
    for (CUstream stream = all_streams; stream; stream = stream->next)
        if (stream->capture && stream->context == current_context())
            return invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return finish_streams_of(current_context());
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev)
{
    ENTER(0);
    TRY(check_device(dev));
    TRY(check_device(peerDev));
    *canAccessPeer = dev != peerDev && !settings.no_peer_access;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned int Flags)
{
    ENTER(IN_CONTEXT | UNSAFE);
    REQUIRE(Flags == 0);
    TRY(check_context(peerContext));
    CUcontext context = current_context();
    if (peerContext == context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (peerContext->device == context->device || settings.no_peer_access)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (context->reaches[peerContext->device])
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    context->reaches[peerContext->device] = true;
    wait_for_resume();
    return CUDA_SUCCESS;
}
