/* A queue's life. */
#include "queue/queue.h"

#include <stdlib.h>
#include <unistd.h>

static devbuf_status make_queue(devbuf_device *device, devbuf_queue **out)
{
    const devbuf_status status = dvb_device_check(device);
    if (status != DEVBUF_OK)
        return status;
    devbuf_queue *queue = malloc(sizeof *queue);
    dvb_step *probe = queue ? dvb_step_create(DVB_STEP_MARK, 0) : NULL;
    if (!probe) {
        free(queue);
        return dvb_fail_memory("a queue");
    }
    *queue = (devbuf_queue){
        .refs = 1, .device = devbuf_device_retain(device), .lock = PTHREAD_MUTEX_INITIALIZER, .probe = probe};
    dvb_condition_init(&queue->progress, &dvb_queue_timeline_ops);
    dvb_condition_init(&queue->recorded, NULL);
    queue->progress.timeline_process = getpid();
    *out = queue;
    return DEVBUF_OK;
}

static devbuf_status give_up(devbuf_queue **queue, devbuf_status status, const char *action)
{
    status = dvb_device_fail((*queue)->device, status, "cannot %s", action);
    dvb_queue_shut_down(*queue);
    *queue = NULL;
    return status;
}

devbuf_status devbuf_queue_create(devbuf_device *device, const devbuf_queue_options *options, devbuf_queue **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    devbuf_queue_options known;
    devbuf_status status = dvb_struct_import(&known, sizeof known, options, "devbuf_queue_options");
    if (status == DEVBUF_OK)
        status = make_queue(device, out);
    if (status != DEVBUF_OK || !dvb_device_can(device, DEVBUF_CAN_STREAM))
        return status;
    void *stream = NULL;
    status = DVB_CALL(device->backend, device->backend->streams.create(device, known.priority, &stream));
    if (status != DEVBUF_OK && status != DEVBUF_ERR_UNSUPPORTED)
        return give_up(out, status, "create a stream");
    (*out)->stream = status == DEVBUF_OK ? stream : NULL;
    return DEVBUF_OK;
}

devbuf_status devbuf_queue_adopt(devbuf_device *device, void *native_stream, devbuf_queue **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    dvb_backend *backend = device->backend;
    if (!dvb_device_can(device, DEVBUF_CAN_STREAM) || !backend->streams.adopt)
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s", "the backend has no native streams to adopt");
    devbuf_status status = make_queue(device, out);
    if (status != DEVBUF_OK)
        return status;
    devbuf_queue *queue = *out;
    void *stream = NULL;
    status = DVB_CALL(backend, backend->streams.adopt(device, native_stream, &stream));
    if (status == DEVBUF_OK) {
        pthread_mutex_lock(&queue->lock);
        queue->stream = stream;
        status = dvb_thread_ensure(&queue->poller, "devbuf-poller", dvb_queue_poll, queue);
        queue->is_exposed = status == DEVBUF_OK;
        pthread_mutex_unlock(&queue->lock);
    }
    return status == DEVBUF_OK ? DEVBUF_OK : give_up(out, status, "adopt the stream");
}

devbuf_queue *devbuf_queue_retain(devbuf_queue *queue)
{
    if (queue)
        dvb_refs_add(&queue->refs);
    return queue;
}

devbuf_device *devbuf_queue_device(const devbuf_queue *queue)
{
    return queue ? queue->device : NULL;
}

devbuf_status dvb_queue_check_stream(devbuf_queue *queue)
{
    dvb_backend *backend = queue->device->backend;
    if (!queue->is_exposed || !backend->streams.check)
        return DEVBUF_OK;
    const devbuf_status status = DVB_CALL(backend, backend->streams.check(queue->stream));
    return status == DEVBUF_OK ? DEVBUF_OK : dvb_device_fail(queue->device, status, "the stream takes no work");
}

/* With the runner gone, this thread takes its place, and the turn for good. */
static void finish_stream(devbuf_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->turn_is_taken) {
        pthread_mutex_unlock(&queue->lock);
        dvb_park(&queue->runner_bell, DEVBUF_FOREVER);
        pthread_mutex_lock(&queue->lock);
    }
    queue->turn_is_taken = true;
    pthread_mutex_unlock(&queue->lock);

    if (dvb_queue_check_stream(queue) != DEVBUF_OK)
        queue->is_exposed = false; /* an event would become part of the runtime's graph */
    dvb_flight_drain(queue, &(dvb_step){.number = queue->tail + 1});

    pthread_mutex_lock(&queue->lock);
    queue->poller_must_stop = true;
    pthread_mutex_unlock(&queue->lock);
    dvb_unpark(&queue->poller_bell);
    dvb_thread_join(&queue->poller);
    DVB_DO(queue->device->backend, queue->device->backend->streams.destroy(queue->stream));
}

void dvb_queue_shut_down(devbuf_queue *queue)
{
    devbuf_device *device = queue->device;
    if (queue->stream)
        finish_stream(queue);
    if (queue->has_failed)
        dvb_condition_fail(&queue->progress, queue->error.status, queue->error.text);
    dvb_condition_fail(&queue->progress, DEVBUF_ERR_CANCELLED, "the queue was released before it came that far");
    devbuf_condition_release(&queue->progress);
    dvb_executor_drain(device->workers->reaper);
    devbuf_device_release(device);
}

void devbuf_queue_release(devbuf_queue *queue)
{
    if (!queue || dvb_device_is_inherited(queue->device) || !dvb_refs_drop(&queue->refs))
        return;
    const bool on_own_thread = dvb_thread_is_current(&queue->runner);
    pthread_mutex_lock(&queue->lock);
    /* The runner may be just passing the first, so the later ones are marked too. */
    for (dvb_step *step = dvb_queue_first_unmet_wait(queue, UINT64_MAX); step; step = dvb_step_at(step->link.next))
        step->is_cancelled = true;
    queue->is_closing = true;
    queue->runner_cleans_up = on_own_thread;
    pthread_mutex_unlock(&queue->lock);
    if (on_own_thread)
        return;
    dvb_unpark(&queue->runner_bell);
    dvb_thread_join(&queue->runner);
    dvb_queue_shut_down(queue);
}
