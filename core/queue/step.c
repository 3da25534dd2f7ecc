#include "queue/step.h"

#include "buffer/buffer.h"

#include <stdlib.h>

/* Each of its two sides can have a prior use and an exclusive use to wait for. */
enum { WAITS_PER_TRANSFER = 4 };

static const uint64_t LARGE_STEP = 256 * DVB_KIB;

dvb_step *dvb_step_create(dvb_step_kind kind, size_t max_transfers)
{
    const size_t per_transfer = sizeof(dvb_transfer) + WAITS_PER_TRANSFER * sizeof(dvb_timepoint);
    dvb_step *step = NULL;
    if (max_transfers <= UINT32_MAX)
        step = malloc(sizeof *step + max_transfers * per_transfer);
    if (!step) {
        (void)dvb_fail_memory("queued work");
        return NULL;
    }
    *step = (dvb_step){.kind = kind, .is_batch = max_transfers > 1};
    step->waits = (dvb_timepoint *)(step->transfers + max_transfers);
    return step;
}

void dvb_step_free(dvb_step *step)
{
    if (!step)
        return;
    for (size_t i = 0; i < step->wait_count; i++)
        dvb_timeline_release(step->waits[i].timeline);
    devbuf_condition_release(step->request.condition);
    free(step);
}

/* False if the step need not wait for it, or does so already. */
static bool add_wait(dvb_step *step, const dvb_timeline *own, dvb_timepoint point)
{
    if (point.timeline == own || dvb_timepoint_has_passed(point))
        return false;
    const dvb_timepoint last = step->wait_count ? step->waits[step->wait_count - 1] : (dvb_timepoint){0};
    if (last.timeline == point.timeline && last.sequence >= point.sequence)
        return false;
    dvb_timeline_retain(point.timeline);
    step->waits[step->wait_count++] = point;
    return true;
}

static devbuf_status add_prior_use(dvb_step *step, const dvb_timeline *own, const devbuf_buffer *buffer)
{
    const dvb_timepoint prior_use = dvb_buffer_prior_use(buffer);
    return add_wait(step, own, prior_use) ? dvb_timepoint_flush_prior_use(prior_use) : DEVBUF_OK;
}

devbuf_status dvb_step_add_transfer(dvb_step *step, const dvb_timeline *timeline, const dvb_transfer *transfer,
                                    const devbuf_buffer *dst, const devbuf_buffer *src)
{
    if (transfer->width == 0)
        return DEVBUF_OK;
    step->transfer_count = dvb_transfer_append(step->transfers, step->transfer_count, transfer);
    step->bytes += dvb_min(dvb_transfer_bytes(transfer), LARGE_STEP);
    step->is_large = step->bytes >= LARGE_STEP;
    const devbuf_status status = add_prior_use(step, timeline, dst);
    return status == DEVBUF_OK ? add_prior_use(step, timeline, src) : status;
}

static bool is_exclusive(const dvb_endpoint *side)
{
    const devbuf_device *device = dvb_endpoint_device(side);
    return device && !dvb_device_can(device, DEVBUF_CAN_SHARE_OBJECTS);
}

static void take_side(dvb_step *step, dvb_timeline *timeline, const dvb_endpoint *side)
{
    if (!is_exclusive(side))
        return;
    dvb_timepoint *last = &side->memory->last_exclusive_use;
    if (last->timeline != timeline) {
        add_wait(step, timeline, *last);
        dvb_timeline_release(last->timeline);
        last->timeline = dvb_timeline_retain(timeline);
    }
    last->sequence = step->entry.sequence;
}

/* A step takes all its objects under one lock, and then waits only for steps that took theirs earlier. So these waits
 * cannot form a cycle, and a queue that is held up for another reason is in nobody's way. */
void dvb_step_take_exclusive_use(dvb_step *step, dvb_timeline *timeline, dvb_workers *workers)
{
    bool is_needed = false;
    for (size_t i = 0; i < step->transfer_count && !is_needed; i++)
        is_needed = is_exclusive(&step->transfers[i].dst) || is_exclusive(&step->transfers[i].src);
    if (!is_needed || step->has_taken_exclusive_use)
        return;
    step->has_taken_exclusive_use = true;
    pthread_mutex_lock(&workers->exclusive_use_lock);
    for (size_t i = 0; i < step->transfer_count; i++) {
        take_side(step, timeline, &step->transfers[i].dst);
        take_side(step, timeline, &step->transfers[i].src);
    }
    pthread_mutex_unlock(&workers->exclusive_use_lock);
}
