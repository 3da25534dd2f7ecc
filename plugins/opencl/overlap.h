/* Finds overlaps between two different cl_mem. A CL_MEM_USE_HOST_PTR buffer shares its bytes with host memory, which
 * the core cannot see. A sub-buffer shares them with its parent, which the core of devbuf 0.1 cannot see either. */
#ifndef PLUGINS_OPENCL_OVERLAP_H
#define PLUGINS_OPENCL_OVERLAP_H

#include <devbuf/backend.h>

#pragma GCC visibility push(hidden)

/* Says whether a write, read or copy of `row_count` rows has a byte that is in both its source and its destination. */
bool opencl_op_overlaps(const devbuf_op *op, uint64_t row_count);

#pragma GCC visibility pop
#endif
