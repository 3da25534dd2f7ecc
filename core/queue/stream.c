#include "queue/stream.h"

#include "base/assert.h"
#include "condition/request.h"
#include "queue/poll_timer.h"
#include "transfer/operation.h"

#include <stdlib.h>

/* How long the poller leaves it to a thread that is still enqueueing to record the next event. */
static const uint64_t FENCE_GRACE = 20 * DVB_MICROSECOND;

enum {
    DEFAULT_MAX_BATCH = 64,
    EVENTS_TO_ALIGN_CLOCKS = 16,
    MAX_FOLLOW_SEARCH = 16,  /* entries from each end; for one deeper inside, the follower waits on the host */
    MAX_RECORD_RETRIES = 100 /* a backend that always declines to record must not hang its queue */
};

struct dvb_stream {
    dvb_stream_owner owner;
    dvb_backend *backend;
    void *handle;
    devbuf_condition recorded;
    _Atomic bool is_shared;
    _Atomic uint64_t demanded;
    _Atomic bool event_is_due;     /* the poller has no event to watch, and wants one */
    _Atomic uint64_t retired_load; /* the `load` of the entry that retired last */
    dvb_thread poller;
    dvb_parker poller_parker, submitter_parker;

    /* For a profile, the host must see promptly when events finish: until the driver's clock is aligned with its own,
     * or for good if the driver gives no times. Once the poller runs, only it uses these. */
    bool has_timestamps;
    unsigned events_to_watch;
    uint64_t probe_start; /* of a long step's work, if probes have covered its first part */

    pthread_mutex_t submit_lock; /* guards the fields below, and the backend's calls that put work on the stream */
    uint64_t load;               /* operations and events so far */
    bool has_uncovered_work;     /* something was submitted after the last event */
    dvb_stream_entry probe;      /* carries an event that belongs to no step */

    pthread_mutex_t lock; /* guards the fields below; it comes after submit_lock */
    dvb_list in_flight;
    dvb_stream_entry
        *unfenced; /* the newest entry, if it has no event yet; not in the list. Changed under both locks */
    uint64_t last_added, last_retired;
    bool submitter_is_waiting, poller_is_idle, poller_must_stop;
};

static dvb_stream_entry *entry_at(dvb_link *link)
{
    return DVB_ITEM(link, dvb_stream_entry, link);
}

static bool has_failed(const dvb_stream *stream)
{
    return stream->owner.failure->failure != DEVBUF_OK;
}

/* Makes this thread's last error the queue's, unless that has one. */
static dvb_stream_result fail(dvb_stream *stream, devbuf_status status)
{
    dvb_condition_fail(stream->owner.failure, status, devbuf_last_error());
    return DVB_STREAM_FAILED;
}

/* ---- Sharing with the runtime ---- */

bool dvb_stream_has_native(const dvb_stream *stream)
{
    return stream->backend->streams.native;
}

void dvb_stream_share(dvb_stream *stream)
{
    stream->is_shared = true;
}

void *dvb_stream_native(dvb_stream *stream)
{
    void *native = NULL;
    if (dvb_stream_has_native(stream))
        DVB_DO(stream->backend, native = stream->backend->streams.native(stream->handle));
    return native;
}

static bool can_refuse_work(const dvb_stream *stream)
{
    return stream->is_shared && stream->backend->streams.check;
}

static devbuf_status ask_backend(dvb_stream *stream)
{
    const devbuf_status status = DVB_CALL(stream->backend, stream->backend->streams.check(stream->handle));
    return status == DEVBUF_OK ? DEVBUF_OK : dvb_device_fail(stream->owner.device, status, "the stream takes no work");
}

devbuf_status dvb_stream_check(dvb_stream *stream)
{
    if (!can_refuse_work(stream) || !dvb_backend_try_enter(stream->backend))
        return DEVBUF_OK;
    return dvb_backend_leave(stream->backend, ask_backend(stream));
}

void dvb_stream_await_accepting(dvb_stream *stream)
{
    while (can_refuse_work(stream) && ask_backend(stream) != DEVBUF_OK && dvb_device_is_usable(stream->owner.device))
        dvb_sleep(DVB_MILLISECOND);
}

/* ---- Events and entries ---- */

