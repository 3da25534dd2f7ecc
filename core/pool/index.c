/* Live blocks by address: a hash table that exists only once somebody has asked. */
#include "pool/pool.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MIN_BITS = 8 };

static uint64_t address_of(const dvb_block *block)
{
    return dvb_memory_address(block->buffer.memory) + block->buffer.offset;
}

static dvb_block **chain_of(const devbuf_pool *pool, uint64_t address)
{
    return &pool->index[address / DVB_MIN_BLOCK * UINT64_C(0x9e3779b97f4a7c15) >> (64 - pool->index_bits)];
}

/* With room for twice the live blocks. */
static bool rebuild(devbuf_pool *pool)
{
    unsigned bits = MIN_BITS;
    while (UINT64_C(1) << bits < 2 * pool->stats.live_blocks)
        bits++;
    dvb_block **index = calloc((size_t)1 << bits, sizeof *index);
    if (!index)
        return false;
    free(pool->index);
    pool->index = index;
    pool->index_bits = bits;
    for (dvb_link *link = pool->regions.first; link; link = link->next)
        for (dvb_block *block = DVB_CONTAINER(link, dvb_region, link)->first; block; block = block->after)
            if (block->state == DVB_BLOCK_LIVE)
                dvb_chain_push(chain_of(pool, address_of(block)), block);
    return true;
}

void dvb_index_add(devbuf_pool *pool, dvb_block *block)
{
    if (pool->stats.live_blocks <= UINT64_C(1) << pool->index_bits || !rebuild(pool))
        dvb_chain_push(chain_of(pool, address_of(block)), block);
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
    if (!(pool->options.flags & DEVBUF_POOL_HOST) && !dvb_device_can(device, DEVBUF_CAN_ADDRESS))
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s", "its memory has no addresses to look up");

    dvb_spin_lock(&pool->lock);
    const bool has_index = pool->index || rebuild(pool);
    dvb_block *block = has_index ? *chain_of(pool, address) : NULL;
    while (block && address_of(block) != address)
        block = block->next;
    dvb_spin_unlock(&pool->lock);
    if (!has_index)
        return dvb_fail_memory("a pool's index");
    if (!block)
        return dvb_device_refuse(device, DEVBUF_ERR_NOT_FOUND, "no live block of the pool starts at 0x%" PRIx64,
                                 address);
    *out = &block->buffer;
    return DEVBUF_OK;
}
