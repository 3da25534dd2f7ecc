/* A parker lets one thread sleep until another wakes it, like an auto-reset event. */
#ifndef CORE_BASE_PARKER_H
#define CORE_BASE_PARKER_H

#include "support/clock.h"

#include <stdatomic.h>

/* Zeroed, it is ready for use. */
typedef struct dvb_parker {
    _Atomic uint32_t state;
} dvb_parker;

/* Sleeps until dvb_unpark is called, or has been since the last park. False if the deadline came first. */
bool dvb_park(dvb_parker *parker, uint64_t deadline);
void dvb_unpark(dvb_parker *parker);

/* dvb_unpark in two halves, so that its system call can come after an unlock. Call the second if the first returns
 * true. The second uses only the parker's address, so the parker may be gone by then. */
bool dvb_unpark_prepare(dvb_parker *parker);
void dvb_unpark_finish(dvb_parker *parker);

static inline void dvb_sleep(uint64_t ns)
{
    dvb_park(&(dvb_parker){0}, dvb_deadline(ns));
}

#endif
