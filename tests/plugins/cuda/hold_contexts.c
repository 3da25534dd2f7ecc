/* A library to preload. It retains each GPU's primary context for the life of the process, because a real driver takes
 * a second or more to create one, and a test program would otherwise do that for each of its tests. */
#include <cuda.h>

__attribute__((constructor)) static void hold_contexts(void)
{
    int count = 0;
    if (cuInit(0) != CUDA_SUCCESS || cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return;
    /* No test uses more than two GPUs. */
    for (int ordinal = 0; ordinal < count && ordinal < 2; ordinal++) {
        CUcontext context = NULL;
        cuDevicePrimaryCtxRetain(&context, ordinal);
    }
}