/* Gives the entry an event for all that is on the stream, or marks it as failed. False if it would block. */
static bool record(dvb_stream *stream, dvb_stream_entry *entry, bool may_block)
{
    DVB_ASSERT_LOCKED(&stream->submit_lock);
    devbuf_status status = DEVBUF_OK;
    for (int retries = 0;; retries++) {
        status = DVB_CALL(stream->backend, stream->backend->streams.record(stream->handle, &entry->event));
        if (status != DEVBUF_ERR_UNSUPPORTED || !can_refuse_work(stream) || retries == MAX_RECORD_RETRIES)
            break;
        entry->event = NULL;
        if (!may_block)
            return false;
        dvb_stream_await_accepting(stream);
    }
    if (status != DEVBUF_OK) {
        entry->event = NULL;
        entry->has_failed = true;
        fail(stream, dvb_device_fail(stream->owner.device, status, "cannot record an event"));
    }
    stream->load++;
    stream->has_uncovered_work = false;
    stream->event_is_due = false;
    return true;
}

static void wake_idle_poller(dvb_stream *stream)
{
    DVB_ASSERT_LOCKED(&stream->lock);
    if (stream->poller_is_idle)
        dvb_unpark(&stream->poller_parker);
    stream->poller_is_idle = false;
}

static void note_recorded(dvb_stream *stream, uint64_t sequence)
{
    if (!has_failed(stream))
        dvb_condition_advance(&stream->recorded, sequence);
}

static void put_in_flight(dvb_stream *stream, dvb_stream_entry *entry)
{
    DVB_ASSERT_LOCKED(&stream->lock);
    entry->load = stream->load;
    entry->is_unfenced = false;
    dvb_list_append(&stream->in_flight, &entry->link);
    note_recorded(stream, entry->sequence);
    wake_idle_poller(stream);
}

void dvb_stream_fence(dvb_stream *stream)
{
    dvb_stream_entry *entry = stream->unfenced;
    if (!entry)
        return;
    record(stream, entry, true); /* The runtime never has a stream with an unfenced entry, so this does not wait. */
    pthread_mutex_lock(&stream->lock);
    stream->unfenced = NULL;
    put_in_flight(stream, entry);
    pthread_mutex_unlock(&stream->lock);
}

bool dvb_stream_needs_event(const dvb_stream *stream)
{
    return stream->has_uncovered_work || stream->is_shared;
}

bool dvb_stream_seal(dvb_stream *stream, dvb_stream_entry *entry, bool may_share_event, bool may_block)
{
    if (entry->has_failed)
        dvb_stream_fence(stream); /* The work before it may yet succeed. */
    entry->covers_unfenced = dvb_stream_needs_event(stream);
    entry->is_unfenced = entry->covers_unfenced && may_share_event && !entry->has_failed && !stream->is_shared &&
                         !stream->event_is_due && stream->demanded <= stream->recorded.value;
    return !entry->covers_unfenced || entry->is_unfenced || record(stream, entry, may_block);
}

bool dvb_stream_add(dvb_stream *stream, dvb_stream_entry *entry)
{
    DVB_ASSERT_LOCKED(&stream->submit_lock);
    DVB_ASSERT(entry->sequence == stream->last_added + 1 && (entry->covers_unfenced || !stream->unfenced));
    dvb_stream_entry *replaced = stream->unfenced;
    pthread_mutex_lock(&stream->lock);
    const bool is_pending = entry->covers_unfenced || stream->in_flight.first;
    stream->last_added = entry->sequence;
    stream->unfenced = entry->is_unfenced ? entry : NULL;
    if (entry->is_unfenced) {
        wake_idle_poller(stream);
    } else if (is_pending) {
        put_in_flight(stream, entry);
    } else {
        stream->last_retired = entry->sequence;
        note_recorded(stream, entry->sequence);
    }
    pthread_mutex_unlock(&stream->lock);
    if (replaced)
        stream->owner.discard(replaced);
    return is_pending;
}

/* ---- Waiting for the device ---- */

/* Covers what the current step has submitted so far, and the runtime's work. The probe must not be in flight. */
static void add_probe(dvb_stream *stream)
{
    stream->probe = (dvb_stream_entry){.sequence = stream->last_added};
    record(stream, &stream->probe, true);
    pthread_mutex_lock(&stream->lock);
    put_in_flight(stream, &stream->probe);
    pthread_mutex_unlock(&stream->lock);
}

