/* The fields of a condition, for the structs that embed one and for code that must hear when one changes. */
#ifndef CORE_CONDITION_CONDITION_H
#define CORE_CONDITION_CONDITION_H

#include "base/parker.h"
#include "base/refs.h"
#include "condition/shared.h"
#include "support/heap.h"

#include <devbuf/condition.h>
#include <pthread.h>

/* Somebody who waits for a condition to reach a value or to fail. Set either `parker` or `callback`. */
typedef struct dvb_watcher {
    dvb_heap_node node; /* its key is the awaited value */
    dvb_parker *parker;
    /* Runs under the condition's lock, before the new value is visible. It is the last access to the watcher. */
    void (*callback)(struct dvb_watcher *watcher);
    bool is_watching;
} dvb_watcher;

struct devbuf_condition {
    _Atomic uint64_t value;
    _Atomic devbuf_status failure; /* once it is set, the value no longer changes */
    dvb_refs refs;
    dvb_shared_condition *_Atomic shared; /* NULL until it is exported or imported, and then it never changes */

    /* From these, a waiter judges whether spinning will pay. "Other" is the thread that signalled before the last. */
    _Atomic uintptr_t last_signaller;
    _Atomic int last_signaller_core, other_signaller_core;
    _Atomic unsigned spin_misses, spins_to_skip;

    _Atomic uint64_t profile_id; /* 0 until a profile needs one */

    pthread_mutex_t lock;        /* guards changes to the value and the failure, and the fields below */
    dvb_heap threads, callbacks; /* the two kinds of watcher */
    char *failure_text;

    /* These never change. A timeline's conditions share one reference count, and only their queue advances them. */
    struct dvb_timeline *timeline; /* NULL for the program's own conditions */
    devbuf_condition *counted;     /* the condition whose `refs` are used: itself, or a sibling */
    void (*destroy)(devbuf_condition *condition);
};

/* For a condition inside another struct. */
void dvb_condition_init(devbuf_condition *condition);
void dvb_condition_deinit(devbuf_condition *condition);

/* The owner's forms of set and fail. Advancing to a value that is already passed does nothing. */
void dvb_condition_advance(devbuf_condition *condition, uint64_t value);
void dvb_condition_fail(devbuf_condition *condition, devbuf_status why, const char *detail);

/* Makes a condition's failure this thread's last error, and returns it. OK if it has not failed. */
devbuf_status dvb_condition_raise(const devbuf_condition *condition);

/* Adds a watcher, or returns false if the request is over already. */
bool dvb_condition_watch(devbuf_request request, dvb_watcher *watcher);

/* Removes a watcher, or returns false if it has been told already. */
bool dvb_condition_unwatch(devbuf_condition *condition, dvb_watcher *watcher);

/* Returns once a signal that is under way has finished. After a watcher's callback, that makes the value visible. */
void dvb_condition_await_signaller(devbuf_condition *condition);

/* Copies the condition's state, and each later change, to `shared`. False if it is exported already. */
bool dvb_condition_start_publishing(devbuf_condition *condition, dvb_shared_condition *shared);

/* DEVICE_LOST for a shared condition in a forked child. */
devbuf_status dvb_condition_check_process(const devbuf_condition *condition);

/* INVALID for a condition that only its queue or its exporter may advance. */
devbuf_status dvb_condition_check_may_signal(const devbuf_condition *condition);

static inline bool dvb_condition_is_inherited(const devbuf_condition *condition)
{
    const dvb_shared_condition *shared = condition->shared;
    return shared && !*shared->is_in_this_process;
}

static inline bool dvb_condition_is_imported(const devbuf_condition *condition)
{
    const dvb_shared_condition *shared = condition->shared;
    return shared && shared->is_imported;
}

/* Brings a shared condition up to date. It may lock the condition, as a signal does. Accepts NULL. */
static inline void dvb_condition_refresh(devbuf_condition *condition)
{
    dvb_shared_condition *shared = condition ? condition->shared : NULL;
    if (shared && *shared->is_in_this_process)
        shared->ops->refresh(shared);
}

/* What a profile's arrows know the condition by. Its address alone would also stand for those that were there before.
 */
static inline uint64_t dvb_condition_profile_id(devbuf_condition *condition)
{
    uint64_t none = 0;
    if (!condition->profile_id)
        atomic_compare_exchange_strong(&condition->profile_id, &none, (uint64_t)(uintptr_t)condition << 20 ^ dvb_now());
    return condition->profile_id;
}

static inline bool dvb_request_is_met(devbuf_request request)
{
    return !request.condition || request.condition->value >= request.value;
}

/* Met, or failed. */
static inline bool dvb_request_is_over(devbuf_request request)
{
    return !request.condition || dvb_request_is_met(request) || request.condition->failure != DEVBUF_OK;
}

/* An imported condition lags behind its exporter. Use this where "not yet" cancels or refuses something, and is not
 * followed by a wait. */
static inline bool dvb_request_is_over_after_refresh(devbuf_request request)
{
    dvb_condition_refresh(request.condition);
    return dvb_request_is_over(request);
}

/* A request that is over only once the condition fails. */
static inline devbuf_request dvb_failure_of(devbuf_condition *condition)
{
    return (devbuf_request){.condition = condition, .value = UINT64_MAX};
}

/* For a request that is over: OK, or the condition's failure, which becomes the last error. */
static inline devbuf_status dvb_request_outcome(devbuf_request request)
{
    return dvb_request_is_met(request) ? DEVBUF_OK : dvb_condition_raise(request.condition);
}

#endif
