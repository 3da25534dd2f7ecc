#include "kernel.h"

#include "context.h"
#include "stream.h"
#include "support/clock.h"

#include <stdlib.h>

/* A module's code is not read. Its functions are found by name, and stand for those of tests/plugins/cuda/kernels.ptx.
 */
struct CUmod_st {
    tracked handle;
};

struct CUfunc_st {
    const char *name;
};

static struct CUfunc_st hold = {.name = "hold"}, fault = {.name = "fault"};
static unsigned pending_holds;

void launch_hold(CUstream stream, const _Atomic uint32_t *flag, uint32_t ticket)
{
    pending_holds += !stream->capture;
    const place flag_bytes = {.bytes = (unsigned char *)flag};
    stream_enqueue(
        stream,
        (command){.kind = HOLD, .src = flag_bytes, .width = sizeof *flag, .rows = 1, .flag = flag, .ticket = ticket});
}

void end_hold(void)
{
    pending_holds--;
}

bool is_holding(void)
{
    for (CUstream stream = pending_holds ? all_streams : NULL; stream; stream = stream->next)
        for (const command *work = stream->lost ? NULL : stream->first; work; work = work->next)
            if (work->kind == HOLD && *work->flag < work->ticket)
                return true;
    return false;
}

uint64_t deadlock_deadline(void)
{
    return dvb_deadline(60 * DVB_SECOND);
}

void nap_before(uint64_t deadline)
{
    if (dvb_now() > deadline) {
        violation("deadlock: a call waits for a held kernel, and nobody resumes it");
        abort();
    }
    nap();
}

void wait_for_resume(void)
{
    const uint64_t deadline = deadlock_deadline();
    while (is_holding())
        nap_before(deadline);
}

/* Loading code can wait for every running kernel. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(IN_CONTEXT | UNSAFE);
    REQUIRE(module && image);
    *module = allocate(sizeof **module);
    handle_open(&(*module)->handle, MODULE_HANDLE, current_context());
    wait_for_resume();
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    ENTER(IN_CONTEXT | UNSAFE | RELEASES);
    REQUIRE(handle_is(hmod, MODULE_HANDLE));
    handle_close(&hmod->handle);
    free(hmod);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER(IN_CONTEXT);
    REQUIRE(hfunc && name && handle_is(hmod, MODULE_HANDLE));
    *hfunc = strcmp(name, hold.name) == 0 ? &hold : strcmp(name, fault.name) == 0 ? &fault : NULL;
    return *hfunc ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY, unsigned int gridDimZ,
                        unsigned int blockDimX, unsigned int blockDimY, unsigned int blockDimZ,
                        unsigned int sharedMemBytes, CUstream hStream, void **kernelParams, void **extra)
{
    ENTER(IN_CONTEXT);
    REQUIRE((f == &hold || f == &fault) && kernelParams && !extra && sharedMemBytes == 0);
    REQUIRE(gridDimX && gridDimY && gridDimZ && blockDimX && blockDimY && blockDimZ);
    TRY(stream_find(&hStream));
    if (hStream->context->owner != current_context()->owner)
        return CUDA_ERROR_INVALID_HANDLE;
    place flag;
    if (f == &hold &&
        resolve_device(*(CUdeviceptr *)kernelParams[0], sizeof(uint32_t), current_context(), &flag) == CUDA_SUCCESS)
        launch_hold(hStream, (const _Atomic uint32_t *)flag.bytes, *(uint32_t *)kernelParams[1]);
    else
        stream_enqueue(hStream, (command){.kind = FAULT});
    return CUDA_SUCCESS;
}
