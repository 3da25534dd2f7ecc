/* Monotonic time in nanoseconds. A deadline is such a time, or DEVBUF_FOREVER. */
#ifndef CORE_SUPPORT_CLOCK_H
#define CORE_SUPPORT_CLOCK_H

#include "support/math.h"
#include "support/units.h"

#include <devbuf/status.h>
#include <time.h>

static inline uint64_t dvb_read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * DVB_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t dvb_now(void)
{
    return dvb_read_clock(CLOCK_MONOTONIC);
}

/* The time `timeout_ns` from now. One that does not fit in 64 bits is DEVBUF_FOREVER. */
static inline uint64_t dvb_deadline(uint64_t timeout_ns)
{
    uint64_t deadline = DEVBUF_FOREVER;
    if (timeout_ns == DEVBUF_FOREVER || __builtin_add_overflow(dvb_now(), timeout_ns, &deadline))
        return DEVBUF_FOREVER;
    return deadline;
}

/* The timeout that ends at `deadline`, which is 0 once that has passed. */
static inline uint64_t dvb_time_left(uint64_t deadline)
{
    return deadline == DEVBUF_FOREVER ? DEVBUF_FOREVER : deadline - dvb_min(deadline, dvb_now());
}

static inline struct timespec dvb_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / DVB_SECOND), .tv_nsec = (long)(ns % DVB_SECOND)};
}

/* How long to sleep between polls for something that has been awaited for `waited_ns`. Sleeping a sixteenth of that
 * time delays the waiter by at most 6%, and makes a long wait cheap. */
static inline uint64_t dvb_poll_interval(uint64_t waited_ns, uint64_t max_ns)
{
    return dvb_min(waited_ns / 16, max_ns);
}

#endif
