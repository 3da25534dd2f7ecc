/* A cl_context, the one device of it that devbuf uses, and the release of its events. */
#ifndef PLUGINS_OPENCL_CONTEXT_H
#define PLUGINS_OPENCL_CONTEXT_H

#include "api.h"
#include "support/list.h"

#include <pthread.h>

#pragma GCC visibility push(hidden)

typedef struct opencl_context {
    devbuf_env *env;
    cl_context handle;
    cl_device_id device;
    pthread_mutex_t lock; /* guards `quarantine` */
    dvb_list quarantine;  /* events of failed commands that await their release, oldest first */
} opencl_context;

/* Retains `handle`, until the context's deinit. */
void opencl_context_init(opencl_context *context, devbuf_env *env, cl_context handle, cl_device_id device);
void opencl_context_deinit(opencl_context *context);

/* Releases events. If any of their commands has failed, the release is put off for a second, because PoCL goes on
 * using such an event for a moment without holding a reference to it. */
void opencl_context_release_events(opencl_context *context, const cl_event *events, cl_uint count, bool has_failed);

/* Releases the events whose second is over. Each event holds its command queue, so call this as queues come and go. */
void opencl_context_release_expired(opencl_context *context);

#pragma GCC visibility pop
#endif
