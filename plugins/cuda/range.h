/* Address ranges that grow in place, as PyTorch's expandable segments do.
 *
 * The core commits and decommits single pages, but the driver is slow with allocations that small. So a commit makes
 * mappings of many pages each, and a mapping stays until the last of its pages is decommitted. Committing a page that
 * still has its mapping costs no driver call. */
#ifndef PLUGINS_CUDA_RANGE_H
#define PLUGINS_CUDA_RANGE_H

#include "memory.h"

#pragma GCC visibility push(hidden)

typedef struct cuda_range cuda_range;

extern const devbuf_range_ops cuda_range_ops;

/* Lets another GPU reach the range's present and future pages, which peer access between contexts does not. The first
 * call for a GPU can wait for the device; without `may_block` it answers TIMEOUT instead. */
devbuf_status cuda_range_admit(const cuda_memory *memory, const cuda_gpu *peer, bool may_block);

/* Gives the range's memory and addresses back to the driver. Needs the device's scope. */
CUresult cuda_range_free(const cuda_memory *memory);

/* Frees the bookkeeping. `range` may be NULL. */
void cuda_range_delete(cuda_range *range);

#pragma GCC visibility pop
#endif
