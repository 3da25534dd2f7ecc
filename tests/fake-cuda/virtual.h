/* Virtual memory management. None of it belongs to a context, so it outlives even a lost one. */
#ifndef TESTS_FAKE_CUDA_VIRTUAL_H
#define TESTS_FAKE_CUDA_VIRTUAL_H

#include "memory.h"

#pragma GCC visibility push(hidden)

/* The properties of the memory that is mapped at this byte, or NULL. */
const CUmemAllocationProp *mapped_at(const region *reservation, const unsigned char *bytes);

/* What `user` may do with every one of these bytes. */
CUmemAccess_flags access_to(const region *reservation, const unsigned char *bytes, size_t size, CUdevice user);

#pragma GCC visibility pop
#endif
