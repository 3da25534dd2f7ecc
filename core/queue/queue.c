#include "queue/queue.h"

#include "base/assert.h"
#include "buffer/buffer.h"
#include "condition/request.h"
#include "queue/start.h"
#include "queue/track.h"
#include "transfer/check.h"

#include <stdlib.h>

struct devbuf_queue {
    dvb_timeline timeline; /* its last release frees this struct */
    dvb_starter starter;
    dvb_refs refs;
    dvb_thread worker;
    dvb_track *track; /* NULL while profiling is off */

    pthread_mutex_t lock;      /* guards the fields below, and changes to the timeline's sequence numbers */
    dvb_list held;             /* steps that have not started, in order */
    dvb_list external_waits;   /* the held steps that wait for the program, in order */
    uint64_t last_of_program;  /* the newest step that is not a DVB_STEP_FLUSH */
    bool is_starting;          /* a thread is starting the first held step, and no other thread may */
    bool progress_has_stopped; /* a failed step has retired */
    bool is_closing, worker_closes;
    size_t flushers; /* threads in `flush`, which hold no reference to the queue */
    pthread_cond_t flusher_left;
};

static dvb_step *first_held(const devbuf_queue *queue)
{
    return DVB_ITEM(queue->held.first, dvb_step, link);
}

bool dvb_queue_has_failed(const devbuf_queue *queue)
{
    return queue->starter.failure.failure != DEVBUF_OK;
}

/* ---- Retiring ---- */

static void pass_failure_on(const devbuf_queue *queue, devbuf_condition *condition)
{
    dvb_condition_fail(condition, queue->starter.failure.failure, queue->starter.failure.failure_text);
}

static void retire(devbuf_queue *queue, const dvb_step *step)
{
    DVB_ASSERT_LOCKED(&queue->lock);
    dvb_timeline *timeline = &queue->timeline;
    const uint64_t sequence = step->entry.sequence;
    DVB_ASSERT(sequence > timeline->retired.value && sequence <= timeline->last);
    devbuf_condition *signalled = step->kind == DVB_STEP_SIGNAL ? step->request.condition : NULL;
    if (queue->track)
        dvb_track_retire(queue->track, step);
    dvb_timeline_retire(timeline, sequence);

    queue->progress_has_stopped |= step->entry.has_failed;
    if (queue->progress_has_stopped) {
        if (signalled)
            pass_failure_on(queue, signalled);
        /* Waiters hear of the failure only when no step can still be using their host memory. */
        if (sequence >= queue->last_of_program)
            pass_failure_on(queue, &timeline->progress);
        return;
    }
    if (signalled) {
        /* Whoever sees the signal must also see the earlier steps as finished, though they may share its event. */
        dvb_condition_advance(&timeline->progress, sequence - 1);
        const devbuf_status status = devbuf_condition_signal(signalled, step->request.value);
        if (status != DEVBUF_OK)
            dvb_condition_fail(signalled, status, devbuf_last_error());
    }
    dvb_condition_advance(&timeline->progress, sequence);
}

static void retire_entry(void *user, dvb_stream_entry *entry)
{
    devbuf_queue *queue = user;
    pthread_mutex_lock(&queue->lock);
    retire(queue, DVB_CONTAINER(entry, dvb_step, entry));
    pthread_mutex_unlock(&queue->lock);
}

static void discard_entry(dvb_stream_entry *entry)
{
    dvb_step_free(DVB_CONTAINER(entry, dvb_step, entry));
}

/* ---- Starting ---- */

static void forget_external_wait(devbuf_queue *queue, dvb_step *step)
{
    if (!step->is_external_wait)
        return;
    step->is_external_wait = false;
    dvb_list_remove(&queue->external_waits, &step->external_link);
    queue->timeline.external_waits--;
}

static void remove_held(devbuf_queue *queue, dvb_step *step)
{
    pthread_mutex_lock(&queue->lock);
    dvb_list_remove(&queue->held, &step->link);
    forget_external_wait(queue, step);
    pthread_mutex_unlock(&queue->lock);
}

