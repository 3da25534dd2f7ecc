/* Green contexts: shares of a GPU's multiprocessors. Each has streams and events of its own, and uses the memory of the
 * primary context. A CUgreenCtx here is the address of its CUcontext. */
#include "context.h"
#include "stream.h"

enum { MULTIPROCESSORS = 132, MIN_SHARE = 8 };

/* The simulator runs no real kernels, so one descriptor serves for every share. */
static struct CUdevResourceDesc_st {
    char unused;
} descriptor;

static CUcontext context_of(CUgreenCtx green)
{
    CUcontext context = (CUcontext)green;
    return handle_is(context, CONTEXT_HANDLE) && context->owner != context ? context : NULL;
}

static CUdevResource share_of(unsigned multiprocessors)
{
    return (CUdevResource){.type = CU_DEV_RESOURCE_TYPE_SM, .sm = {.smCount = multiprocessors}};
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
    ENTER(0);
    REQUIRE(is_device(device) && resource && type == CU_DEV_RESOURCE_TYPE_SM);
    *resource = share_of(MULTIPROCESSORS);
    return CUDA_SUCCESS;
}

CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned int *nbGroups, const CUdevResource *input,
                                     CUdevResource *remaining, unsigned int useFlags, unsigned int minCount)
{
    ENTER(0);
    REQUIRE(nbGroups && input && input->type == CU_DEV_RESOURCE_TYPE_SM && useFlags == 0);
    const unsigned each = dvb_round_up(dvb_max(minCount, 1), MIN_SHARE), possible = input->sm.smCount / each;
    *nbGroups = result ? dvb_min(*nbGroups, possible) : possible;
    for (unsigned i = 0; result && i < *nbGroups; i++)
        result[i] = share_of(each);
    if (remaining)
        *remaining = share_of(input->sm.smCount - *nbGroups * each);
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *phDesc, CUdevResource *resources, unsigned int nbResources)
{
    ENTER(0);
    REQUIRE(phDesc && resources && nbResources > 0 && resources->type == CU_DEV_RESOURCE_TYPE_SM);
    *phDesc = &descriptor;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned int flags)
{
    ENTER(UNSAFE);
    REQUIRE(phCtx && desc == &descriptor && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    CUcontext context = NULL;
    TRY(start_green_context(dev, &context));
    *phCtx = (CUgreenCtx)context;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx hCtx)
{
    ENTER(UNSAFE | RELEASES);
    return context_of(hCtx) ? end_green_context(context_of(hCtx)) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxFromGreenCtx(CUcontext *pContext, CUgreenCtx hCtx)
{
    ENTER(0);
    REQUIRE(pContext && context_of(hCtx));
    *pContext = context_of(hCtx);
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned int flags, int priority)
{
    ENTER(0);
    REQUIRE(context_of(greenCtx) && flags == CU_STREAM_NON_BLOCKING);
    return stream_create(context_of(greenCtx), flags, priority, phStream);
}

CUresult cuStreamGetGreenCtx(CUstream hStream, CUgreenCtx *phCtx)
{
    ENTER(0);
    REQUIRE(phCtx);
    TRY(stream_find(&hStream));
    *phCtx = (CUgreenCtx)context_of((CUgreenCtx)hStream->context);
    return CUDA_SUCCESS;
}
