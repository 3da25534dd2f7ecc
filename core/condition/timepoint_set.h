/* Work on several queues that somebody has to wait for: the latest timepoint on each. */
#ifndef CORE_CONDITION_TIMEPOINT_SET_H
#define CORE_CONDITION_TIMEPOINT_SET_H

#include "condition/timeline.h"

/* Zeroed, it is empty and has no room. */
typedef struct dvb_timepoint_set {
    dvb_timepoint *points; /* each holds its timeline */
    size_t count, capacity;
} dvb_timepoint_set;

void dvb_timepoint_set_deinit(dvb_timepoint_set *set);

/* Never allocates, so it can be called under a spinlock. If it returns false, make room and add the point again. */
bool dvb_timepoint_set_add(dvb_timepoint_set *set, dvb_timepoint point);
devbuf_status dvb_timepoint_set_make_room(dvb_timepoint_set *set);

/* Waits until all have passed. Fails at the deadline, or if one is on a stream that is capturing a graph. */
devbuf_status dvb_timepoint_set_await(const dvb_timepoint_set *set, uint64_t deadline);

/* The same, but gives up and returns false unless all pass unaided (see wait_graph.h). */
bool dvb_timepoint_set_await_unaided(const dvb_timepoint_set *set);

#endif
