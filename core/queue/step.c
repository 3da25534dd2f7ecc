/* A step's memory, and the work of other queues that it must let end first. */
#include "queue/queue.h"

#include <stdlib.h>

/* For each of its two sides, a pool block's earlier uses and an object's last claim. */
enum { WAITS_PER_TRANSFER = 4 };

dvb_step *dvb_step_create(dvb_step_kind kind, size_t transfer_count)
{
    const size_t per_transfer = sizeof(dvb_transfer) + WAITS_PER_TRANSFER * sizeof(devbuf_request);
    dvb_step *step = NULL;
    if (transfer_count <= UINT32_MAX)
        step = malloc(sizeof *step + transfer_count * per_transfer);
    if (!step) {
        (void)dvb_fail_memory("queued work");
        return NULL;
    }
    *step = (dvb_step){.kind = kind, .transfer_count = transfer_count};
    step->waits = (devbuf_request *)(step->transfers + transfer_count);
    return step;
}

void dvb_step_free(devbuf_queue *queue, dvb_step *step)
{
    if (!step)
        return;
    if (step->event)
        DVB_DO(queue->device->backend, queue->device->backend->streams.release_event(step->event));
    for (size_t i = 0; i < step->wait_count; i++)
        devbuf_condition_release(step->waits[i].condition);
    devbuf_condition_release(step->request.condition);
    free(step);
}

void dvb_step_add_wait(devbuf_queue *queue, dvb_step *step, devbuf_request request)
{
    if (request.condition == &queue->progress || dvb_request_is_over(request))
        return;
    devbuf_condition_retain(request.condition);
    step->waits[step->wait_count++] = request;
}

static bool needs_claim(const dvb_endpoint *end)
{
    const devbuf_device *device = dvb_endpoint_device(end);
    return device && !dvb_device_can(device, DEVBUF_CAN_SHARE_OBJECTS);
}

static void claim(devbuf_queue *queue, dvb_step *step, const dvb_endpoint *end)
{
    if (!needs_claim(end))
        return;
    devbuf_request *last = &end->memory->claim;
    if (last->condition != &queue->progress) {
        dvb_step_add_wait(queue, step, *last);
        devbuf_condition_release(last->condition);
        last->condition = devbuf_condition_retain(&queue->progress);
    }
    last->value = step->number;
}

/* A step claims all its objects at once, and only when it is next to start. It then waits just for steps that claimed
 * before it, so the waits form no circle, and a stalled queue holds up nobody. */
void dvb_step_claim(devbuf_queue *queue, dvb_step *step)
{
    bool is_needed = false;
    for (size_t i = 0; i < step->transfer_count && !is_needed; i++)
        is_needed = needs_claim(&step->transfers[i].dst) || needs_claim(&step->transfers[i].src);
    if (!is_needed || step->has_claimed)
        return;
    step->has_claimed = true;
    pthread_mutex_lock(&queue->device->env->process->lock);
    for (size_t i = 0; i < step->transfer_count; i++) {
        claim(queue, step, &step->transfers[i].dst);
        claim(queue, step, &step->transfers[i].src);
    }
    pthread_mutex_unlock(&queue->device->env->process->lock);
}
