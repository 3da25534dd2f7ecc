/* How often a stream's oldest event is polled: eagerly while somebody waits, and ever more rarely while nobody does. */
#ifndef CORE_QUEUE_POLL_TIMER_H
#define CORE_QUEUE_POLL_TIMER_H

#include "base/parker.h"

/* Zero it for each new event. */
typedef struct dvb_poll_timer {
    uint64_t since;      /* when the event was first found unfinished, or somebody began to wait for it; or 0 */
    uint64_t poll_start; /* of the latest poll, or 0 */
    bool was_awaited;
} dvb_poll_timer;

/* Call before a poll. Returns how long the backend may wait inside it. */
uint64_t dvb_poll_timer_begin(dvb_poll_timer *timer, bool is_awaited);

/* Sleeps until the next poll is due, or somebody unparks the parker. */
void dvb_poll_timer_sleep(dvb_poll_timer *timer, bool is_awaited, dvb_parker *parker);

#endif
