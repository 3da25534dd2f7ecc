#include "base/thread_pool.h"

#include "support/limits.h"

#include <devbuf/env.h>

/* A few cores are enough to saturate a memory bus or a PCIe link. */
enum { DEFAULT_MAX_HELPERS = 3 };

/* Eight large requests in flight keep a disk busy. */
enum { DEFAULT_WAITING_HELPERS = 7 };

typedef struct shared_job {
    dvb_link link;
    dvb_job_fn *work;
    void *job;
    unsigned helpers_wanted, helping;
} shared_job;

/* One helper is useful even on one core: it overlaps the two halves of a staged copy, which mostly wait. */
static unsigned default_size(void)
{
    return (unsigned)dvb_min(dvb_max(dvb_cpu_limit() - 1, 1), DEFAULT_MAX_HELPERS);
}

void dvb_thread_pool_init(dvb_thread_pool *threads, uint32_t size)
{
    *threads = (dvb_thread_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .has_job = PTHREAD_COND_INITIALIZER,
                                 .helper_left = PTHREAD_COND_INITIALIZER};
    if (size == DEVBUF_NO_HELPER_THREADS)
        return;
    threads->size = size ? (unsigned)dvb_min(size, DVB_MAX_HELPERS) : default_size();
    threads->waiting_size = size ? threads->size : DEFAULT_WAITING_HELPERS;
}

void dvb_thread_pool_deinit(dvb_thread_pool *threads)
{
    pthread_mutex_lock(&threads->lock);
    threads->stopping = true;
    pthread_cond_broadcast(&threads->has_job);
    pthread_mutex_unlock(&threads->lock);
    for (unsigned i = 0; i < threads->waiting_size; i++)
        dvb_thread_join(&threads->helpers[i]);
    pthread_cond_destroy(&threads->has_job);
    pthread_cond_destroy(&threads->helper_left);
    pthread_mutex_destroy(&threads->lock);
}

static void *help(void *argument)
{
    dvb_thread_pool *threads = argument;
    pthread_mutex_lock(&threads->lock);
    while (!threads->stopping) {
        if (!threads->jobs.first) {
            pthread_cond_wait(&threads->has_job, &threads->lock);
            continue;
        }
        shared_job *shared = DVB_CONTAINER(threads->jobs.first, shared_job, link);
        if (--shared->helpers_wanted == 0)
            dvb_list_remove(&threads->jobs, &shared->link);
        shared->helping++;
        pthread_mutex_unlock(&threads->lock);
        shared->work(shared->job, false);
        pthread_mutex_lock(&threads->lock);
        if (--shared->helping == 0)
            pthread_cond_broadcast(&threads->helper_left);
    }
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

static void run(dvb_thread_pool *threads, dvb_job_fn *work, void *job, uint64_t pieces, unsigned max_helpers)
{
    if (pieces < 2 || max_helpers == 0) {
        work(job, true);
        return;
    }
    const unsigned wanted = (unsigned)dvb_min(pieces - 1, max_helpers);
    shared_job shared = {.work = work, .job = job, .helpers_wanted = wanted};
    pthread_mutex_lock(&threads->lock);
    for (unsigned i = 0; i < wanted; i++)
        dvb_thread_ensure(&threads->helpers[i], "devbuf-helper", help,
                          threads); /* without it, the job is only slower */
    dvb_list_append(&threads->jobs, &shared.link);
    pthread_mutex_unlock(&threads->lock);
    for (unsigned i = 0; i < wanted; i++)
        pthread_cond_signal(&threads->has_job);

    work(job, true);

    pthread_mutex_lock(&threads->lock);
    if (shared.helpers_wanted)
        dvb_list_remove(&threads->jobs, &shared.link);
    while (shared.helping)
        pthread_cond_wait(&threads->helper_left, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}

void dvb_thread_pool_run(dvb_thread_pool *threads, dvb_job_fn *work, void *job, uint64_t pieces)
{
    run(threads, work, job, pieces, threads->size);
}

void dvb_thread_pool_run_waiting(dvb_thread_pool *threads, dvb_job_fn *work, void *job, uint64_t pieces)
{
    run(threads, work, job, pieces, threads->waiting_size);
}
