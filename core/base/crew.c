#include "base/crew.h"

#include <devbuf/env.h>
#include <sched.h>

/* A few cores fill a memory bus or a PCIe link. */
enum { DEFAULT_MOST_HELPERS = 3 };

typedef struct shared_job {
    dvb_link link;
    dvb_job_fn *work;
    void *job;
    unsigned places, helping;
} shared_job;

/* Even on one core a helper overlaps the two halves of a staged copy, which mostly wait. */
static unsigned default_size(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        return DEFAULT_MOST_HELPERS;
    return (unsigned)dvb_min(dvb_max((uint64_t)CPU_COUNT(&cores) - 1, 1), DEFAULT_MOST_HELPERS);
}

void dvb_crew_init(dvb_crew *crew, uint32_t size)
{
    *crew = (dvb_crew){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};
    if (size != DEVBUF_NO_HELPER_THREADS)
        crew->size = size ? (unsigned)dvb_min(size, DVB_MOST_HELPERS) : default_size();
}

void dvb_crew_end(dvb_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->has_job);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->size; i++)
        dvb_thread_join(&crew->helpers[i]);
    pthread_cond_destroy(&crew->has_job);
    pthread_cond_destroy(&crew->helper_left);
    pthread_mutex_destroy(&crew->lock);
}

static void *help(void *argument)
{
    dvb_crew *crew = argument;
    pthread_mutex_lock(&crew->lock);
    while (!crew->stopping) {
        if (!crew->jobs.first) {
            pthread_cond_wait(&crew->has_job, &crew->lock);
            continue;
        }
        shared_job *shared = DVB_CONTAINER(crew->jobs.first, shared_job, link);
        if (--shared->places == 0)
            dvb_list_remove(&crew->jobs, &shared->link);
        shared->helping++;
        pthread_mutex_unlock(&crew->lock);
        shared->work(shared->job, false);
        pthread_mutex_lock(&crew->lock);
        if (--shared->helping == 0)
            pthread_cond_broadcast(&crew->helper_left);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void dvb_crew_share(dvb_crew *crew, dvb_job_fn *work, void *job, uint64_t pieces)
{
    if (pieces < 2 || crew->size == 0) {
        work(job, true);
        return;
    }
    shared_job shared = {.work = work, .job = job, .places = (unsigned)dvb_min(pieces - 1, crew->size)};
    pthread_mutex_lock(&crew->lock);
    for (unsigned i = 0; i < shared.places; i++)
        dvb_thread_ensure(&crew->helpers[i], "devbuf-helper", help, crew); /* without it, the job is only slower */
    dvb_list_append(&crew->jobs, &shared.link);
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_broadcast(&crew->has_job);

    work(job, true);

    pthread_mutex_lock(&crew->lock);
    if (shared.places)
        dvb_list_remove(&crew->jobs, &shared.link);
    while (shared.helping)
        pthread_cond_wait(&crew->helper_left, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}
