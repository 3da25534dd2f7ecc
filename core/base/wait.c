#include "base/wait.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { QUIET, SLEEPING, RUNG };
enum { FIRST_PAUSES = 32, MOST_PAUSES = 512 };

bool dvb_bell_set(dvb_bell *bell)
{
    return atomic_exchange(&bell->state, RUNG) == SLEEPING;
}

void dvb_bell_wake(dvb_bell *bell)
{
    syscall(SYS_futex, bell, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void dvb_bell_ring(dvb_bell *bell)
{
    if (dvb_bell_set(bell))
        dvb_bell_wake(bell);
}

bool dvb_bell_wait(dvb_bell *bell, uint64_t deadline)
{
    const struct timespec until = dvb_timespec(deadline);
    uint32_t quiet = QUIET;
    atomic_compare_exchange_strong(&bell->state, &quiet, SLEEPING);
    while (atomic_load(&bell->state) == SLEEPING)
        if (syscall(SYS_futex, bell, FUTEX_WAIT_BITSET_PRIVATE, SLEEPING, deadline == DEVBUF_FOREVER ? NULL : &until,
                    NULL, FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno == ETIMEDOUT)
            break;
    return atomic_exchange(&bell->state, QUIET) == RUNG;
}

/* Long pauses let the holder run on with a warm cache, which beats taking turns. Past them, the holder has probably
 * lost its core, and only a real sleep gives it back whatever the two threads' priorities. */
void dvb_spinlock_contend(dvb_spinlock *lock)
{
    unsigned pauses = FIRST_PAUSES;
    do {
        if (pauses <= MOST_PAUSES) {
            for (unsigned i = 0; i < pauses; i++)
                dvb_cpu_relax();
            pauses *= 2;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
        }
    } while (atomic_load_explicit(&lock->taken, memory_order_relaxed) ||
             atomic_exchange_explicit(&lock->taken, true, memory_order_acquire));
}
