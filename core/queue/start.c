#include "queue/start.h"

#include "condition/request.h"
#include "transfer/run.h"

#include <stdlib.h>

/* Turns a status into a result. A failure, which must be this thread's last error, becomes the queue's. */
static dvb_stream_result result_of(dvb_starter *starter, devbuf_status status)
{
    if (status == DEVBUF_OK)
        return DVB_STREAM_STARTED;
    dvb_condition_fail(&starter->failure, status, devbuf_last_error());
    return DVB_STREAM_FAILED;
}

static bool has_failed(const dvb_starter *starter)
{
    return starter->failure.failure != DEVBUF_OK;
}

static dvb_stream_result check_health(dvb_starter *starter)
{
    return has_failed(starter) ? DVB_STREAM_FAILED : result_of(starter, dvb_device_check(starter->device));
}

static void fence(dvb_starter *starter)
{
    if (starter->stream)
        dvb_stream_fence(starter->stream);
}

static dvb_stream_result drain(dvb_starter *starter)
{
    return starter->stream ? dvb_stream_drain(starter->stream) : DVB_STREAM_STARTED;
}

/* ---- Transfers ---- */

/* Other queues' failures do not matter here. A step that is in line for an object waits even if its own queue fails,
 * because the next in line takes this step's retirement to mean that the object is free. */
static dvb_stream_result await_other_queues(dvb_starter *starter, const dvb_step *step, bool may_block)
{
    for (size_t i = 0; i < step->wait_count; i++) {
        const devbuf_request wakers[] = {dvb_timepoint_request(step->waits[i]), dvb_failure_of(&starter->failure)};
        while (!dvb_request_is_over(wakers[0])) {
            if (!step->has_taken_exclusive_use && has_failed(starter))
                return DVB_STREAM_FAILED;
            if (!may_block)
                return DVB_STREAM_WOULD_BLOCK;
            fence(starter);
            dvb_requests_await(wakers, step->has_taken_exclusive_use ? 1 : 2, &starter->parker, DEVBUF_FOREVER);
        }
    }
    return DVB_STREAM_STARTED;
}

static bool stream_is_idle(const dvb_starter *starter, const dvb_step *step)
{
    return !starter->stream ||
           (starter->timeline->retired.value + 1 == step->entry.sequence && !dvb_stream_needs_event(starter->stream));
}

static devbuf_status check_devices(const dvb_transfer *transfer)
{
    const dvb_memory *dst = transfer->dst.memory, *src = transfer->src.memory;
    const devbuf_status status = dst ? dvb_device_check(dst->device) : DEVBUF_OK;
    return status == DEVBUF_OK && src ? dvb_device_check(src->device) : status;
}

static bool starts_on_stream(const dvb_plan *plan)
{
    return plan->count && plan->routes[0].kind == DVB_ROUTE_STREAM;
}

/* Submits as many of the next transfers as can go in one call. */
static dvb_stream_result start_batch(dvb_starter *starter, dvb_step *step, bool may_block)
{
    const dvb_transfer *transfers = &step->transfers[step->transfers_started];
    const size_t max_count =
        dvb_min(step->transfer_count - step->transfers_started, dvb_stream_max_batch(starter->stream));
    dvb_route *routes = max_count ? malloc(max_count * sizeof *routes) : NULL;
    const dvb_plan_limits limits = {
        .stream_device = starter->device, .must_not_run_inline = true, .must_not_block = true};
    size_t count = 0;
    for (; routes && count < max_count && check_devices(&transfers[count]) == DEVBUF_OK; count++) {
        const dvb_plan plan = dvb_plan_transfer(&transfers[count], limits);
        if (!starts_on_stream(&plan) || plan.routes[0].op_kind == DEVBUF_OP_COPY_PEER || transfers[count].rows > 1)
            break;
        routes[count] = plan.routes[0];
    }
    const dvb_stream_result result = dvb_stream_submit_batch(starter->stream, transfers, routes, count, may_block);
    free(routes);
    if (result == DVB_STREAM_STARTED)
        step->transfers_started += count;
    else if (result == DVB_STREAM_DECLINED)
        step->unbatched_until = step->transfers_started + count;
    return result;
}

/* Runs together all that is left of a batch and does not go on the stream. That includes the kind of operation that
 * the stream has just declined, if any. A batch may run in any order, so those transfers are moved to the front. */
