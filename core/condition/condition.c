/* Making conditions, changing them, and telling their watchers. */
#include "condition/condition.h"

#include "base/status.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LATE_WAKES = 8 };

void dvb_condition_init(devbuf_condition *condition)
{
    *condition = (devbuf_condition){.refs = 1,
                                    .last_signaller_core = -1,
                                    .other_signaller_core = -1,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .counted = condition};
}

void dvb_condition_await_signaller(devbuf_condition *condition)
{
    pthread_mutex_lock(&condition->lock);
    pthread_mutex_unlock(&condition->lock);
}

void dvb_condition_deinit(devbuf_condition *condition)
{
    /* A waiter may see the value and release the condition while its signaller is still inside. */
    dvb_condition_await_signaller(condition);
    pthread_mutex_destroy(&condition->lock);
    free(condition->failure_text);
}

static void destroy(devbuf_condition *condition)
{
    if (dvb_condition_is_inherited(condition))
        return;
    dvb_shared_condition *shared = condition->shared;
    if (shared) {
        dvb_condition_await_signaller(condition);
        shared->ops->destroy(shared);
    }
    dvb_condition_deinit(condition);
    free(condition);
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
    dvb_condition_init(condition);
    condition->destroy = destroy;
    condition->value = initial;
    *out = condition;
    return DEVBUF_OK;
}

devbuf_condition *devbuf_condition_retain(devbuf_condition *condition)
{
    if (condition)
        dvb_refs_add(&condition->counted->refs);
    return condition;
}

void devbuf_condition_release(devbuf_condition *condition)
{
    if (condition && dvb_refs_drop(&condition->counted->refs))
        condition->counted->destroy(condition->counted);
}

/* The threads to wake once the condition is unlocked. On one core they would otherwise run straight into the lock. */
typedef struct sleepers {
    dvb_parker *parkers[MAX_LATE_WAKES];
    size_t count;
} sleepers;

/* Removes and returns a watcher that waits for at most `value`, or NULL. */
static dvb_watcher *pop_watcher(dvb_heap *watchers, uint64_t value)
{
    if (!watchers->min || watchers->min->key > value)
        return NULL;
    dvb_watcher *watcher = DVB_CONTAINER(watchers->min, dvb_watcher, node);
    dvb_heap_remove(watchers, &watcher->node);
    watcher->is_watching = false;
    return watcher;
}

static void run_callbacks(devbuf_condition *condition, uint64_t value)
{
    for (dvb_watcher *watcher; (watcher = pop_watcher(&condition->callbacks, value));)
        watcher->callback(watcher);
}

static void unpark_watchers(devbuf_condition *condition, uint64_t value, sleepers *late)
{
    for (dvb_watcher *watcher; (watcher = pop_watcher(&condition->threads, value));) {
        dvb_parker *parker = watcher->parker;
        if (late->count == MAX_LATE_WAKES)
            dvb_unpark(parker);
        else if (dvb_unpark_prepare(parker))
            late->parkers[late->count++] = parker;
    }
}

static void wake(const sleepers *late)
{
    for (size_t i = 0; i < late->count; i++)
        dvb_unpark_finish(late->parkers[i]);
}

static void note_signaller(devbuf_condition *condition)
{
    const uintptr_t self = (uintptr_t)pthread_self();
    if (atomic_load_explicit(&condition->last_signaller, memory_order_relaxed) != self) {
        const int core = atomic_load_explicit(&condition->last_signaller_core, memory_order_relaxed);
        atomic_store_explicit(&condition->other_signaller_core, core, memory_order_relaxed);
        atomic_store_explicit(&condition->last_signaller, self, memory_order_relaxed);
    }
    atomic_store_explicit(&condition->last_signaller_core, sched_getcpu(), memory_order_relaxed);
}

static dvb_shared_condition *export_of(const devbuf_condition *condition)
{
    dvb_shared_condition *shared = condition->shared;
    return shared && !shared->is_imported ? shared : NULL;
}

bool dvb_condition_start_publishing(devbuf_condition *condition, dvb_shared_condition *shared)
{
    pthread_mutex_lock(&condition->lock);
    const bool is_first = !condition->shared;
    if (is_first) {
        shared->ops->publish_value(shared, condition->value);
        if (condition->failure != DEVBUF_OK)
            shared->ops->publish_failure(shared, condition->failure, condition->failure_text);
        condition->shared = shared;
    }
    pthread_mutex_unlock(&condition->lock);
    return is_first;
}

static void store_value(devbuf_condition *condition, uint64_t value, sleepers *late)
{
    /* Callbacks go first, so that whoever sees the value can drain the reaper and find the memory freed. */
    run_callbacks(condition, value);
    note_signaller(condition);
    dvb_shared_condition *exported = export_of(condition);
    if (exported)
        exported->ops->publish_value(exported, value);
    atomic_store_explicit(&condition->value, value, memory_order_release);
    unpark_watchers(condition, value, late);
}

