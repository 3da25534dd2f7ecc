/* Copies and fills. Each is checked at once and run as late as it may be. */
#ifndef TESTS_FAKE_CUDA_COPY_H
#define TESTS_FAKE_CUDA_COPY_H

#include "stream.h"

#pragma GCC visibility push(hidden)

void run_transfer(const command *work);
CUresult memcpy_batch_12080(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count, size_t *failed,
                            CUstream stream);
CUresult memcpy_batch_13000(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count, CUstream stream);

#pragma GCC visibility pop
#endif
