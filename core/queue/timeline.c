/* What buffers and pools ask a queue, through its condition, about their last uses. */
#include "queue/queue.h"

#include <stdlib.h>

/* After this long, a wait looks again at whether it can still end. */
static const uint64_t PATIENCE = 10 * DVB_MILLISECOND;

static void demand(devbuf_condition *timeline, uint64_t value)
{
    devbuf_queue *queue = dvb_queue_of(timeline);
    if (dvb_atomic_raise(&queue->wanted, value) || value > queue->tail)
        dvb_unpark(&queue->poller_bell);
}

/* Only a step that is yet to come covers what the runtime launched. The poller adds one if somebody asks. */
static uint64_t position(devbuf_condition *timeline, bool is_for_calls_only)
{
    devbuf_queue *queue = dvb_queue_of(timeline);
    if (is_for_calls_only && dvb_queue_current_call(queue))
        return dvb_queue_call_position(queue);
    if (!queue->is_exposed)
        return queue->tail;
    pthread_mutex_lock(&queue->lock);
    const uint64_t next = queue->tail + 1;
    queue->promised = next;
    pthread_mutex_unlock(&queue->lock);
    return next;
}

dvb_step *dvb_queue_first_unmet_wait(devbuf_queue *queue, uint64_t up_to)
{
    for (dvb_step *step = dvb_step_at(queue->held.first); step && step->number <= up_to;
         step = dvb_step_at(step->link.next))
        if (step->kind == DVB_STEP_AFTER && !dvb_request_is_over(step->request))
            return step;
    return NULL;
}

/* The capture may have ended since the poller last looked. The lock keeps the stream from being destroyed. */
static bool is_stuck_in_capture(devbuf_queue *queue, uint64_t value)
{
    if (value <= queue->tail || !queue->refuses_marks)
        return false;
    pthread_mutex_lock(&queue->lock);
    const bool is_stuck =
        !queue->poller_must_stop && dvb_queue_check_stream(queue) != DEVBUF_OK && dvb_device_is_usable(queue->device);
    pthread_mutex_unlock(&queue->lock);
    return is_stuck;
}

static bool will_reach(devbuf_condition *timeline, uint64_t value)
{
    devbuf_queue *queue = dvb_queue_of(timeline);
    const dvb_step *call = dvb_queue_current_call(queue);
    if (call)
        return value < call->number && !queue->has_failed; /* a failure is told only after the call */
    if (value > dvb_max(queue->tail, queue->promised) || is_stuck_in_capture(queue, value))
        return false;
    if (!queue->held_waits)
        return true;
    pthread_mutex_lock(&queue->lock);
    const bool is_clear = !dvb_queue_first_unmet_wait(queue, value);
    pthread_mutex_unlock(&queue->lock);
    return is_clear;
}

static devbuf_status outlast(devbuf_condition *timeline, uint64_t value)
{
    devbuf_queue *queue = dvb_queue_of(timeline);
    const dvb_step *call = dvb_queue_current_call(queue);
    if (call && value > dvb_queue_call_position(queue))
        return dvb_fail(DEVBUF_ERR_INVALID, "a queued call cannot use a pool's block that later work of its queue has");
    if (call) {
        dvb_flight_drain(queue, call);
        return DEVBUF_OK;
    }
    while (devbuf_condition_wait(timeline, value, PATIENCE) == DEVBUF_ERR_TIMEOUT)
        if (is_stuck_in_capture(queue, value))
            return dvb_fail(DEVBUF_ERR_UNSUPPORTED, "a pool's block must wait for a stream that is capturing a graph");
    return DEVBUF_OK;
}

static void destroy(devbuf_condition *timeline)
{
    devbuf_queue *queue = dvb_queue_of(timeline);
    dvb_condition_deinit(&queue->progress);
    dvb_condition_deinit(&queue->recorded);
    pthread_mutex_destroy(&queue->lock);
    free(queue->probe);
    free(queue);
}

const dvb_timeline_ops dvb_queue_timeline_ops = {demand, position, will_reach, outlast, destroy};
