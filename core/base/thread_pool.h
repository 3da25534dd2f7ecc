/* A fork-join thread pool: its helper threads work on a large job together with the thread that submitted it. */
#ifndef CORE_BASE_THREAD_POOL_H
#define CORE_BASE_THREAD_POOL_H

#include "base/thread.h"
#include "support/list.h"

enum { DVB_MAX_HELPERS = 15 };

typedef struct dvb_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_job, helper_left;
    dvb_list jobs;               /* those that could use another helper */
    unsigned size, waiting_size; /* the most helpers for a job that computes, and for one that mostly waits */
    bool stopping;
    dvb_thread helpers[DVB_MAX_HELPERS];
} dvb_thread_pool;

/* Takes pieces of the job until none is left, so that any number of threads can run it. */
typedef void dvb_job_fn(void *job, bool is_caller);

/* `size` as devbuf_env_options.max_helper_threads gives it. */
void dvb_thread_pool_init(dvb_thread_pool *threads, uint32_t size);
void dvb_thread_pool_deinit(dvb_thread_pool *threads);

/* Runs `work` here and on helpers that are free, and returns when all have left it. It never waits for a helper to
 * become free, so jobs may nest. */
void dvb_thread_pool_run(dvb_thread_pool *threads, dvb_job_fn *work, void *job, uint64_t pieces);

/* The same for a job whose threads mostly sleep. Unless the pool's size was chosen, it gets more than there are cores.
 */
void dvb_thread_pool_run_waiting(dvb_thread_pool *threads, dvb_job_fn *work, void *job, uint64_t pieces);

#endif
