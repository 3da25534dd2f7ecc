/* The descriptor behind a piece of shareable or imported memory. It is one of two things: a memfd, which the core makes
 * and maps, or the driver's own descriptor, which only the backend's sharing group understands. */
#ifndef CORE_DEVICE_SHARED_MEMORY_H
#define CORE_DEVICE_SHARED_MEMORY_H

#include <devbuf/backend.h>

enum { DVB_SHARED_ID_SIZE = 16 };

typedef struct dvb_shared_memory {
    devbuf_external_memory external; /* owns the descriptor, or has -1 */
    uint8_t id[DVB_SHARED_ID_SIZE];  /* random, and equal in all processes that have this allocation */
    bool is_imported;
    bool is_memfd;
    bool is_private;  /* a read-only memfd is mapped so that a binding can make it copy-on-write */
    uint64_t inode;   /* of a memfd */
    uint8_t *mapping; /* of a memfd that is not empty */
} dvb_shared_memory;

/* Gives a new identity, and a memfd if `is_memfd` is set; a driver's descriptor comes from dvb_shared_memory_fill.
 * The caller sets `is_memfd` and the size and alignment, with the descriptor at -1. */
devbuf_status dvb_shared_memory_create(dvb_shared_memory *shared);

/* Checks the descriptor, which stays the caller's, keeps a duplicate, and maps a memfd. The caller sets all else. */
devbuf_status dvb_shared_memory_open(dvb_shared_memory *shared, int fd);

/* Follows either of the two, whether it succeeded or not. */
void dvb_shared_memory_close(dvb_shared_memory *shared);

/* Inside a call of the backend: makes the empty object device memory that has these bytes. */
devbuf_status dvb_shared_memory_fill(dvb_shared_memory *shared, const devbuf_share_ops *ops, void *obj,
                                     const devbuf_device *device);

/* True if both exist and are one allocation, though perhaps at different addresses. */
static inline bool dvb_shared_memory_is_same(const dvb_shared_memory *a, const dvb_shared_memory *b)
{
    return a && b && memcmp(a->id, b->id, sizeof a->id) == 0;
}

#endif