/* Starts the first held step, and unlocks meanwhile. False if that is left to the worker, because it would block. */
static bool start_first(devbuf_queue *queue, bool may_block)
{
    DVB_ASSERT_LOCKED(&queue->lock);
    DVB_ASSERT(!queue->is_starting);
    dvb_stream *stream = queue->starter.stream;
    dvb_step *step = first_held(queue);
    queue->is_starting = true;
    pthread_mutex_unlock(&queue->lock);

    bool has_started = false, is_in_flight = false;
    if (!stream || dvb_stream_acquire(stream, may_block)) {
        has_started = step->record ? dvb_track_start(queue->track, &queue->starter, step, may_block)
                                   : dvb_step_start(&queue->starter, step, may_block);
        if (has_started)
            remove_held(queue, step);
        if (stream) {
            is_in_flight = has_started && dvb_stream_add(stream, &step->entry);
            dvb_stream_release(stream);
        }
    }

    /* These change under one lock, so that whoever sees the step finished can start the next one directly. */
    pthread_mutex_lock(&queue->lock);
    queue->is_starting = false;
    if (has_started && !is_in_flight) {
        retire(queue, step);
        dvb_step_free(step);
    }
    return has_started;
}

/* Runs when the last handle is gone and the worker has started every step. */
static void close_queue(devbuf_queue *queue)
{
    dvb_timeline *timeline = &queue->timeline;
    devbuf_device *device = queue->starter.device;
    if (queue->starter.stream)
        dvb_stream_close(queue->starter.stream);
    dvb_timeline_retire(timeline, UINT64_MAX);
    dvb_uses_forget_timeline(timeline);
    if (dvb_queue_has_failed(queue))
        pass_failure_on(queue, &timeline->progress);
    dvb_condition_fail(&timeline->progress, DEVBUF_ERR_CANCELLED, "the queue was released before it came that far");
    dvb_timeline_release(timeline);
    dvb_executor_drain(device->workers->reaper, DEVBUF_FOREVER);
    devbuf_device_release(device);
}

static void *run_worker(void *argument)
{
    devbuf_queue *queue = argument;
    dvb_timeline_become_worker(&queue->timeline);
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing || queue->held.first) {
        if (queue->held.first && !queue->is_starting) {
            queue->timeline.running = first_held(queue)->entry.sequence;
            start_first(queue, true);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        dvb_park(&queue->starter.parker, DEVBUF_FOREVER);
        pthread_mutex_lock(&queue->lock);
    }
    const bool closes = queue->worker_closes;
    pthread_mutex_unlock(&queue->lock);
    dvb_timeline_become_worker(NULL);
    if (closes) {
        pthread_detach(pthread_self());
        close_queue(queue);
    }
    return NULL;
}

static devbuf_status start_worker(devbuf_queue *queue)
{
    return dvb_thread_ensure(&queue->worker, "devbuf-queue", run_worker, queue);
}

/* ---- Enqueueing ---- */

/* A backend that takes one call at a time could keep the caller waiting for another thread's copy. */
static bool caller_may_start(const devbuf_queue *queue, const dvb_step *step)
{
    return !queue->is_starting && !queue->held.first && !dvb_step_is_call(step) &&
           (!queue->starter.stream || dvb_backend_is_thread_safe(queue->starter.device->backend));
}

void dvb_queue_share_stream(devbuf_queue *queue)
{
    dvb_stream_share(queue->starter.stream);
    queue->timeline.is_shared = true;
}

