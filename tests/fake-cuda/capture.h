/* Graph capture: what it forbids, and whether it survived. */
#ifndef TESTS_FAKE_CUDA_CAPTURE_H
#define TESTS_FAKE_CUDA_CAPTURE_H

#include "control.h"

#pragma GCC visibility push(hidden)

CUresult check_unsafe_call(void);
CUresult check_legacy_use(CUcontext context);
CUresult invalidate_capture(CUstream stream, CUresult why);

#pragma GCC visibility pop
#endif
