/* What a thread borrows for file I/O that is not a plain read or write in place: a bounce buffer, and a context for
 * asynchronous reads. An environment has a fixed number of them, made on first need. */
#ifndef CORE_BASE_FILE_SCRATCH_H
#define CORE_BASE_FILE_SCRATCH_H

#include "base/aio.h"
#include "base/slots.h"
#include "support/units.h"

#define DVB_BOUNCE_SIZE (2 * DVB_MIB)

enum { DVB_FILE_SCRATCH_COUNT = 8 };

typedef struct dvb_file_scratch {
    uint8_t *bounce; /* DVB_BOUNCE_SIZE bytes, aligned for direct I/O */
    dvb_aio aio;
} dvb_file_scratch;

typedef struct dvb_file_scratch_pool {
    dvb_slots slots;
    dvb_file_scratch items[DVB_FILE_SCRATCH_COUNT];
} dvb_file_scratch_pool;

void dvb_file_scratch_pool_init(dvb_file_scratch_pool *pool);
void dvb_file_scratch_pool_deinit(dvb_file_scratch_pool *pool);

/* Waits while all are lent. So that this wait ends, hold one only across file I/O, and take no staging slot meanwhile.
 * NULL if there is no memory. */
dvb_file_scratch *dvb_file_scratch_take(dvb_file_scratch_pool *pool);
void dvb_file_scratch_return(dvb_file_scratch_pool *pool, dvb_file_scratch *scratch);

#endif
