/* The inside of a condition, for queues, which own one, and for whoever must hear when one is met. */
#ifndef CORE_CONDITION_CONDITION_H
#define CORE_CONDITION_CONDITION_H

#include "base/parker.h"
#include "base/refs.h"
#include "base/spinlock.h"
#include "support/heap.h"
#include "support/list.h"

#include <devbuf/condition.h>
#include <pthread.h>
#include <sys/types.h>

/* What a queue's condition asks of its queue. Each works for as long as the condition lives; only `outlast` blocks. */
typedef struct dvb_timeline_ops {
    /* Somebody needs to know when `value` is reached. */
    void (*demand)(devbuf_condition *timeline, uint64_t value);
    /* A value that covers all work so far, the runtime's own too; or, inside a queued call, no later step if asked. */
    uint64_t (*position)(devbuf_condition *timeline, bool is_for_calls_only);
    /* True if `value` will be reached while the calling thread waits, with no signal from anyone. */
    bool (*will_reach)(devbuf_condition *timeline, uint64_t value);
    /* Waits until the work up to `value` has stopped, well or not. Fails where that wait could never end. */
    devbuf_status (*outlast)(devbuf_condition *timeline, uint64_t value);
    void (*destroy)(devbuf_condition *timeline);
} dvb_timeline_ops;

/* Somebody who waits for a request to be over. Set either `parker` or `callback`. */
typedef struct dvb_watcher {
    dvb_heap_node node; /* its key is the awaited value */
    dvb_parker *parker;
    /* Runs under the condition's lock, before the new value is visible. It is the last access to the watcher. */
    void (*callback)(struct dvb_watcher *watcher);
    bool is_watching;
} dvb_watcher;

struct devbuf_condition {
    _Atomic uint64_t value;
    _Atomic devbuf_status failure; /* once set, the value stands still */
    dvb_refs refs;
    const dvb_timeline_ops *timeline; /* NULL unless a queue owns it */
    pid_t timeline_process;

    /* What waiters know about whether spinning pays. */
    _Atomic uintptr_t last_signaller;
    _Atomic int last_signaller_core, other_signaller_core; /* "other" is the last thread to signal before that one */
    _Atomic unsigned spin_misses, spins_to_skip;

    pthread_mutex_t lock;        /* for changes to the value, the failure and the watchers */
    dvb_heap threads, callbacks; /* the two kinds of watcher */
    char *failure_text;
};

/* For a condition inside another struct. */
void dvb_condition_init(devbuf_condition *condition, const dvb_timeline_ops *timeline);
void dvb_condition_deinit(devbuf_condition *condition);

/* The owner's forms of set and fail. Advancing to a value that is already passed does nothing. */
void dvb_condition_advance(devbuf_condition *condition, uint64_t value);
void dvb_condition_fail(devbuf_condition *condition, devbuf_status why, const char *detail);

/* Makes a failed condition's failure this thread's last error. */
devbuf_status dvb_condition_raise(const devbuf_condition *condition);

/* Tells a queue that its request is needed, without which it may be in no hurry to find out. */
void dvb_request_demand(devbuf_request request);

/* Demands the request and lists the watcher, or gives false if the request is already over. */
bool dvb_request_watch(devbuf_request request, dvb_watcher *watcher);

/* False if the watcher has been told already. */
bool dvb_condition_unwatch(devbuf_condition *condition, dvb_watcher *watcher);

/* Returns once a signal that is under way has finished. After a watcher's callback, that makes the value visible. */
void dvb_condition_await_signaller(devbuf_condition *condition);

/* Sleeps until one of the requests is over, somebody rings the parker or the deadline comes. */
enum { DVB_MAX_AWAITED = 3 };
void dvb_requests_await(const devbuf_request *requests, size_t count, dvb_parker *parker, uint64_t deadline);

static inline bool dvb_request_is_met(devbuf_request request)
{
    return !request.condition || request.condition->value >= request.value;
}

/* Met or failed. A queue fails its condition only after its work has stopped, so either way memory is out of use. */
static inline bool dvb_request_is_over(devbuf_request request)
{
    return dvb_request_is_met(request) || request.condition->failure != DEVBUF_OK;
}

devbuf_status dvb_request_check_process(devbuf_request request);

/* OK, the condition's failure as the last error, or TIMEOUT with no text. */
devbuf_status dvb_request_outcome(devbuf_request request);

#endif
