/* Splitting, merging and freeing blocks. The structs that describe blocks come from a list of spares. */
#ifndef CORE_POOL_BLOCKS_H
#define CORE_POOL_BLOCKS_H

#include "pool/state.h"

enum {
    DVB_SPARES_NEEDED = 3, /* for the splits of any one operation */
    DVB_BLOCKS_PER_CHUNK = 128
};

typedef struct dvb_block_chunk {
    struct dvb_block_chunk *next;
    dvb_block blocks[DVB_BLOCKS_PER_CHUNK];
} dvb_block_chunk;

static inline bool dvb_pool_has_spares(const devbuf_pool *pool)
{
    return pool->spare_count >= DVB_SPARES_NEEDED;
}

/* Makes that true, and may unlock meanwhile. */
devbuf_status dvb_pool_ensure_spares(devbuf_pool *pool);

/* These unlock around the call to the C library. */
void dvb_pool_grow_table(devbuf_pool *pool, dvb_hash *table);
void dvb_pool_free_unlocked(devbuf_pool *pool, void *memory);

/* For a pool that ends. */
void dvb_pool_free_blocks(devbuf_pool *pool);

void dvb_pool_note_empty_region(devbuf_pool *pool, dvb_region *region);
uint64_t dvb_pool_largest_free(const devbuf_pool *pool);

/* The free block before the tail, or NULL. */
static inline dvb_block *dvb_pool_top(const devbuf_pool *pool)
{
    return pool->tail && dvb_block_is(pool->tail->before, DVB_BLOCK_FREE) ? pool->tail->before : NULL;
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
    block->state = DVB_BLOCK_FREE;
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

/* Merges the following block into this one. Neither may be in a bin or a list. */
static inline void dvb_block_absorb_next(devbuf_pool *pool, dvb_block *block)
{
    dvb_block *next = block->after;
    block->extent += next->extent;
    block->after = next->after;
    if (next->after)
        next->after->before = block;
    dvb_pool_keep_spare(pool, next);
}

/* Marks a block as free, and puts it in its bin. It has no free neighbour. */
static inline void dvb_pool_file_free(devbuf_pool *pool, dvb_block *block)
{
    block->state = DVB_BLOCK_FREE;
    if (!block->after || block->after != pool->tail)
        dvb_bins_insert(&pool->free, block);
    if (!block->after && !block->before)
        dvb_pool_note_empty_region(pool, dvb_block_region(block));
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

/* Takes the first `extent` bytes of a free block. It needs a spare. */
static inline dvb_block *dvb_pool_cut_free(devbuf_pool *pool, dvb_block *block, uint64_t extent)
{
    dvb_bins_remove(&pool->free, block);
    if (block->extent > extent)
        dvb_pool_file_free(pool, dvb_block_split(pool, block, extent));
    return block;
}

#endif
