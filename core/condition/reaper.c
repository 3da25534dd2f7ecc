#include "condition/reaper.h"

#include <stdlib.h>

struct dvb_reaper {
    pthread_mutex_t lock;
    pthread_cond_t ran_one;
    dvb_list due;
    _Atomic uint64_t due_count, run_count; /* since the start */
    bool stopping, frees_itself;
    dvb_bell bell;
    dvb_thread thread;
};

dvb_reaper *dvb_reaper_create(void)
{
    dvb_reaper *reaper = malloc(sizeof *reaper);
    if (reaper)
        *reaper = (dvb_reaper){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return reaper;
}

static void free_reaper(dvb_reaper *reaper)
{
    pthread_cond_destroy(&reaper->ran_one);
    pthread_mutex_destroy(&reaper->lock);
    free(reaper);
}

/* Entered and left with the lock held. */
static void run_due(dvb_reaper *reaper)
{
    while (reaper->due.first) {
        dvb_deferred *deferred = DVB_CONTAINER(reaper->due.first, dvb_deferred, watcher.link);
        dvb_list_remove(&reaper->due, reaper->due.first);
        pthread_mutex_unlock(&reaper->lock);
        deferred->run(deferred);
        pthread_mutex_lock(&reaper->lock);
        reaper->run_count++;
        pthread_cond_broadcast(&reaper->ran_one);
    }
}

static void *reap(void *argument)
{
    dvb_reaper *reaper = argument;
    pthread_mutex_lock(&reaper->lock);
    for (run_due(reaper); !reaper->stopping; run_due(reaper)) {
        pthread_mutex_unlock(&reaper->lock);
        dvb_bell_wait(&reaper->bell, DEVBUF_FOREVER);
        pthread_mutex_lock(&reaper->lock);
    }
    pthread_mutex_unlock(&reaper->lock);
    if (reaper->frees_itself) {
        pthread_detach(pthread_self());
        free_reaper(reaper);
    }
    return NULL;
}

void dvb_reaper_destroy(dvb_reaper *reaper)
{
    const bool on_own_thread = dvb_thread_is_current(&reaper->thread);
    pthread_mutex_lock(&reaper->lock);
    reaper->stopping = true;
    reaper->frees_itself = on_own_thread;
    pthread_mutex_unlock(&reaper->lock);
    if (on_own_thread)
        return;
    dvb_bell_ring(&reaper->bell);
    dvb_thread_join(&reaper->thread);
    free_reaper(reaper);
}

static void make_due(dvb_watcher *watcher)
{
    dvb_reaper *reaper = DVB_CONTAINER(watcher, dvb_deferred, watcher)->reaper;
    pthread_mutex_lock(&reaper->lock);
    dvb_list_append(&reaper->due, &watcher->link);
    reaper->due_count++;
    pthread_mutex_unlock(&reaper->lock);
}

void dvb_reaper_defer(dvb_reaper *reaper, devbuf_request request, dvb_deferred *deferred,
                      void (*run)(dvb_deferred *deferred))
{
    /* If the thread cannot start, collecting does its work, and every queue's release collects. */
    pthread_mutex_lock(&reaper->lock);
    dvb_thread_ensure(&reaper->thread, "devbuf-reaper", reap, reaper);
    pthread_mutex_unlock(&reaper->lock);

    /* Once it is watched, `run` may free the request's other holder before the watch has returned. */
    devbuf_condition *condition = devbuf_condition_retain(request.condition);
    *deferred = (dvb_deferred){{.bell = &reaper->bell, .notice = make_due}, reaper, run};
    if (!dvb_request_watch(request, &deferred->watcher))
        run(deferred);
    devbuf_condition_release(condition);
}

void dvb_reaper_collect(dvb_reaper *reaper)
{
    pthread_mutex_lock(&reaper->lock);
    if (!reaper->thread.started || dvb_thread_is_current(&reaper->thread))
        run_due(reaper);
    else
        for (const uint64_t due = reaper->due_count; reaper->run_count < due;)
            pthread_cond_wait(&reaper->ran_one, &reaper->lock);
    pthread_mutex_unlock(&reaper->lock);
}

uint64_t dvb_reaper_count(const dvb_reaper *reaper)
{
    return reaper->run_count;
}
