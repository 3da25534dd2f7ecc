/* The public calls that put work on a queue: each checks its arguments and makes a step. */
#include "queue/queue.h"
#include "queue/step.h"
#include "transfer/check.h"

#include <stdlib.h>

static devbuf_status begin(devbuf_queue *queue, dvb_step_kind kind, size_t max_transfers, devbuf_request *out,
                           dvb_step **step)
{
    if (out)
        *out = (devbuf_request){0};
    const devbuf_status status = devbuf_queue_check(queue);
    if (status != DEVBUF_OK)
        return status;
    *step = dvb_step_create(kind, max_transfers);
    return *step ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

/* Pushes the step if making it has succeeded, and frees it if not. */
static devbuf_status end(devbuf_queue *queue, dvb_step *step, devbuf_status status, const devbuf_copy *copies,
                         size_t count, devbuf_request *out)
{
    if (status == DEVBUF_OK)
        return dvb_queue_push(queue, step, copies, count, out);
    dvb_step_free(step);
    return status;
}

static devbuf_status check_environment(const devbuf_queue *queue, const devbuf_buffer *buffer)
{
    const devbuf_device *device = devbuf_queue_device(queue);
    if (buffer && buffer->memory->device->env != device->env)
        return dvb_device_refuse(device, DEVBUF_ERR_INVALID, "%s", "a buffer belongs to another environment");
    return DEVBUF_OK;
}

static devbuf_status add_transfer(devbuf_queue *queue, dvb_step *step, const dvb_transfer *transfer,
                                  const devbuf_buffer *dst, const devbuf_buffer *src)
{
    devbuf_status status = check_environment(queue, dst);
    if (status == DEVBUF_OK)
        status = check_environment(queue, src);
    return status == DEVBUF_OK ? dvb_step_add_transfer(step, dvb_queue_timeline(queue), transfer, dst, src) : status;
}

/* For a step of one transfer, which has been checked into its first place with this status. */
static devbuf_status end_single(devbuf_queue *queue, dvb_step *step, devbuf_status status, devbuf_buffer *dst,
                                devbuf_buffer *src, devbuf_request *out)
{
    devbuf_copy buffers = {.dst = dst, .src = src};
    if (status == DEVBUF_OK) {
        buffers.size = dvb_transfer_bytes(step->transfers);
        status = add_transfer(queue, step, step->transfers, dst, src);
    }
    return end(queue, step, status, &buffers, 1, out);
}

devbuf_status devbuf_queue_write(devbuf_queue *queue, devbuf_buffer *dst, uint64_t offset, const void *src,
                                 uint64_t size, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_check_write(dst, offset, src, size, step->transfers);
    return end_single(queue, step, status, dst, NULL, out);
}

devbuf_status devbuf_queue_read(devbuf_queue *queue, void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size,
                                devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_check_read(dst, src, offset, size, step->transfers);
    return end_single(queue, step, status, NULL, src, out);
}

devbuf_status devbuf_queue_fill(devbuf_queue *queue, devbuf_buffer *dst, uint64_t offset, uint64_t size,
                                const void *pattern, size_t pattern_size, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_check_fill(dst, offset, size, pattern, pattern_size, step->transfers);
    return end_single(queue, step, status, dst, NULL, out);
}

devbuf_status devbuf_queue_copy_rows(devbuf_queue *queue, devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                     uint64_t src_offset, const devbuf_rows *rows, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_check_rows(dst, dst_offset, src, src_offset, rows, step->transfers);
    return end_single(queue, step, status, dst, src, out);
}

devbuf_status devbuf_queue_copy(devbuf_queue *queue, devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                uint64_t src_offset, uint64_t size, devbuf_request *out)
{
    const devbuf_copy copy = {.dst = dst, .dst_offset = dst_offset, .src = src, .src_offset = src_offset, .size = size};
    return devbuf_queue_copy_batch(queue, &copy, 1, out);
}

/* Checks entry `index` of a batch of `count`, and adds it to the step. */
static devbuf_status add_to_batch(devbuf_queue *queue, dvb_step *step, const devbuf_rows_copy *copy, size_t index,
                                  size_t count)
{
    dvb_transfer *transfer = &step->transfers[step->transfer_count];
    devbuf_status status =
        dvb_check_rows(copy->dst, copy->dst_offset, copy->src, copy->src_offset, &copy->rows, transfer);
    if (status == DEVBUF_OK)
        status = add_transfer(queue, step, transfer, copy->dst, copy->src);
    return status != DEVBUF_OK && count > 1 ? dvb_fail_context(status, "copy %zu of the batch", index) : status;
}

devbuf_status devbuf_queue_copy_batch(devbuf_queue *queue, const devbuf_copy *copies, size_t count, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, count, out, &step);
    if (status == DEVBUF_OK && count && !copies)
        status = dvb_fail_null("copies");
    for (size_t i = 0; status == DEVBUF_OK && i < count; i++) {
        const devbuf_copy *copy = &copies[i];
        const devbuf_rows_copy one_row = {
            .dst = copy->dst,
            .dst_offset = copy->dst_offset,
            .src = copy->src,
            .src_offset = copy->src_offset,
            .rows = {.width = copy->size, .count = 1, .dst_pitch = copy->size, .src_pitch = copy->size}};
        status = add_to_batch(queue, step, &one_row, i, count);
    }
    return end(queue, step, status, copies, count, out);
}

