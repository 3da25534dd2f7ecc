#include "condition/notifier.h"

#include "base/assert.h"
#include "base/status.h"
#include "condition/executor.h"
#include "support/hash.h"

#include <stdlib.h>

/* The notifications of one `fn` and `user`, so that cancelling them never looks at any others. */
typedef struct subscriber {
    dvb_hash_link by_key;
    dvb_link link;
    dvb_notifier *notifier;
    devbuf_notify_fn *fn;
    void *user;
    dvb_list waiting;  /* notifications whose callback has not started */
    size_t running;    /* callbacks that have started and not returned */
    size_t cancellers; /* threads that wait for both to reach zero */
} subscriber;

typedef struct notification {
    dvb_task task;
    dvb_link link;
    subscriber *subscriber;
    devbuf_request request; /* holds its condition */
} notification;

struct dvb_notifier {
    dvb_executor *executor;

    pthread_mutex_t lock; /* guards the fields below, and the subscribers */
    pthread_cond_t callback_returned;
    dvb_hash by_key;
    dvb_list subscribers;
    size_t running; /* more than one only while a callback cancels others */
    bool is_ending, ended_in_callback;
};

dvb_notifier *dvb_notifier_create(void)
{
    dvb_notifier *notifier = malloc(sizeof *notifier);
    dvb_executor *executor = notifier ? dvb_executor_create("devbuf-notify") : NULL;
    if (!executor) {
        free(notifier);
        return NULL;
    }
    *notifier = (dvb_notifier){
        .executor = executor, .lock = PTHREAD_MUTEX_INITIALIZER, .callback_returned = PTHREAD_COND_INITIALIZER};
    return notifier;
}

static void free_notifier(dvb_notifier *notifier)
{
    dvb_executor_destroy(notifier->executor);
    dvb_hash_deinit(&notifier->by_key);
    pthread_cond_destroy(&notifier->callback_returned);
    pthread_mutex_destroy(&notifier->lock);
    free(notifier);
}

static subscriber *find_subscriber(dvb_notifier *notifier, devbuf_notify_fn *fn, void *user)
{
    dvb_hash_link *link = dvb_hash_find(&notifier->by_key, (uintptr_t)fn ^ (uintptr_t)user);
    while (link && DVB_CONTAINER(link, subscriber, by_key)->fn != fn)
        link = dvb_hash_find_next(link);
    return link ? DVB_CONTAINER(link, subscriber, by_key) : NULL;
}

static subscriber *add_subscriber(dvb_notifier *notifier, devbuf_notify_fn *fn, void *user)
{
    subscriber *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = (subscriber){.notifier = notifier, .fn = fn, .user = user};
    dvb_hash_grow(&notifier->by_key);
    dvb_hash_insert(&notifier->by_key, &added->by_key, (uintptr_t)fn ^ (uintptr_t)user);
    dvb_list_append(&notifier->subscribers, &added->link);
    return added;
}

static void drop_if_unused(subscriber *target)
{
    if (target->waiting.first || target->running || target->cancellers)
        return;
    dvb_hash_unlink(&target->notifier->by_key, &target->by_key);
    dvb_list_remove(&target->notifier->subscribers, &target->link);
    free(target);
}

/* Unlocks around the callback. */
static void call_back(notification *due)
{
    subscriber *target = due->subscriber;
    dvb_notifier *notifier = target->notifier;
    DVB_ASSERT_LOCKED(&notifier->lock);
    const bool is_cancelled = target->cancellers || notifier->is_ending;
    dvb_list_remove(&target->waiting, &due->link);
    target->running++;
    notifier->running++;
    pthread_mutex_unlock(&notifier->lock);

    target->fn(target->user, is_cancelled ? dvb_fail(DEVBUF_ERR_CANCELLED, "the notification was cancelled")
                                          : dvb_request_outcome(due->request));
    devbuf_condition_release(due->request.condition);
    free(due);

    pthread_mutex_lock(&notifier->lock);
    target->running--;
    notifier->running--;
    drop_if_unused(target);
    pthread_cond_broadcast(&notifier->callback_returned);
}