static devbuf_status note_uses(dvb_timepoint use, const dvb_step *step, const devbuf_copy *copies, size_t count)
{
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++) {
        if (copies[i].size && copies[i].dst)
            status = dvb_uses_add(&copies[i].dst->owner->uses, use);
        if (copies[i].size && copies[i].src && status == DEVBUF_OK)
            status = dvb_uses_add(&copies[i].src->owner->uses, use);
    }
    /* A decommit or a sleep on another thread may have missed these uses, but then its refusal shows by now. */
    for (size_t i = 0; i < step->transfer_count && status == DEVBUF_OK; i++)
        status = dvb_check_access(&step->transfers[i]);
    /* Some buffers may now name a step that never comes, so the next one must stand in for it. */
    if (status != DEVBUF_OK)
        use.timeline->reserved = use.sequence;
    return status;
}

/* Numbers the step, and makes it the last one held. */
static devbuf_status hold(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, size_t count)
{
    DVB_ASSERT_LOCKED(&queue->lock);
    dvb_timeline *timeline = &queue->timeline;
    dvb_stream *stream = queue->starter.stream;
    const uint64_t sequence = timeline->last + 1;
    const devbuf_status status =
        note_uses((dvb_timepoint){.timeline = timeline, .sequence = sequence}, step, copies, count);
    if (status != DEVBUF_OK)
        return status;

    step->entry.sequence = sequence;
    dvb_list_append(&queue->held, &step->link);
    if (queue->track)
        dvb_track_hold(queue->track, step, copies, count);
    if (step->is_external_wait) {
        dvb_list_append(&queue->external_waits, &step->external_link);
        timeline->external_waits++;
    }
    if (step->kind == DVB_STEP_AFTER && queue->is_closing && !dvb_request_is_met(step->request))
        queue->starter.cancel_from = dvb_min(queue->starter.cancel_from, sequence);
    if (step->kind == DVB_STEP_CALL && stream && dvb_stream_has_native(stream))
        dvb_queue_share_stream(queue);
    if (step->kind == DVB_STEP_SIGNAL && stream)
        dvb_stream_demand(stream, sequence); /* Its waiters know nothing of this queue, so they cannot demand it. */
    if (step->kind != DVB_STEP_FLUSH)
        queue->last_of_program = sequence;
    timeline->last = sequence;
    return DEVBUF_OK;
}

/* Unlocks meanwhile. If the step needs a worker and none can be started, the queue fails, which skips the step. */
static void start_directly(devbuf_queue *queue)
{
    if (start_first(queue, false))
        return;
    const devbuf_status status = start_worker(queue);
    if (status != DEVBUF_OK) {
        dvb_condition_fail(&queue->starter.failure, status, devbuf_last_error());
        start_first(queue, true);
    }
}

/* Holds the step, and starts it if this thread may. Unlocks meanwhile. If it fails, the caller still has the step. */
static devbuf_status admit(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, size_t count,
                           devbuf_request *out)
{
    if (dvb_queue_has_failed(queue) && step->kind != DVB_STEP_FLUSH)
        return dvb_condition_raise(&queue->starter.failure);
    const bool is_direct = caller_may_start(queue, step);
    devbuf_status status = is_direct ? DEVBUF_OK : start_worker(queue);
    if (status == DEVBUF_OK)
        status = hold(queue, step, copies, count);
    if (status != DEVBUF_OK)
        return status;
    if (out)
        *out = (devbuf_request){.condition = &queue->timeline.progress, .value = step->entry.sequence};
    if (is_direct)
        start_directly(queue);
    return DEVBUF_OK;
}

/* Others count on a reserved number to retire unaided. So it must not go to a step that waits, perhaps for them. */
static bool needs_flush_first(const devbuf_queue *queue, const dvb_step *step)
{
    return queue->timeline.reserved > queue->timeline.last &&
           (step->kind == DVB_STEP_AFTER || dvb_step_is_call(step) || step->wait_count);
}

static devbuf_status admit_flush(devbuf_queue *queue)
{
    dvb_step *step = dvb_step_create(DVB_STEP_FLUSH, 0);
    const devbuf_status status = step ? admit(queue, step, NULL, 0, NULL) : DEVBUF_ERR_NO_MEMORY;
    if (status != DEVBUF_OK)
        dvb_step_free(step);
    return status;
}

