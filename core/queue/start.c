/* Starting one step. Here TIMEOUT, from anything that was told not to block, means "leave it to the runner". */
#include "queue/queue.h"

enum { BATCH_SIZE = 64 };

static devbuf_status queue_error(const devbuf_queue *queue)
{
    return queue->has_failed ? dvb_error_raise(&queue->error) : DEVBUF_OK;
}

/* Before anything slow: earlier work should not wait for it to be found finished. */
static devbuf_status prepare_to_block(devbuf_queue *queue, bool may_block)
{
    if (!may_block)
        return DEVBUF_ERR_TIMEOUT;
    dvb_flight_fence(queue);
    return DEVBUF_OK;
}

/* Keeps the stream within the depth at which its driver would block. */
static devbuf_status make_room(devbuf_queue *queue, const dvb_step *step, size_t operations, bool may_block)
{
    const uint64_t depth = queue->device->info.stream_depth, events = 2;
    if (!depth || !queue->stream)
        return DEVBUF_OK;
    const uint64_t load = queue->load_started - queue->load_finished;
    if (load == 0 || load + operations + events <= depth)
        return DEVBUF_OK;
    return may_block ? dvb_flight_drain(queue, step) : DEVBUF_ERR_TIMEOUT;
}

static devbuf_status await_other_queues(devbuf_queue *queue, const dvb_step *step, bool may_block)
{
    for (size_t i = 0; i < step->wait_count; i++) {
        while (!dvb_request_is_over(step->waits[i])) { /* their failure is not ours */
            if (prepare_to_block(queue, may_block) != DEVBUF_OK)
                return DEVBUF_ERR_TIMEOUT;
            if (queue->has_failed)
                return queue_error(queue);
            dvb_requests_await(&step->waits[i], 1, &queue->runner_bell, DEVBUF_FOREVER);
        }
    }
    return DEVBUF_OK;
}

/* These two give UNSUPPORTED, with nothing done, if the stream does not take the work. */
static devbuf_status submit_many(devbuf_queue *queue, dvb_step *step, bool may_block)
{
    devbuf_device *device = queue->device;
    dvb_backend *backend = device->backend;
    devbuf_op ops[BATCH_SIZE];
    const devbuf_op *list[BATCH_SIZE];
    const uint64_t half_depth = device->info.stream_depth ? device->info.stream_depth / 2 : BATCH_SIZE;
    const size_t most = dvb_min(step->transfer_count - step->transfers_started, dvb_min(half_depth, BATCH_SIZE));
    size_t count = 0;
    for (; count < most; count++) {
        const dvb_transfer *transfer = &step->transfers[step->transfers_started + count];
        if (!transfer->width || !dvb_transfer_lower(transfer, device, &ops[count]) ||
            ops[count].kind == DEVBUF_OP_COPY_PEER)
            break;
        list[count] = &ops[count];
    }
    if (count < 2)
        return DEVBUF_ERR_UNSUPPORTED;
    devbuf_status status = make_room(queue, step, count, may_block);
    if (status != DEVBUF_OK)
        return status;
    status = DVB_CALL(backend, backend->streams.submit_batch(queue->stream, list, count, may_block));
    if (status == DEVBUF_ERR_UNSUPPORTED || (status == DEVBUF_ERR_TIMEOUT && !may_block))
        return status;
    if (status != DEVBUF_OK)
        return dvb_device_fail(device, status, "cannot start a batch of %zu copies", count);
    for (size_t i = 0; i < count; i++)
        dvb_op_conclude(device, &ops[i], DEVBUF_OK);
    step->transfers_started += count;
    queue->load_started += count;
    step->is_on_stream = true;
    return DEVBUF_OK;
}

