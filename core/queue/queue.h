/* A queue keeps steps in order. It numbers each new step and holds it until the steps before it have started. The
 * enqueueing thread starts a step itself if that cannot block; otherwise the queue's worker thread does. See
 * docs/maintainers/architecture.md for the states of a step. */
#ifndef CORE_QUEUE_QUEUE_H
#define CORE_QUEUE_QUEUE_H

#include "condition/timeline.h"

#include <devbuf/queue.h>

struct dvb_step;

/* Borrows the queue's timeline. */
dvb_timeline *dvb_queue_timeline(devbuf_queue *queue);

/* True as soon as any of its work is known to have failed, which may be before its requests say so. */
bool dvb_queue_has_failed(const devbuf_queue *queue);

/* Notes that the runtime is about to get the queue's native stream. */
void dvb_queue_share_stream(devbuf_queue *queue);

/* Enqueues a step, and notes it as a use of the buffers of each copy whose size is not 0. Takes the step, even if it
 * fails. */
devbuf_status dvb_queue_push(devbuf_queue *queue, struct dvb_step *step, const devbuf_copy *copies, size_t count,
                             devbuf_request *out);

/* The first invariant of the queue or its stream that does not hold, or NULL. For tests: it walks every step. */
const char *dvb_queue_violation(devbuf_queue *queue);

#endif
