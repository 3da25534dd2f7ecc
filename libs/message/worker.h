/* A background thread of a communicator. It starts on first need, and a lock of its owner's guards its fields. */
#ifndef MESSAGE_WORKER_H
#define MESSAGE_WORKER_H

#include <devbuf/message.h>
#include <pthread.h>

/* The thread's loop. It is called with the lock held, and returns with it held once `is_stopping` is set. */
typedef void dvb_comm_worker_fn(devbuf_comm *comm);

typedef struct dvb_comm_worker {
    devbuf_comm *comm;
    pthread_mutex_t *lock;
    dvb_comm_worker_fn *run;
    pthread_t thread;
    pthread_cond_t wake;
    bool is_started, is_stopping;
} dvb_comm_worker;

void dvb_comm_worker_init(dvb_comm_worker *worker, devbuf_comm *comm, pthread_mutex_t *lock, dvb_comm_worker_fn *run);
void dvb_comm_worker_deinit(dvb_comm_worker *worker);

/* Starts the thread unless it is running. Call with the lock held. */
devbuf_status dvb_comm_worker_ensure(dvb_comm_worker *worker);

/* The thread sleeps, with the lock released, until it is woken or the time is up. Call both with the lock held. */
void dvb_comm_worker_sleep(dvb_comm_worker *worker, uint64_t timeout_ns);
void dvb_comm_worker_wake(dvb_comm_worker *worker);

/* Tells the thread to end, and joins it unless it is the calling thread. Call without the lock. */
void dvb_comm_worker_stop(dvb_comm_worker *worker);

#endif
