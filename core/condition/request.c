#include "condition/request.h"

#include "base/assert.h"
#include "base/spinlock.h"
#include "base/status.h"
#include "condition/timeline.h"

#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

/* About what a sleep and a wake-up cost. With less, two threads that have once fallen asleep in turn would never catch
 * each other spinning again. */
static const uint64_t SPIN_NS = 50 * DVB_MICROSECOND;

enum { CHECKS_PER_CLOCK = 16, MAX_MISSES = 6 };

void dvb_request_demand(devbuf_request request)
{
    if (dvb_request_is_over(request))
        return;
    dvb_timeline *timeline = request.condition->timeline;
    if (timeline)
        timeline->ops->demand(timeline, request.value);
    else if (dvb_condition_is_imported(request.condition))
        request.condition->shared->ops->demand(request.condition->shared, request.value);
}

/* For the program's own tests and waits. They read a shared condition's page themselves, and need no thread for it. */
static void look_at(devbuf_request request)
{
    if (dvb_request_is_over(request))
        return;
    if (request.condition->shared)
        dvb_condition_refresh(request.condition);
    else
        dvb_request_demand(request);
}

void dvb_requests_await(const devbuf_request *requests, size_t count, dvb_parker *parker, uint64_t deadline)
{
    DVB_ASSERT(count > 0 && count <= DVB_MAX_AWAITED);
    dvb_watcher watchers[DVB_MAX_AWAITED];
    size_t watched = 0;
    for (; watched < count; watched++) {
        watchers[watched] = (dvb_watcher){.parker = parker};
        dvb_request_demand(requests[watched]);
        if (!dvb_condition_watch(requests[watched], &watchers[watched]))
            break;
    }
    if (watched == count) {
        dvb_timeline_publish_wait(requests[0]);
        dvb_park(parker, deadline);
        dvb_timeline_publish_wait((devbuf_request){0});
    }
    for (size_t i = 0; i < watched; i++)
        dvb_condition_unwatch(requests[i].condition, &watchers[i]);
}

devbuf_status dvb_request_check_process(devbuf_request request)
{
    if (!dvb_request_is_over(request) && request.condition->timeline &&
        request.condition->timeline->process != getpid())
        return dvb_fail(DEVBUF_ERR_DEVICE_LOST, "the request's queue belongs to the parent of this forked process");
    return dvb_request_is_over(request) ? DEVBUF_OK : dvb_condition_check_process(request.condition);
}

static int expected_signaller_core(const devbuf_condition *condition)
{
    if (dvb_condition_is_imported(condition))
        return condition->shared->ops->signaller_core(condition->shared);
    /* Where threads take turns on one condition, the last signal was this thread's own, and says nothing. */
    const bool signalled_last =
        atomic_load_explicit(&condition->last_signaller, memory_order_relaxed) == (uintptr_t)pthread_self();
    const _Atomic int *core = signalled_last ? &condition->other_signaller_core : &condition->last_signaller_core;
    return atomic_load_explicit(core, memory_order_relaxed);
}

/* A signaller on this core cannot run while we spin. Each spin that fails doubles the number of waits that
 * skip spinning. */
static bool spin_may_pay(devbuf_condition *condition)
{
    if (expected_signaller_core(condition) == sched_getcpu())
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
        dvb_condition_refresh(condition);
    }
    if (misses)
        condition->spin_misses = 0;
}

static void sleep_until_over(devbuf_request request, uint64_t deadline)
{
    if (!dvb_condition_is_imported(request.condition)) {
        dvb_requests_await(&request, 1, &(dvb_parker){0}, deadline);
        return;
    }
    dvb_timeline_publish_wait(request);
    request.condition->shared->ops->await(request.condition->shared, request.value, deadline);
    dvb_timeline_publish_wait((devbuf_request){0});
}

/* Shows on the calling thread's track that it has waited for a queue since `start`. */
static void profile_wait(dvb_profile *profile, devbuf_request request, uint64_t start)
{
    const dvb_moment now = dvb_profile_now(profile);
    dvb_event event;
    dvb_profile_slice(profile, &event, "wait", "wait", (dvb_moment){.track = now.track, .time = start}, now.time);
    dvb_event_add_number(&event, "step", request.value);
    dvb_profile_add(profile, &event);
    dvb_profile_arrow(profile, dvb_request_find_source(profile, request),
                      (dvb_moment){.track = now.track, .time = now.time - 1});
}

static devbuf_status wait_for(devbuf_request request, uint64_t timeout_ns, bool shows_in_profile)
{
    look_at(request);
    if (timeout_ns && !dvb_request_is_over(request)) {
        dvb_profile *profile =
            shows_in_profile && request.condition->timeline ? request.condition->timeline->profile : NULL;
        const uint64_t start = profile ? dvb_now() : 0, deadline = dvb_deadline(timeout_ns);
        if (spin_may_pay(request.condition))
            spin(request, deadline);
        if (dvb_request_check_process(request) != DEVBUF_OK)
            return DEVBUF_ERR_DEVICE_LOST;
        if (!dvb_request_is_over(request))
            sleep_until_over(request, deadline);
        if (profile)
            profile_wait(profile, request, start);
    }
    if (dvb_request_is_over(request))
        return dvb_request_outcome(request);
    if (dvb_condition_is_inherited(request.condition))
        return dvb_condition_check_process(request.condition);
    return dvb_fail(DEVBUF_ERR_TIMEOUT, "timed out waiting for %" PRIu64 "; the condition is at %" PRIu64,
                    request.value, (uint64_t)request.condition->value);
}

devbuf_status devbuf_request_wait(devbuf_request request, uint64_t timeout_ns)
{
    return wait_for(request, timeout_ns, true);
}

devbuf_status dvb_request_wait_unprofiled(devbuf_request request, uint64_t timeout_ns)
{
    return wait_for(request, timeout_ns, false);
}

devbuf_status devbuf_request_test(devbuf_request request, bool *done)
{
    if (!done)
        return dvb_fail_null("the output");
    look_at(request);
    const bool is_over = dvb_request_is_over(request);
    *done = is_over && dvb_request_is_met(request);
    return is_over ? dvb_request_outcome(request) : dvb_condition_check_process(request.condition);
}

devbuf_status devbuf_condition_wait(devbuf_condition *condition, uint64_t value, uint64_t timeout_ns)
{
    return condition ? devbuf_request_wait((devbuf_request){.condition = condition, .value = value}, timeout_ns)
                     : dvb_fail_null("condition");
}

devbuf_status devbuf_condition_test(devbuf_condition *condition, uint64_t value, bool *met)
{
    if (met)
        *met = false;
    return condition ? devbuf_request_test((devbuf_request){.condition = condition, .value = value}, met)
                     : dvb_fail_null("condition");
}

uint64_t devbuf_condition_value(devbuf_condition *condition)
{
    dvb_condition_refresh(condition);
    return condition ? condition->value : 0;
}
