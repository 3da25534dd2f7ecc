/* Testing and waiting for a condition's value. */
#include "condition/condition.h"

#include "base/status.h"

#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

/* About what a sleep and a wake-up cost, so that two threads that have fallen asleep in turn find back to spinning. */
static const uint64_t SPIN_NS = 50 * DVB_MICROSECOND;

enum { CHECKS_PER_CLOCK = 16, MAX_MISSES = 6 };

void dvb_requests_await(const devbuf_request *requests, size_t count, dvb_parker *parker, uint64_t deadline)
{
    dvb_watcher watchers[DVB_MAX_AWAITED];
    size_t watched = 0;
    for (; watched < count; watched++) {
        watchers[watched] = (dvb_watcher){.parker = parker};
        if (!dvb_request_watch(requests[watched], &watchers[watched]))
            break;
    }
    if (watched == count)
        dvb_park(parker, deadline);
    for (size_t i = 0; i < watched; i++)
        dvb_condition_unwatch(requests[i].condition, &watchers[i]);
}

/* A signaller on this core cannot run while we spin. After a spin in vain, twice as many waits go without one. */
static bool spin_may_pay(devbuf_condition *condition)
{
    /* Where threads take turns on one condition, the last signal was this thread's own, and says nothing. */
    const bool signalled_last =
        atomic_load_explicit(&condition->last_signaller, memory_order_relaxed) == (uintptr_t)pthread_self();
    _Atomic int *core = signalled_last ? &condition->other_signaller_core : &condition->last_signaller_core;
    if (atomic_load_explicit(core, memory_order_relaxed) == sched_getcpu())
        return false;
    const unsigned to_skip = atomic_load_explicit(&condition->spins_to_skip, memory_order_relaxed);
    if (to_skip)
        atomic_store_explicit(&condition->spins_to_skip, to_skip - 1, memory_order_relaxed);
    return !to_skip;
}

static void spin(devbuf_request request, uint64_t deadline)
{
    devbuf_condition *condition = request.condition;
    const unsigned misses = atomic_load_explicit(&condition->spin_misses, memory_order_relaxed);
    const uint64_t until = dvb_min(deadline, dvb_now() + SPIN_NS);
    for (unsigned checks = 1; !dvb_request_is_over(request); checks++) {
        if (checks % CHECKS_PER_CLOCK == 0 && dvb_now() >= until) {
            condition->spins_to_skip = (1U << misses) - 1;
            condition->spin_misses = (unsigned)dvb_min(misses + 1, MAX_MISSES);
            return;
        }
        dvb_cpu_relax();
    }
    if (misses)
        condition->spin_misses = 0;
}

devbuf_status dvb_request_check_process(devbuf_request request)
{
    if (!dvb_request_is_over(request) && request.condition->timeline && request.condition->timeline_process != getpid())
        return dvb_fail(DEVBUF_ERR_DEVICE_LOST, "the request's queue belongs to the parent of this forked process");
    return DEVBUF_OK;
}

static devbuf_status sleep_until_over(devbuf_request request, uint64_t deadline)
{
    if (dvb_request_check_process(request) != DEVBUF_OK)
        return DEVBUF_ERR_DEVICE_LOST;
    dvb_parker parker = {0};
    dvb_watcher watcher = {.parker = &parker};
    if (dvb_request_watch(request, &watcher) && !dvb_park(&parker, deadline))
        dvb_condition_unwatch(request.condition, &watcher);
    return dvb_request_outcome(request);
}

devbuf_status devbuf_request_wait(devbuf_request request, uint64_t timeout_ns)
{
    dvb_request_demand(request);
    devbuf_status status = dvb_request_outcome(request);
    if (status == DEVBUF_ERR_TIMEOUT && timeout_ns) {
        const uint64_t deadline = dvb_deadline(timeout_ns);
        if (spin_may_pay(request.condition))
            spin(request, deadline);
        status = dvb_request_outcome(request);
        if (status == DEVBUF_ERR_TIMEOUT)
            status = sleep_until_over(request, deadline);
    }
    if (status == DEVBUF_ERR_TIMEOUT)
        return dvb_fail(status, "timed out waiting for %" PRIu64 "; the condition is at %" PRIu64, request.value,
                        (uint64_t)request.condition->value);
    return status;
}

devbuf_status devbuf_request_test(devbuf_request request, bool *done)
{
    if (!done)
        return dvb_fail_null("the output");
    dvb_request_demand(request);
    const devbuf_status status = dvb_request_outcome(request);
    *done = status == DEVBUF_OK;
    return status == DEVBUF_ERR_TIMEOUT ? DEVBUF_OK : status;
}

devbuf_status devbuf_condition_wait(devbuf_condition *condition, uint64_t value, uint64_t timeout_ns)
{
    return condition ? devbuf_request_wait((devbuf_request){condition, value}, timeout_ns) : dvb_fail_null("condition");
}

devbuf_status devbuf_condition_test(devbuf_condition *condition, uint64_t value, bool *met)
{
    if (met)
        *met = false;
    return condition ? devbuf_request_test((devbuf_request){condition, value}, met) : dvb_fail_null("condition");
}

uint64_t devbuf_condition_value(devbuf_condition *condition)
{
    return condition ? condition->value : 0;
}