/* Waits until an entry retires. False if none is in flight. */
static bool await_retirement(dvb_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    const bool has_entries = stream->submitter_is_waiting = stream->in_flight.first;
    pthread_mutex_unlock(&stream->lock);
    if (has_entries) {
        dvb_unpark(&stream->poller_parker);
        dvb_park(&stream->submitter_parker, DEVBUF_FOREVER);
    }
    return has_entries;
}

dvb_stream_result dvb_stream_drain(dvb_stream *stream)
{
    dvb_stream_fence(stream);
    if (dvb_stream_needs_event(stream))
        add_probe(stream);
    while (await_retirement(stream))
        continue;
    return has_failed(stream) ? DVB_STREAM_FAILED : DVB_STREAM_STARTED;
}

dvb_stream_result dvb_stream_make_room(dvb_stream *stream, size_t operations, bool may_block)
{
    const uint64_t depth = stream->owner.device->info.stream_depth, events = 2;
    for (uint64_t load; depth && (load = stream->load - stream->retired_load) && load + operations + events > depth;) {
        if (!may_block)
            return DVB_STREAM_WOULD_BLOCK;
        dvb_stream_fence(stream);
        if (!await_retirement(stream) || has_failed(stream))
            return dvb_stream_drain(stream); /* The current step has filled the stream by itself. */
    }
    return DVB_STREAM_STARTED;
}

/* ---- Submitting ---- */

bool dvb_stream_acquire(dvb_stream *stream, bool may_block)
{
    return (may_block ? pthread_mutex_lock(&stream->submit_lock) : pthread_mutex_trylock(&stream->submit_lock)) == 0;
}

void dvb_stream_release(dvb_stream *stream)
{
    pthread_mutex_unlock(&stream->submit_lock);
}

static devbuf_status call_submit(dvb_stream *stream, const devbuf_op *const *ops, size_t batch_size, bool may_block)
{
    const devbuf_stream_ops *table = &stream->backend->streams;
    return DVB_CALL(stream->backend, batch_size ? table->submit_batch(stream->handle, ops, batch_size, may_block)
                                                : table->submit(stream->handle, ops[0], may_block));
}

/* `batch_size` is 0 for a single operation. With FAILED, the caller reports `*status`, unless that is OK. */
static dvb_stream_result submit(dvb_stream *stream, const devbuf_op *const *ops, size_t batch_size, bool may_block,
                                devbuf_status *status)
{
    DVB_ASSERT_LOCKED(&stream->submit_lock);
    const size_t load = batch_size && !stream->backend->streams.max_batch ? batch_size : 1;
    const dvb_stream_result room = dvb_stream_make_room(stream, load, may_block);
    *status = DEVBUF_OK;
    if (room != DVB_STREAM_STARTED)
        return room;
    *status = call_submit(stream, ops, batch_size, false);
    if (*status == DEVBUF_ERR_TIMEOUT) {
        if (!may_block)
            return DVB_STREAM_WOULD_BLOCK;
        dvb_stream_fence(stream);
        *status = call_submit(stream, ops, batch_size, true);
    }
    if (*status != DEVBUF_OK)
        return *status == DEVBUF_ERR_UNSUPPORTED ? DVB_STREAM_DECLINED : DVB_STREAM_FAILED;
    stream->load += load;
    stream->has_uncovered_work = true;
    return DVB_STREAM_STARTED;
}

dvb_stream_result dvb_stream_submit(dvb_stream *stream, const dvb_transfer *transfer, const dvb_route *route,
                                    bool may_block)
{
    const devbuf_op op = dvb_operation_describe(transfer, route), *list = &op;
    devbuf_status status = DEVBUF_OK;
    const dvb_stream_result result = submit(stream, &list, 0, may_block, &status);
    if (result == DVB_STREAM_STARTED)
        dvb_operation_end(transfer, route, DEVBUF_OK);
    else if (result == DVB_STREAM_FAILED && status != DEVBUF_OK)
        fail(stream, dvb_operation_end(transfer, route, status));
    return result;
}

size_t dvb_stream_max_batch(const dvb_stream *stream)
{
    const devbuf_stream_ops *table = &stream->backend->streams;
    const uint64_t depth = stream->owner.device->info.stream_depth;
    if (!table->submit_batch)
        return 0;
    return table->max_batch ? table->max_batch : depth ? dvb_min(depth / 2, DEFAULT_MAX_BATCH) : DEFAULT_MAX_BATCH;
}

