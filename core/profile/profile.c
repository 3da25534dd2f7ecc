#include "profile/profile.h"

#include "base/refs.h"
#include "base/spinlock.h"
#include "support/clock.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SOURCES = 8192,
    RECENT_PROFILES = 4,
    FIRST_QUEUE_TRACK = 10000000 /* above the id of any Linux thread */
};

typedef struct arrow_source {
    uint64_t id, value;
    dvb_moment moment;
} arrow_source;

struct dvb_profile {
    dvb_writer *writer;
    uint32_t process;
    uint64_t start_time; /* with the address, it tells this profile from all earlier ones */
    dvb_refs refs;
    _Atomic uint64_t arrow_count;
    _Atomic uint32_t queue_count, pool_count;
    dvb_labels labels;

    dvb_spinlock sources_lock;
    arrow_source sources[SOURCES]; /* a new one takes the place of any that has the same index */
};

/* ---- Events ---- */

void dvb_profile_add(dvb_profile *profile, dvb_event *event)
{
    dvb_writer_add(profile->writer, event);
}

void dvb_profile_slice(dvb_profile *profile, dvb_event *event, const char *category, const char *name, dvb_moment start,
                       uint64_t end)
{
    dvb_event_begin(event, 'X', category, name, profile->process, start);
    dvb_event_add_time(event, "dur", end - start.time);
    dvb_event_begin_args(event);
}

void dvb_profile_instant(dvb_profile *profile, dvb_event *event, const char *category, const char *name, dvb_moment at)
{
    dvb_event_begin(event, 'i', category, name, profile->process, at);
    dvb_event_put(event, ",\"s\":\"t\""); /* It belongs to its track, and not to the whole process. */
    dvb_event_begin_args(event);
}

void dvb_profile_counter(dvb_profile *profile, dvb_event *event, const char *name, dvb_moment at)
{
    dvb_event_begin(event, 'C', "memory", name, profile->process, at);
    dvb_event_begin_args(event);
}

/* ---- Tracks ---- */

static void add_name(dvb_profile *profile, const char *kind, uint32_t track, const char *name, const char *device)
{
    dvb_event event;
    dvb_event_begin(&event, 'M', NULL, kind, profile->process, (dvb_moment){.track = track});
    dvb_event_begin_args(&event);
    dvb_event_add_text(&event, "name", *name ? name : "unnamed");
    dvb_event_add_text(&event, "device", device);
    dvb_profile_add(profile, &event);
}

uint32_t dvb_profile_thread_track(dvb_profile *profile)
{
    static _Thread_local struct {
        uint32_t id, count;
        uint64_t named_in[RECENT_PROFILES];
    } thread;
    const uint64_t key = profile->start_time ^ (uintptr_t)profile;
    for (size_t i = 0; i < RECENT_PROFILES; i++)
        if (thread.named_in[i] == key)
            return thread.id;
    thread.named_in[thread.count++ % RECENT_PROFILES] = key;
    thread.id = (uint32_t)gettid(); /* In a forked child it has changed. */
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    add_name(profile, "thread_name", thread.id, name, NULL);
    return thread.id;
}

dvb_moment dvb_profile_now(dvb_profile *profile)
{
    const uint32_t track = dvb_profile_thread_track(profile);
    return (dvb_moment){.track = track, .time = dvb_now()};
}

uint32_t dvb_profile_new_track(dvb_profile *profile, const char *name, const char *device)
{
    const uint32_t number = ++profile->queue_count;
    char numbered[32];
    snprintf(numbered, sizeof numbered, "queue %u", number);
    add_name(profile, "thread_name", FIRST_QUEUE_TRACK + number, name && *name ? name : numbered, device);
    return FIRST_QUEUE_TRACK + number;
}

/* ---- Arrows ---- */

static arrow_source *source_for(dvb_profile *profile, uint64_t id, uint64_t value)
{
    return &profile->sources[(dvb_hash_of(id) + value) % SOURCES];
}

void dvb_profile_note_source(dvb_profile *profile, uint64_t id, uint64_t value, dvb_moment source)
{
    dvb_spin_lock(&profile->sources_lock);
    *source_for(profile, id, value) = (arrow_source){.id = id, .value = value, .moment = source};
    dvb_spin_unlock(&profile->sources_lock);
}

dvb_moment dvb_profile_find_source(dvb_profile *profile, uint64_t id, uint64_t value)
{
    dvb_spin_lock(&profile->sources_lock);
    const arrow_source found = *source_for(profile, id, value);
    dvb_spin_unlock(&profile->sources_lock);
    return found.id == id && found.value == value ? found.moment : (dvb_moment){0};
}

static void add_arrow_end(dvb_profile *profile, char phase, uint64_t id, dvb_moment at)
{
    dvb_event event;
    dvb_event_begin(&event, phase, "wait", "wait", profile->process, at);
    dvb_event_add_number(&event, "id", id);
    if (phase == 'f')
        dvb_event_put(&event, ",\"bp\":\"e\""); /* It ends in the enclosing slice, and not in the next. */
    dvb_event_begin_args(&event);
    dvb_profile_add(profile, &event);
}

void dvb_profile_arrow(dvb_profile *profile, dvb_moment from, dvb_moment to)
{
    if (!from.track || from.time > to.time)
        return;
    const uint64_t id = ++profile->arrow_count;
    add_arrow_end(profile, 's', id, from);
    add_arrow_end(profile, 'f', id, to);
}

/* ---- Life ---- */

dvb_profile *dvb_profile_start(const dvb_writer_options *options)
{
    dvb_profile *profile = calloc(1, sizeof *profile);
    if (!profile || !(profile->writer = dvb_writer_start(options))) {
        free(profile);
        return NULL;
    }
    profile->process = (uint32_t)getpid();
    profile->start_time = dvb_now();
    profile->refs = 1;
    dvb_labels_init(&profile->labels);
    add_name(profile, "process_name", profile->process, program_invocation_short_name, NULL);
    return profile;
}

void dvb_profile_stop(dvb_profile *profile)
{
    dvb_writer_stop(profile->writer);
    dvb_profile_release(profile);
}

dvb_profile *dvb_profile_retain(dvb_profile *profile)
{
    dvb_refs_add(&profile->refs);
    return profile;
}

void dvb_profile_release(dvb_profile *profile)
{
    if (!dvb_refs_drop(&profile->refs))
        return;
    dvb_labels_deinit(&profile->labels);
    dvb_writer_free(profile->writer);
    free(profile);
}

dvb_labels *dvb_profile_labels(dvb_profile *profile)
{
    return &profile->labels;
}

unsigned dvb_profile_number_pool(dvb_profile *profile)
{
    return ++profile->pool_count;
}
