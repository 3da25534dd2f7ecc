/* The calls that put work on a queue. */
#include "queue/queue.h"

static devbuf_status begin(devbuf_queue *queue, dvb_step_kind kind, size_t transfer_count, devbuf_request *out,
                           dvb_step **step)
{
    if (out)
        *out = (devbuf_request){0};
    if (!queue)
        return dvb_fail(DEVBUF_ERR_INVALID, "the queue is NULL");
    const bool has_failed = queue->has_failed && !dvb_device_is_inherited(queue->device);
    devbuf_status status = has_failed ? dvb_error_raise(&queue->error) : dvb_device_check(queue->device);
    if (status == DEVBUF_OK)
        status = dvb_queue_check_stream(queue);
    if (status != DEVBUF_OK)
        return status;
    *step = dvb_step_create(kind, transfer_count);
    return *step ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

static devbuf_status check_environment(const devbuf_queue *queue, const devbuf_buffer *buffer)
{
    if (buffer && buffer->memory->device->env != queue->device->env)
        return dvb_device_refuse(queue->device, DEVBUF_ERR_INVALID, "%s", "a buffer belongs to another environment");
    return DEVBUF_OK;
}

/* `status` is that of making the step's transfers. */
static devbuf_status push_transfers(devbuf_queue *queue, dvb_step *step, devbuf_status status,
                                    const devbuf_copy *copies, size_t count, devbuf_request *out)
{
    for (size_t i = 0; status == DEVBUF_OK && i < count; i++) {
        status = check_environment(queue, copies[i].dst);
        if (status == DEVBUF_OK)
            status = check_environment(queue, copies[i].src);
    }
    if (status == DEVBUF_OK)
        return dvb_queue_push(queue, step, copies, out);
    dvb_step_free(queue, step);
    return status;
}

devbuf_status devbuf_queue_write(devbuf_queue *queue, devbuf_buffer *dst, uint64_t offset, const void *src,
                                 uint64_t size, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_transfer_write(dst, offset, src, size, step->transfers);
    return push_transfers(queue, step, status, &(devbuf_copy){.dst = dst}, 1, out);
}

devbuf_status devbuf_queue_read(devbuf_queue *queue, void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size,
                                devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_transfer_read(dst, src, offset, size, step->transfers);
    return push_transfers(queue, step, status, &(devbuf_copy){.src = src}, 1, out);
}

devbuf_status devbuf_queue_fill(devbuf_queue *queue, devbuf_buffer *dst, uint64_t offset, uint64_t size,
                                const void *pattern, size_t pattern_size, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_transfer_fill(dst, offset, size, pattern, pattern_size, step->transfers);
    return push_transfers(queue, step, status, &(devbuf_copy){.dst = dst}, 1, out);
}

devbuf_status devbuf_queue_copy_rows(devbuf_queue *queue, devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                     uint64_t src_offset, const devbuf_rows *rows, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, 1, out, &step);
    if (status == DEVBUF_OK)
        status = dvb_transfer_rows(dst, dst_offset, src, src_offset, rows, step->transfers);
    return push_transfers(queue, step, status, &(devbuf_copy){.dst = dst, .src = src}, 1, out);
}

devbuf_status devbuf_queue_copy(devbuf_queue *queue, devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                uint64_t src_offset, uint64_t size, devbuf_request *out)
{
    return devbuf_queue_copy_batch(queue, &(devbuf_copy){dst, dst_offset, src, src_offset, size}, 1, out);
}

devbuf_status devbuf_queue_copy_batch(devbuf_queue *queue, const devbuf_copy *copies, size_t count, devbuf_request *out)
{
    dvb_step *step = NULL;
    devbuf_status status = begin(queue, DVB_STEP_TRANSFER, count, out, &step);
    if (status == DEVBUF_OK && count && !copies)
        status = dvb_fail_null("copies");
    for (size_t i = 0; status == DEVBUF_OK && i < count; i++) {
        status = dvb_transfer_copy(&copies[i], &step->transfers[i]);
        if (status != DEVBUF_OK && count > 1)
            dvb_fail_context(status, "copy %zu of the batch", i);
    }
    return push_transfers(queue, step, status, copies, count, out);
}

static devbuf_status push_with_condition(devbuf_queue *queue, dvb_step_kind kind, devbuf_request request)
{
    dvb_step *step = NULL;
    const devbuf_status status = begin(queue, kind, 0, NULL, &step);
    if (status != DEVBUF_OK)
        return status;
    step->request = (devbuf_request){devbuf_condition_retain(request.condition), request.value};
    return dvb_queue_push(queue, step, NULL, NULL);
}

