/* Starts one step: waits for what it depends on, and then puts its work on the stream or does it on this thread. */
#ifndef CORE_QUEUE_START_H
#define CORE_QUEUE_START_H

#include "queue/step.h"

/* What starting a step needs of its queue. */
typedef struct dvb_starter {
    devbuf_device *device;
    dvb_stream *stream; /* NULL where the worker does all the work itself */
    dvb_timeline *timeline;
    devbuf_condition failure;     /* never advances; fails with the queue's first error, as soon as that is known */
    _Atomic uint64_t cancel_from; /* the queue was released, and its waits from this step on are cancelled */
    dvb_parker parker;            /* the worker sleeps on this */
} dvb_starter;

/* The step is the first one held, and the caller has acquired the stream. Returns false if it would have to block but
 * may not; the worker then calls again, and goes on from there. Otherwise the step has started or failed, and its entry
 * is sealed. */
bool dvb_step_start(dvb_starter *starter, dvb_step *step, bool may_block);

#endif
