/* Answers "will this finish unaided?", for everyone who must not wait for something that may never come.
 *
 * Work on a stream always finishes, so only a queue's held steps can get stuck, and all of them are behind its worker.
 * Whenever a worker sleeps in devbuf it publishes what for: a devbuf_queue_after, a block's prior use, another queue's
 * exclusive use of an object or, inside a queued call, any wait or an allocation from any pool. Those are the edges
 * of a wait-for graph, and a deadlock is a cycle in it. The graph changes as queues move on, so an answer holds only
 * for now, and a waiter asks again every DVB_RECHECK_INTERVAL. */
#ifndef CORE_CONDITION_WAIT_GRAPH_H
#define CORE_CONDITION_WAIT_GRAPH_H

#include "condition/timeline.h"

#define DVB_RECHECK_INTERVAL (10 * DVB_MILLISECOND)

/* The graph cannot show a mutex inside a queued call or a release callback. So a call that has hardly used the CPU for
 * this long is in doubt, and so is a reaper that has not finished. */
#define DVB_MAX_STALL (10 * DVB_SECOND)

/* False if the timepoint needs a signal from the program, the end of a graph capture, or the calling thread itself,
 * and whenever that is in doubt. It flushes the timepoint, so call it with no lock held. */
bool dvb_timepoint_passes_unaided(dvb_timepoint point);

/* The part of that answer which depends only on what has been enqueued, in constant time: true if a step up to the
 * timepoint waits for a signal that the program has yet to give, directly or through other queues. */
static inline bool dvb_timepoint_needs_a_signal(dvb_timepoint point)
{
    const unsigned max_depth = 8;
    dvb_timeline *timeline = point.timeline;
    return timeline->external_waits && timeline->ops->first_external_wait(timeline, max_depth) <= point.sequence;
}

/* The same for the request that a new step is to wait for. */
bool dvb_request_needs_a_signal(devbuf_request request);

/* Waits for a pool block's prior use. Fails if that could never end: during a capture, or inside an earlier call. */
devbuf_status dvb_timepoint_await(dvb_timepoint point);

/* Flushes a pool block's prior use, and says so if that fails. */
devbuf_status dvb_timepoint_flush_prior_use(dvb_timepoint point);

#endif
