/* Reference counts. */
#ifndef CORE_BASE_REFS_H
#define CORE_BASE_REFS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef _Atomic uint32_t dvb_refs;

static inline void dvb_refs_add(dvb_refs *refs)
{
    atomic_fetch_add_explicit(refs, 1, memory_order_relaxed);
}

/* Drops a reference, and returns true if it was the last. A sole owner cannot race with anyone, so it skips the atomic
 * instruction. */
static inline bool dvb_refs_drop(dvb_refs *refs)
{
    return atomic_load_explicit(refs, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}

#endif
