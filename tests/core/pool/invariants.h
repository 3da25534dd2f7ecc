#ifndef TESTS_POOL_INVARIANTS_H
#define TESTS_POOL_INVARIANTS_H

#include <devbuf/pool.h>

/* Walks all of a pool's bookkeeping under its lock. Gives the first thing that is wrong, or NULL. */
const char *pool_violation(devbuf_pool *pool);

#endif