devbuf_status dvb_queue_push(devbuf_queue *queue, dvb_step *step, const devbuf_copy *copies, size_t count,
                             devbuf_request *out)
{
    devbuf_status status = queue->starter.stream ? dvb_stream_start_poller(queue->starter.stream) : DEVBUF_OK;
    pthread_mutex_lock(&queue->lock);
    while (status == DEVBUF_OK && needs_flush_first(queue, step))
        status = admit_flush(queue);
    if (status == DEVBUF_OK)
        status = admit(queue, step, copies, count, out);
    const bool wakes_worker = queue->held.first && !queue->is_starting && dvb_unpark_prepare(&queue->starter.parker);
    pthread_mutex_unlock(&queue->lock);
    if (wakes_worker)
        dvb_unpark_finish(&queue->starter.parker);
    if (status != DEVBUF_OK)
        dvb_step_free(step);
    return status;
}

devbuf_status devbuf_queue_check(devbuf_queue *queue)
{
    if (!queue)
        return dvb_fail(DEVBUF_ERR_INVALID, "the queue is NULL");
    if (dvb_queue_has_failed(queue) && !dvb_device_is_inherited(queue->starter.device))
        return dvb_condition_raise(&queue->starter.failure);
    const devbuf_status status = dvb_device_check(queue->starter.device);
    return status == DEVBUF_OK && queue->starter.stream ? dvb_stream_check(queue->starter.stream) : status;
}

/* ---- The timeline's operations ---- */

static devbuf_queue *owner_of(dvb_timeline *timeline)
{
    return DVB_CONTAINER(timeline, devbuf_queue, timeline);
}

static void demand(dvb_timeline *timeline, uint64_t sequence)
{
    if (timeline->stream)
        dvb_stream_demand(timeline->stream, sequence);
}

static uint64_t last_step(dvb_timeline *timeline)
{
    devbuf_queue *queue = owner_of(timeline);
    pthread_mutex_lock(&queue->lock);
    const uint64_t sequence = timeline->last;
    pthread_mutex_unlock(&queue->lock);
    return sequence;
}

static uint64_t reserve(dvb_timeline *timeline)
{
    devbuf_queue *queue = owner_of(timeline);
    pthread_mutex_lock(&queue->lock);
    const uint64_t sequence = timeline->last + 1;
    timeline->reserved = sequence;
    pthread_mutex_unlock(&queue->lock);
    return sequence;
}

static devbuf_status flush_open_queue(devbuf_queue *queue, uint64_t sequence)
{
    if (queue->starter.stream) {
        /* On a lost device the step goes in all the same, so that it retires. */
        const devbuf_status status = dvb_stream_check(queue->starter.stream);
        if (status != DEVBUF_OK && dvb_device_is_usable(queue->starter.device))
            return status;
    }
    if (sequence <= queue->timeline.last)
        return DEVBUF_OK;
    dvb_step *step = dvb_step_create(DVB_STEP_FLUSH, 0);
    return step ? dvb_queue_push(queue, step, NULL, 0, NULL) : DEVBUF_ERR_NO_MEMORY;
}

