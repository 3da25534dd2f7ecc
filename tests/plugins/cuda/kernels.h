/* Two real kernels, with which a test plays a runtime whose work takes long or crashes. They run on GPU 0. The
 * simulator knows them by name, so a test is the same on both drivers. */
#ifndef TESTS_PLUGINS_CUDA_KERNELS_H
#define TESTS_PLUGINS_CUDA_KERNELS_H

#include <cuda.h>

/* Launches a kernel that runs until resume_streams. NULL is the legacy stream. */
void hold_stream(CUstream stream);

/* Fails the test if a held kernel gave up first, which means that some call waited for it. */
void resume_streams(void);

/* Launches a kernel that writes to address 0. On a real driver, the process cannot use the GPU after that. */
void fault_stream(CUstream stream);

/* Ends any held kernel, and frees what the first launch made. */
void unload_kernels(void);

#endif