devbuf_status devbuf_queue_copy_rows_batch(devbuf_queue *queue, const devbuf_rows_copy *copies, size_t count,
                                           devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_copy *uses = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, count, out, &step);
    if (status == DEVBUF_OK && count && !copies)
        status = dvb_fail_null("copies");
    if (status == DEVBUF_OK && count && !(uses = malloc(count * sizeof *uses)))
        status = dvb_fail_memory("queued work");
    for (size_t i = 0; status == DEVBUF_OK && i < count; i++) {
        const devbuf_rows_copy *copy = &copies[i];
        uses[i] = (devbuf_copy){.dst = copy->dst, .src = copy->src, .size = copy->rows.width * copy->rows.count};
        status = add_to_batch(queue, step, copy, i, count);
    }
    status = end(queue, step, status, uses, count, out);
    free(uses);
    return status;
}

static devbuf_status push_with_condition(devbuf_queue *queue, dvb_step_kind kind, devbuf_request request)
{
    dvb_step *step = NULL;
    const devbuf_status status = begin(queue, kind, 0, NULL, &step);
    if (status != DEVBUF_OK)
        return status;
    step->request = request;
    devbuf_condition_retain(request.condition);
    step->is_external_wait = kind == DVB_STEP_AFTER && dvb_request_needs_a_signal(request);
    return dvb_queue_push(queue, step, NULL, 0, NULL);
}

devbuf_status devbuf_queue_after(devbuf_queue *queue, devbuf_request request)
{
    if (!dvb_request_is_over_after_refresh(request) && dvb_condition_is_inherited(request.condition))
        return dvb_condition_check_process(request.condition);
    return push_with_condition(queue, DVB_STEP_AFTER, request);
}

devbuf_status devbuf_queue_signal(devbuf_queue *queue, devbuf_condition *condition, uint64_t delta)
{
    if (!condition)
        return dvb_fail_null("condition");
    const devbuf_status status = dvb_condition_check_may_signal(condition);
    if (status != DEVBUF_OK)
        return status;
    return push_with_condition(queue, DVB_STEP_SIGNAL, (devbuf_request){.condition = condition, .value = delta});
}

devbuf_status devbuf_queue_mark(devbuf_queue *queue, devbuf_request *out)
{
    dvb_step *step = NULL;
    const devbuf_status status = begin(queue, DVB_STEP_MARK, 0, out, &step);
    return end(queue, step, status, NULL, 0, out);
}

devbuf_status devbuf_queue_call(devbuf_queue *queue, devbuf_queue_fn *fn, void *user, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_CALL, 0, out, &step);
    if (status == DEVBUF_OK) {
        step->call = fn;
        step->user = user;
        status = fn ? DEVBUF_OK : dvb_fail_null("fn");
    }
    return end(queue, step, status, NULL, 0, out);
}

devbuf_status devbuf_queue_call_host(devbuf_queue *queue, devbuf_host_fn *fn, void *user, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_HOST_CALL, 0, out, &step);
    if (status == DEVBUF_OK) {
        step->host_call = fn;
        step->user = user;
        status = fn ? DEVBUF_OK : dvb_fail_null("fn");
    }
    return end(queue, step, status, NULL, 0, out);
}

devbuf_status devbuf_queue_uses(devbuf_queue *queue, devbuf_buffer *buffer)
{
    if (!queue || !buffer)
        return dvb_fail_null(queue ? "buffer" : "queue");
    const devbuf_device *device = devbuf_queue_device(queue);
    const devbuf_status status =
        dvb_device_is_inherited(device) ? dvb_device_check(device) : check_environment(queue, buffer);
    if (status != DEVBUF_OK)
        return status;
    return dvb_uses_add(&buffer->owner->uses,
                        (dvb_timepoint){.timeline = dvb_queue_timeline(queue), .sequence = DVB_UNTIL_RELEASE});
}
