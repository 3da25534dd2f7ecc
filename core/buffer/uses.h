/* A buffer's last use on each queue. */
#ifndef CORE_BUFFER_USES_H
#define CORE_BUFFER_USES_H

#include "condition/condition.h"

/* As a use's value: the runtime's own work, for as long as the buffer lives. */
#define DVB_UNTIL_RELEASE UINT64_MAX

/* The same, for a pool's block that a queued call took for itself: if a call also releases it, and it was given to no
 * other work of that queue, the steps queued behind the call know nothing of it. */
#define DVB_UNTIL_RELEASE_IN_CALL (UINT64_MAX - 1)

/* A list whose first entry lies in the buffer, since most buffers meet one queue or none. Zeroed, it is empty. */
typedef struct dvb_uses {
    devbuf_request until; /* holds its condition */
    struct dvb_uses *next;
} dvb_uses;

/* The caller keeps others out. An unfinished first entry stays first. */
devbuf_status dvb_uses_add(dvb_uses *uses, devbuf_request until);

/* After the last release: fixes the open-ended uses at their queues' positions, and drops those that are over. Gives
 * true if some remain; the first entry is then one of them. */
bool dvb_uses_settle(dvb_uses *uses);

static inline bool dvb_uses_any(const dvb_uses *uses)
{
    return uses->until.condition != NULL;
}

#endif
