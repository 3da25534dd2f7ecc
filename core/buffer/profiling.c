#include "buffer/profiling.h"

static const char *kind_of(const dvb_memory *memory)
{
    switch (memory->kind) {
    case DVB_MEMORY_RANGE:
        return memory->usable_pages ? "reserved" : "device"; /* or else it is a block of a pool's range */
    case DVB_MEMORY_WRAPPED:
        return "wrapped";
    case DVB_MEMORY_FILE:
        return "file";
    case DVB_MEMORY_REGISTERED:
        return "registered";
    default:
        return dvb_memory_is_host(memory) ? "host" : "device";
    }
}

static void begin_event(dvb_event *event, const devbuf_buffer *buffer, const char *name)
{
    dvb_profile *profile = dvb_buffer_profile(buffer);
    dvb_profile_instant(profile, event, "memory", name, dvb_profile_now(profile));
    dvb_event_add_number(event, "buffer", (uintptr_t)buffer & UINT64_MAX >> 11); /* JSON keeps 53 bits. */
}

static void add_event(const devbuf_buffer *buffer, const char *name, const char *label)
{
    dvb_event event;
    begin_event(&event, buffer, name);
    dvb_event_add_number(&event, "bytes", buffer->size);
    dvb_event_add_text(&event, "device", buffer->memory->device->info.spec);
    dvb_event_add_word(&event, "kind", kind_of(buffer->memory));
    dvb_event_add_text(&event, "label", label);
    dvb_profile_add(dvb_buffer_profile(buffer), &event);
}

void dvb_buffer_profile_alloc(const devbuf_buffer *buffer)
{
    add_event(buffer, "allocate", NULL);
}

void dvb_buffer_profile_release(const devbuf_buffer *buffer)
{
    dvb_labels *labels = dvb_profile_labels(dvb_buffer_profile(buffer));
    dvb_label label;
    if (dvb_labels_get(labels, buffer, &label))
        dvb_labels_set(labels, buffer, NULL);
    add_event(buffer, "release", label.text);
}

void devbuf_buffer_set_label(devbuf_buffer *buffer, const char *label)
{
    if (!buffer || !dvb_buffer_profile(buffer) || dvb_device_is_inherited(buffer->memory->device))
        return;
    dvb_labels_set(dvb_profile_labels(dvb_buffer_profile(buffer)), buffer->owner, label);
    add_event(buffer->owner, "label", label);
}

void dvb_profile_memory_counters(dvb_profile *profile, const char *name, dvb_moment at, dvb_memory_counters counters)
{
    dvb_event event;
    dvb_profile_counter(profile, &event, name, at);
    dvb_event_add_number(&event, "live", counters.live);
    dvb_event_add_number(&event, "reserved", counters.reserved);
    dvb_event_add_number(&event, "pending", counters.pending);
    dvb_profile_add(profile, &event);
}

/* The changes are in bytes, modulo 2^64. */
static void change_counters(const devbuf_buffer *buffer, uint64_t live_change, uint64_t pending_change)
{
    const dvb_memory *memory = buffer->memory;
    devbuf_device *device = memory->device;
    const bool is_host = memory->kind == DVB_MEMORY_HOST;
    char name[sizeof device->info.spec + 32];
    stpcpy(stpcpy(name, is_host ? "host buffers of " : "buffers on "), device->info.spec);

    dvb_profile *profile = dvb_buffer_profile(buffer);
    dvb_moment now = {.track = dvb_profile_thread_track(profile)};
    dvb_spin_lock(&device->profiled.lock);
    const uint64_t live = device->profiled.live[is_host] += live_change;
    const uint64_t pending = device->profiled.pending[is_host] += pending_change;
    now.time = dvb_now(); /* under the lock, so that the values are in the order of their times */
    dvb_spin_unlock(&device->profiled.lock);
    dvb_profile_memory_counters(profile, name, now,
                                (dvb_memory_counters){.live = live, .reserved = live + pending, .pending = pending});
}

void dvb_buffer_profile_count(const devbuf_buffer *buffer, int live_change, int pending_change)
{
    if (buffer->memory->kind == DVB_MEMORY_DEVICE || buffer->memory->kind == DVB_MEMORY_HOST)
        change_counters(buffer, (uint64_t)live_change * buffer->size, (uint64_t)pending_change * buffer->size);
}

void dvb_buffer_profile_free(const devbuf_buffer *buffer)
{
    if (buffer->memory->usable_pages)
        change_counters(buffer, -buffer->memory->committed, 0);
    else
        dvb_buffer_profile_count(buffer, 0, -1);
}

void dvb_buffer_profile_pages(const devbuf_buffer *buffer, uint64_t committed_before)
{
    const uint64_t committed = buffer->memory->committed;
    if (committed == committed_before)
        return;
    dvb_event event;
    begin_event(&event, buffer, committed > committed_before ? "commit" : "decommit");
    dvb_event_add_number(&event, "committed", committed);
    dvb_profile_add(dvb_buffer_profile(buffer), &event);
    change_counters(buffer, committed - committed_before, 0);
}