static dvb_stream_result run_off_stream(dvb_starter *starter, dvb_step *step, dvb_plan_limits limits,
                                        uint32_t declined_op)
{
    dvb_transfer *transfers = &step->transfers[step->transfers_started];
    const size_t count = step->transfer_count - step->transfers_started;
    size_t moved = limits.stream_device ? 0 : count;
    for (size_t i = moved; i < count;) {
        const dvb_plan plan = dvb_plan_transfers(&transfers[i], count - i, limits);
        const bool stays = i > 0 && starts_on_stream(&plan) && plan.routes[0].op_kind != declined_op;
        for (const size_t end = i + plan.transfer_count; i < end; i++) {
            if (stays)
                continue;
            const dvb_transfer displaced = transfers[moved];
            transfers[moved++] = transfers[i];
            transfers[i] = displaced;
        }
    }
    step->transfers_started += moved;
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < moved && status == DEVBUF_OK; i++)
        status = check_devices(&transfers[i]);
    return result_of(starter, status == DEVBUF_OK ? dvb_transfer_run_batch(transfers, moved, NULL, NULL) : status);
}

static dvb_stream_result start_next_transfer(dvb_starter *starter, dvb_step *step, bool may_block)
{
    const dvb_transfer *transfer = &step->transfers[step->transfers_started];
    dvb_stream_result result = result_of(starter, check_devices(transfer));
    if (result != DVB_STREAM_STARTED)
        return result;
    /* Many small copies can add up to more than an enqueueing thread should be kept for. */
    const bool is_too_long = !may_block && step->is_batch && step->is_large;
    const bool is_idle = stream_is_idle(starter, step);
    const dvb_plan_limits limits = {.stream_device = starter->stream ? starter->device : NULL,
                                    .must_not_run_inline = !is_idle || is_too_long,
                                    .must_not_block = !may_block};
    const size_t left = step->transfer_count - step->transfers_started;
    const dvb_plan plan = dvb_plan_transfers(transfer, left, limits);
    if (starts_on_stream(&plan)) {
        if (step->is_batch && transfer->rows == 1 && step->transfers_started >= step->unbatched_until &&
            (result = start_batch(starter, step, may_block)) != DVB_STREAM_DECLINED)
            return result;
        result = dvb_stream_submit(starter->stream, transfer, &plan.routes[0], may_block);
        step->transfers_started += result == DVB_STREAM_STARTED;
        if (result != DVB_STREAM_DECLINED)
            return result;
    }
    const bool has_other_route = plan.count > starts_on_stream(&plan);
    if (!has_other_route)
        return DVB_STREAM_WOULD_BLOCK;
    if (!is_idle && drain(starter) == DVB_STREAM_FAILED)
        return DVB_STREAM_FAILED;
    if (may_block && left > 1)
        return run_off_stream(starter, step, limits, starts_on_stream(&plan) ? plan.routes[0].op_kind : 0);
    step->transfers_started++;
    return result_of(starter, dvb_transfer_run_plan(transfer, &plan));
}

static inline dvb_stream_result become_ready(dvb_starter *starter, const dvb_step *step, bool may_block)
{
    const dvb_stream_result result =
        step->wait_count ? await_other_queues(starter, step, may_block) : DVB_STREAM_STARTED;
    return result == DVB_STREAM_STARTED ? check_health(starter) : result;
}

static dvb_stream_result start_transfers(dvb_starter *starter, dvb_step *step, bool may_block)
{
    /* Prior uses come first, because one of them may yet have to take the same object. */
    dvb_stream_result result = become_ready(starter, step, may_block);
    if (result != DVB_STREAM_STARTED)
        return result;
    dvb_step_take_exclusive_use(step, starter->timeline, starter->device->workers);
    result = become_ready(starter, step, may_block);
    if (result == DVB_STREAM_STARTED && step->is_large)
        fence(starter);
    while (result == DVB_STREAM_STARTED && step->transfers_started < step->transfer_count)
        result = start_next_transfer(starter, step, may_block);
    return result;
}

/* ---- Waits ---- */

