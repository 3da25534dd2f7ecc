/* Held steps: taking them in, and starting them from the caller's thread or the queue's own. */
#include "queue/queue.h"

/* From this size on, a transfer takes long enough to deserve an event of its own. */
static const uint64_t LARGE_STEP = 256 * DVB_KIB;

void dvb_queue_end_turn(devbuf_queue *queue)
{
    queue->turn_is_taken = false;
    if (queue->held.first || queue->is_closing)
        dvb_unpark(&queue->runner_bell);
    dvb_queue_notice_idle(queue);
}

/* Entered and left with the lock held. False if the first held step needs the runner. */
static bool start_first(devbuf_queue *queue, bool may_block)
{
    dvb_step *step = dvb_step_at(queue->held.first);
    queue->turn_is_taken = true;
    pthread_mutex_unlock(&queue->lock);
    const bool has_started = dvb_step_start(queue, step, may_block);
    if (has_started)
        dvb_flight_add(queue, step);
    else
        pthread_mutex_lock(&queue->lock);
    return has_started;
}

static void *run(void *argument)
{
    devbuf_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing || queue->held.first || queue->turn_is_taken) {
        if (queue->held.first && !queue->turn_is_taken) {
            while (queue->held.first)
                start_first(queue, true);
            dvb_queue_end_turn(queue);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        dvb_park(&queue->runner_bell, DEVBUF_FOREVER);
        pthread_mutex_lock(&queue->lock);
    }
    const bool cleans_up = queue->runner_cleans_up;
    pthread_mutex_unlock(&queue->lock);
    if (cleans_up) {
        pthread_detach(pthread_self());
        dvb_queue_shut_down(queue);
    }
    return NULL;
}

static devbuf_status need_runner(devbuf_queue *queue)
{
    return dvb_thread_ensure(&queue->runner, "devbuf-queue", run, queue);
}

/* Before the lock: the step's size, and what its pool blocks came with. */
static void survey(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < step->transfer_count; i++) {
        if (!step->transfers[i].width) {
            step->transfers[i] = (dvb_transfer){0}; /* nothing keeps its memory alive */
            continue;
        }
        bytes += dvb_min(dvb_transfer_bytes(&step->transfers[i]), LARGE_STEP);
        dvb_step_add_wait(queue, step, dvb_buffer_inherited(copies[i].dst));
        dvb_step_add_wait(queue, step, dvb_buffer_inherited(copies[i].src));
    }
    step->is_large = bytes >= LARGE_STEP;
}

/* If this fails half-way, buffers name a step that never comes; the queue's next step or its release stands in. */
static devbuf_status note_uses(devbuf_queue *queue, const dvb_step *step, const devbuf_copy *copies)
{
    const devbuf_request use = {&queue->progress, step->number};
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < step->transfer_count && status == DEVBUF_OK; i++) {
        if (step->transfers[i].dst.memory)
            status = dvb_buffer_add_use(copies[i].dst, use);
        if (step->transfers[i].src.memory && status == DEVBUF_OK)
            status = dvb_buffer_add_use(copies[i].src, use);
    }
    return status;
}

/* A backend that takes one call at a time could keep the caller waiting for another thread's copy. The poller holds
 * no reference, so a runner that it needs must start before a release can look for one. */
static bool caller_may_start(const devbuf_queue *queue, const dvb_step *step)
{
    return !queue->turn_is_taken && !queue->held.first && step->kind != DVB_STEP_CALL &&
           (!queue->stream || dvb_backend_is_thread_safe(queue->device->backend)) &&
           (queue->runner.started || !dvb_thread_is_current(&queue->poller));
}

/* Under the lock. */
static devbuf_status admit(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, bool is_direct)
{
    if (queue->has_failed)
        return dvb_error_raise(&queue->error);
    /* A queued call may still add work, but the poller's marks would outlive the runner. */
    if (queue->is_closing && !dvb_thread_is_current(&queue->runner))
        return dvb_device_refuse(queue->device, DEVBUF_ERR_CANCELLED, "%s", "the queue has been released");
    devbuf_status status = is_direct ? DEVBUF_OK : need_runner(queue);
    if (status == DEVBUF_OK && queue->stream)
        status = dvb_thread_ensure(&queue->poller, "devbuf-poller", dvb_queue_poll, queue);
    step->number = queue->tail + 1;
    if (status == DEVBUF_OK && copies)
        status = note_uses(queue, step, copies);
    if (status != DEVBUF_OK)
        return status;

    dvb_list_append(&queue->held, &step->link);
    if (step->kind == DVB_STEP_AFTER) {
        step->is_cancelled = queue->is_closing && !dvb_request_is_met(step->request);
        queue->held_waits++;
    }
    if (step->kind == DVB_STEP_CALL && queue->stream && queue->device->backend->streams.native)
        queue->is_exposed = true;
    queue->tail = step->number;
    if (queue->refuses_marks)
        queue->refuses_marks = false;
    if (step->kind == DVB_STEP_SIGNAL && queue->stream)
        dvb_request_demand((devbuf_request){&queue->progress, step->number}); /* its waiters cannot ask */
    return DEVBUF_OK;
}

/* Under the lock. With no runner to leave the step to, nobody else has held one, and the queue fails. */
static void start_directly(devbuf_queue *queue, dvb_step *step)
{
    if (!start_first(queue, false) && (step->status = need_runner(queue)) != DEVBUF_OK) {
        pthread_mutex_unlock(&queue->lock);
        dvb_queue_fail(queue, step->status);
        dvb_flight_add(queue, step);
    }
    dvb_queue_end_turn(queue);
}

/* Under the lock. A number promised for the runtime's kernels must not go to a step that waits: others take that
 * number to come by itself, and the step may be waiting for them. */
static bool would_break_promise(const devbuf_queue *queue, const dvb_step *step)
{
    return queue->promised > queue->tail &&
           (step->kind == DVB_STEP_AFTER || step->kind == DVB_STEP_CALL || step->wait_count);
}

/* Entered with the lock held, which it drops. */
static devbuf_status push(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, devbuf_request *out)
{
    const bool is_direct = caller_may_start(queue, step);
    const devbuf_status status = admit(queue, step, copies, is_direct);
    if (status == DEVBUF_OK && out)
        *out = (devbuf_request){&queue->progress, step->number};
    const bool wakes_runner = status == DEVBUF_OK && !is_direct && !queue->turn_is_taken;
    if (status == DEVBUF_OK && is_direct)
        start_directly(queue, step);
    const bool runner_sleeps = wakes_runner && dvb_unpark_prepare(&queue->runner_bell);
    pthread_mutex_unlock(&queue->lock);
    if (runner_sleeps)
        dvb_unpark_finish(&queue->runner_bell);
    if (status != DEVBUF_OK)
        dvb_step_free(queue, step);
    return status;
}

devbuf_status dvb_queue_push_mark(devbuf_queue *queue)
{
    dvb_step *mark = dvb_step_create(DVB_STEP_MARK, 0);
    if (!mark)
        return DEVBUF_ERR_NO_MEMORY;
    pthread_mutex_lock(&queue->lock);
    return push(queue, mark, NULL, NULL);
}

devbuf_status dvb_queue_push(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, devbuf_request *out)
{
    survey(queue, step, copies);
    for (;;) {
        pthread_mutex_lock(&queue->lock);
        if (!would_break_promise(queue, step))
            return push(queue, step, copies, out);
        pthread_mutex_unlock(&queue->lock);
        const devbuf_status status = dvb_queue_push_mark(queue);
        if (status != DEVBUF_OK) {
            dvb_step_free(queue, step);
            return status;
        }
    }
}
