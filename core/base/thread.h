/* The library's own threads: started on first need, and joined when their owner ends. */
#ifndef CORE_BASE_THREAD_H
#define CORE_BASE_THREAD_H

#include <devbuf/status.h>
#include <pthread.h>
#include <stdatomic.h>

/* Zeroed, it has not started. */
typedef struct dvb_thread {
    pthread_t id;
    _Atomic bool started;
} dvb_thread;

/* Does nothing if the thread runs already. Call it under a lock that `body` takes first. */
devbuf_status dvb_thread_ensure(dvb_thread *thread, const char *name, void *(*body)(void *), void *argument);

void dvb_thread_join(dvb_thread *thread);

static inline bool dvb_thread_is_current(const dvb_thread *thread)
{
    return thread->started && pthread_equal(thread->id, pthread_self());
}

#endif
