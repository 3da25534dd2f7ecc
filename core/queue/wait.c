/* The public calls that wait for a queue. */
#include "condition/request.h"
#include "queue/queue.h"
#include "queue/stream.h"

static devbuf_status check_may_wait(devbuf_queue *queue)
{
    if (!queue)
        return dvb_fail(DEVBUF_ERR_INVALID, "the queue is NULL");
    if (dvb_timeline_is_in_call(dvb_queue_timeline(queue)))
        return dvb_device_refuse(devbuf_queue_device(queue), DEVBUF_ERR_INVALID, "%s",
                                 "a queued call cannot wait for its own queue");
    return DEVBUF_OK;
}

devbuf_status devbuf_queue_finish(devbuf_queue *queue, uint64_t timeout_ns)
{
    devbuf_status status = check_may_wait(queue);
    if (status != DEVBUF_OK)
        return status;
    /* Only the runtime's own work needs a new step. A queue or device that has failed refuses it, but the work that is
     * already there must still be waited for. */
    devbuf_device *device = devbuf_queue_device(queue);
    dvb_timeline *timeline = dvb_queue_timeline(queue);
    devbuf_request request = {0};
    status = timeline->is_shared ? devbuf_queue_mark(queue, &request) : dvb_device_check(device);
    if (status != DEVBUF_OK &&
        (dvb_device_is_inherited(device) || (!dvb_queue_has_failed(queue) && status != DEVBUF_ERR_DEVICE_LOST)))
        return status;
    if (!request.condition)
        request = (devbuf_request){.condition = &timeline->progress, .value = timeline->last};
    const devbuf_status outcome = devbuf_request_wait(request, timeout_ns);
    return outcome == DEVBUF_OK && status != DEVBUF_OK ? dvb_device_check(device) : outcome;
}

devbuf_status devbuf_queue_native(devbuf_queue *queue, uint64_t timeout_ns, void **out)
{
    if (!out)
        return dvb_fail_null("out");
    *out = NULL;
    devbuf_status status = check_may_wait(queue);
    if (status != DEVBUF_OK)
        return status;
    dvb_timeline *timeline = dvb_queue_timeline(queue);
    dvb_stream *stream = timeline->stream;
    if (!stream || !dvb_stream_has_native(stream))
        return dvb_device_refuse(devbuf_queue_device(queue), DEVBUF_ERR_UNSUPPORTED, "%s",
                                 "the backend has no native streams");

    /* On a shared stream every step has an event already. The first mark gives the earlier ones theirs. */
    status = dvb_device_check(devbuf_queue_device(queue));
    if (status == DEVBUF_OK && (!timeline->is_shared || dvb_queue_has_failed(queue)))
        status = devbuf_queue_mark(queue, NULL);
    if (status != DEVBUF_OK)
        return status;
    dvb_queue_share_stream(queue);

    /* Waiting for `progress` as well publishes this wait to the wait-for graph, and ends it if the queue fails. */
    const uint64_t last = timeline->last;
    const devbuf_request finished = {.condition = &timeline->progress, .value = last};
    const devbuf_request recorded = {.condition = dvb_stream_recorded(stream), .value = last};
    if (timeout_ns && !dvb_request_is_over(recorded))
        dvb_requests_await((devbuf_request[]){finished, recorded}, 2, &(dvb_parker){0}, dvb_deadline(timeout_ns));
    status = dvb_request_is_over(recorded) ? DEVBUF_OK : devbuf_request_wait(finished, 0);
    if (status == DEVBUF_OK)
        *out = dvb_stream_native(stream);
    return status;
}