dvb_stream_result dvb_stream_submit_batch(dvb_stream *stream, const dvb_transfer *transfers, const dvb_route *routes,
                                          size_t count, bool may_block)
{
    devbuf_op *ops = count ? malloc(count * (sizeof(devbuf_op) + sizeof(devbuf_op *))) : NULL;
    if (!ops)
        return DVB_STREAM_DECLINED;
    const devbuf_op **list = (const devbuf_op **)(ops + count);
    for (size_t i = 0; i < count; i++) {
        ops[i] = dvb_operation_describe(&transfers[i], &routes[i]);
        list[i] = &ops[i];
    }
    devbuf_status status = DEVBUF_OK;
    const dvb_stream_result result = submit(stream, list, count, may_block, &status);
    free(ops);
    for (size_t i = 0; i < count && result == DVB_STREAM_STARTED; i++)
        dvb_operation_end(&transfers[i], &routes[i], DEVBUF_OK);
    if (result == DVB_STREAM_FAILED && status != DEVBUF_OK)
        fail(stream, dvb_device_fail(stream->owner.device, status, "cannot start a batch of %zu copies", count));
    return result;
}

bool dvb_stream_can_follow(const dvb_stream *stream, const dvb_stream *leader)
{
    return leader && leader != stream && leader->backend == stream->backend && stream->backend->streams.follow &&
           dvb_backend_is_thread_safe(stream->backend);
}

/* The event that covers a recorded step, or NULL. The newest steps and the oldest are the ones that others follow. */
static void *find_event(const dvb_stream *stream, uint64_t sequence)
{
    dvb_link *older = stream->in_flight.first, *newer = stream->in_flight.last, *found = NULL;
    for (int i = 0; i < MAX_FOLLOW_SEARCH && older && newer && !found; i++) {
        if (entry_at(older)->sequence >= sequence)
            found = older;
        else if (newer->previous && entry_at(newer->previous)->sequence < sequence)
            found = newer;
        older = older->next;
        newer = newer->previous;
    }
    /* An entry without an event has no work of its own, so the event before it covers it. */
    for (int i = 0; i < MAX_FOLLOW_SEARCH && found && !entry_at(found)->event; i++)
        found = found->previous;
    return found ? entry_at(found)->event : NULL;
}

dvb_stream_result dvb_stream_follow(dvb_stream *stream, dvb_stream *leader, uint64_t sequence)
{
    devbuf_status status = DEVBUF_ERR_UNSUPPORTED;
    dvb_stream_fence(stream);
    pthread_mutex_lock(&leader->lock); /* It keeps the leader's poller from releasing the event. */
    void *event = has_failed(leader) ? NULL : find_event(leader, sequence);
    if (event)
        status = DVB_CALL(stream->backend, stream->backend->streams.follow(stream->handle, event));
    pthread_mutex_unlock(&leader->lock);
    if (status == DEVBUF_ERR_UNSUPPORTED)
        return DVB_STREAM_DECLINED;
    if (status != DEVBUF_OK)
        return fail(stream, dvb_device_fail(stream->owner.device, status, "cannot follow another queue"));
    stream->has_uncovered_work = true;
    return DVB_STREAM_STARTED;
}

/* ---- The poller ---- */

void dvb_stream_demand(dvb_stream *stream, uint64_t sequence)
{
    if (dvb_atomic_raise(&stream->demanded, sequence))
        dvb_unpark(&stream->poller_parker);
}

devbuf_condition *dvb_stream_recorded(dvb_stream *stream)
{
    return &stream->recorded;
}

void dvb_stream_measure_times(dvb_stream *stream)
{
    const devbuf_stream_ops *table = &stream->backend->streams;
    if (table->enable_timestamps && table->timestamps)
        DVB_DO(stream->backend, stream->has_timestamps = table->enable_timestamps(stream->handle));
    stream->events_to_watch = EVENTS_TO_ALIGN_CLOCKS;
}

static void read_timestamps(dvb_stream *stream, dvb_stream_entry *entry)
{
    uint64_t start = 0, end = 0;
    DVB_DO(stream->backend, stream->backend->streams.timestamps(entry->event, &start, &end));
    start = stream->probe_start ? stream->probe_start : start;
    stream->probe_start = entry == &stream->probe && !stream->is_shared ? start : 0;
    entry->driver_start = start <= end ? start : 0;
    entry->driver_end = end;
    stream->events_to_watch -= end && stream->events_to_watch;
}

