/* A lock for sections of bounded length. Never hold one across an allocation, a mutex or a driver call. */
#ifndef CORE_BASE_SPINLOCK_H
#define CORE_BASE_SPINLOCK_H

#include <stdatomic.h>
#include <stdbool.h>

/* Zeroed, it is unlocked. */
typedef struct dvb_spinlock {
    _Atomic bool is_locked;
} dvb_spinlock;

void dvb_spin_lock_contended(dvb_spinlock *lock);

static inline void dvb_spin_lock(dvb_spinlock *lock)
{
    if (atomic_exchange_explicit(&lock->is_locked, true, memory_order_acquire))
        dvb_spin_lock_contended(lock);
}

static inline void dvb_spin_unlock(dvb_spinlock *lock)
{
    atomic_store_explicit(&lock->is_locked, false, memory_order_release);
}

/* Tells the processor that this is a busy-wait loop. */
static inline void dvb_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
