/* A buffer's last use on each queue, so that its memory is not freed or reused under that work. */
#ifndef CORE_BUFFER_USES_H
#define CORE_BUFFER_USES_H

#include "base/spinlock.h"
#include "condition/timepoint_set.h"

/* As a use's sequence number: the runtime's own work may use the buffer until its last release. */
#define DVB_UNTIL_RELEASE UINT64_MAX

/* Zeroed, there are none. Most buffers meet one queue or none, so the first use lies here. The others are allocated,
 * and their timelines index them too: adding one takes constant time, and a queue that ends takes its uses away. */
typedef struct dvb_uses {
    dvb_spinlock lock;
    /* The first use is that of a pool's block which a queued call allocated, and which no other step of that queue has
     * been given. If a call releases it too, the steps behind that call cannot be using it. */
    bool first_is_call_local;
    bool has_had_others; /* if not, no ending queue can be changing `others`, and the release needs no lock */
    dvb_timepoint first; /* holds its timeline */
    dvb_list others;
} dvb_uses;

devbuf_status dvb_uses_add(dvb_uses *uses, dvb_timepoint until);

/* For a queue that ends. */
void dvb_uses_forget_timeline(dvb_timeline *timeline);

/* Adds the uses so far to a set, while other threads may add more. False if the set needs more room. */
bool dvb_uses_collect(dvb_uses *uses, dvb_timepoint_set *set);

/* Ends each DVB_UNTIL_RELEASE use in such a set after its queue's work so far, and flushes them all. Call it with no
 * lock held. */
void dvb_uses_close_collected(dvb_timepoint_set *set);

/* The rest is for after the buffer's last release, when nobody can add a use. */

/* The first use, which must exist, as closing would leave it. Changes nothing in `uses`. */
static inline dvb_timepoint dvb_uses_first_as_closed(const dvb_uses *uses)
{
    dvb_timepoint use = uses->first;
    if (use.sequence == DVB_UNTIL_RELEASE)
        use.sequence = uses->first_is_call_local && dvb_timeline_is_in_call(use.timeline)
                           ? use.timeline->call_position
                           : dvb_timeline_position(use.timeline);
    return use;
}

/* Drops the first use for as long as it has passed, putting another in its place. True if one is left. */
bool dvb_uses_advance(dvb_uses *uses);

/* Ends each DVB_UNTIL_RELEASE use at its timeline's present position, flushes all but the first, and then advances.
 * Call it once, with no lock held. */
bool dvb_uses_close(dvb_uses *uses);

#endif
