/* The fields of a pool, which its files share because allocating is a hot path. A pool's memory is regions, each cut
 * into blocks: one range of addresses that grows in place, and slabs where there is no range or it cannot grow.
 *
 * Unless it says otherwise, a function of this folder is called with the pool's lock held, and returns with it held.
 * That is a spinlock, so a function that has to allocate, wait or call a backend unlocks meanwhile, and says so. */
#ifndef CORE_POOL_STATE_H
#define CORE_POOL_STATE_H

#include "pool/block.h"

#include <devbuf/pool.h>

typedef struct dvb_region {
    dvb_memory memory;
    devbuf_pool *pool;
    dvb_block *first; /* splitting and merging keep the lower block */
    dvb_link link;
    dvb_link maybe_empty_link;
    bool is_maybe_empty;
} dvb_region;

/* The blocks that queues still use; see pending.h. */
typedef struct dvb_pending {
    dvb_hash by_timeline;
    dvb_list all, busy; /* every list, and those that hold blocks */
    dvb_list unflushed; /* the lists with blocks that their queue has not been asked about */
    dvb_list strays;    /* blocks for which there was no memory to make a list */
    size_t busy_count;
    uint64_t release_count;
    struct dvb_pending_list *_Atomic moved; /* a stack of the lists whose timelines have moved; needs no lock */
    struct dvb_pending_list *to_reclaim;    /* those taken from that stack, and not yet dealt with */
    bool is_ending;
} dvb_pending;

/* See sleep.h. In every state but the first, allocations and operations on blocks are refused. */
typedef enum dvb_pool_sleep_state {
    DVB_POOL_AWAKE,
    DVB_POOL_DRAINING, /* a sleep waits for queued work */
    DVB_POOL_FROZEN,   /* a sleep or a wake is copying or mapping pages, so trims do nothing */
    DVB_POOL_ASLEEP
} dvb_pool_sleep_state;

/* Where a sleeping pool's bytes are. Only the thread that has frozen the pool uses it. */
typedef struct dvb_backup {
    devbuf_buffer *buffer; /* held; NULL if the bytes were discarded */
    dvb_bitmap pages;      /* the pages of the range that lie in it */
} dvb_backup;

struct devbuf_pool {
    dvb_spinlock lock;
    bool is_indexed, is_debug;
    uint8_t sleep_state; /* dvb_pool_sleep_state; beside is_debug, so that the fast path tests both at once */
    bool is_recorded;    /* it has a trace or a profile */
    uint64_t granule;    /* the alignment, and the step of every block's extent */
    devbuf_device *device;
    struct dvb_trace *trace;
    dvb_block *tail; /* the hole that ends the range; the free block before it is in no bin, so that it is used last */
    dvb_block *spares;
    size_t spare_count;
    size_t holds;     /* besides live blocks: one for all the user's references, and one for each release under way */
    dvb_list waiters; /* allocations that wait for memory, oldest first */
    devbuf_pool_stats stats;
    dvb_hash index; /* live blocks by address */
    dvb_pending pending;
    dvb_bins free;

    dvb_list regions, holes;
    dvb_list maybe_empty;              /* every slab that is one free block, and some that were */
    uint64_t growing_bytes;            /* on their way from the backend; they count against the limit already */
    uint64_t leaving_bytes;            /* on their way to the backend, and still counted as reserved */
    uint64_t moves_begun, moves_ended; /* of work on DVB_BLOCK_MOVING blocks */
    struct dvb_block_chunk *chunks, *unindexed_chunks;
    bool has_suggested_flag;
    size_t slow_allocations; /* under way; they may grow the pool, so a sleep waits for them */
    dvb_backup backup;

    dvb_refs refs;
    devbuf_pool_options options;
    char *counter_name; /* in the profile; NULL if there is none */
    dvb_task task;
};

static inline dvb_region *dvb_block_region(const dvb_block *block)
{
    return DVB_CONTAINER(block->buffer.memory, dvb_region, memory);
}

/* Corrects the figures that count memory which a sleeping pool does not have. */
static inline void dvb_pool_adjust_stats_for_sleep(const devbuf_pool *pool, devbuf_pool_stats *stats)
{
    if (pool->sleep_state == DVB_POOL_AWAKE || pool->sleep_state == DVB_POOL_DRAINING)
        return;
    stats->reserved_bytes = pool->tail->buffer.memory->committed;
    stats->largest_free_block = 0;
}

/* Unlocks for work on memory that other threads cannot see meanwhile. An allocation waits for that before it fails. */
static inline void dvb_pool_begin_move(devbuf_pool *pool)
{
    pool->moves_begun++;
    dvb_spin_unlock(&pool->lock);
}

static inline void dvb_pool_end_move(devbuf_pool *pool)
{
    dvb_spin_lock(&pool->lock);
    pool->moves_ended++;
}

#endif
