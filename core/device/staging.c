#include "device/staging.h"

#include "base/slots.h"
#include "device/device.h"

#include <stdlib.h>

enum { SLOT_COUNT = 16 };

struct dvb_staging {
    dvb_slots lender;
    dvb_memory slots[SLOT_COUNT];
};

dvb_staging *dvb_staging_create(void)
{
    dvb_staging *staging = calloc(1, sizeof *staging);
    if (staging)
        dvb_slots_init(&staging->lender, SLOT_COUNT);
    return staging;
}

void dvb_staging_free_slots(dvb_staging *staging)
{
    for (size_t i = 0; i < SLOT_COUNT; i++)
        dvb_memory_close(&staging->slots[i]);
}

void dvb_staging_destroy(dvb_staging *staging)
{
    dvb_slots_deinit(&staging->lender);
    free(staging);
}

devbuf_status dvb_staging_take(devbuf_device *device, dvb_memory **out)
{
    dvb_staging *staging = device->staging;
    dvb_memory *slot = *out = &staging->slots[dvb_slots_take(&staging->lender)];
    if (slot->size)
        return DEVBUF_OK;
    *slot = (dvb_memory){
        .device = device, .kind = DVB_MEMORY_STAGING, .host_flags = DEVBUF_HOST_PORTABLE, .size = DVB_STAGING_CHUNK};
    const devbuf_status status = dvb_memory_open(slot);
    if (status != DEVBUF_OK) {
        slot->size = 0;
        dvb_staging_return(slot);
    }
    return status;
}

void dvb_staging_return(dvb_memory *slot)
{
    dvb_staging *staging = slot->device->staging;
    dvb_slots_return(&staging->lender, (unsigned)(slot - staging->slots));
}
