#include "base/fair_lock.h"

#include "base/parker.h"

typedef struct waiter {
    dvb_link link;
    pthread_t thread;
    dvb_parker parker;
    bool is_owner;
} waiter;

static bool wait_in_line(dvb_fair_lock *lock, uint64_t patience_ns)
{
    if (!lock->contended_since)
        lock->contended_since = dvb_now();
    const uint64_t deadline = patience_ns == DEVBUF_FOREVER ? DEVBUF_FOREVER : lock->contended_since + patience_ns;
    if (!dvb_time_left(deadline))
        return false;
    waiter self = {.thread = pthread_self()};
    dvb_list_append(&lock->waiters, &self.link);
    pthread_mutex_unlock(&lock->mutex);
    dvb_park(&self.parker, deadline);
    pthread_mutex_lock(&lock->mutex);
    if (!self.is_owner)
        dvb_list_remove(&lock->waiters, &self.link);
    return self.is_owner;
}

bool dvb_fair_lock_acquire(dvb_fair_lock *lock, uint64_t patience_ns)
{
    bool is_acquired = true;
    pthread_mutex_lock(&lock->mutex);
    if (lock->depth == 0 || pthread_equal(lock->owner, pthread_self())) {
        lock->owner = pthread_self();
        lock->depth++;
    } else {
        is_acquired = wait_in_line(lock, patience_ns);
    }
    pthread_mutex_unlock(&lock->mutex);
    return is_acquired;
}

void dvb_fair_lock_release(dvb_fair_lock *lock)
{
    dvb_parker *sleeper = NULL;
    pthread_mutex_lock(&lock->mutex);
    if (--lock->depth == 0) {
        lock->contended_since = 0;
        waiter *next = DVB_ITEM(dvb_list_pop(&lock->waiters), waiter, link);
        if (next) {
            lock->owner = next->thread;
            lock->depth = 1;
            next->is_owner = true;
            sleeper = dvb_unpark_prepare(&next->parker) ? &next->parker : NULL;
        }
    }
    pthread_mutex_unlock(&lock->mutex);
    if (sleeper)
        dvb_unpark_finish(sleeper);
}
