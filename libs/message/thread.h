/* A communicator's helper threads, and the time that they keep. */
#ifndef MESSAGE_THREAD_H
#define MESSAGE_THREAD_H

#include <devbuf/message.h>
#include <pthread.h>

/* Called with the lock held, and returns with it held once `stopping` is set. */
typedef void dvm_thread_fn(devbuf_comm *comm);

/* Its owner's lock guards it. */
typedef struct dvm_thread {
    devbuf_comm *comm;
    pthread_mutex_t *lock;
    dvm_thread_fn *run;
    pthread_t id;
    pthread_cond_t wake;
    bool started, stopping;
    uint64_t last_news; /* when it last had something to do; 0 stands for now */
} dvm_thread;

void dvm_thread_init(dvm_thread *thread, devbuf_comm *comm, pthread_mutex_t *lock, dvm_thread_fn *run);
void dvm_thread_destroy(dvm_thread *thread);

/* With the lock held: starts it unless it runs; wakes it; sleeps on it until woken or the time is up. */
devbuf_status dvm_thread_ensure(dvm_thread *thread);
void dvm_thread_wake(dvm_thread *thread);
void dvm_thread_sleep(dvm_thread *thread, uint64_t timeout_ns);

/* Without the lock: tells it to end, and waits for that unless it is the caller. */
void dvm_thread_stop(dvm_thread *thread);

uint64_t dvm_now_ns(void);

/* Both keep DEVBUF_FOREVER as it is. */
uint64_t dvm_deadline(uint64_t timeout_ns);
uint64_t dvm_time_left(uint64_t deadline);

/* With the lock held: the time since it was last woken or had news. */
uint64_t dvm_thread_idle_ns(dvm_thread *thread, bool news);

/* How long to sleep between polls after `idle_ns` with no news, so that polling adds little to any wait. */
uint64_t dvm_nap_ns(uint64_t idle_ns);

#endif