static devbuf_status submit_one(devbuf_queue *queue, dvb_step *step, bool may_block)
{
    devbuf_device *device = queue->device;
    dvb_backend *backend = device->backend;
    devbuf_op op;
    if (!dvb_transfer_lower(&step->transfers[step->transfers_started], device, &op) ||
        dvb_op_is_large_and_pageable(device, &op))
        return DEVBUF_ERR_UNSUPPORTED;
    devbuf_status status = make_room(queue, step, 1, may_block);
    if (status != DEVBUF_OK)
        return status;
    status = DVB_CALL(backend, backend->streams.submit(queue->stream, &op, false));
    if (status == DEVBUF_ERR_TIMEOUT) {
        if (prepare_to_block(queue, may_block) != DEVBUF_OK)
            return DEVBUF_ERR_TIMEOUT;
        status = DVB_CALL(backend, backend->streams.submit(queue->stream, &op, true));
    }
    if (status == DEVBUF_ERR_UNSUPPORTED)
        return status;
    step->transfers_started++;
    queue->load_started++;
    step->is_on_stream |= status == DEVBUF_OK;
    return dvb_op_conclude(device, &op, status);
}

static devbuf_status check_devices(const dvb_transfer *transfer)
{
    const dvb_memory *dst = transfer->dst.memory, *src = transfer->src.memory;
    const devbuf_status status = dst ? dvb_device_check(dst->device) : DEVBUF_OK;
    return status == DEVBUF_OK && src ? dvb_device_check(src->device) : status;
}

static bool stream_is_empty(devbuf_queue *queue, const dvb_step *step)
{
    return queue->progress.value + 1 == step->number && !step->is_on_stream && !queue->is_exposed;
}

static devbuf_status start_next_transfer(devbuf_queue *queue, dvb_step *step, bool may_block)
{
    const dvb_transfer *transfer = &step->transfers[step->transfers_started];
    devbuf_status status = check_devices(transfer);
    if (status != DEVBUF_OK)
        return status;
    const bool is_quick = !transfer->width || (stream_is_empty(queue, step) && dvb_transfer_is_small(transfer) &&
                                               (may_block || !step->is_large || step->transfer_count == 1));
    if (!is_quick) {
        status = DEVBUF_ERR_UNSUPPORTED;
        if (queue->stream && step->transfer_count > 1 && queue->device->backend->streams.submit_batch)
            status = submit_many(queue, step, may_block);
        if (queue->stream && status == DEVBUF_ERR_UNSUPPORTED)
            status = submit_one(queue, step, may_block);
        if (status != DEVBUF_ERR_UNSUPPORTED)
            return status;
        status = may_block ? dvb_flight_drain(queue, step) : DEVBUF_ERR_TIMEOUT;
        if (status != DEVBUF_OK)
            return status;
        step->is_on_stream = false;
    }
    step->transfers_started++;
    return dvb_transfer_run(transfer);
}

static devbuf_status start_transfers(devbuf_queue *queue, dvb_step *step, bool may_block)
{
    /* Inherited uses come first: one of them may yet have to claim the same object. */
    devbuf_status status = await_other_queues(queue, step, may_block);
    if (status != DEVBUF_OK)
        return status;
    dvb_step_claim(queue, step);
    status = await_other_queues(queue, step, may_block);
    if (status == DEVBUF_OK && step->is_large)
        dvb_flight_fence(queue);
    while (status == DEVBUF_OK && step->transfers_started < step->transfer_count)
        status = start_next_transfer(queue, step, may_block);
    return status;
}

/* The queue that owns the awaited condition, if its events might be followed natively. */
static devbuf_queue *leader_of(const devbuf_queue *queue, const dvb_step *step)
{
    devbuf_queue *leader = dvb_queue_of(step->request.condition);
    dvb_backend *backend = queue->device->backend;
    const bool can_follow = queue->stream && backend->streams.follow && dvb_backend_is_thread_safe(backend);
    return can_follow && leader != queue ? leader : NULL;
}

/* UNSUPPORTED if there is no event to follow, or the backend cannot follow it. */
static devbuf_status follow(devbuf_queue *queue, devbuf_queue *leader, uint64_t number)
{
    dvb_backend *backend = queue->device->backend;
    devbuf_status status = DEVBUF_ERR_UNSUPPORTED;
    void *event = NULL;
    pthread_mutex_lock(&leader->lock);
    for (dvb_link *link = leader->flight.first; link && !leader->has_failed; link = link->next) {
        const dvb_step *step = dvb_step_at(link);
        event = step->event ? step->event : event;
        if (step->number < number)
            continue;
        if (event && leader->device->backend == backend)
            status = DVB_CALL(backend, backend->streams.follow(queue->stream, event));
        break;
    }
    pthread_mutex_unlock(&leader->lock);
    if (status == DEVBUF_OK || status == DEVBUF_ERR_UNSUPPORTED)
        return status;
    return dvb_device_fail(queue->device, status, "cannot follow another queue");
}