static void deliver(dvb_task *task)
{
    notification *due = DVB_CONTAINER(task, notification, task);
    dvb_notifier *notifier = due->subscriber->notifier;
    pthread_mutex_lock(&notifier->lock);
    call_back(due);
    const bool has_ended = notifier->ended_in_callback;
    pthread_mutex_unlock(&notifier->lock);
    if (has_ended)
        free_notifier(notifier);
}

devbuf_status dvb_notifier_add(dvb_notifier *notifier, devbuf_request request, devbuf_notify_fn *fn, void *user)
{
    const devbuf_status status = dvb_executor_start(notifier->executor);
    if (status != DEVBUF_OK)
        return status;
    notification *added = malloc(sizeof *added);
    if (!added)
        return dvb_fail_memory("a notification");

    pthread_mutex_lock(&notifier->lock);
    subscriber *target = find_subscriber(notifier, fn, user);
    /* Refusing here lets a cancellation end even if its callback always asks again. */
    const bool is_refused = notifier->is_ending || (target && target->cancellers);
    if (!is_refused && !target)
        target = add_subscriber(notifier, fn, user);
    if (!is_refused && target) {
        *added = (notification){.subscriber = target, .request = request};
        devbuf_condition_retain(request.condition);
        dvb_list_append(&target->waiting, &added->link);
        dvb_executor_post(notifier->executor, request, &added->task, deliver);
    }
    pthread_mutex_unlock(&notifier->lock);
    if (!is_refused && target)
        return DEVBUF_OK;
    free(added);
    return is_refused ? dvb_fail(DEVBUF_ERR_CANCELLED, "this callback's notifications are being cancelled")
                      : dvb_fail_memory("a notification");
}

/* Unlocks while it waits or runs callbacks. */
static void cancel_subscriber(subscriber *target)
{
    dvb_notifier *notifier = target->notifier;
    DVB_ASSERT_LOCKED(&notifier->lock);
    target->cancellers++;
    if (dvb_executor_is_current(notifier->executor)) {
        /* This thread cannot wait for itself, so it runs the callbacks now. */
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): call_back takes the notification off this list */
        for (notification *next; (next = DVB_ITEM(target->waiting.first, notification, link));) {
            dvb_executor_withdraw(&next->task);
            call_back(next);
        }
    } else {
        DVB_LIST_FOR_EACH(next, &target->waiting, notification, link)
            if (dvb_executor_withdraw(&next->task))
                dvb_executor_post(notifier->executor, (devbuf_request){0}, &next->task, deliver);
        while (target->waiting.first || target->running)
            pthread_cond_wait(&notifier->callback_returned, &notifier->lock);
    }
    target->cancellers--;
    drop_if_unused(target);
}

void dvb_notifier_cancel(dvb_notifier *notifier, devbuf_notify_fn *fn, void *user)
{
    pthread_mutex_lock(&notifier->lock);
    subscriber *target = find_subscriber(notifier, fn, user);
    if (target)
        cancel_subscriber(target);
    pthread_mutex_unlock(&notifier->lock);
}

static subscriber *first_with_waiting(const dvb_notifier *notifier)
{
    DVB_LIST_FOR_EACH(target, &notifier->subscribers, subscriber, link)
        if (target->waiting.first)
            return target;
    return NULL;
}

void dvb_notifier_destroy(dvb_notifier *notifier)
{
    if (!notifier)
        return;
    const bool is_in_callback = dvb_executor_is_current(notifier->executor);
    pthread_mutex_lock(&notifier->lock);
    notifier->is_ending = true;
    for (subscriber *target; (target = first_with_waiting(notifier));)
        cancel_subscriber(target);
    while (notifier->running && !is_in_callback)
        pthread_cond_wait(&notifier->callback_returned, &notifier->lock);
    notifier->ended_in_callback = is_in_callback;
    pthread_mutex_unlock(&notifier->lock);
    if (!is_in_callback)
        free_notifier(notifier);
}