/* True once the entry's work has stopped. */
static bool poll_entry(dvb_stream *stream, dvb_stream_entry *entry, uint64_t patience_ns)
{
    dvb_backend *backend = stream->backend;
    if (!dvb_backend_is_thread_safe(backend))
        patience_ns = 0; /* It would hold the backend's lock for that long. */
    devbuf_status status =
        entry->event ? DVB_CALL(backend, backend->streams.poll(entry->event, patience_ns)) : DEVBUF_OK;
    if (status == DEVBUF_OK)
        status = dvb_request_wait_unprofiled(entry->followed, DVB_MILLISECOND);
    else if (status != DEVBUF_ERR_TIMEOUT)
        status = dvb_device_fail(stream->owner.device, status, "queued work failed");
    if (status != DEVBUF_OK && status != DEVBUF_ERR_TIMEOUT) {
        entry->has_failed = true;
        fail(stream, status);
    }
    if (stream->has_timestamps && status == DEVBUF_OK && entry->event)
        read_timestamps(stream, entry);
    return status != DEVBUF_ERR_TIMEOUT;
}

static void retire(dvb_stream *stream, dvb_stream_entry *entry)
{
    /* The submitter may reuse the probe as soon as it has left the list. */
    const bool is_step = entry != &stream->probe;
    void *event = entry->event;
    pthread_mutex_lock(&stream->lock);
    dvb_list_remove(&stream->in_flight, &entry->link);
    stream->last_retired = entry->sequence;
    stream->retired_load = entry->load;
    if (is_step)
        stream->owner.retire(stream->owner.user, entry);
    if (stream->submitter_is_waiting)
        dvb_unpark(&stream->submitter_parker);
    stream->submitter_is_waiting = false;
    pthread_mutex_unlock(&stream->lock);
    if (event)
        DVB_DO(stream->backend, stream->backend->streams.release_event(event));
    if (is_step)
        stream->owner.discard(entry);
}

/* Records an event for the unfenced entry once there is no other to watch, or somebody asks for it. Unlocks meanwhile.
 */
static void fence_if_due(dvb_stream *stream)
{
    DVB_ASSERT_LOCKED(&stream->lock);
    /* A caller that is still enqueueing sees event_is_due and records the event itself. If the poller took the stream
     * away from that caller, the caller's next steps would have to go through the worker. */
    if (stream->unfenced && !stream->in_flight.first && stream->demanded <= stream->recorded.value) {
        stream->event_is_due = true;
        pthread_mutex_unlock(&stream->lock);
        dvb_park(&stream->poller_parker, dvb_deadline(FENCE_GRACE));
        pthread_mutex_lock(&stream->lock);
    }
    if (stream->unfenced && (!stream->in_flight.first || stream->demanded > stream->recorded.value)) {
        pthread_mutex_unlock(&stream->lock);
        if (dvb_stream_acquire(stream, false)) {
            dvb_stream_fence(stream);
            dvb_stream_release(stream);
        }
        pthread_mutex_lock(&stream->lock);
    }
}

