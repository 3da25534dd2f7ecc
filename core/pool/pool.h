/* A pool's life. */
#ifndef CORE_POOL_POOL_H
#define CORE_POOL_POOL_H

#include "pool/state.h"

static inline bool dvb_pool_is_unused(const devbuf_pool *pool)
{
    return pool->holds == 0 && pool->stats.live_blocks == 0;
}

/* Call it with no lock held, after making dvb_pool_is_unused true. The pool is freed once no queue uses its memory. */
void dvb_pool_end(devbuf_pool *pool);

/* Drops one of `holds`, and ends the pool if that leaves it unused. Takes the lock. */
void dvb_pool_drop_hold(devbuf_pool *pool);

#endif
