/* The inside of a queue.
 *
 * Each call becomes a numbered step, which is first *held*. Whoever has the queue's turn starts held steps in order:
 * the caller, if that cannot block, and otherwise the queue's runner thread. A step that went onto the backend's
 * stream is then *in flight*, and a second thread, the poller, retires it when its event has finished. */
#ifndef CORE_QUEUE_QUEUE_H
#define CORE_QUEUE_QUEUE_H

#include "transfer/transfer.h"

typedef enum dvb_step_kind {
    DVB_STEP_MARK,
    DVB_STEP_TRANSFER,
    DVB_STEP_AFTER,
    DVB_STEP_SIGNAL,
    DVB_STEP_CALL
} dvb_step_kind;

typedef struct dvb_step {
    dvb_link link;
    dvb_step_kind kind;
    devbuf_status status;
    uint64_t number;

    devbuf_request request; /* AFTER: what it waits for. SIGNAL: the condition, and the delta. Holds the condition. */
    devbuf_queue_fn *fn;
    void *user;

    bool is_cancelled; /* AFTER: it, or an earlier one, was unmet when the queue was released */
    bool has_claimed, is_large, is_on_stream;
    void *event;
    uint64_t load_through; /* the queue's load_started, once this step is on the stream */

    /* Other queues' work that must end first, and will with no signal from anyone. Each holds its condition. */
    devbuf_request *waits;
    size_t wait_count;

    size_t transfer_count, transfers_started;
    dvb_transfer transfers[];
} dvb_step;

struct devbuf_queue {
    devbuf_condition progress; /* steps up to its value have finished; its last release frees this struct */
    devbuf_condition recorded; /* steps up to its value have finished or are on the stream before an event */
    dvb_refs refs;
    devbuf_device *device;
    void *stream; /* NULL where the runner does the work itself */

    _Atomic uint64_t tail;      /* the newest step's number */
    _Atomic uint64_t wanted;    /* the highest number that someone has asked about */
    _Atomic uint64_t promised;  /* a number past the tail that was given out to cover the runtime's own work */
    _Atomic size_t held_waits;  /* held AFTER steps */
    _Atomic bool is_exposed;    /* the runtime can use the stream */
    _Atomic bool refuses_marks; /* the stream took no event when the poller last tried to keep that promise */
    _Atomic bool event_is_due;  /* the poller has no event to watch */
    _Atomic bool has_failed;
    _Atomic uint64_t load_started, load_finished; /* operations and events, against the device's stream_depth */

    pthread_mutex_t lock; /* for all below, and for changes to `tail` */
    dvb_list held, flight;
    dvb_step *loose; /* the newest step on the stream, if no event follows it yet; in neither list */
    dvb_step *probe; /* carries an event for draining the stream */
    bool turn_is_taken;
    bool is_spoiled; /* a failed step has retired, so `progress` stands still */
    bool is_closing, poller_must_stop, runner_cleans_up;
    bool runner_awaits_idle, poller_is_idle;
    dvb_error error; /* the first; written once, before has_failed */

    const dvb_step *call; /* the one that is running; the runner's own */

    dvb_parker runner_bell, poller_bell;
    dvb_thread runner, poller;
};

static inline dvb_step *dvb_step_at(dvb_link *link)
{
    return link ? DVB_CONTAINER(link, dvb_step, link) : NULL;
}

/* The queue that advances this condition, or NULL. */
static inline devbuf_queue *dvb_queue_of(devbuf_condition *condition)
{
    return condition && condition->timeline ? DVB_CONTAINER(condition, devbuf_queue, progress) : NULL;
}

/* Under the lock. */
static inline bool dvb_queue_is_idle(const devbuf_queue *queue)
{
    return !queue->turn_is_taken && !queue->held.first && !queue->loose && !queue->flight.first;
}

/* The call that this thread is inside of, or NULL. */
static inline const dvb_step *dvb_queue_current_call(const devbuf_queue *queue)
{
    return dvb_thread_is_current(&queue->runner) ? queue->call : NULL;
}

/* Inside a call: the number that covers its work so far. With no stream to launch on, that work has finished. */
static inline uint64_t dvb_queue_call_position(const devbuf_queue *queue)
{
    return queue->call->number - !queue->is_exposed;
}

/* timeline.c; the second under the lock. */
extern const dvb_timeline_ops dvb_queue_timeline_ops;
dvb_step *dvb_queue_first_unmet_wait(devbuf_queue *queue, uint64_t up_to);

/* queue.c */
void dvb_queue_shut_down(devbuf_queue *queue);
devbuf_status dvb_queue_check_stream(devbuf_queue *queue);

/* step.c. NULL, with the last error set, if there is no memory. */
dvb_step *dvb_step_create(dvb_step_kind kind, size_t transfer_count);
void dvb_step_free(devbuf_queue *queue, dvb_step *step);
void dvb_step_add_wait(devbuf_queue *queue, dvb_step *step, devbuf_request request);
void dvb_step_claim(devbuf_queue *queue, dvb_step *step);

/* runner.c. Takes the step, even if it fails. `copies` names the buffers of each of its transfers. */
devbuf_status dvb_queue_push(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, devbuf_request *out);

/* runner.c: a mark that nobody waits for by its request. */
devbuf_status dvb_queue_push_mark(devbuf_queue *queue);

/* runner.c, under the lock. */
void dvb_queue_end_turn(devbuf_queue *queue);

/* start.c, with the turn. False if the step needs the runner. Otherwise it has started, or failed and says so. */
bool dvb_step_start(devbuf_queue *queue, dvb_step *step, bool may_block);

/* flight.c, with the turn: sends a started step on its way. It returns with the lock taken, so that the turn can end
 * before anyone who sees the step finished enqueues again. */
void dvb_flight_add(devbuf_queue *queue, dvb_step *step);

/* flight.c, with the turn: records an event for the loose step; and waits until the stream is empty, giving the queue's
 * error if it has one. */
void dvb_flight_fence(devbuf_queue *queue);
devbuf_status dvb_flight_drain(devbuf_queue *queue, const dvb_step *next);

/* flight.c: makes this thread's last error the queue's, unless it has one. */
void dvb_queue_fail(devbuf_queue *queue, devbuf_status status);

/* flight.c, under the lock. Retiring leaves the step to be freed. */
void dvb_step_retire(devbuf_queue *queue, dvb_step *step);
void dvb_queue_notice_idle(devbuf_queue *queue);

/* poller.c */
void *dvb_queue_poll(void *queue);

#endif