void dvb_condition_advance(devbuf_condition *condition, uint64_t value)
{
    sleepers late = {0};
    pthread_mutex_lock(&condition->lock);
    if (condition->failure == DEVBUF_OK && value > condition->value)
        store_value(condition, value, &late);
    pthread_mutex_unlock(&condition->lock);
    wake(&late);
}

devbuf_status dvb_condition_check_process(const devbuf_condition *condition)
{
    if (dvb_condition_is_inherited(condition))
        return dvb_fail(DEVBUF_ERR_DEVICE_LOST, "the shared condition belongs to the parent of this forked process");
    return DEVBUF_OK;
}

devbuf_status dvb_condition_check_may_signal(const devbuf_condition *condition)
{
    if (condition->timeline)
        return dvb_fail(DEVBUF_ERR_INVALID, "a queue's condition cannot be signalled: only its queue advances it");
    if (dvb_condition_is_imported(condition) && !dvb_condition_is_inherited(condition))
        return dvb_fail(DEVBUF_ERR_INVALID, "an imported condition cannot be signalled: only its exporter advances it");
    return dvb_condition_check_process(condition);
}

static devbuf_status change(devbuf_condition *condition, uint64_t amount, bool is_delta)
{
    devbuf_status status =
        condition->timeline || condition->shared ? dvb_condition_check_may_signal(condition) : DEVBUF_OK;
    if (status != DEVBUF_OK)
        return status;
    sleepers late = {0};
    pthread_mutex_lock(&condition->lock);
    const uint64_t old = condition->value, value = is_delta ? old + amount : amount;
    if (condition->failure != DEVBUF_OK)
        status = dvb_condition_raise(condition);
    else if (value >= old)
        store_value(condition, value, &late);
    else if (is_delta)
        status = dvb_fail(DEVBUF_ERR_INVALID, "adding %" PRIu64 " to a condition at %" PRIu64 " would overflow it",
                          amount, old);
    else
        status = dvb_fail(DEVBUF_ERR_INVALID, "a condition at %" PRIu64 " cannot go backwards to %" PRIu64, old, value);
    pthread_mutex_unlock(&condition->lock);
    wake(&late);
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
    sleepers late = {0};
    pthread_mutex_lock(&condition->lock);
    if (condition->failure == DEVBUF_OK) {
        condition->failure_text = detail ? strdup(detail) : NULL; /* without it, waiters still get the status */
        why = why == DEVBUF_OK || why == DEVBUF_ERR_TIMEOUT ? DEVBUF_ERR_CANCELLED : why;
        dvb_shared_condition *exported = export_of(condition);
        if (exported)
            exported->ops->publish_failure(exported, why, detail);
        condition->failure = why;
        run_callbacks(condition, UINT64_MAX);
        unpark_watchers(condition, UINT64_MAX, &late);
    }
    pthread_mutex_unlock(&condition->lock);
    wake(&late);
}

void devbuf_condition_fail_with(devbuf_condition *condition, devbuf_status why, const char *detail)
{
    if (condition && !condition->timeline && !dvb_condition_is_imported(condition) &&
        !dvb_condition_is_inherited(condition))
        dvb_condition_fail(condition, why, detail);
}

void devbuf_condition_fail(devbuf_condition *condition, devbuf_status why)
{
    devbuf_condition_fail_with(condition, why, NULL);
}

devbuf_status dvb_condition_raise(const devbuf_condition *condition)
{
    const devbuf_status status = condition->failure;
    if (status == DEVBUF_OK)
        return DEVBUF_OK;
    if (condition->failure_text)
        return dvb_fail(status, "%s", condition->failure_text);
    return dvb_fail(status, "the condition has failed: %s", devbuf_status_string(status));
}

static dvb_heap *heap_for(devbuf_condition *condition, const dvb_watcher *watcher)
{
    return watcher->callback ? &condition->callbacks : &condition->threads;
}

bool dvb_condition_watch(devbuf_request request, dvb_watcher *watcher)
{
    if (dvb_request_is_over(request))
        return false;
    pthread_mutex_lock(&request.condition->lock);
    const bool is_pending = !dvb_request_is_over(request);
    if (is_pending) {
        watcher->is_watching = true;
        dvb_heap_insert(heap_for(request.condition, watcher), &watcher->node, request.value);
    }
    pthread_mutex_unlock(&request.condition->lock);
    return is_pending;
}

bool dvb_condition_unwatch(devbuf_condition *condition, dvb_watcher *watcher)
{
    pthread_mutex_lock(&condition->lock);
    const bool was_watching = watcher->is_watching;
    if (was_watching)
        dvb_heap_remove(heap_for(condition, watcher), &watcher->node);
    watcher->is_watching = false;
    pthread_mutex_unlock(&condition->lock);
    return was_watching;
}
