/* Waits for one descriptor. */
#ifndef CORE_SUPPORT_POLL_H
#define CORE_SUPPORT_POLL_H

#include "support/clock.h"

#include <poll.h>

/* Sleeps until the descriptor is ready for `events`, a signal arrives or the deadline comes. The caller then tries its
 * call again. Returns false, without sleeping, once the deadline has passed. */
static inline bool dvb_await_descriptor(int fd, short events, uint64_t deadline)
{
    const uint64_t left = dvb_time_left(deadline);
    const struct timespec timeout = dvb_timespec(left);
    if (left)
        ppoll(&(struct pollfd){.fd = fd, .events = events}, 1, left == DEVBUF_FOREVER ? NULL : &timeout, NULL);
    return left;
}

#endif
