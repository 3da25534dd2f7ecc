/* Time, sleeping and waking. */
#ifndef CORE_BASE_WAIT_H
#define CORE_BASE_WAIT_H

#include "support/clock.h"

#include <stdatomic.h>

/* Lets one thread sleep until others ring. A ring with nobody asleep ends the next wait at once. Zeroed, it is quiet.
 */
typedef struct dvb_bell {
    _Atomic uint32_t state;
} dvb_bell;

void dvb_bell_ring(dvb_bell *bell);

/* A ring in two halves, so that the system call can come after a lock is dropped. If the first says so, call the
 * second; it uses only the address, and the bell may be gone by then. */
bool dvb_bell_set(dvb_bell *bell);
void dvb_bell_wake(dvb_bell *bell);

/* False if the deadline came first. */
bool dvb_bell_wait(dvb_bell *bell, uint64_t deadline);

static inline void dvb_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* For sections of a few dozen instructions. Zeroed, it is open. */
typedef struct dvb_spinlock {
    _Atomic bool taken;
} dvb_spinlock;

void dvb_spinlock_contend(dvb_spinlock *lock);

static inline void dvb_spinlock_take(dvb_spinlock *lock)
{
    if (atomic_exchange_explicit(&lock->taken, true, memory_order_acquire))
        dvb_spinlock_contend(lock);
}

static inline void dvb_spinlock_drop(dvb_spinlock *lock)
{
    atomic_store_explicit(&lock->taken, false, memory_order_release);
}

#endif
