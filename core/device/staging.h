/* A device's ring of pinned buffers, for bytes that must cross the host. */
#ifndef CORE_DEVICE_STAGING_H
#define CORE_DEVICE_STAGING_H

#include "device/memory.h"
#include "support/units.h"

#define DVB_STAGING_CHUNK (2 * DVB_MIB)

typedef struct dvb_staging dvb_staging;

/* NULL if there is no memory. The slots must be freed while the device is still open, and so before the rest. */
dvb_staging *dvb_staging_create(void);
void dvb_staging_free_slots(dvb_staging *staging);
void dvb_staging_destroy(dvb_staging *staging);

/* Lends DVB_STAGING_CHUNK bytes, allocated on first need, and waits while all slots are lent. So that this wait ends,
 * hold one slot at a time, and only across work that waits for no signal. */
devbuf_status dvb_staging_take(devbuf_device *device, dvb_memory **out);
void dvb_staging_return(dvb_memory *slot);

#endif
