#include "pool/blocks.h"

#include <stdlib.h>

devbuf_status dvb_pool_ensure_spares(devbuf_pool *pool)
{
    if (dvb_pool_has_spares(pool))
        return DEVBUF_OK;
    dvb_spin_unlock(&pool->lock);
    dvb_block_chunk *chunk = malloc(sizeof *chunk);
    for (size_t i = 0; chunk && i < DVB_BLOCKS_PER_CHUNK; i++) {
        dvb_block *block = &chunk->blocks[i];
        *block = (dvb_block){.next = block + 1, .bin = DVB_NO_BIN, .buffer = {.owner = &block->buffer}};
    }
    dvb_spin_lock(&pool->lock);
    if (!chunk)
        return dvb_fail_memory("a pool's bookkeeping");
    chunk->next = pool->chunks;
    pool->chunks = chunk;
    chunk->blocks[DVB_BLOCKS_PER_CHUNK - 1].next = pool->spares;
    pool->spares = chunk->blocks;
    pool->spare_count += DVB_BLOCKS_PER_CHUNK;
    return DEVBUF_OK;
}

void dvb_pool_free_unlocked(devbuf_pool *pool, void *memory)
{
    dvb_spin_unlock(&pool->lock);
    free(memory);
    dvb_spin_lock(&pool->lock);
}

void dvb_pool_grow_table(devbuf_pool *pool, dvb_hash *table)
{
    const size_t size = dvb_hash_segment_wanted(table);
    if (!size)
        return;
    dvb_spin_unlock(&pool->lock);
    void *segment = malloc(size);
    dvb_spin_lock(&pool->lock);
    if (!dvb_hash_add_segment(table, segment, size))
        dvb_pool_free_unlocked(pool, segment);
}

void dvb_pool_free_blocks(devbuf_pool *pool)
{
    while (pool->chunks) {
        dvb_block_chunk *chunk = pool->chunks;
        pool->chunks = chunk->next;
        free(chunk);
    }
}

void dvb_pool_note_empty_region(devbuf_pool *pool, dvb_region *region)
{
    if (region->is_maybe_empty || region->memory.kind == DVB_MEMORY_RANGE)
        return;
    region->is_maybe_empty = true;
    dvb_list_append(&pool->maybe_empty, &region->maybe_empty_link);
}

uint64_t dvb_pool_largest_free(const devbuf_pool *pool)
{
    const dvb_block *top = dvb_pool_top(pool);
    const unsigned bin = dvb_bins_below(&pool->free, DVB_NO_BIN);
    const dvb_block *block = bin == DVB_NO_BIN ? NULL : pool->free.first[bin];
    uint64_t largest = top ? top->extent : 0;
    for (int i = 0; block && i < DVB_CAREFUL_TRIES; i++, block = block->next)
        largest = dvb_max(largest, block->extent);
    return largest;
}
