/* The inside of a pool. Its memory is regions, each cut into blocks: one range that grows, and slabs where there is no
 * range or it cannot grow. Unless said otherwise, every function here runs under the pool's lock. */
#ifndef CORE_POOL_POOL_H
#define CORE_POOL_POOL_H

#include "pool/bins.h"

#include <devbuf/pool.h>

enum { DVB_QUICK_TRIES = 4 };

typedef struct dvb_region {
    dvb_memory memory;
    devbuf_pool *pool;
    dvb_block *first; /* splitting and merging keep the lower block */
    dvb_link link;
} dvb_region;

/* The released blocks that wait for one queue. */
typedef struct dvb_lane {
    struct dvb_lane *next;
    devbuf_condition *timeline; /* held */
    dvb_list waiting;           /* oldest first */
    dvb_bins *reusable;         /* made on first need */
} dvb_lane;

/* Whose earlier uses an allocation may come with: those on one queue, up to a step. Zeroed, nobody's. */
typedef devbuf_request dvb_heritage;

typedef struct dvb_sleeper {
    dvb_link link;
    pthread_t thread;
} dvb_sleeper;

struct devbuf_pool {
    dvb_spinlock lock;
    bool is_debug, is_traced;
    uint64_t granule; /* the alignment, and the step of every block's extent */
    devbuf_device *device;
    dvb_block *tail; /* the hole that ends the range; the free block before it is in no bin, so that it is used last */
    dvb_block *spares;
    size_t spare_count;
    dvb_block **index; /* live blocks by address; NULL until somebody looks one up */
    size_t holds;      /* besides live blocks: one for all the user's references, and releases under way */
    devbuf_pool_stats stats;
    dvb_bins free;

    dvb_lane *lanes; /* ends with `strays` */
    dvb_lane strays; /* for any queue, when there is no memory for its own lane */
    dvb_list regions, holes;
    dvb_list sleepers;      /* threads that wait for a block */
    uint64_t growing_bytes; /* count against the limit already */
    uint64_t leaving_bytes; /* set aside for the backend, and still counted as reserved */
    size_t moves;           /* calls to the backend that are under way */
    unsigned index_bits;
    struct dvb_block_chunk *chunks;

    dvb_refs refs;
    devbuf_pool_options options;
    int trace_fd;
    _Atomic int trace_error;
    _Atomic uint64_t trace_ids;
    dvb_task deferred;
};

static inline dvb_block *dvb_block_at(dvb_link *link)
{
    return link ? DVB_CONTAINER(link, dvb_block, link) : NULL;
}

static inline dvb_region *dvb_block_region(const dvb_block *block)
{
    return DVB_CONTAINER(block->buffer.memory, dvb_region, memory);
}

static inline bool dvb_block_is(const dvb_block *block, dvb_block_state state)
{
    return block && block->state == state;
}

/* The free block before the tail, or NULL. */
static inline dvb_block *dvb_pool_top(const devbuf_pool *pool)
{
    return pool->tail && dvb_block_is(pool->tail->before, DVB_BLOCK_FREE) ? pool->tail->before : NULL;
}

/* blocks.c: makes sure of spare blocks for the splits of one operation, and frees all blocks. */
enum { DVB_SPARES_NEEDED = 3 };
bool dvb_pool_add_spares(devbuf_pool *pool);
void dvb_pool_free_blocks(devbuf_pool *pool);

static inline bool dvb_pool_has_spares(devbuf_pool *pool)
{
    return pool->spare_count >= DVB_SPARES_NEEDED || dvb_pool_add_spares(pool);
}

/* A spare is in no bin and has no uses. */
static inline dvb_block *dvb_pool_take_spare(devbuf_pool *pool)
{
    dvb_block *block = pool->spares;
    pool->spares = block->next;
    pool->spare_count--;
    return block;
}

static inline void dvb_pool_keep_spare(devbuf_pool *pool, dvb_block *block)
{
    block->next = pool->spares;
    pool->spares = block;
    pool->spare_count++;
}

/* Cuts a block that is in no list down to `extent`, and gives the rest, which has no state yet. */
static inline dvb_block *dvb_block_split(devbuf_pool *pool, dvb_block *block, uint64_t extent)
{
    dvb_block *rest = dvb_pool_take_spare(pool);
    rest->before = block;
    rest->after = block->after;
    rest->extent = block->extent - extent;
    rest->buffer.memory = block->buffer.memory;
    rest->buffer.offset = block->buffer.offset + extent;
    if (block->after)
        block->after->before = rest;
    block->after = rest;
    block->extent = extent;
    return rest;
}

