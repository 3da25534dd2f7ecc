#include "queue/track.h"

#include "transfer/span.h"

#include <stdlib.h>

/* In nanoseconds. Viewers attach an arrow to the slice around its end, so a slice needs an inside. */
enum { MIN_SLICE = 2 };

typedef struct dvb_step_record {
    dvb_link link;
    dvb_step_kind kind;
    uint64_t sequence;
    dvb_moment enqueued;
    uint64_t started, returned; /* around the starting of the step, by the host's clock */
    bool ends_on_stream;        /* its work went on after `returned` */
    bool has_failed;
    dvb_moment source; /* where the last of what it waited for came about */
    dvb_span span;
    char label[];
} dvb_step_record;

struct dvb_track {
    dvb_profile *profile; /* the timeline holds it */
    dvb_timeline *timeline;
    uint32_t id;
    dvb_list records;
    uint64_t last_end;
    bool has_offset;
    uint64_t clock_offset; /* the host's clock minus the driver's, modulo 2^64 */
};

typedef struct interval {
    uint64_t start, end;
} interval;

dvb_track *dvb_track_create(devbuf_device *device, dvb_timeline *timeline, const char *name)
{
    dvb_track *track = malloc(sizeof *track);
    if (!track)
        return NULL;
    timeline->profile = dvb_profile_retain(device->workers->profile);
    *track = (dvb_track){.profile = timeline->profile,
                         .timeline = timeline,
                         .id = dvb_profile_new_track(timeline->profile, name, device->info.spec)};
    return track;
}

void dvb_track_free(dvb_track *track)
{
    free(track);
}

/* ---- Holding and starting ---- */

void dvb_track_hold(dvb_track *track, dvb_step *step, const devbuf_copy *copies, size_t count)
{
    dvb_label label;
    const bool has_label = count && dvb_span_find_label(track->profile, copies->dst, copies->src, &label);
    const size_t length = has_label ? strlen(label.text) : 0;
    dvb_step_record *record = step->record = malloc(sizeof *record + length + 1);
    if (!record)
        return;
    *record = (dvb_step_record){
        .kind = step->kind, .sequence = step->entry.sequence, .enqueued = dvb_profile_now(track->profile)};
    *(char *)mempcpy(record->label, label.text, length) = '\0';
    dvb_list_append(&track->records, &record->link);
}

static void note_awaited(const dvb_track *track, dvb_step_record *record, devbuf_request awaited)
{
    const dvb_moment source = dvb_request_find_source(track->profile, awaited);
    if (source.time > record->source.time)
        record->source = source;
}

bool dvb_track_start(dvb_track *track, dvb_starter *starter, dvb_step *step, bool may_block)
{
    dvb_step_record *record = step->record;
    /* A step that was only handed to the worker has not started yet. */
    if (!step->has_run && !step->transfers_started)
        record->started = dvb_now();
    dvb_span *outer = dvb_span_swap(&record->span);
    const bool has_started = dvb_step_start(starter, step, may_block);
    dvb_span_swap(outer);
    if (!has_started)
        return false;

    record->returned = dvb_now();
    record->has_failed = step->entry.has_failed;
    if (step->kind == DVB_STEP_TRANSFER) {
        dvb_span_describe(&record->span, step->transfers, step->transfer_count);
        record->ends_on_stream = record->span.stream_bytes;
    } else {
        record->ends_on_stream =
            step->entry.followed.condition || (track->timeline->is_shared && step->kind != DVB_STEP_HOST_CALL);
    }
    for (size_t i = 0; i < step->wait_count; i++)
        note_awaited(track, record, dvb_timepoint_request(step->waits[i]));
    return true;
}

/* ---- Times ---- */

/* Drivers have clocks of their own. Work cannot have ended after the host saw it end, nor have begun before it was
 * submitted, so the offset between the clocks is narrowed to fit both. That follows a drift too. The first
 * guess is the earliest time that fits, unless the runtime's work may have come first and taken any time. */
static interval to_host_clock(dvb_track *track, const dvb_stream_entry *entry, const dvb_step_record *first,
                              uint64_t now)
{
    const uint64_t end = entry->driver_end, length = entry->driver_start ? end - entry->driver_start : 0;
    const uint64_t ready = dvb_max(first->started, first->source.time);
    const uint64_t earliest = ready + (first->kind == DVB_STEP_AFTER ? 0 : length);
    const uint64_t first_guess = track->timeline->is_shared ? now : earliest;
    const uint64_t estimate = track->has_offset ? end + track->clock_offset : first_guess;
    const uint64_t host_end = dvb_min(dvb_max(estimate, earliest), now);
    track->clock_offset = host_end - end;
    track->has_offset = true;
    return (interval){.start = entry->driver_start ? host_end - dvb_min(length, host_end) : 0, .end = host_end};
}

/* The steps that one event covers. */
typedef struct step_group {
    size_t count;
    bool has_driver_start, has_driver_end;
    interval time;
} step_group;

