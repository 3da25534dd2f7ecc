/* Making conditions, changing them, and telling their watchers. */
#include "condition/condition.h"

#include "base/status.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { LATE_WAKES = 8 };

static dvb_watcher *watcher_at(dvb_link *link)
{
    return DVB_CONTAINER(link, dvb_watcher, link);
}

void dvb_condition_init(devbuf_condition *condition, const dvb_timeline_ops *timeline)
{
    *condition =
        (devbuf_condition){.refs = 1, .timeline = timeline, .signaller_core = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void dvb_condition_end(devbuf_condition *condition)
{
    /* A waiter may see the value and release the condition while its signaller is still inside. */
    pthread_mutex_lock(&condition->lock);
    pthread_mutex_unlock(&condition->lock);
    pthread_mutex_destroy(&condition->lock);
    free(condition->failure_text);
}

devbuf_status devbuf_condition_create(devbuf_env *env, uint64_t initial, devbuf_condition **out)
{
    if (!out)
        return dvb_fail_null("out");
    *out = NULL;
    if (!env)
        return dvb_fail_null("env");
    devbuf_condition *condition = malloc(sizeof *condition);
    if (!condition)
        return dvb_fail_memory("a condition");
    dvb_condition_init(condition, NULL);
    condition->value = initial;
    *out = condition;
    return DEVBUF_OK;
}

devbuf_condition *devbuf_condition_retain(devbuf_condition *condition)
{
    if (condition)
        dvb_refs_add(&condition->refs);
    return condition;
}

void devbuf_condition_release(devbuf_condition *condition)
{
    if (!condition || !dvb_refs_drop(&condition->refs))
        return;
    if (condition->timeline) {
        condition->timeline->destroy(condition);
        return;
    }
    dvb_condition_end(condition);
    free(condition);
}

static dvb_bell *unlist(devbuf_condition *condition, dvb_watcher *watcher)
{
    dvb_bell *bell = watcher->bell;
    dvb_list_remove(&condition->watchers, &watcher->link);
    watcher->listed = false;
    if (watcher->notice)
        watcher->notice(watcher);
    return bell;
}

/* Sleepers are woken after the unlock: on one core they would otherwise run straight into the lock. */
static void unlock_and_tell_watchers(devbuf_condition *condition)
{
    dvb_bell *sleepers[LATE_WAKES];
    size_t count = 0;
    while (condition->watchers.first) {
        dvb_watcher *watcher = watcher_at(condition->watchers.first);
        if (!dvb_request_is_over((devbuf_request){condition, watcher->value}))
            break;
        dvb_bell *bell = unlist(condition, watcher);
        if (count == LATE_WAKES)
            dvb_bell_ring(bell);
        else if (dvb_bell_set(bell))
            sleepers[count++] = bell;
    }
    pthread_mutex_unlock(&condition->lock);
    for (size_t i = 0; i < count; i++)
        dvb_bell_wake(sleepers[i]);
}

static void store_value(devbuf_condition *condition, uint64_t value)
{
    /* Notices go first: whoever sees the value may count on the frees that it makes due. */
    for (dvb_link *link = condition->watchers.first; link && watcher_at(link)->value <= value;) {
        dvb_watcher *watcher = watcher_at(link);
        link = link->next;
        if (watcher->notice)
            dvb_bell_ring(unlist(condition, watcher));
    }
    atomic_store_explicit(&condition->signaller_core, sched_getcpu(), memory_order_relaxed);
    atomic_store_explicit(&condition->value, value, memory_order_release);
}

void dvb_condition_advance(devbuf_condition *condition, uint64_t value)
{
    pthread_mutex_lock(&condition->lock);
    if (condition->failure == DEVBUF_OK && value > condition->value)
        store_value(condition, value);
    unlock_and_tell_watchers(condition);
}

static devbuf_status change(devbuf_condition *condition, uint64_t amount, bool is_delta)
{
    if (condition->timeline)
        return dvb_fail(DEVBUF_ERR_INVALID, "only its queue advances a queue's condition");
    devbuf_status status = DEVBUF_OK;
    pthread_mutex_lock(&condition->lock);
    const uint64_t old = condition->value, value = is_delta ? old + amount : amount;
    if (condition->failure != DEVBUF_OK)
        status = dvb_condition_raise(condition);
    else if (value >= old)
        store_value(condition, value);
    else if (is_delta)
        status = dvb_fail(DEVBUF_ERR_INVALID, "adding %" PRIu64 " to a condition at %" PRIu64 " would overflow it",
                          amount, old);
    else
        status = dvb_fail(DEVBUF_ERR_INVALID, "a condition at %" PRIu64 " cannot go backwards to %" PRIu64, old, value);
    unlock_and_tell_watchers(condition);
    return status;
}

devbuf_status devbuf_condition_signal(devbuf_condition *condition, uint64_t delta)
{
    return condition ? change(condition, delta, true) : dvb_fail_null("condition");
}

devbuf_status devbuf_condition_set(devbuf_condition *condition, uint64_t value)
{
    return condition ? change(condition, value, false) : dvb_fail_null("condition");
}

void dvb_condition_fail(devbuf_condition *condition, devbuf_status why, const char *detail)
{
    pthread_mutex_lock(&condition->lock);
    if (condition->failure == DEVBUF_OK) {
        condition->failure_text = detail ? strdup(detail) : NULL; /* without it, waiters still get the status */
        condition->failure = why == DEVBUF_OK || why == DEVBUF_ERR_TIMEOUT ? DEVBUF_ERR_CANCELLED : why;
    }
    unlock_and_tell_watchers(condition);
}

void devbuf_condition_fail_with(devbuf_condition *condition, devbuf_status why, const char *detail)
{
    if (condition && !condition->timeline)
        dvb_condition_fail(condition, why, detail);
}

void devbuf_condition_fail(devbuf_condition *condition, devbuf_status why)
{
    devbuf_condition_fail_with(condition, why, NULL);
}

devbuf_status dvb_condition_raise(const devbuf_condition *condition)
{
    const devbuf_status status = condition->failure;
    if (condition->failure_text)
        return dvb_fail(status, "%s", condition->failure_text);
    return dvb_fail(status, "the condition has failed: %s", devbuf_status_string(status));
}

void dvb_request_demand(devbuf_request request)
{
    if (!dvb_request_is_over(request) && request.condition->timeline)
        request.condition->timeline->demand(request.condition, request.value);
}

/* Values mostly arrive in rising or in falling order, and both take constant time. */
static void list_watcher(dvb_list *watchers, dvb_watcher *watcher)
{
    dvb_link *previous = NULL;
    if (watchers->first && watcher->value >= watcher_at(watchers->first)->value)
        previous = watchers->last;
    while (previous && watcher_at(previous)->value > watcher->value)
        previous = previous->previous;
    watcher->listed = true;
    dvb_list_insert_after(watchers, previous, &watcher->link);
}

bool dvb_request_watch(devbuf_request request, dvb_watcher *watcher)
{
    if (dvb_request_is_over(request))
        return false;
    dvb_request_demand(request);
    watcher->value = request.value;
    pthread_mutex_lock(&request.condition->lock);
    const bool pending = !dvb_request_is_over(request);
    if (pending)
        list_watcher(&request.condition->watchers, watcher);
    pthread_mutex_unlock(&request.condition->lock);
    return pending;
}

void dvb_request_unwatch(devbuf_request request, dvb_watcher *watcher)
{
    pthread_mutex_lock(&request.condition->lock);
    if (watcher->listed)
        dvb_list_remove(&request.condition->watchers, &watcher->link);
    pthread_mutex_unlock(&request.condition->lock);
}
