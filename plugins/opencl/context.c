#include "context.h"

#include "support/clock.h"

#include <stdlib.h>

#define QUARANTINE_NS DVB_SECOND

typedef struct quarantined_events {
    dvb_link link;
    uint64_t deadline;
    cl_uint count;
    cl_event events[];
} quarantined_events;

static void release_now(const cl_event *events, cl_uint count)
{
    for (cl_uint i = 0; i < count; i++)
        clReleaseEvent(events[i]);
}

/* Removes and returns the oldest entry, or NULL unless its deadline is at or before `time`. */
static quarantined_events *pop_expired(opencl_context *context, uint64_t time)
{
    pthread_mutex_lock(&context->lock);
    quarantined_events *oldest = DVB_ITEM(context->quarantine.first, quarantined_events, link);
    const bool is_expired = oldest && oldest->deadline <= time;
    if (is_expired)
        dvb_list_pop(&context->quarantine);
    pthread_mutex_unlock(&context->lock);
    return is_expired ? oldest : NULL;
}

static void release_until(opencl_context *context, uint64_t time)
{
    for (quarantined_events *entry; (entry = pop_expired(context, time));) {
        release_now(entry->events, entry->count);
        free(entry);
    }
}

void opencl_context_init(opencl_context *context, devbuf_env *env, cl_context handle, cl_device_id device)
{
    *context = (opencl_context){.env = env, .handle = handle, .device = device};
    pthread_mutex_init(&context->lock, NULL);
    clRetainContext(handle);
}

void opencl_context_deinit(opencl_context *context)
{
    release_until(context, DEVBUF_FOREVER);
    pthread_mutex_destroy(&context->lock);
    clReleaseContext(context->handle);
}

void opencl_context_release_expired(opencl_context *context)
{
    release_until(context, dvb_now());
}

void opencl_context_release_events(opencl_context *context, const cl_event *events, cl_uint count, bool has_failed)
{
    quarantined_events *entry = has_failed ? malloc(sizeof *entry + count * sizeof *events) : NULL;
    if (!entry) {
        release_now(events, count);
        return;
    }
    *entry = (quarantined_events){.deadline = dvb_deadline(QUARANTINE_NS), .count = count};
    memcpy(entry->events, events, count * sizeof *events);
    pthread_mutex_lock(&context->lock);
    dvb_list_append(&context->quarantine, &entry->link);
    pthread_mutex_unlock(&context->lock);
    opencl_context_release_expired(context);
}
