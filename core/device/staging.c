#include "device/staging.h"

#include "device/device.h"

#include <stdlib.h>

enum { SLOT_COUNT = 16 };

struct dvb_staging {
    pthread_mutex_t lock;
    pthread_cond_t slot_returned;
    uint32_t taken; /* a bit for each slot */
    dvb_memory slots[SLOT_COUNT];
};

dvb_staging *dvb_staging_create(void)
{
    dvb_staging *staging = malloc(sizeof *staging);
    if (staging)
        *staging = (dvb_staging){.lock = PTHREAD_MUTEX_INITIALIZER, .slot_returned = PTHREAD_COND_INITIALIZER};
    return staging;
}

void dvb_staging_free_slots(dvb_staging *staging)
{
    for (size_t i = 0; i < SLOT_COUNT; i++)
        dvb_memory_close(&staging->slots[i]);
}

void dvb_staging_destroy(dvb_staging *staging)
{
    pthread_cond_destroy(&staging->slot_returned);
    pthread_mutex_destroy(&staging->lock);
    free(staging);
}

devbuf_status dvb_staging_take(devbuf_device *device, dvb_memory **out)
{
    dvb_staging *staging = device->staging;
    pthread_mutex_lock(&staging->lock);
    while (staging->taken == (1U << SLOT_COUNT) - 1)
        pthread_cond_wait(&staging->slot_returned, &staging->lock);
    const int index = __builtin_ctz(~staging->taken);
    staging->taken |= 1U << index;
    pthread_mutex_unlock(&staging->lock);

    dvb_memory *slot = *out = &staging->slots[index];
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
    pthread_mutex_lock(&staging->lock);
    staging->taken &= ~(1U << (slot - staging->slots));
    pthread_cond_signal(&staging->slot_returned);
    pthread_mutex_unlock(&staging->lock);
}
