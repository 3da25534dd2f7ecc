#include "condition/wait_graph.h"

#include "base/status.h"

/* A queued call may wait briefly for the program's other threads, as the parts of a parallel loop do. After this long,
 * the signal may as well be one that the asking thread was going to give. */
static const uint64_t BRIEF_WAIT = 500 * DVB_MILLISECOND;

/* A longer path is taken for a cycle. */
enum { MAX_PATH_LENGTH = 64 };

typedef enum verdict { PASSES, NEEDS_HELP, DEPENDS_ON_NEXT } verdict;

/* Under the timeline's lock. A call counts as computing while it uses a tenth of a core. */
static bool call_has_stalled(dvb_timeline *timeline, uint64_t sequence)
{
    const uint64_t running = timeline->running;
    struct timespec cpu;
    if (!timeline->call_thread || running > sequence || clock_gettime(timeline->worker_clock, &cpu) != 0)
        return false;
    const uint64_t cpu_time = (uint64_t)cpu.tv_sec * DVB_SECOND + (uint64_t)cpu.tv_nsec, now = dvb_now();
    if (running != timeline->last_activity.sequence ||
        cpu_time - timeline->last_activity.cpu_time >= DVB_MAX_STALL / 10) {
        timeline->last_activity.sequence = running;
        timeline->last_activity.cpu_time = cpu_time;
        timeline->last_activity.time = now;
    }
    return now - timeline->last_activity.time > DVB_MAX_STALL;
}

/* What the timeline's worker sleeps for, if that holds the timepoint up. The caller releases `next`. */
static verdict follow_worker(dvb_timepoint point, dvb_timepoint *next)
{
    dvb_timeline *timeline = point.timeline;
    verdict result = PASSES;
    pthread_mutex_lock(&timeline->lock);
    const devbuf_request awaited = timeline->wait.request;
    if (timeline->wait.sequence <= point.sequence && !dvb_request_is_over(awaited)) {
        if (awaited.condition->timeline) {
            *next = (dvb_timepoint){.timeline = dvb_timeline_retain(awaited.condition->timeline),
                                    .sequence = awaited.value};
            result = DEPENDS_ON_NEXT;
        } else if (dvb_now() - timeline->wait.since > BRIEF_WAIT) {
            result = NEEDS_HELP;
        }
    }
    if (result == PASSES && call_has_stalled(timeline, point.sequence))
        result = NEEDS_HELP;
    pthread_mutex_unlock(&timeline->lock);
    return result;
}

static verdict examine(dvb_timepoint point, dvb_timepoint *next)
{
    dvb_timeline *timeline = point.timeline;
    if (dvb_timepoint_has_passed(point))
        return PASSES;
    const bool is_behind_this_call = dvb_timeline_is_in_call(timeline) && point.sequence >= timeline->running;
    const bool is_in_future = point.sequence > dvb_max(timeline->reserved, timeline->last);
    if (is_behind_this_call || is_in_future || dvb_timepoint_needs_a_signal(point) ||
        dvb_timepoint_flush(point) != DEVBUF_OK)
        return NEEDS_HELP;
    return follow_worker(point, next);
}

bool dvb_timepoint_passes_unaided(dvb_timepoint point)
{
    verdict result = DEPENDS_ON_NEXT;
    dvb_timeline *held = NULL;
    for (int length = 0; length < MAX_PATH_LENGTH && result == DEPENDS_ON_NEXT; length++) {
        dvb_timepoint next = {0};
        result = examine(point, &next);
        dvb_timeline_release(held);
        held = next.timeline;
        point = next;
    }
    dvb_timeline_release(held);
    return result == PASSES;
}

bool dvb_request_needs_a_signal(devbuf_request request)
{
    if (dvb_request_is_over(request))
        return false;
    dvb_timeline *timeline = request.condition->timeline;
    return !timeline || request.value > timeline->last ||
           dvb_timepoint_needs_a_signal((dvb_timepoint){.timeline = timeline, .sequence = request.value});
}

devbuf_status dvb_timepoint_flush_prior_use(dvb_timepoint point)
{
    const devbuf_status status = dvb_timepoint_flush(point);
    if (status == DEVBUF_OK || status == DEVBUF_ERR_NO_MEMORY)
        return status;
    return dvb_fail(DEVBUF_ERR_UNSUPPORTED, "a pool's block must wait for a stream that is capturing a graph");
}

devbuf_status dvb_timepoint_await(dvb_timepoint point)
{
    dvb_timeline *timeline = point.timeline;
    if (dvb_timeline_is_in_call(timeline)) {
        if (point.sequence > timeline->call_position)
            return dvb_fail(DEVBUF_ERR_INVALID,
                            "a queued call cannot use a pool's block that later work of its queue has");
        timeline->ops->drain(timeline);
        return DEVBUF_OK;
    }
    devbuf_status status = DEVBUF_OK;
    while (!dvb_timepoint_has_passed(point) && (status = dvb_timepoint_flush_prior_use(point)) == DEVBUF_OK)
        devbuf_request_wait(dvb_timepoint_request(point), DVB_RECHECK_INTERVAL);
    return status;
}
