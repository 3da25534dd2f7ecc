/* One version of a model, whole and in shareable device memory, with the descriptors that workers get. */
#ifndef SERVER_RESIDENT_H
#define SERVER_RESIDENT_H

#include "weights/hold_protocol.h"

#include <devbuf/share.h>
#include <devbuf/weights.h>

typedef struct server_resident {
    uint64_t bytes; /* of the tensors, without padding */
    size_t tensor_count;
    devbuf_shared catalog;
    uint32_t block_count;
    struct {
        devbuf_buffer *buffer;
        devbuf_shared exported; /* read-only */
    } blocks[DVB_HOLD_MAX_BLOCKS];
} server_resident;

/* Loads the model at `path`, and closes its files. It is one block, unless the device limits an allocation's size. */
devbuf_status server_resident_load(const char *path, devbuf_device *device, const devbuf_weights_options *options,
                                   server_resident **out);

/* Workers that have the model keep its memory. Accepts NULL. */
void server_resident_destroy(server_resident *resident);

#endif
