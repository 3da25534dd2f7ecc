/* Taking memory from the backend and giving it back. */
#ifndef CORE_POOL_GROWTH_H
#define CORE_POOL_GROWTH_H

#include "pool/state.h"

/* For a new pool. Unlocks meanwhile. A pool that cannot have a range uses slabs. */
void dvb_pool_reserve_range(devbuf_pool *pool);

/* For a pool that ends, with no lock held. */
void dvb_pool_close_regions(devbuf_pool *pool);

/* Gives a free block of at least `extent`, unless another thread has taken part of it meanwhile. If `is_frugal`, it
 * asks the backend for no more than it needs. It compares up to `tries` holes, unless none of those will do. It needs
 * spares, and unlocks meanwhile. */
devbuf_status dvb_pool_grow(devbuf_pool *pool, uint64_t extent, bool is_frugal, size_t tries, dvb_block **out);

/* Says that the pool's limit is in the way. */
devbuf_status dvb_pool_fail_limit(const devbuf_pool *pool);

/* Gives free memory back until at most `keep_bytes` are reserved. Unlocks meanwhile. */
devbuf_status dvb_pool_shrink(devbuf_pool *pool, uint64_t keep_bytes);

#endif
