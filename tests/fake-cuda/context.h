/* Devices, contexts, and each thread's stack of contexts. */
#ifndef TESTS_FAKE_CUDA_CONTEXT_H
#define TESTS_FAKE_CUDA_CONTEXT_H

#include "control.h"

#pragma GCC visibility push(hidden)

struct CUctx_st {
    tracked handle;
    CUdevice device;
    unsigned retains; /* of a primary context */
    CUcontext owner;  /* whose memory it uses: itself or, for a green context, the GPU's primary context */
    CUresult lost;
    CUstream legacy;
    bool reaches[MAX_DEVICES];
};

bool is_device(CUdevice device);
CUcontext current_context(void);
CUresult check_current_context(void);

/* A green context holds a retain of its GPU's primary context. */
CUresult start_green_context(CUdevice device, CUcontext *out);
CUresult end_green_context(CUcontext context);

#pragma GCC visibility pop
#endif
