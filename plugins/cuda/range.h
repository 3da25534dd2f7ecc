/* Address ranges that grow in place, by the driver's virtual memory. */
#ifndef PLUGINS_CUDA_RANGE_H
#define PLUGINS_CUDA_RANGE_H

#include "memory.h"

#pragma GCC visibility push(hidden)

extern const devbuf_range_ops cuda_range_ops;

/* 0 if the driver does not tell. */
size_t cuda_page_size(const cuda_driver *cu, CUdevice handle);

/* Unmaps every page and frees the addresses. Needs the device's scope. */
CUresult cuda_range_give_back(const cuda_memory *range);

#pragma GCC visibility pop
#endif
