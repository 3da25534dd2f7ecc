#include "pool/index.h"

#include "pool/blocks.h"

#include <inttypes.h>

/* Adds the blocks that were live before the index began. It goes a chunk at a time, and unlocks in between, so other
 * threads never wait for all of them. */
static __attribute__((noinline)) void index_older_blocks(devbuf_pool *pool)
{
    if (!pool->is_indexed)
        pool->unindexed_chunks = pool->chunks;
    pool->is_indexed = true;
    while (pool->unindexed_chunks) {
        dvb_block_chunk *chunk = pool->unindexed_chunks;
        pool->unindexed_chunks = chunk->next;
        for (dvb_block *block = chunk->blocks; block < chunk->blocks + DVB_BLOCKS_PER_CHUNK; block++)
            if (block->state == DVB_BLOCK_LIVE && !block->is_indexed)
                dvb_index_add(pool, block);
        dvb_spin_unlock(&pool->lock);
        dvb_spin_lock(&pool->lock);
        dvb_pool_grow_table(pool, &pool->index);
    }
}

devbuf_status devbuf_pool_find(devbuf_pool *pool, uint64_t address, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!pool || !out)
        return dvb_fail_null(pool ? "out" : "pool");
    const devbuf_device *device = pool->device;
    if (dvb_device_is_inherited(device))
        return dvb_device_check(device);
    if (!dvb_device_can(device, DEVBUF_CAN_ADDRESS) && !(pool->options.flags & DEVBUF_POOL_HOST))
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s", "its memory has no addresses to look up");

    dvb_spin_lock(&pool->lock);
    if (!pool->is_indexed || pool->unindexed_chunks)
        index_older_blocks(pool);
    dvb_hash_link *link = dvb_hash_find(&pool->index, address);
    dvb_spin_unlock(&pool->lock);
    if (!link)
        return dvb_device_refuse(device, DEVBUF_ERR_NOT_FOUND, "no live block of the pool starts at 0x%" PRIx64,
                                 address);
    *out = &DVB_CONTAINER(link, dvb_block, by_address)->buffer;
    return DEVBUF_OK;
}
