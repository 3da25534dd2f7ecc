/* Released blocks that queues still use. Each queue has a pending list of its own, so a stalled queue holds up no
 * other. A list subscribes to its queue's timeline, so the pool never looks at one that has not moved. */
#ifndef CORE_POOL_PENDING_H
#define CORE_POOL_PENDING_H

#include "pool/state.h"

/* A place in dvb_pending.busy: a list, or the cursor of a thread that walks them while unlocking now and then. */
typedef struct dvb_busy_link {
    dvb_link link;
    bool is_cursor;
} dvb_busy_link;

typedef struct dvb_pending_list {
    dvb_hash_link by_timeline;
    dvb_timeline *timeline; /* held */
    dvb_bins *reusable;     /* made on first need */
    dvb_heap by_sequence;   /* its blocks, by the step after which each is out of use on this queue */
    dvb_heap by_age;        /* the same blocks, oldest release first */
    uint64_t bytes, max_sequence;

    devbuf_pool *pool;
    dvb_link link, unflushed_link;
    dvb_busy_link busy;
    bool is_unflushed;

    /* At any time a list is either subscribed, or in dvb_pending.moved or .to_reclaim. */
    dvb_subscription subscription;
    struct dvb_pending_list *next_moved;
} dvb_pending_list;

/* Takes a released block whose uses are closed, and frees it if they have passed by now. May unlock meanwhile. */
void dvb_pending_add(devbuf_pool *pool, dvb_block *block, bool is_reusable);

/* A block of exactly `extent` whose one use is on the timeline of `limit`, no later than `limit`; or NULL. It keeps
 * that use. The second form looks harder, and joins such blocks with the free ones between them. Each needs spares. */
dvb_block *dvb_pending_take(devbuf_pool *pool, dvb_timepoint limit, uint64_t extent);
dvb_block *dvb_pending_join(devbuf_pool *pool, dvb_timepoint limit, uint64_t extent);

/* True if some pending blocks may have come out of use. */
static inline bool dvb_pending_has_news(const devbuf_pool *pool)
{
    return pool->pending.to_reclaim || atomic_load_explicit(&pool->pending.moved, memory_order_relaxed);
}

/* Frees a bounded number of the blocks that are out of use, or all of them. These unlock meanwhile. */
void dvb_pending_reclaim_some(devbuf_pool *pool);
void dvb_pending_reclaim_all(devbuf_pool *pool);

/* Flushes the newest block of each list, so that its queue will report on it. Unlocks meanwhile. */
void dvb_pending_flush(devbuf_pool *pool);

/* The bytes that are pending on one timeline. */
uint64_t dvb_pending_bytes(devbuf_pool *pool, const dvb_timeline *timeline);

/* Finds up to `max_count` timepoints that will pass unaided and bring a block nearer to being free, for blocks that
 * were released before dvb_pending.release_count reached `before`. The caller releases their timelines. Unlocks
 * meanwhile. */
size_t dvb_pending_find_awaitable(devbuf_pool *pool, uint64_t before, dvb_timepoint *out, size_t max_count);

/* For a pool that ends. Returns a timepoint, borrowed, that some block still waits for. If there is none, it frees the
 * lists and returns a zeroed one. Unlocks meanwhile. */
dvb_timepoint dvb_pending_wind_down(devbuf_pool *pool);

#endif
