/* A pool that gives its memory back and keeps its addresses.
 *
 * A sleep leaves the blocks as they are, and only takes the memory from under the pool's range. So releasing and
 * trimming work as usual meanwhile, and the wake commits whatever is not a hole by then. */
#ifndef CORE_POOL_SLEEP_H
#define CORE_POOL_SLEEP_H

#include "pool/state.h"

/* Lets go of the backup, if there is one. Call it with no lock held, when nobody can wake the pool any more. */
void dvb_pool_drop_backup(devbuf_pool *pool);

#endif
