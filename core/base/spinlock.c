#include "base/spinlock.h"

#include <time.h>

enum { MIN_PAUSES = 32, MAX_PAUSES = 512 };

/* Long pauses let the holder run on with a warm cache, which is faster than passing the lock back and forth. If they
 * do not suffice, the holder has probably been descheduled, and only a real sleep is sure to let it run. */
void dvb_spin_lock_contended(dvb_spinlock *lock)
{
    unsigned pauses = MIN_PAUSES;
    do {
        if (pauses <= MAX_PAUSES) {
            for (unsigned i = 0; i < pauses; i++)
                dvb_cpu_relax();
            pauses *= 2;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
        }
    } while (atomic_load_explicit(&lock->is_locked, memory_order_relaxed) ||
             atomic_exchange_explicit(&lock->is_locked, true, memory_order_acquire));
}