/* Neither the block nor the one after it, which ends here, may be in a list. */
static inline void dvb_block_absorb_next(devbuf_pool *pool, dvb_block *block)
{
    dvb_block *next = block->after;
    block->extent += next->extent;
    block->after = next->after;
    if (next->after)
        next->after->before = block;
    dvb_pool_keep_spare(pool, next);
}

/* For a block with no free neighbour. */
static inline void dvb_pool_file_free(devbuf_pool *pool, dvb_block *block)
{
    block->state = DVB_BLOCK_FREE;
    if (!block->after || block->after != pool->tail)
        dvb_bins_insert(&pool->free, block);
}

/* Makes a block free, and gives what it has merged into. */
static inline dvb_block *dvb_pool_put_free(devbuf_pool *pool, dvb_block *block)
{
    if (dvb_block_is(block->after, DVB_BLOCK_FREE)) {
        dvb_bins_remove(&pool->free, block->after);
        dvb_block_absorb_next(pool, block);
    }
    if (dvb_block_is(block->before, DVB_BLOCK_FREE)) {
        block = block->before;
        dvb_bins_remove(&pool->free, block);
        dvb_block_absorb_next(pool, block);
    }
    dvb_pool_file_free(pool, block);
    return block;
}

/* lanes.c: takes a released block whose uses are settled and not over. */
void dvb_lanes_put(devbuf_pool *pool, dvb_block *block, bool is_reusable);

/* lanes.c: a block of exactly `extent` that comes with its earlier uses, or NULL. The second form takes longer, and
 * also joins the queue's blocks with the free ones between them. */
dvb_block *dvb_lanes_take(devbuf_pool *pool, dvb_heritage heritage, uint64_t extent);
dvb_block *dvb_lanes_gather(devbuf_pool *pool, dvb_heritage heritage, uint64_t extent);

/* lanes.c: frees blocks whose uses are over: each lane's oldest ones, or with `is_thorough` all, asking the queues
 * for news of the others. */
void dvb_lanes_reclaim(devbuf_pool *pool, bool is_thorough);

/* lanes.c: asks each queue for news of its newest block. */
void dvb_lanes_demand(const devbuf_pool *pool);

/* lanes.c: a request that some block waits for, or a zeroed one. */
devbuf_request dvb_lanes_awaited(const devbuf_pool *pool, bool must_come_by_itself);
void dvb_lanes_free(devbuf_pool *pool);

/* growth.c, before the pool is shared and after it no longer is. A pool does without a range that it cannot have. */
void dvb_pool_reserve_range(devbuf_pool *pool);
void dvb_pool_close_regions(devbuf_pool *pool);

/* growth.c: these drop the lock around the backend's calls. Growing gives a free block, of at least `extent`
 * unless another thread took part of it meanwhile; `is_frugal` takes no more than needed. */
devbuf_status dvb_pool_grow(devbuf_pool *pool, uint64_t extent, bool is_frugal, dvb_block **out);
devbuf_status dvb_pool_shrink(devbuf_pool *pool, uint64_t keep_bytes);

/* index.c, where the pool has an index. */
void dvb_index_add(devbuf_pool *pool, dvb_block *block);

/* trace.c, with no lock. */
devbuf_status dvb_trace_open(devbuf_pool *pool, const char *file);
void dvb_trace_alloc(devbuf_pool *pool, dvb_block *block);
void dvb_trace_release(devbuf_pool *pool, const dvb_block *block);
devbuf_status dvb_trace_check(const devbuf_pool *pool);

/* alloc.c, with no lock: a block's `dispose`. */
void dvb_pool_dispose(devbuf_buffer *buffer);

/* pool.c, with no lock, once nothing holds the pool. */
void dvb_pool_end(devbuf_pool *pool);

static inline void dvb_pool_unlock_or_end(devbuf_pool *pool)
{
    const bool is_over = pool->holds == 0 && pool->stats.live_blocks == 0;
    dvb_spin_unlock(&pool->lock);
    if (is_over)
        dvb_pool_end(pool);
}

uint64_t dvb_pool_largest_free(const devbuf_pool *pool);

#endif
