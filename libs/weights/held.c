#include "held.h"

#include "file.h"

#include <devbuf/backend.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct import {
    dvb_link link;
    uint32_t block;
    devbuf_buffer *buffer;
} import;

dvb_held *dvb_held_create(void)
{
    dvb_held *held = calloc(1, sizeof *held);
    if (held)
        pthread_mutex_init(&held->lock, NULL);
    return held;
}

void dvb_held_destroy(dvb_held *held)
{
    if (!held)
        return;
    for (import *next; (next = DVB_ITEM(dvb_list_pop(&held->imports), import, link));) {
        devbuf_buffer_release(next->buffer);
        free(next);
    }
    for (uint32_t i = 0; i < held->block_count; i++)
        close(held->blocks[i].fd);
    pthread_mutex_destroy(&held->lock);
    free(held->places);
    free(held);
}

/* Under the lock. The buffer is borrowed. */
static devbuf_status find_or_import(dvb_held *held, devbuf_device *device, uint32_t block, devbuf_buffer **out)
{
    DVB_LIST_FOR_EACH(next, &held->imports, import, link) {
        *out = next->buffer;
        if (next->block == block && devbuf_buffer_device(next->buffer) == device)
            return DEVBUF_OK;
    }
    import *added = malloc(sizeof *added);
    const devbuf_status status =
        added ? devbuf_buffer_import(device, &held->blocks[block], out) : dvb_fail_host_memory();
    if (status != DEVBUF_OK) {
        free(added);
        return status;
    }
    *added = (import){.block = block, .buffer = *out};
    dvb_list_append(&held->imports, &added->link);
    return DEVBUF_OK;
}

devbuf_status dvb_held_view(dvb_held *held, devbuf_device *device, size_t index, uint64_t size, devbuf_buffer **out)
{
    const dvb_held_place *place = &held->places[index];
    devbuf_buffer *block = NULL;
    pthread_mutex_lock(&held->lock);
    const devbuf_status status = find_or_import(held, device, place->block, &block);
    pthread_mutex_unlock(&held->lock);
    if (status != DEVBUF_OK)
        return status;
    if (!devbuf_range_fits(place->offset, size, devbuf_buffer_size(block)))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the holder's catalog puts it outside the holder's memory");
    return devbuf_buffer_view(block, place->offset, size, out);
}
