#include "queue/poll_timer.h"

#include <sched.h>

static const uint64_t YIELD_FOR = 100 * DVB_MICROSECOND;
static const uint64_t MAX_AWAITED_INTERVAL = DVB_MILLISECOND;

/* How long a backend may block in a poll while somebody waits, and how long the poller sleeps while nobody does. It
 * grows with the event's age, because each wake-up costs CPU time and hundreds of queues may be stalled at once. */
static uint64_t long_wait(uint64_t age)
{
    return dvb_min(dvb_max(age / 4, DVB_MILLISECOND), DVB_SECOND);
}

static uint64_t age_at(dvb_poll_timer *timer, bool is_awaited, uint64_t now)
{
    if (!timer->since || is_awaited != timer->was_awaited)
        timer->since = now;
    timer->was_awaited = is_awaited;
    return now - timer->since;
}

uint64_t dvb_poll_timer_begin(dvb_poll_timer *timer, bool is_awaited)
{
    timer->poll_start = dvb_now();
    const uint64_t age = age_at(timer, is_awaited, timer->poll_start);
    return is_awaited ? long_wait(age) : 0;
}

void dvb_poll_timer_sleep(dvb_poll_timer *timer, bool is_awaited, dvb_parker *parker)
{
    const uint64_t now = dvb_now(), age = age_at(timer, is_awaited, now);
    /* Time that the backend has spent waiting counts, so a backend that can wait is never slept on. */
    const uint64_t start = timer->poll_start ? timer->poll_start : now;
    timer->poll_start = 0;
    if (!is_awaited)
        dvb_park(parker, now + long_wait(age));
    else if (age < YIELD_FOR)
        sched_yield();
    else if (start + dvb_poll_interval(age, MAX_AWAITED_INTERVAL) > now)
        dvb_park(parker, start + dvb_poll_interval(age, MAX_AWAITED_INTERVAL));
}
