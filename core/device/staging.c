#include "device/staging.h"

#include "device/device.h"

void dvb_staging_init(dvb_staging *staging)
{
    *staging = (dvb_staging){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void dvb_staging_end(dvb_staging *staging)
{
    for (size_t i = 0; i < DVB_STAGING_SLOTS; i++)
        dvb_memory_close(&staging->slots[i]);
    pthread_cond_destroy(&staging->slot_returned);
    pthread_mutex_destroy(&staging->lock);
}

devbuf_status dvb_staging_take(devbuf_device *device, dvb_memory **out)
{
    dvb_staging *staging = &device->staging;
    pthread_mutex_lock(&staging->lock);
    while (staging->taken == (1U << DVB_STAGING_SLOTS) - 1)
        pthread_cond_wait(&staging->slot_returned, &staging->lock);
    const int index = __builtin_ctz(~staging->taken);
    staging->taken |= 1U << index;
    pthread_mutex_unlock(&staging->lock);

    dvb_memory *slot = *out = &staging->slots[index];
    if (slot->size)
        return DEVBUF_OK;
    *slot = (dvb_memory){device, DVB_MEMORY_STAGING, DEVBUF_HOST_PORTABLE, DVB_STAGING_CHUNK};
    const devbuf_status status = dvb_memory_open(slot);
    if (status != DEVBUF_OK) {
        slot->size = 0;
        dvb_staging_return(slot);
    }
    return status;
}

void dvb_staging_return(dvb_memory *slot)
{
    dvb_staging *staging = &slot->device->staging;
    pthread_mutex_lock(&staging->lock);
    staging->taken &= ~(1U << (slot - staging->slots));
    pthread_cond_signal(&staging->slot_returned);
    pthread_mutex_unlock(&staging->lock);
}
