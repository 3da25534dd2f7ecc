/* Plans a list of transfers as a whole: how many threads share it, and which chunks they take. A chunk is the work
 * that one thread does in one go, so that many small transfers cost about as much as one large one. Like plan.h, this
 * moves nothing. The transfers are not empty, and may run in any order. */
#ifndef CORE_TRANSFER_BATCH_H
#define CORE_TRANSFER_BATCH_H

#include "transfer/plan.h"

/* What follows from the list's total, and not from any one transfer. */
typedef struct dvb_batch_plan {
    uint64_t bytes;
    uint64_t threads;           /* how many it could keep busy, the caller included */
    bool waits_for_disk;        /* its threads mostly sleep, so there may be more of them than cores */
    bool uses_streaming_stores; /* it is too large to stay in the caches */
} dvb_batch_plan;

dvb_batch_plan dvb_plan_batch(const dvb_transfer *transfers, size_t count);

/* Consecutive transfers with the same first route, or a part of one large transfer. It fits a staging slot, unless it
 * is a single transfer that a backend is given whole. Do not copy it: `transfers` may point at `part`. */
typedef struct dvb_chunk {
    dvb_route route;
    const dvb_transfer *transfers;
    size_t count;
    uint64_t bytes;
    dvb_transfer part;
} dvb_chunk;

/* What is left of a list. Set the first four fields, and zero the rest. */
typedef struct dvb_chunk_cursor {
    const dvb_transfer *next, *end;
    bool must_not_stage;
    const dvb_route *forced_route; /* a STAGED route for all of them, or NULL to plan each */

    uint64_t row, column; /* how much of `next` is taken */
    dvb_route route;      /* of `next`, once some of it is taken */
} dvb_chunk_cursor;

/* False when none is left. */
bool dvb_plan_next_chunk(dvb_chunk_cursor *cursor, dvb_chunk *out);

#endif
