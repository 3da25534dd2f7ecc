#include "kernels.h"

#include "fixture.h"

#include <stdatomic.h>
#include <stdio.h>

/* In pinned memory, where the host and the `hold` kernel both reach it. */
typedef struct hold_flags {
    _Atomic uint32_t resumes, gave_up;
} hold_flags;

static struct {
    CUmodule module;
    CUfunction hold, fault;
    hold_flags *flags;
    CUdeviceptr flags_address;
} kernels;

static CUmodule load_module(void)
{
    char text[4096] = "";
    FILE *file = fopen(KERNELS_PTX_FILE, "re");
    assert_non_null(file);
    assert_in_range(fread(text, 1, sizeof text - 1, file), 1, sizeof text - 2);
    fclose(file);
    CUmodule module = NULL;
    assert_cu(cuModuleLoadData(&module, text));
    return module;
}

/* Loading code can wait for running kernels, so both are loaded before either runs. The context stays retained. */
static void load_kernels(void)
{
    CUcontext context = enter_runtime(0);
    kernels.module = load_module();
    assert_cu(cuModuleGetFunction(&kernels.hold, kernels.module, "hold"));
    assert_cu(cuModuleGetFunction(&kernels.fault, kernels.module, "fault"));
    assert_cu(cuMemHostAlloc((void **)&kernels.flags, sizeof *kernels.flags, CU_MEMHOSTALLOC_DEVICEMAP));
    assert_cu(cuMemHostGetDevicePointer(&kernels.flags_address, kernels.flags, 0));
    *kernels.flags = (hold_flags){0};
    assert_cu(cuCtxPopCurrent(&context));
}

static void launch(CUfunction kernel, CUstream stream, CUdeviceptr address, uint32_t value)
{
    void *arguments[] = {&address, &value};
    enter_runtime(0);
    assert_cu(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    leave_runtime(0);
}

void hold_stream(CUstream stream)
{
    if (!kernels.flags)
        load_kernels();
    launch(kernels.hold, stream, kernels.flags_address, kernels.flags->resumes + 1);
}

void resume_streams(void)
{
    bool gave_up = atomic_exchange(&kernels.flags->gave_up, 0);
    kernels.flags->resumes++;
    assert_false(gave_up);
}

void fault_stream(CUstream stream)
{
    if (!kernels.flags)
        load_kernels();
    launch(kernels.fault, stream, 0, 1);
}

/* Results are ignored, because a fault may have ended the context. */
void unload_kernels(void)
{
    if (!kernels.flags)
        return;
    CUcontext context = NULL;
    kernels.flags->resumes++;
    if (cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS) {
        cuCtxPushCurrent(context);
        cuCtxSynchronize();
        cuModuleUnload(kernels.module);
        cuMemFreeHost(kernels.flags);
        cuCtxPopCurrent(&context);
        cuDevicePrimaryCtxRelease(0);
    }
    cuDevicePrimaryCtxRelease(0);
    kernels.flags = NULL;
}
