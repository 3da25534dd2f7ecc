/* A step is what one call puts on a queue, together with the work of other queues that it has to wait for. */
#ifndef CORE_QUEUE_STEP_H
#define CORE_QUEUE_STEP_H

#include "queue/stream.h"

#include <devbuf/queue.h>

typedef enum dvb_step_kind {
    DVB_STEP_MARK,
    DVB_STEP_FLUSH, /* a mark for a reserved sequence number; unlike the others, a failed queue still takes it */
    DVB_STEP_TRANSFER,
    DVB_STEP_AFTER,
    DVB_STEP_SIGNAL,
    DVB_STEP_CALL,
    DVB_STEP_HOST_CALL
} dvb_step_kind;

typedef struct dvb_step {
    dvb_step_kind kind;
    dvb_link link; /* among the held steps */
    dvb_stream_entry entry;
    struct dvb_step_record *record; /* NULL while profiling is off; the queue's track owns it */
    bool has_run;                   /* its work is submitted, done or skipped; only its event may still be missing */

    /* AFTER: what it waits for. SIGNAL: the condition, and the delta. Holds the condition. */
    devbuf_request request;
    bool is_external_wait; /* AFTER: only the program can bring that about */
    dvb_link external_link;

    devbuf_queue_fn *call;
    devbuf_host_fn *host_call;
    void *user;

    /* The rest is for TRANSFER. Each wait holds its timeline. */
    dvb_timepoint *waits;
    size_t wait_count;
    bool has_taken_exclusive_use;
    uint64_t bytes; /* counted only as far as is_large needs */
    bool is_large;  /* it takes long enough to deserve an event of its own */
    bool is_batch;
    size_t unbatched_until; /* the backend has declined the transfers before this one as a batch */
    size_t transfer_count, transfers_started;
    dvb_transfer transfers[];
} dvb_step;

/* With room for that many transfers, of which it has none yet. NULL, with the last error set, if there is no memory. */
dvb_step *dvb_step_create(dvb_step_kind kind, size_t max_transfers);
void dvb_step_free(dvb_step *step);

/* Adds a checked transfer between these buffers, either of which may be NULL, to a step of `timeline`. Fails if it
 * would have to wait for a stream that is capturing. */
devbuf_status dvb_step_add_transfer(dvb_step *step, const dvb_timeline *timeline, const dvb_transfer *transfer,
                                    const devbuf_buffer *dst, const devbuf_buffer *src);

/* Some devices let only one queue at a time work on an object. This puts the step in line for each such object, by
 * adding a wait for the step that had it last. Call it once the step is next to start, and its other waits are over. */
void dvb_step_take_exclusive_use(dvb_step *step, dvb_timeline *timeline, dvb_workers *workers);

static inline bool dvb_step_is_call(const dvb_step *step)
{
    return step->kind == DVB_STEP_CALL || step->kind == DVB_STEP_HOST_CALL;
}

#endif