/* The stream that the step could wait for on the device, or NULL. */
static dvb_stream *leader_of(const dvb_starter *starter, const dvb_step *step)
{
    const dvb_timeline *awaited = step->request.condition ? step->request.condition->timeline : NULL;
    return starter->stream && awaited && dvb_stream_can_follow(starter->stream, awaited->stream) ? awaited->stream
                                                                                                 : NULL;
}

static dvb_stream_result start_after(dvb_starter *starter, dvb_step *step, bool may_block)
{
    dvb_stream *leader = leader_of(starter, step);
    for (;;) {
        if (step->entry.sequence >= starter->cancel_from)
            return result_of(starter, dvb_device_refuse(starter->device, DEVBUF_ERR_CANCELLED, "%s",
                                                        "the queue was released while it waited for a condition"));
        if (check_health(starter) == DVB_STREAM_FAILED)
            return DVB_STREAM_FAILED;
        if (dvb_request_is_over(step->request))
            return result_of(starter, dvb_request_outcome(step->request));

        dvb_request_demand(step->request);
        const devbuf_request recorded = {.condition = leader ? dvb_stream_recorded(leader) : NULL,
                                         .value = step->request.value};
        if (leader && dvb_request_is_met(recorded)) {
            const dvb_stream_result result = dvb_stream_follow(starter->stream, leader, recorded.value);
            if (result == DVB_STREAM_STARTED)
                step->entry.followed = step->request;
            if (result != DVB_STREAM_DECLINED)
                return result;
            leader = NULL;
        }
        if (!may_block)
            return DVB_STREAM_WOULD_BLOCK;
        fence(starter);
        const devbuf_request wakers[] = {step->request, dvb_failure_of(&starter->failure),
                                         dvb_failure_of(&starter->device->life), recorded};
        dvb_requests_await(wakers, leader ? 4 : 3, &starter->parker, DEVBUF_FOREVER);
    }
}

/* ---- Calls ---- */

static dvb_stream_result run_call(dvb_starter *starter, dvb_step *step)
{
    dvb_timeline *timeline = starter->timeline;
    const bool is_healthy = check_health(starter) == DVB_STREAM_STARTED;
    const bool may_launch = is_healthy && step->kind == DVB_STEP_CALL && timeline->is_shared;
    /* A call on a failed queue is there to clean up, and may free what earlier work still uses. */
    if (may_launch)
        fence(starter);
    else
        drain(starter);
    void *native = may_launch ? dvb_stream_native(starter->stream) : NULL;

    dvb_error_forget();
    const devbuf_status so_far = may_launch ? DEVBUF_OK : dvb_condition_raise(&starter->failure);
    /* Where the call cannot launch anything, its work so far has always finished. */
    timeline->call_position = step->entry.sequence - !may_launch;
    timeline->call_thread = (uintptr_t)pthread_self();
    const devbuf_status status =
        step->call ? step->call(step->user, native, so_far) : step->host_call(step->user, so_far);
    timeline->call_thread = 0;
    if (status != DEVBUF_OK)
        dvb_fail_context(status, "%s: a queued call failed", starter->device->info.spec);
    return result_of(starter, status);
}

static dvb_stream_result run_step(dvb_starter *starter, dvb_step *step, bool may_block)
{
    /* The runtime may have begun a capture since the step was enqueued. */
    if (starter->stream && may_block && !has_failed(starter))
        dvb_stream_await_accepting(starter->stream);
    if (step->kind == DVB_STEP_TRANSFER)
        return start_transfers(starter, step, may_block);
    if (starter->stream && dvb_stream_make_room(starter->stream, 0, may_block) == DVB_STREAM_WOULD_BLOCK)
        return DVB_STREAM_WOULD_BLOCK;
    if (dvb_step_is_call(step))
        return run_call(starter, step);
    return step->kind == DVB_STEP_AFTER ? start_after(starter, step, may_block) : check_health(starter);
}

bool dvb_step_start(dvb_starter *starter, dvb_step *step, bool may_block)
{
    if (!step->has_run && run_step(starter, step, may_block) == DVB_STREAM_WOULD_BLOCK)
        return false;
    step->has_run = true;
    /* No later step has started yet, so any failure is this step's or an earlier one's. */
    step->entry.has_failed = has_failed(starter);
    const bool may_share_event = step->kind == DVB_STEP_TRANSFER && !step->is_large;
    return !starter->stream || dvb_stream_seal(starter->stream, &step->entry, may_share_event, may_block);
}