static devbuf_status check_still_waiting(devbuf_queue *queue, const dvb_step *step)
{
    pthread_mutex_lock(&queue->lock);
    const bool is_cancelled = step->is_cancelled;
    pthread_mutex_unlock(&queue->lock);
    if (is_cancelled)
        return dvb_device_refuse(queue->device, DEVBUF_ERR_CANCELLED, "%s",
                                 "the queue was released while it waited for a condition");
    const devbuf_status status = queue_error(queue);
    return status == DEVBUF_OK ? dvb_device_check(queue->device) : status;
}

static devbuf_status start_after(devbuf_queue *queue, dvb_step *step, bool may_block)
{
    devbuf_queue *leader = leader_of(queue, step);
    for (;;) {
        devbuf_status status = check_still_waiting(queue, step);
        if (status == DEVBUF_OK)
            status = dvb_request_outcome(step->request);
        if (status != DEVBUF_ERR_TIMEOUT)
            return status;

        dvb_request_demand(step->request);
        const devbuf_request on_its_stream = {leader ? &leader->recorded : NULL, step->request.value};
        if (leader && dvb_request_is_over(on_its_stream)) {
            dvb_flight_fence(queue);
            status = follow(queue, leader, step->request.value);
            step->is_on_stream = status == DEVBUF_OK;
            if (status != DEVBUF_ERR_UNSUPPORTED)
                return status;
            leader = NULL;
        }
        if (prepare_to_block(queue, may_block) != DEVBUF_OK)
            return DEVBUF_ERR_TIMEOUT;
        const devbuf_request wakers[] = {step->request, {&queue->device->life, 1}, on_its_stream};
        dvb_requests_await(wakers, leader ? 3 : 2, &queue->runner_bell, DEVBUF_FOREVER);
    }
}

static devbuf_status run_call(devbuf_queue *queue, const dvb_step *step, void *native, devbuf_status so_far)
{
    queue->call = step;
    const devbuf_status status = step->fn(step->user, native, so_far);
    queue->call = NULL;
    return status;
}

static devbuf_status start_call(devbuf_queue *queue, dvb_step *step, devbuf_status so_far)
{
    dvb_backend *backend = queue->device->backend;
    void *native = NULL;
    if (so_far == DEVBUF_OK && !queue->is_exposed)
        so_far = dvb_flight_drain(queue, step);
    if (so_far != DEVBUF_OK) {
        /* Its clean-up may free what earlier work still uses. */
        dvb_queue_fail(queue, so_far);
        so_far = dvb_flight_drain(queue, step);
        run_call(queue, step, NULL, so_far);
        return so_far;
    }
    dvb_flight_fence(queue);
    if (queue->is_exposed && backend->streams.native)
        DVB_DO(backend, native = backend->streams.native(queue->stream));
    dvb_error_forget();
    const devbuf_status status = run_call(queue, step, native, DEVBUF_OK);
    return status == DEVBUF_OK ? DEVBUF_OK
                               : dvb_fail_context(status, "%s: a queued call failed", queue->device->info.spec);
}

bool dvb_step_start(devbuf_queue *queue, dvb_step *step, bool may_block)
{
    devbuf_status status = queue_error(queue);
    if (status == DEVBUF_OK)
        status = dvb_device_check(queue->device);
    if (status == DEVBUF_OK && step->kind != DVB_STEP_TRANSFER)
        status = make_room(queue, step, 0, may_block);
    if (step->kind == DVB_STEP_CALL)
        status = may_block ? start_call(queue, step, status) : DEVBUF_ERR_TIMEOUT;
    else if (status == DEVBUF_OK && step->kind == DVB_STEP_TRANSFER)
        status = start_transfers(queue, step, may_block);
    else if (status == DEVBUF_OK && step->kind == DVB_STEP_AFTER)
        status = start_after(queue, step, may_block);

    if (status == DEVBUF_ERR_TIMEOUT && !may_block)
        return false;
    step->status = status;
    if (status != DEVBUF_OK)
        dvb_queue_fail(queue, status);
    return true;
}