static step_group find_group(dvb_track *track, const dvb_stream_entry *entry)
{
    step_group group = {0};
    const dvb_step_record *first = NULL;
    DVB_LIST_FOR_EACH(record, &track->records, dvb_step_record, link) {
        if (record->sequence > entry->sequence)
            break;
        group.count += record->ends_on_stream;
        first = first || !record->ends_on_stream ? first : record;
    }
    if (!first)
        return group;
    group.time = (interval){.start = dvb_max(first->started, track->last_end), .end = dvb_now()};
    if (entry->driver_end) {
        const interval measured = to_host_clock(track, entry, first, group.time.end);
        /* The driver knows neither when the runtime's kernels began, nor the host's part of a mixed batch. */
        group.has_driver_start =
            measured.start && first->kind == DVB_STEP_TRANSFER && first->span.stream_bytes == first->span.bytes;
        group.has_driver_end = true;
        group.time.start = group.has_driver_start ? measured.start : group.time.start;
        group.time.end = measured.end;
    }
    group.time.end = dvb_max(group.time.end, group.time.start);
    return group;
}

/* A queue runs one step at a time, and none before what it waits for. */
static interval place_slice(const dvb_track *track, const dvb_step_record *record, interval time, bool keeps_length)
{
    const uint64_t source_end = record->source.time + 1;
    const bool is_wait = record->kind == DVB_STEP_AFTER;
    const uint64_t earliest = dvb_max(dvb_max(track->last_end + 1, record->started), is_wait ? 0 : source_end);
    const uint64_t start = dvb_max(time.start, earliest);
    const uint64_t end = keeps_length ? dvb_min(start + (time.end - time.start), dvb_now()) : time.end;
    return (interval){.start = start, .end = dvb_max(end, dvb_max(start, source_end) + MIN_SLICE)};
}

/* ---- Retiring ---- */

static const char *name_of(const dvb_step_record *record)
{
    static const char *const names[] = {
        [DVB_STEP_MARK] = "mark",     [DVB_STEP_FLUSH] = "mark", [DVB_STEP_AFTER] = "wait",
        [DVB_STEP_SIGNAL] = "signal", [DVB_STEP_CALL] = "call",  [DVB_STEP_HOST_CALL] = "host call"};
    return record->kind == DVB_STEP_TRANSFER ? record->span.name : names[record->kind];
}

static const char *category_of(const dvb_step_record *record)
{
    switch (record->kind) {
    case DVB_STEP_TRANSFER:
        return "transfer";
    case DVB_STEP_AFTER:
        return "wait";
    case DVB_STEP_CALL:
    case DVB_STEP_HOST_CALL:
        return "call";
    default:
        return record->ends_on_stream ? "runtime" : "sync";
    }
}

static void add_slice(dvb_track *track, const dvb_step_record *record, interval time, const step_group *group)
{
    dvb_profile *profile = track->profile;
    dvb_event event;
    dvb_profile_slice(profile, &event, category_of(record), name_of(record),
                      (dvb_moment){.track = track->id, .time = time.start}, time.end);
    if (record->kind == DVB_STEP_TRANSFER)
        dvb_span_add_args(&record->span, &event);
    dvb_event_add_text(&event, "label", record->label);
    dvb_event_add_number(&event, "step", record->sequence);
    dvb_event_add_number(&event, "thread", record->enqueued.track);
    dvb_event_add_time(&event, "held_us", time.start - record->enqueued.time);
    dvb_event_add_word(&event, "clock", record->ends_on_stream && group->has_driver_end ? "driver" : "host");
    if (record->ends_on_stream && group->count > 1)
        dvb_event_add_number(&event, "timed_together", group->count);
    if (record->has_failed)
        dvb_event_add_number(&event, "failed", 1);
    dvb_profile_add(profile, &event);

    const dvb_moment last = {.track = track->id, .time = time.end - 1};
    const dvb_moment first = {.track = track->id, .time = time.start + 1};
    dvb_profile_arrow(profile, record->source, record->kind == DVB_STEP_AFTER ? last : first);
    dvb_profile_note_source(profile, dvb_condition_profile_id(&track->timeline->progress), record->sequence, last);
    track->last_end = time.end;
}

void dvb_track_retire(dvb_track *track, const dvb_step *step)
{
    if (step->record) {
        step->record->has_failed |= step->entry.has_failed;
        if (step->kind == DVB_STEP_AFTER)
            note_awaited(track, step->record, step->request);
    }
    const step_group group = find_group(track, &step->entry);
    const uint64_t share = (group.time.end - group.time.start) / dvb_max(group.count, 1);
    uint64_t next_start = group.time.start;
    for (dvb_step_record *record; (record = DVB_ITEM(track->records.first, dvb_step_record, link)) &&
                                  record->sequence <= step->entry.sequence;) {
        interval time = {.start = record->started, .end = record->returned};
        if (record->ends_on_stream) {
            time = (interval){.start = next_start, .end = next_start + share};
            next_start = time.end;
        }
        const bool keeps_length = record->ends_on_stream && group.has_driver_start && group.count == 1;
        add_slice(track, record, place_slice(track, record, time, keeps_length), &group);
        dvb_list_pop(&track->records);
        free(record);
    }
    devbuf_condition *signalled = step->kind == DVB_STEP_SIGNAL ? step->request.condition : NULL;
    if (signalled && step->request.value)
        dvb_profile_note_source(track->profile, dvb_condition_profile_id(signalled),
                                signalled->value + step->request.value,
                                (dvb_moment){.track = track->id, .time = track->last_end - 1});
}
