/* Started steps: covering them with events, and retiring them in order.
 *
 * An event costs about as much as a small transfer, so small transfers share one, which the poller records when it
 * has nothing else to watch or when somebody asks. */
#include "queue/queue.h"

void dvb_queue_fail(devbuf_queue *queue, devbuf_status status)
{
    pthread_mutex_lock(&queue->lock);
    dvb_error_keep(&queue->error, status);
    if (queue->error.status == DEVBUF_ERR_TIMEOUT)
        queue->error.status = DEVBUF_ERR_CANCELLED; /* to a waiter, TIMEOUT says that the work goes on */
    queue->has_failed = true;
    pthread_mutex_unlock(&queue->lock);
    dvb_unpark(&queue->runner_bell);
}

/* Waiters hear of a failure only now, when no host memory of theirs is in use. */
void dvb_queue_notice_idle(devbuf_queue *queue)
{
    if (queue->runner_awaits_idle && !queue->flight.first)
        dvb_unpark(&queue->runner_bell);
    if (queue->is_spoiled && dvb_queue_is_idle(queue)) {
        dvb_condition_fail(&queue->progress, queue->error.status, queue->error.text);
        dvb_condition_fail(&queue->recorded, queue->error.status, queue->error.text);
    }
}

void dvb_step_retire(devbuf_queue *queue, dvb_step *step)
{
    devbuf_condition *signalled = step->kind == DVB_STEP_SIGNAL ? step->request.condition : NULL;
    queue->is_spoiled |= step->status != DEVBUF_OK;
    dvb_atomic_raise(&queue->load_finished, step->load_through);
    if (queue->is_spoiled) {
        if (signalled)
            dvb_condition_fail(signalled, queue->error.status, queue->error.text);
        return;
    }
    if (signalled)
        dvb_condition_advance(&queue->progress, step->number - 1); /* its waiters take earlier work to be finished */
    const devbuf_status status = signalled ? devbuf_condition_signal(signalled, step->request.value) : DEVBUF_OK;
    if (status != DEVBUF_OK)
        dvb_condition_fail(signalled, status, devbuf_last_error());
    dvb_condition_advance(&queue->progress, step->number);
}

/* Under the lock. */
static void wake_poller(devbuf_queue *queue)
{
    if (queue->poller_is_idle)
        dvb_unpark(&queue->poller_bell);
    queue->poller_is_idle = false;
}

/* Under the lock. */
static void take_off(devbuf_queue *queue, dvb_step *step)
{
    step->load_through = queue->load_started;
    dvb_list_append(&queue->flight, &step->link);
    if (!queue->has_failed)
        dvb_condition_advance(&queue->recorded, step->number);
    wake_poller(queue);
}

void dvb_flight_fence(devbuf_queue *queue)
{
    dvb_step *step = queue->loose;
    if (!step)
        return;
    dvb_backend *backend = queue->device->backend;
    const devbuf_status status = DVB_CALL(backend, backend->streams.record(queue->stream, &step->event));
    if (status != DEVBUF_OK) {
        step->event = NULL;
        step->status = dvb_device_fail(queue->device, status, "cannot record an event");
        dvb_queue_fail(queue, step->status);
    }
    queue->load_started++;
    pthread_mutex_lock(&queue->lock);
    queue->loose = NULL;
    queue->event_is_due = false;
    take_off(queue, step);
    pthread_mutex_unlock(&queue->lock);
}

static void leave_held(devbuf_queue *queue, dvb_step *step)
{
    dvb_list_remove(&queue->held, &step->link);
    if (step->kind == DVB_STEP_AFTER)
        queue->held_waits--;
}

void dvb_flight_add(devbuf_queue *queue, dvb_step *step)
{
    if (step->status != DEVBUF_OK)
        dvb_flight_fence(queue); /* earlier work may yet succeed */

    /* The runtime's kernels on an exposed stream are covered by the next step, and must not delay the last one. */
    const bool needs_event = step->is_on_stream || queue->loose || queue->is_exposed;
    const bool may_share_event = step->status == DEVBUF_OK && step->kind == DVB_STEP_TRANSFER && !step->is_large &&
                                 !queue->is_exposed && !queue->event_is_due && queue->wanted <= queue->recorded.value;
    pthread_mutex_lock(&queue->lock);
    leave_held(queue, step);
    if (!needs_event && queue->flight.first) {
        take_off(queue, step);
    } else if (!needs_event) {
        dvb_step_retire(queue, step);
        if (queue->stream && !queue->has_failed)
            dvb_condition_advance(&queue->recorded, step->number);
        dvb_step_free(queue, step);
    } else {
        dvb_step_free(queue, queue->loose);
        queue->loose = step;
        if (may_share_event) {
            wake_poller(queue);
            return;
        }
        pthread_mutex_unlock(&queue->lock);
        dvb_flight_fence(queue);
        pthread_mutex_lock(&queue->lock);
    }
}

devbuf_status dvb_flight_drain(devbuf_queue *queue, const dvb_step *next)
{
    dvb_flight_fence(queue);
    if (next->is_on_stream || queue->is_exposed) {
        *queue->probe = (dvb_step){.number = next->number - 1};
        pthread_mutex_lock(&queue->lock);
        queue->loose = queue->probe;
        pthread_mutex_unlock(&queue->lock);
        dvb_flight_fence(queue);
    }
    pthread_mutex_lock(&queue->lock);
    queue->runner_awaits_idle = true;
    while (queue->flight.first) {
        pthread_mutex_unlock(&queue->lock);
        dvb_request_demand((devbuf_request){&queue->progress, next->number});
        dvb_park(&queue->runner_bell, DEVBUF_FOREVER);
        pthread_mutex_lock(&queue->lock);
    }
    queue->runner_awaits_idle = false;
    pthread_mutex_unlock(&queue->lock);
    return queue->has_failed ? dvb_error_raise(&queue->error) : DEVBUF_OK;
}
