#include "base/parker.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { EMPTY, SLEEPING, NOTIFIED };

bool dvb_unpark_prepare(dvb_parker *parker)
{
    return atomic_exchange(&parker->state, NOTIFIED) == SLEEPING;
}

void dvb_unpark_finish(dvb_parker *parker)
{
    syscall(SYS_futex, parker, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void dvb_unpark(dvb_parker *parker)
{
    if (dvb_unpark_prepare(parker))
        dvb_unpark_finish(parker);
}

bool dvb_park(dvb_parker *parker, uint64_t deadline)
{
    const struct timespec until = dvb_timespec(deadline);
    uint32_t empty = EMPTY;
    atomic_compare_exchange_strong(&parker->state, &empty, SLEEPING);
    while (atomic_load(&parker->state) == SLEEPING)
        if (syscall(SYS_futex, parker, FUTEX_WAIT_BITSET_PRIVATE, SLEEPING, deadline == DEVBUF_FOREVER ? NULL : &until,
                    NULL, FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno == ETIMEDOUT)
            break;
    return atomic_exchange(&parker->state, EMPTY) == NOTIFIED;
}
