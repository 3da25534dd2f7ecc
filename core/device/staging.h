/* A device's ring of pinned buffers, for bytes that must cross the host. */
#ifndef CORE_DEVICE_STAGING_H
#define CORE_DEVICE_STAGING_H

#include "device/memory.h"
#include "support/math.h"

#include <pthread.h>

#define DVB_STAGING_CHUNK (2 * DVB_MIB)

enum { DVB_STAGING_SLOTS = 16 };

typedef struct dvb_staging {
    pthread_mutex_t lock;
    pthread_cond_t slot_returned;
    uint32_t taken; /* a bit for each slot */
    dvb_memory slots[DVB_STAGING_SLOTS];
} dvb_staging;

void dvb_staging_init(dvb_staging *staging);
void dvb_staging_end(dvb_staging *staging);

/* Lends DVB_STAGING_CHUNK bytes, allocated on first need, and waits while all slots are lent. So that this wait ends,
 * hold one slot at a time, and only across work that waits for no signal. */
devbuf_status dvb_staging_take(devbuf_device *device, dvb_memory **out);
void dvb_staging_return(dvb_memory *slot);

#endif