/* Drivers' own waits have no timeout, and their callbacks are not called after a failure, so this thread polls. */
static void *run_poller(void *argument)
{
    dvb_stream *stream = argument;
    dvb_poll_timer timer = {0};
    pthread_mutex_lock(&stream->lock);
    while (!stream->poller_must_stop) {
        fence_if_due(stream);
        dvb_stream_entry *entry = entry_at(stream->in_flight.first);
        const bool is_idle = stream->poller_is_idle = !entry && !stream->unfenced;
        const bool is_awaited =
            stream->submitter_is_waiting || stream->demanded > stream->last_retired || stream->events_to_watch;
        const bool must_stop = stream->poller_must_stop;
        pthread_mutex_unlock(&stream->lock);

        if (entry && poll_entry(stream, entry, dvb_poll_timer_begin(&timer, is_awaited))) {
            retire(stream, entry);
            timer = (dvb_poll_timer){0};
        } else if (!is_idle) {
            dvb_poll_timer_sleep(&timer, is_awaited, &stream->poller_parker);
        } else if (!must_stop) {
            dvb_park(&stream->poller_parker, DEVBUF_FOREVER);
        }
        pthread_mutex_lock(&stream->lock);
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

devbuf_status dvb_stream_start_poller(dvb_stream *stream)
{
    if (stream->poller.started)
        return DEVBUF_OK;
    pthread_mutex_lock(&stream->lock);
    const devbuf_status status = dvb_thread_ensure(&stream->poller, "devbuf-poller", run_poller, stream);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

/* ---- Life ---- */

static dvb_stream *allocate(const dvb_stream_owner *owner)
{
    dvb_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (dvb_stream){.owner = *owner,
                           .backend = owner->device->backend,
                           .submit_lock = PTHREAD_MUTEX_INITIALIZER,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    dvb_condition_init(&stream->recorded);
    return stream;
}

devbuf_status dvb_stream_create(const dvb_stream_owner *owner, int32_t priority, dvb_stream **out)
{
    *out = NULL;
    if (!dvb_device_can(owner->device, DEVBUF_CAN_STREAM))
        return DEVBUF_OK;
    dvb_stream *stream = allocate(owner);
    if (!stream)
        return dvb_fail_memory("a stream");
    dvb_backend *backend = stream->backend;
    const devbuf_status status = DVB_CALL(backend, backend->streams.create(owner->device, priority, &stream->handle));
    if (status == DEVBUF_OK) {
        *out = stream;
        return DEVBUF_OK;
    }
    dvb_stream_free(stream);
    return status == DEVBUF_ERR_UNSUPPORTED ? DEVBUF_OK
                                            : dvb_device_fail(owner->device, status, "cannot create a stream");
}

devbuf_status dvb_stream_adopt(const dvb_stream_owner *owner, void *native, dvb_stream **out)
{
    dvb_backend *backend = owner->device->backend;
    *out = NULL;
    if (!dvb_device_can(owner->device, DEVBUF_CAN_STREAM) || !backend->streams.adopt)
        return dvb_device_refuse(owner->device, DEVBUF_ERR_UNSUPPORTED, "%s",
                                 "the backend has no native streams to adopt");
    dvb_stream *stream = allocate(owner);
    if (!stream)
        return dvb_fail_memory("a stream");
    const devbuf_status status = DVB_CALL(backend, backend->streams.adopt(owner->device, native, &stream->handle));
    if (status == DEVBUF_OK) {
        *out = stream;
        return DEVBUF_OK;
    }
    dvb_stream_free(stream);
    return dvb_device_fail(owner->device, status, "cannot adopt the stream");
}

void dvb_stream_close(dvb_stream *stream)
{
    dvb_stream_acquire(stream, true);
    if (can_refuse_work(stream) && ask_backend(stream) == DEVBUF_ERR_UNSUPPORTED)
        stream->is_shared = false; /* A last event would become part of the runtime's graph. */
    dvb_stream_drain(stream);
    dvb_stream_release(stream);

    pthread_mutex_lock(&stream->lock);
    stream->poller_must_stop = true;
    pthread_mutex_unlock(&stream->lock);
    dvb_unpark(&stream->poller_parker);
    dvb_thread_join(&stream->poller);
    DVB_DO(stream->backend, stream->backend->streams.destroy(stream->handle));
}

void dvb_stream_free(dvb_stream *stream)
{
    if (!stream)
        return;
    dvb_condition_deinit(&stream->recorded);
    pthread_mutex_destroy(&stream->submit_lock);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

static const char *check_entries(const dvb_stream *stream)
{
    uint64_t sequence = stream->last_retired, load = stream->retired_load;
    DVB_LIST_FOR_EACH(entry, &stream->in_flight, dvb_stream_entry, link) {
        DVB_REQUIRE(entry == &stream->probe ? entry->sequence == sequence : entry->sequence > sequence);
        DVB_REQUIRE(!entry->is_unfenced && entry->load >= load);
        sequence = entry->sequence;
        load = entry->load;
    }
    DVB_REQUIRE(has_failed(stream) || stream->recorded.value == sequence);
    DVB_REQUIRE(stream->unfenced ? stream->unfenced->sequence > sequence : stream->last_added == sequence);
    DVB_REQUIRE(!stream->unfenced || stream->unfenced->sequence == stream->last_added);
    DVB_REQUIRE(!stream->poller_is_idle || (!stream->in_flight.first && !stream->unfenced));
    return NULL;
}

const char *dvb_stream_violation(dvb_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    const char *violation = check_entries(stream);
    pthread_mutex_unlock(&stream->lock);
    return violation;
}
