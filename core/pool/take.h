/* Finding memory for an allocation: quickly among the cached blocks, and otherwise by growing, trimming and waiting. */
#ifndef CORE_POOL_TAKE_H
#define CORE_POOL_TAKE_H

#include "pool/blocks.h"
#include "pool/index.h"
#include "pool/pending.h"

typedef struct dvb_allocation {
    uint64_t size, extent;
    /* Limits which pending blocks it may reuse: only those whose last use is on this timeline, at or before this
     * sequence number. All zero means that it may have finished blocks only. */
    dvb_timepoint reuse_limit;
} dvb_allocation;

static inline dvb_block *dvb_pool_make_live(devbuf_pool *pool, dvb_block *block, uint64_t size)
{
    block->state = DVB_BLOCK_LIVE;
    block->buffer.size = size;
    pool->stats.live_blocks++;
    pool->stats.live_bytes += size;
    pool->stats.peak_live_bytes = dvb_max(pool->stats.peak_live_bytes, pool->stats.live_bytes);
    if (pool->is_indexed)
        dvb_index_add(pool, block);
    return block;
}

/* A live block from the cache, or NULL. Takes constant time, needs spares, and never unlocks. */
static inline dvb_block *dvb_pool_take_cached(devbuf_pool *pool, dvb_allocation wanted, bool may_use_top)
{
    const bool may_reuse = wanted.reuse_limit.timeline && pool->stats.pending_bytes;
    dvb_block *block = may_reuse ? dvb_pending_take(pool, wanted.reuse_limit, wanted.extent) : NULL;
    if (block)
        return dvb_pool_make_live(pool, block, wanted.size);
    block = dvb_bins_find(&pool->free, wanted.extent, DVB_QUICK_TRIES);
    if (!block && may_use_top)
        block = dvb_pool_top(pool);
    if (!block || block->extent < wanted.extent)
        return NULL;
    return dvb_pool_make_live(pool, dvb_pool_cut_free(pool, block, wanted.extent), wanted.size);
}

/* The fast path: as above, but NULL whenever there is anything else to see to first. The end of the range comes after
 * blocks that could be reclaimed, which keeps the pool small. */
static inline dvb_block *dvb_pool_take_quickly(devbuf_pool *pool, dvb_allocation wanted)
{
    if (pool->is_debug || pool->sleep_state != DVB_POOL_AWAKE || pool->waiters.first || !dvb_pool_has_spares(pool))
        return NULL;
    return dvb_pool_take_cached(pool, wanted, !dvb_pending_has_news(pool));
}

/* Gives a live block, or fails. Unlocks meanwhile. */
devbuf_status dvb_pool_take_slowly(devbuf_pool *pool, dvb_allocation wanted, dvb_block **out);

#endif
