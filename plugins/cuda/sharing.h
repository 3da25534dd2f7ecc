/* Device memory that other processes can import: one physical allocation with a descriptor, mapped as a whole. */
#ifndef PLUGINS_CUDA_SHARING_H
#define PLUGINS_CUDA_SHARING_H

#include "memory.h"

#pragma GCC visibility push(hidden)

extern const devbuf_share_ops cuda_share_ops;

/* Gives up this process's part in a CUDA_SHARED object. Needs the device's scope. */
CUresult cuda_shared_free(const cuda_memory *memory);

#pragma GCC visibility pop
#endif