devbuf_status devbuf_queue_after(devbuf_queue *queue, devbuf_request request)
{
    return push_with_condition(queue, DVB_STEP_AFTER, request);
}

devbuf_status devbuf_queue_signal(devbuf_queue *queue, devbuf_condition *condition, uint64_t delta)
{
    if (!condition)
        return dvb_fail_null("condition");
    if (condition->timeline)
        return dvb_fail(DEVBUF_ERR_INVALID, "a queue's condition cannot be signalled: only its queue advances it");
    return push_with_condition(queue, DVB_STEP_SIGNAL, (devbuf_request){condition, delta});
}

devbuf_status devbuf_queue_mark(devbuf_queue *queue, devbuf_request *out)
{
    dvb_step *step = NULL;
    const devbuf_status status = begin(queue, DVB_STEP_MARK, 0, out, &step);
    return status == DEVBUF_OK ? dvb_queue_push(queue, step, NULL, out) : status;
}

devbuf_status devbuf_queue_call(devbuf_queue *queue, devbuf_queue_fn *fn, void *user, devbuf_request *out)
{
    dvb_step *step = NULL;
    const devbuf_status status = begin(queue, DVB_STEP_CALL, 0, out, &step);
    if (status != DEVBUF_OK)
        return status;
    if (!fn) {
        dvb_step_free(queue, step);
        return dvb_fail_null("fn");
    }
    step->fn = fn;
    step->user = user;
    return dvb_queue_push(queue, step, NULL, out);
}

static devbuf_status check_may_wait(const devbuf_queue *queue)
{
    if (!queue)
        return dvb_fail(DEVBUF_ERR_INVALID, "the queue is NULL");
    if (dvb_thread_is_current(&queue->runner))
        return dvb_device_refuse(queue->device, DEVBUF_ERR_INVALID, "%s",
                                 "a queued call cannot wait for its own queue");
    return DEVBUF_OK;
}

devbuf_status devbuf_queue_finish(devbuf_queue *queue, uint64_t timeout_ns)
{
    devbuf_request request = {0};
    devbuf_status status = check_may_wait(queue);
    if (status != DEVBUF_OK)
        return status;
    /* Only the runtime's own work needs a new step, and that is refused once the queue or its device has failed. */
    status = queue->is_exposed ? devbuf_queue_mark(queue, &request) : dvb_device_check(queue->device);
    if (status != DEVBUF_OK &&
        (dvb_device_is_inherited(queue->device) || (!queue->has_failed && status != DEVBUF_ERR_DEVICE_LOST)))
        return status;
    if (!request.condition)
        request = (devbuf_request){&queue->progress, queue->tail};
    const devbuf_status outcome = devbuf_request_wait(request, timeout_ns);
    return outcome == DEVBUF_OK && status != DEVBUF_OK ? dvb_device_check(queue->device) : outcome;
}

devbuf_status devbuf_queue_native(devbuf_queue *queue, uint64_t timeout_ns, void **out)
{
    if (!out)
        return dvb_fail_null("out");
    *out = NULL;
    devbuf_status status = check_may_wait(queue);
    if (status != DEVBUF_OK)
        return status;
    dvb_backend *backend = queue->device->backend;
    if (!queue->stream || !backend->streams.native)
        return dvb_device_refuse(queue->device, DEVBUF_ERR_UNSUPPORTED, "%s", "the backend has no native streams");

    /* On an exposed stream every step has an event already; the first mark gives the earlier ones theirs. */
    status = dvb_device_check(queue->device);
    if (status == DEVBUF_OK && (!queue->is_exposed || queue->has_failed))
        status = devbuf_queue_mark(queue, NULL);
    if (status != DEVBUF_OK)
        return status;
    queue->is_exposed = true;
    status = devbuf_condition_wait(&queue->recorded, queue->tail, timeout_ns);
    if (status == DEVBUF_OK)
        DVB_DO(backend, *out = backend->streams.native(queue->stream));
    return status;
}

devbuf_status devbuf_queue_uses(devbuf_queue *queue, devbuf_buffer *buffer)
{
    if (!queue || !buffer)
        return dvb_fail_null(queue ? "buffer" : "queue");
    const devbuf_status status =
        dvb_device_is_inherited(queue->device) ? dvb_device_check(queue->device) : check_environment(queue, buffer);
    if (status != DEVBUF_OK)
        return status;
    return dvb_buffer_add_use(buffer, (devbuf_request){&queue->progress, DVB_UNTIL_RELEASE});
}
