/* An installed backend, and the one way to call it. */
#ifndef CORE_REGISTRY_BACKEND_H
#define CORE_REGISTRY_BACKEND_H

#include "base/fair_lock.h"
#include "base/status.h"
#include "registry/env.h"

enum { DVB_NAME_SIZE = 64 };

typedef struct dvb_backend {
    dvb_link link;
    char name[DVB_NAME_SIZE];
    const char *plugin;
    devbuf_callbacks callbacks; /* its groups point at the copies below; an absent group's copy is all NULL */
    devbuf_device_ops devices;
    devbuf_memory_ops memory;
    devbuf_stream_ops streams;
    devbuf_range_ops ranges;
    devbuf_share_ops sharing;
    dvb_fair_lock *lock; /* serializes the calls of a backend that is not thread-safe; otherwise NULL */
} dvb_backend;

/* NULL, with the installed names in the last error, if there is none. */
dvb_backend *dvb_backend_find(devbuf_env *env, const char *name);

/* Newest first, releasing each one's `user`. */
void dvb_backends_free(dvb_list *backends);

static inline bool dvb_backend_is_thread_safe(const dvb_backend *backend)
{
    return backend->callbacks.flags & DEVBUF_BACKEND_THREAD_SAFE;
}

static inline void dvb_backend_enter(dvb_backend *backend)
{
    dvb_error_forget();
    if (!dvb_backend_is_thread_safe(backend))
        dvb_fair_lock_acquire(backend->lock, DEVBUF_FOREVER);
}

/* As enter, for callers that must not wait for the device. False if another thread is in a long call. */
static inline bool dvb_backend_try_enter(dvb_backend *backend)
{
    return dvb_backend_is_thread_safe(backend) || dvb_fair_lock_acquire(backend->lock, 5 * DVB_MILLISECOND);
}

static inline devbuf_status dvb_backend_leave(dvb_backend *backend, devbuf_status status)
{
    if (!dvb_backend_is_thread_safe(backend))
        dvb_fair_lock_release(backend->lock);
    return status;
}

/* Every callback is called through one of these: the first for those that give a status. */
#define DVB_CALL(backend, call) (dvb_backend_enter(backend), dvb_backend_leave(backend, (call)))
#define DVB_DO(backend, call) (void)DVB_CALL(backend, ((call), DEVBUF_OK))

#endif
