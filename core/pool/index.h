/* Live blocks by address, for devbuf_pool_find. A pool keeps this index only once somebody has asked. */
#ifndef CORE_POOL_INDEX_H
#define CORE_POOL_INDEX_H

#include "pool/state.h"

static inline __attribute__((always_inline)) void dvb_index_add(devbuf_pool *pool, dvb_block *block)
{
    dvb_hash_insert(&pool->index, &block->by_address, dvb_memory_address(block->buffer.memory) + block->buffer.offset);
    block->is_indexed = true;
}

static inline void dvb_index_remove(devbuf_pool *pool, dvb_block *block)
{
    dvb_hash_unlink(&pool->index, &block->by_address);
    block->is_indexed = false;
}

#endif
