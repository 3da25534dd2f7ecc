/* Finds the overlaps that the core cannot see. The core compares handles and host pointers, but two different cl_mem
 * can share bytes: a sub-buffer lies in its parent, and a CL_MEM_USE_HOST_PTR buffer lies in host memory. */
#ifndef PLUGINS_OPENCL_OVERLAP_H
#define PLUGINS_OPENCL_OVERLAP_H

#include <devbuf/backend.h>

#pragma GCC visibility push(hidden)

/* Says whether a write, read or copy of `rows` rows has a byte that is in both its source and its destination. */
bool opencl_op_overlaps(const devbuf_op *op, uint64_t rows);

#pragma GCC visibility pop
#endif
