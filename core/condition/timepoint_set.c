#include "condition/timepoint_set.h"

#include "base/status.h"
#include "condition/request.h"
#include "condition/wait_graph.h"

#include <stdlib.h>

void dvb_timepoint_set_deinit(dvb_timepoint_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        dvb_timeline_release(set->points[i].timeline);
    free(set->points);
}

bool dvb_timepoint_set_add(dvb_timepoint_set *set, dvb_timepoint point)
{
    if (dvb_timepoint_has_passed(point))
        return true;
    for (size_t i = 0; i < set->count; i++) {
        if (set->points[i].timeline == point.timeline) {
            set->points[i].sequence = dvb_max(set->points[i].sequence, point.sequence);
            return true;
        }
    }
    if (set->count == set->capacity)
        return false;
    dvb_timeline_retain(point.timeline);
    set->points[set->count++] = point;
    return true;
}

devbuf_status dvb_timepoint_set_make_room(dvb_timepoint_set *set)
{
    const size_t capacity = dvb_max(2 * set->capacity, 4);
    dvb_timepoint *points = realloc(set->points, capacity * sizeof *points);
    if (!points)
        return dvb_fail_memory("a list of queues");
    set->points = points;
    set->capacity = capacity;
    return DEVBUF_OK;
}

/* Returns early after a while, because a stream may start to capture, or a queue to wait for the caller. */
static void sleep_on(dvb_timepoint point, uint64_t deadline)
{
    const devbuf_request request = dvb_timepoint_request(point);
    dvb_requests_await(&request, 1, &(dvb_parker){0}, dvb_min(deadline, dvb_deadline(DVB_RECHECK_INTERVAL)));
}

devbuf_status dvb_timepoint_set_await(const dvb_timepoint_set *set, uint64_t deadline)
{
    for (size_t i = 0; i < set->count; i++) {
        const dvb_timepoint point = set->points[i];
        while (!dvb_timepoint_has_passed(point)) {
            const devbuf_status status = dvb_timepoint_flush_prior_use(point);
            if (status != DEVBUF_OK)
                return status;
            sleep_on(point, deadline);
            if (!dvb_time_left(deadline) && !dvb_timepoint_has_passed(point))
                return dvb_fail(DEVBUF_ERR_TIMEOUT, "timed out waiting for queued work that uses the memory");
        }
        dvb_timeline_notify_all(point.timeline); /* This thread may have woken before the queue got to that. */
    }
    return DEVBUF_OK;
}

static bool all_pass_unaided(const dvb_timepoint_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (!dvb_timepoint_passes_unaided(set->points[i]))
            return false;
    return true;
}

bool dvb_timepoint_set_await_unaided(const dvb_timepoint_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const dvb_timepoint point = set->points[i];
        uint64_t last_retired = UINT64_MAX, stall_deadline = 0;
        for (uint64_t retired; (retired = point.timeline->retired.value) < point.sequence; last_retired = retired) {
            if (retired != last_retired)
                stall_deadline = dvb_deadline(DVB_MAX_STALL);
            if (!dvb_time_left(stall_deadline) || !all_pass_unaided(set))
                return false;
            sleep_on(point, stall_deadline);
        }
    }
    return true;
}
