/* Runs frees that had to be put off, on a thread of their own: a driver's free can block, and must not hold up a
 * queue or a signal. */
#ifndef CORE_CONDITION_REAPER_H
#define CORE_CONDITION_REAPER_H

#include "base/thread.h"
#include "condition/condition.h"

typedef struct dvb_reaper dvb_reaper;

/* Lies inside what is to be freed, so that putting a free off cannot fail. */
typedef struct dvb_deferred {
    dvb_watcher watcher;
    dvb_reaper *reaper;
    void (*run)(struct dvb_deferred *deferred);
} dvb_deferred;

dvb_reaper *dvb_reaper_create(void);

/* With nothing put off. A free that it runs may call this. */
void dvb_reaper_destroy(dvb_reaper *reaper);

/* Runs `run` once the request is over. The request's condition must live until then. */
void dvb_reaper_defer(dvb_reaper *reaper, devbuf_request request, dvb_deferred *deferred,
                      void (*run)(dvb_deferred *deferred));

/* Returns when the frees that are due have run. */
void dvb_reaper_collect(dvb_reaper *reaper);

/* How many have run so far. */
uint64_t dvb_reaper_count(const dvb_reaper *reaper);

#endif
