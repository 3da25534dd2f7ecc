#ifndef TESTS_POOL_INVARIANTS_H
#define TESTS_POOL_INVARIANTS_H

#include <devbuf/pool.h>

/* Walks all of a pool's bookkeeping under its lock. Gives the first thing that is wrong, or NULL. */
const char *pool_violation(devbuf_pool *pool);

/* The same for a queue and its stream. */
const char *queue_violation(devbuf_queue *queue);

#endif
