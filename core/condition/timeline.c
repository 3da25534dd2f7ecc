#include "condition/timeline.h"

#include <unistd.h>

/* The timeline whose worker this thread is. */
static _Thread_local dvb_timeline *own_timeline;

void dvb_timeline_init(dvb_timeline *timeline, const dvb_timeline_ops *ops, void (*destroy)(devbuf_condition *))
{
    *timeline = (dvb_timeline){.ops = ops, .process = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
    dvb_condition_init(&timeline->progress);
    dvb_condition_init(&timeline->retired);
    timeline->progress.timeline = timeline->retired.timeline = timeline;
    timeline->progress.destroy = destroy;
    timeline->retired.counted = &timeline->progress;
}

void dvb_timeline_deinit(dvb_timeline *timeline)
{
    if (timeline->profile)
        dvb_profile_release(timeline->profile);
    dvb_condition_deinit(&timeline->progress);
    dvb_condition_deinit(&timeline->retired);
    pthread_mutex_destroy(&timeline->lock);
}

void dvb_timeline_notify_all(dvb_timeline *timeline)
{
    for (dvb_subscription *next = atomic_exchange(&timeline->subscriptions, NULL); next;) {
        dvb_subscription *subscription = next;
        next = subscription->next;
        subscription->callback(subscription);
    }
}

void dvb_timeline_retire(dvb_timeline *timeline, uint64_t sequence)
{
    dvb_condition_advance(&timeline->retired, sequence);
    dvb_timeline_notify_all(timeline);
}

void dvb_timeline_subscribe(dvb_timeline *timeline, dvb_subscription *subscription, uint64_t seen)
{
    dvb_subscription *first = timeline->subscriptions;
    do
        subscription->next = first;
    while (!atomic_compare_exchange_weak(&timeline->subscriptions, &first, subscription));
    if (timeline->retired.value != seen)
        dvb_timeline_notify_all(timeline);
}

void dvb_timeline_become_worker(dvb_timeline *timeline)
{
    own_timeline = timeline;
    clockid_t clock = 0;
    if (timeline && pthread_getcpuclockid(pthread_self(), &clock) == 0)
        timeline->worker_clock = clock;
}

bool dvb_thread_is_a_worker(void)
{
    return own_timeline;
}

void dvb_timeline_publish_wait(devbuf_request request)
{
    dvb_timeline *timeline = own_timeline;
    if (!timeline)
        return;
    pthread_mutex_lock(&timeline->lock);
    timeline->wait.request = request;
    timeline->wait.sequence = timeline->running;
    timeline->wait.since = request.condition ? dvb_now() : 0;
    pthread_mutex_unlock(&timeline->lock);
}
