/* A recursive lock that serves its waiters in order. With a plain mutex, a thread that makes one long call after
 * another takes the lock again each time before a waiter has woken up. */
#ifndef CORE_BASE_FAIR_LOCK_H
#define CORE_BASE_FAIR_LOCK_H

#include "support/list.h"

#include <pthread.h>

/* Zeroed, it is unlocked. */
typedef struct dvb_fair_lock {
    pthread_mutex_t mutex; /* guards the other fields */
    pthread_t owner;
    unsigned depth;
    uint64_t contended_since; /* when somebody first found the present owner in the way, or 0 */
    dvb_list waiters;
} dvb_fair_lock;

/* Takes the lock, unless its owner has kept others waiting for `patience_ns`; then it returns false. So a caller waits
 * behind short sections, and a long one delays only the first caller. DEVBUF_FOREVER always takes it. */
bool dvb_fair_lock_acquire(dvb_fair_lock *lock, uint64_t patience_ns);
void dvb_fair_lock_release(dvb_fair_lock *lock);

#endif
