/* The memory of a model that came from a holder: a few large blocks, and where each tensor lies in them. */
#ifndef WEIGHTS_HELD_H
#define WEIGHTS_HELD_H

#include "hold_protocol.h"
#include "support/list.h"

#include <devbuf/share.h>
#include <pthread.h>

typedef struct dvb_held_place {
    uint32_t block;
    uint64_t offset;
} dvb_held_place;

typedef struct dvb_held {
    uint32_t block_count;
    devbuf_shared blocks[DVB_HOLD_MAX_BLOCKS];
    dvb_held_place *places; /* one for each tensor */

    /* A block is imported once for each device, so that attaching tensors one by one takes no more descriptors. */
    pthread_mutex_t lock;
    dvb_list imports;
} dvb_held;

/* NULL if there is no memory. */
dvb_held *dvb_held_create(void);
void dvb_held_destroy(dvb_held *held);

/* Makes a buffer of the first `size` bytes at a tensor's place. Any thread may call. */
devbuf_status dvb_held_view(dvb_held *held, devbuf_device *device, size_t index, uint64_t size, devbuf_buffer **out);

#endif
