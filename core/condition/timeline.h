/* A timeline is a queue as buffers, pools and other queues see it: a sequence of numbered steps that retire in order.
 * It outlives its queue for as long as somebody holds it. docs/maintainers/architecture.md explains the terms. */
#ifndef CORE_CONDITION_TIMELINE_H
#define CORE_CONDITION_TIMELINE_H

#include "condition/condition.h"
#include "profile/profile.h"
#include "support/hash.h"
#include "support/list.h"

#include <sys/types.h>

typedef struct dvb_timeline dvb_timeline;

/* The moment when a timeline's steps up to `sequence` have retired. Zeroed, it has passed. */
typedef struct dvb_timepoint {
    dvb_timeline *timeline;
    uint64_t sequence;
} dvb_timepoint;

/* What the queue implements. Each works for as long as the timeline lives. */
typedef struct dvb_timeline_ops {
    /* Somebody needs to know soon when `sequence` retires. Takes no lock. */
    void (*demand)(dvb_timeline *timeline, uint64_t sequence);

    /* Reads `last`, after waiting for a step that another thread is just enqueueing. */
    uint64_t (*last_step)(dvb_timeline *timeline);

    /* Promises that the next sequence number will go to a step that waits for nothing, and returns it. */
    uint64_t (*reserve)(dvb_timeline *timeline);

    /* Demands `sequence`, and enqueues a step for it if it is only reserved. That may record an event on the runtime's
     * stream, so call it only within a call of the program's, and with no lock held. Fails if the step cannot get onto
     * the stream for now, as during a graph capture. */
    devbuf_status (*flush)(dvb_timeline *timeline, uint64_t sequence);

    /* The first step that waits for something which only the program can bring about, or UINT64_MAX. It looks
     * through at most `depth` other queues, and takes any wait beyond them for such a one. */
    uint64_t (*first_external_wait)(dvb_timeline *timeline, unsigned depth);

    /* Inside one of the queue's calls: waits until all that is on the stream has stopped. */
    void (*drain)(dvb_timeline *timeline);
} dvb_timeline_ops;

/* A request to hear, once, that a timeline has moved. Subscribing takes no lock, so it can be done under a spinlock. */
typedef struct dvb_subscription {
    struct dvb_subscription *next;
    /* Runs on any thread, possibly early, and must not take a lock. It is the last access to the subscription. */
    void (*callback)(struct dvb_subscription *subscription);
} dvb_subscription;

struct dvb_timeline {
    /* The public condition: steps up to its value have succeeded. It fails with the queue. */
    devbuf_condition progress;

    /* Steps up to its value have stopped using memory, whether they succeeded or not. It never fails, because the
     * runtime's kernels may still be running on a failed queue's stream. It reaches UINT64_MAX when the queue ends. */
    devbuf_condition retired;

    const dvb_timeline_ops *ops;
    struct dvb_stream *stream; /* for other queues to follow natively; may be NULL */
    const devbuf_env *env;
    pid_t process;
    dvb_profile *profile; /* held; NULL while profiling is off */

    /* The queue writes these, and anyone may read them. */
    _Atomic uint64_t last;         /* the newest step's sequence number */
    _Atomic uint64_t reserved;     /* the highest number that `reserve` has promised */
    _Atomic bool is_shared;        /* the runtime can launch its own work on the stream */
    _Atomic size_t external_waits; /* if it is 0, first_external_wait need not be asked */
    _Atomic uintptr_t call_thread; /* the worker, while it is inside a queued call; otherwise 0 */

    /* The worker writes these. */
    _Atomic uint64_t running;       /* the step that it is starting */
    _Atomic clockid_t worker_clock; /* its CPU time */
    uint64_t call_position;         /* in a call: the number that covers the call's own work so far */

    dvb_subscription *_Atomic subscriptions;

    pthread_mutex_t lock; /* guards the fields below */
    struct {
        devbuf_request request; /* zeroed unless the worker is asleep in a wait */
        uint64_t sequence, since;
    } wait;
    struct {
        uint64_t sequence, cpu_time, time;
    } last_activity;         /* when somebody last saw a call start or compute */
    dvb_hash uses_by_buffer; /* these two belong to buffer/uses.c */
    dvb_list uses;
};

/* `destroy` runs after the last release, and is given the `progress` condition. */
void dvb_timeline_init(dvb_timeline *timeline, const dvb_timeline_ops *ops, void (*destroy)(devbuf_condition *));
void dvb_timeline_deinit(dvb_timeline *timeline);

/* For the queue: the steps up to `sequence` have stopped using memory. */
void dvb_timeline_retire(dvb_timeline *timeline, uint64_t sequence);

/* Asks for a callback when `retired` is no longer `seen`. There is no unsubscribing, but dvb_timeline_notify_all runs
 * the callbacks early. */
void dvb_timeline_subscribe(dvb_timeline *timeline, dvb_subscription *subscription, uint64_t seen);
void dvb_timeline_notify_all(dvb_timeline *timeline);

/* For the queue: from now on, the calling thread is this timeline's worker. */
void dvb_timeline_become_worker(dvb_timeline *timeline);

bool dvb_thread_is_a_worker(void);

/* If the calling thread is a worker, publishes what it is about to sleep for. A zeroed request ends that. */
void dvb_timeline_publish_wait(devbuf_request request);

static inline dvb_timeline *dvb_timeline_retain(dvb_timeline *timeline)
{
    dvb_refs_add(&timeline->progress.refs);
    return timeline;
}

/* Accepts NULL. */
static inline void dvb_timeline_release(dvb_timeline *timeline)
{
    if (timeline && dvb_refs_drop(&timeline->progress.refs))
        timeline->progress.destroy(&timeline->progress);
}

/* True if the calling thread is inside one of this timeline's queued calls. */
static inline bool dvb_timeline_is_in_call(const dvb_timeline *timeline)
{
    const uintptr_t thread = atomic_load_explicit(&timeline->call_thread, memory_order_relaxed);
    return thread && thread == (uintptr_t)pthread_self();
}

/* A sequence number that covers all work so far. On a shared stream that includes the runtime's kernels, which only
 * the event of a later step can cover, so the number is then a reserved one. */
static inline uint64_t dvb_timeline_position(dvb_timeline *timeline)
{
    if (!timeline->is_shared)
        return timeline->last;
    const uint64_t reserved = timeline->reserved;
    return reserved > timeline->last ? reserved : timeline->ops->reserve(timeline);
}

static inline bool dvb_timepoint_has_passed(dvb_timepoint point)
{
    return !point.timeline || point.timeline->retired.value >= point.sequence;
}

/* The timepoint as a request, which borrows the timeline. */
static inline devbuf_request dvb_timepoint_request(dvb_timepoint point)
{
    return (devbuf_request){.condition = point.timeline ? &point.timeline->retired : NULL, .value = point.sequence};
}

/* The place in the profile where a queue met this request, or zeroes if that is not known. */
static inline dvb_moment dvb_request_find_source(dvb_profile *profile, devbuf_request request)
{
    if (!request.condition)
        return (dvb_moment){0};
    dvb_timeline *timeline = request.condition->timeline;
    const uint64_t id = dvb_condition_profile_id(timeline ? &timeline->progress : request.condition);
    return dvb_profile_find_source(profile, id, request.value);
}

static inline devbuf_status dvb_timepoint_flush(dvb_timepoint point)
{
    return dvb_timepoint_has_passed(point) ? DEVBUF_OK : point.timeline->ops->flush(point.timeline, point.sequence);
}

#endif
