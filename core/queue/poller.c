/* The thread that finds out when steps in flight have finished. Drivers' own waits have no timeout and their callbacks
 * are not called after a failure, so it polls: eagerly while somebody waits, and rarely while nobody does. */
#include "queue/queue.h"

#include <sched.h>

static const uint64_t YIELD_FOR = 100 * DVB_MICROSECOND;
static const uint64_t GRACE = 20 * DVB_MICROSECOND;
static const uint64_t LONGEST_NAP = DVB_MILLISECOND;

enum { NAP_FRACTION = 16 }; /* of the time waited so far, which bounds how late a waiter hears */

static void nap(devbuf_queue *queue, uint64_t since, bool is_urgent)
{
    const uint64_t now = dvb_now();
    if (is_urgent && now - since < YIELD_FOR)
        sched_yield();
    else
        dvb_park(&queue->poller_bell,
                 now + (is_urgent ? dvb_min((now - since) / NAP_FRACTION, LONGEST_NAP) : LONGEST_NAP));
}

/* TIMEOUT while it is not over. A wait that the stream did natively still takes on its condition's failure. */
static devbuf_status poll_step(devbuf_queue *queue, const dvb_step *step, bool is_urgent)
{
    dvb_backend *backend = queue->device->backend;
    const uint64_t patience = is_urgent && dvb_backend_is_thread_safe(backend) ? LONGEST_NAP : 0;
    const devbuf_status status =
        step->event ? DVB_CALL(backend, backend->streams.poll(step->event, patience)) : DEVBUF_OK;
    if (status != DEVBUF_OK && status != DEVBUF_ERR_TIMEOUT)
        return dvb_device_fail(queue->device, status, "queued work failed");
    if (status == DEVBUF_OK && step->kind == DVB_STEP_AFTER && step->is_on_stream)
        return devbuf_request_wait(step->request, LONGEST_NAP);
    return status;
}

static void retire(devbuf_queue *queue, dvb_step *step, devbuf_status status)
{
    if (status != DEVBUF_OK) {
        step->status = status;
        dvb_queue_fail(queue, status);
    }
    /* The probe is the runner's again as soon as it has left the list. */
    const bool is_probe = step == queue->probe;
    pthread_mutex_lock(&queue->lock);
    void *event = step->event;
    step->event = NULL;
    dvb_list_remove(&queue->flight, &step->link);
    dvb_step_retire(queue, step);
    dvb_queue_notice_idle(queue);
    pthread_mutex_unlock(&queue->lock);
    if (event)
        DVB_DO(queue->device->backend, queue->device->backend->streams.release_event(event));
    if (!is_probe)
        dvb_step_free(queue, step);
}

static bool owes_a_mark(const devbuf_queue *queue)
{
    return dvb_min(queue->promised, queue->wanted) > queue->tail && !queue->has_failed;
}

/* Entered and left with the lock held. A stream that is capturing a graph takes no event, so that mark stays owed. */
static void record_what_is_due(devbuf_queue *queue)
{
    if (owes_a_mark(queue)) {
        pthread_mutex_unlock(&queue->lock);
        /* On a lost device the mark goes in, and fails the queue. */
        const bool is_refused = dvb_queue_check_stream(queue) != DEVBUF_OK && dvb_device_is_usable(queue->device);
        queue->refuses_marks = is_refused;
        if (!is_refused)
            dvb_queue_push_mark(queue);
        pthread_mutex_lock(&queue->lock);
    }
    /* A caller who is still enqueueing records the event itself. Taking the turn from it would send its next steps
     * through the runner. */
    if (queue->loose && !queue->flight.first && queue->wanted <= queue->recorded.value) {
        queue->event_is_due = true;
        pthread_mutex_unlock(&queue->lock);
        dvb_park(&queue->poller_bell, dvb_deadline(GRACE));
        pthread_mutex_lock(&queue->lock);
    }
    if (queue->loose && !queue->turn_is_taken && (!queue->flight.first || queue->wanted > queue->recorded.value)) {
        queue->turn_is_taken = true;
        pthread_mutex_unlock(&queue->lock);
        dvb_flight_fence(queue);
        pthread_mutex_lock(&queue->lock);
        dvb_queue_end_turn(queue);
    }
}

void *dvb_queue_poll(void *argument)
{
    devbuf_queue *queue = argument;
    uint64_t urgent_since = 0;
    pthread_mutex_lock(&queue->lock);
    while (!queue->poller_must_stop) {
        record_what_is_due(queue);
        dvb_step *step = dvb_step_at(queue->flight.first);
        const bool is_idle = queue->poller_is_idle = !step && !queue->loose && !owes_a_mark(queue);
        const bool is_urgent = queue->wanted > queue->progress.value;
        pthread_mutex_unlock(&queue->lock);

        const devbuf_status status = step ? poll_step(queue, step, is_urgent) : DEVBUF_ERR_TIMEOUT;
        if (status != DEVBUF_ERR_TIMEOUT || is_idle || !is_urgent)
            urgent_since = 0;
        else if (!urgent_since)
            urgent_since = dvb_now();
        if (status != DEVBUF_ERR_TIMEOUT)
            retire(queue, step, status);
        else if (is_idle)
            dvb_park(&queue->poller_bell, DEVBUF_FOREVER);
        else
            nap(queue, urgent_since, is_urgent);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}