static devbuf_status flush(dvb_timeline *timeline, uint64_t sequence)
{
    devbuf_queue *queue = owner_of(timeline);
    demand(timeline, sequence);
    if (sequence <= (timeline->is_shared ? dvb_stream_recorded(timeline->stream)->value : timeline->last))
        return DEVBUF_OK;

    pthread_mutex_lock(&queue->lock);
    const bool is_open = !queue->is_closing; /* Closing retires every number. */
    queue->flushers += is_open;
    pthread_mutex_unlock(&queue->lock);
    if (!is_open)
        return DEVBUF_OK;
    const devbuf_status status = flush_open_queue(queue, sequence);
    pthread_mutex_lock(&queue->lock);
    queue->flushers--;
    pthread_cond_signal(&queue->flusher_left);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

/* Unlocks meanwhile. True if the step waits for another queue, which has by now got all the signals that it needs. */
static bool leader_is_unblocked(devbuf_queue *queue, const dvb_step *step, unsigned depth)
{
    const uint64_t awaited = step->request.value;
    dvb_timeline *leader = step->request.condition->timeline;
    if (!leader || depth == 0 || awaited > leader->last)
        return false;
    dvb_timeline_retain(leader);
    pthread_mutex_unlock(&queue->lock);
    const bool is_unblocked = leader->ops->first_external_wait(leader, depth - 1) > awaited;
    dvb_timeline_release(leader);
    pthread_mutex_lock(&queue->lock);
    return is_unblocked;
}

static uint64_t first_external_wait(dvb_timeline *timeline, unsigned depth)
{
    devbuf_queue *queue = owner_of(timeline);
    uint64_t found = UINT64_MAX, unblocked = 0;
    pthread_mutex_lock(&queue->lock);
    for (dvb_step *step;
         found == UINT64_MAX && (step = DVB_ITEM(queue->external_waits.first, dvb_step, external_link));) {
        const uint64_t sequence = step->entry.sequence;
        if (sequence == unblocked || dvb_request_is_over_after_refresh(step->request))
            forget_external_wait(queue, step);
        else if (leader_is_unblocked(queue, step, depth))
            unblocked = sequence;
        else
            found = sequence;
    }
    pthread_mutex_unlock(&queue->lock);
    return found;
}

static void drain(dvb_timeline *timeline)
{
    if (timeline->stream)
        dvb_stream_drain(timeline->stream);
}

static const dvb_timeline_ops timeline_ops = {.demand = demand,
                                              .last_step = last_step,
                                              .reserve = reserve,
                                              .flush = flush,
                                              .first_external_wait = first_external_wait,
                                              .drain = drain};

dvb_timeline *dvb_queue_timeline(devbuf_queue *queue)
{
    return &queue->timeline;
}

/* ---- Life ---- */

static void free_queue(devbuf_condition *progress)
{
    devbuf_queue *queue = owner_of(progress->timeline);
    dvb_timeline_deinit(&queue->timeline);
    dvb_track_free(queue->track);
    dvb_stream_free(queue->starter.stream);
    dvb_condition_deinit(&queue->starter.failure);
    pthread_cond_destroy(&queue->flusher_left);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

/* Makes a queue on a new stream or, if `native` is not NULL, on the stream that it points to. */
static devbuf_status make_queue(devbuf_device *device, const devbuf_queue_options *options, void *const *native,
                                devbuf_queue **out)
{
    devbuf_status status = dvb_device_check(device);
    if (status != DEVBUF_OK)
        return status;
    devbuf_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return dvb_fail_memory("a queue");
    *queue = (devbuf_queue){
        .starter = {.device = devbuf_device_retain(device), .timeline = &queue->timeline, .cancel_from = UINT64_MAX},
        .refs = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .flusher_left = PTHREAD_COND_INITIALIZER};
    dvb_timeline_init(&queue->timeline, &timeline_ops, free_queue);
    queue->timeline.env = device->env;
    dvb_condition_init(&queue->starter.failure);

    const dvb_stream_owner owner = {.device = device,
                                    .failure = &queue->starter.failure,
                                    .user = queue,
                                    .retire = retire_entry,
                                    .discard = discard_entry};
    dvb_stream **stream = &queue->starter.stream;
    status = native ? dvb_stream_adopt(&owner, *native, stream) : dvb_stream_create(&owner, options->priority, stream);
    queue->timeline.stream = *stream;
    if (status == DEVBUF_OK && device->workers->profile) {
        if (*stream)
            dvb_stream_measure_times(*stream);
        queue->track = dvb_track_create(device, &queue->timeline, options->name);
        status = queue->track ? DEVBUF_OK : dvb_fail_memory("a queue");
    }
    if (status == DEVBUF_OK && native && (status = dvb_stream_start_poller(*stream)) == DEVBUF_OK)
        dvb_queue_share_stream(queue);
    if (status == DEVBUF_OK) {
        *out = queue;
        return DEVBUF_OK;
    }
    dvb_error cause = {0};
    dvb_error_keep(&cause, status);
    close_queue(queue);
    return dvb_error_raise(&cause);
}

devbuf_status devbuf_queue_create(devbuf_device *device, const devbuf_queue_options *options, devbuf_queue **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    devbuf_queue_options known;
    const devbuf_status status = dvb_struct_import(&known, sizeof known, options, "devbuf_queue_options");
    return status == DEVBUF_OK ? make_queue(device, &known, NULL, out) : status;
}

devbuf_status devbuf_queue_adopt(devbuf_device *device, void *native_stream, devbuf_queue **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    return make_queue(device, &(devbuf_queue_options){0}, &native_stream, out);
}

devbuf_queue *devbuf_queue_retain(devbuf_queue *queue)
{
    if (queue)
        dvb_refs_add(&queue->refs);
    return queue;
}

devbuf_device *devbuf_queue_device(const devbuf_queue *queue)
{
    return queue ? queue->starter.device : NULL;
}

static uint64_t first_unmet_wait(const devbuf_queue *queue)
{
    DVB_LIST_FOR_EACH(step, &queue->held, dvb_step, link)
        if (step->kind == DVB_STEP_AFTER && !dvb_request_is_over_after_refresh(step->request))
            return step->entry.sequence;
    return UINT64_MAX;
}

void devbuf_queue_release(devbuf_queue *queue)
{
    if (!queue || dvb_device_is_inherited(queue->starter.device) || !dvb_refs_drop(&queue->refs))
        return;
    const bool is_on_worker = dvb_thread_is_current(&queue->worker);
    pthread_mutex_lock(&queue->lock);
    while (queue->flushers)
        pthread_cond_wait(&queue->flusher_left, &queue->lock);
    queue->starter.cancel_from = first_unmet_wait(queue);
    queue->is_closing = true;
    queue->worker_closes = is_on_worker;
    pthread_mutex_unlock(&queue->lock);
    if (is_on_worker)
        return;
    dvb_unpark(&queue->starter.parker);
    dvb_thread_join(&queue->worker);
    close_queue(queue);
}

/* ---- Invariants ---- */

static const char *check_steps(const devbuf_queue *queue)
{
    const dvb_timeline *timeline = &queue->timeline;
    const uint64_t retired = timeline->retired.value, last = timeline->last;
    DVB_REQUIRE(timeline->progress.value <= retired && retired <= last && timeline->reserved <= last + 1);
    DVB_REQUIRE(queue->progress_has_stopped ? dvb_queue_has_failed(queue) : timeline->progress.value == retired);
    DVB_REQUIRE(queue->starter.stream || queue->is_starting || queue->held.first || retired == last);
    DVB_REQUIRE(!queue->held.first || queue->is_starting || queue->worker.started);

    uint64_t sequence = queue->held.first ? first_held(queue)->entry.sequence : last + 1;
    DVB_REQUIRE(sequence > retired);
    const dvb_link *external_wait = queue->external_waits.first;
    size_t external_waits = 0;
    DVB_LIST_FOR_EACH(step, &queue->held, dvb_step, link) {
        DVB_REQUIRE(step->entry.sequence == sequence);
        sequence++;
        if (step->is_external_wait) {
            DVB_REQUIRE(step->kind == DVB_STEP_AFTER && external_wait == &step->external_link);
            external_wait = external_wait->next;
            external_waits++;
        }
    }
    DVB_REQUIRE(sequence == last + 1 && !external_wait && external_waits == timeline->external_waits);
    return NULL;
}

const char *dvb_queue_violation(devbuf_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const char *violation = check_steps(queue);
    pthread_mutex_unlock(&queue->lock);
    return violation || !queue->starter.stream ? violation : dvb_stream_violation(queue->starter.stream);
}
