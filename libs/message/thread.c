#include "thread.h"

#include "comm.h"

#include <signal.h>
#include <string.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)

enum { SHORTEST_NAP_NS = 10000, LONGEST_NAP_NS = 1000000, NAPS_PER_WAIT = 16 };

void dvm_thread_init(dvm_thread *thread, devbuf_comm *comm, pthread_mutex_t *lock, dvm_thread_fn *run)
{
    *thread = (dvm_thread){comm, lock, run};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&thread->wake, &attributes);
    pthread_condattr_destroy(&attributes);
}

void dvm_thread_destroy(dvm_thread *thread)
{
    pthread_cond_destroy(&thread->wake);
}

static void *thread_main(void *argument)
{
    dvm_thread *thread = argument;
    pthread_mutex_lock(thread->lock);
    thread->run(thread->comm);
    pthread_mutex_unlock(thread->lock);
    dvm_comm_drop(thread->comm);
    return NULL;
}

devbuf_status dvm_thread_ensure(dvm_thread *thread)
{
    if (thread->started)
        return DEVBUF_OK;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread->id, NULL, thread_main, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: cannot start a thread: %s", thread->comm->rank,
                           strerror(error));
    pthread_setname_np(thread->id, "devbuf-message");
    /* A buffer's release callback may release the communicator on this very thread. */
    dvm_comm_hold(thread->comm);
    thread->started = true;
    return DEVBUF_OK;
}

void dvm_thread_wake(dvm_thread *thread)
{
    thread->last_news = 0;
    pthread_cond_signal(&thread->wake);
}

void dvm_thread_sleep(dvm_thread *thread, uint64_t timeout_ns)
{
    if (timeout_ns == DEVBUF_FOREVER) {
        pthread_cond_wait(&thread->wake, thread->lock);
        return;
    }
    uint64_t deadline = dvm_deadline(timeout_ns);
    struct timespec until = {(time_t)(deadline / NS_PER_SECOND), (long)(deadline % NS_PER_SECOND)};
    pthread_cond_timedwait(&thread->wake, thread->lock, &until);
}

void dvm_thread_stop(dvm_thread *thread)
{
    pthread_mutex_lock(thread->lock);
    bool started = thread->started;
    thread->stopping = true;
    dvm_thread_wake(thread);
    pthread_mutex_unlock(thread->lock);
    if (started && pthread_equal(thread->id, pthread_self()))
        pthread_detach(thread->id);
    else if (started)
        pthread_join(thread->id, NULL);
}

uint64_t dvm_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t dvm_deadline(uint64_t timeout_ns)
{
    return timeout_ns > DEVBUF_FOREVER / 2 ? DEVBUF_FOREVER : dvm_now_ns() + timeout_ns;
}

uint64_t dvm_time_left(uint64_t deadline)
{
    if (deadline == DEVBUF_FOREVER)
        return DEVBUF_FOREVER;
    uint64_t now = dvm_now_ns();
    return deadline > now ? deadline - now : 0;
}

uint64_t dvm_thread_idle_ns(dvm_thread *thread, bool news)
{
    uint64_t now = dvm_now_ns();
    if (news || thread->last_news == 0)
        thread->last_news = now;
    return now - thread->last_news;
}

uint64_t dvm_nap_ns(uint64_t idle_ns)
{
    return dvm_min(SHORTEST_NAP_NS + idle_ns / NAPS_PER_WAIT, LONGEST_NAP_NS);
}
