#include "worker.h"

#include "comm.h"
#include "support/clock.h"
#include "support/thread.h"

#include <string.h>

void dvb_comm_worker_init(dvb_comm_worker *worker, devbuf_comm *comm, pthread_mutex_t *lock, dvb_comm_worker_fn *run)
{
    *worker = (dvb_comm_worker){.comm = comm, .lock = lock, .run = run};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&worker->wake, &attributes);
    pthread_condattr_destroy(&attributes);
}

void dvb_comm_worker_deinit(dvb_comm_worker *worker)
{
    pthread_cond_destroy(&worker->wake);
}

static void *thread_main(void *argument)
{
    dvb_comm_worker *worker = argument;
    pthread_mutex_lock(worker->lock);
    worker->run(worker->comm);
    pthread_mutex_unlock(worker->lock);
    dvb_comm_drop(worker->comm);
    return NULL;
}

devbuf_status dvb_comm_worker_ensure(dvb_comm_worker *worker)
{
    if (worker->is_started)
        return DEVBUF_OK;
    int error = dvb_thread_start(&worker->thread, "devbuf-message", thread_main, worker);
    if (error)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: cannot start a thread: %s", worker->comm->rank,
                           strerror(error));
    /* The thread needs a hold of its own, because a buffer's release callback may release the communicator on it. */
    dvb_comm_hold(worker->comm);
    worker->is_started = true;
    return DEVBUF_OK;
}

void dvb_comm_worker_sleep(dvb_comm_worker *worker, uint64_t timeout_ns)
{
    if (timeout_ns == DEVBUF_FOREVER) {
        pthread_cond_wait(&worker->wake, worker->lock);
        return;
    }
    struct timespec until = dvb_timespec(dvb_deadline(timeout_ns));
    pthread_cond_timedwait(&worker->wake, worker->lock, &until);
}

void dvb_comm_worker_wake(dvb_comm_worker *worker)
{
    pthread_cond_signal(&worker->wake);
}

void dvb_comm_worker_stop(dvb_comm_worker *worker)
{
    pthread_mutex_lock(worker->lock);
    bool is_started = worker->is_started;
    worker->is_stopping = true;
    dvb_comm_worker_wake(worker);
    pthread_mutex_unlock(worker->lock);
    if (is_started && pthread_equal(worker->thread, pthread_self()))
        pthread_detach(worker->thread);
    else if (is_started)
        pthread_join(worker->thread, NULL);
}
