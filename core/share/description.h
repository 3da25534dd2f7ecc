/* The bytes that describe a shared descriptor. docs/maintainers/formats.md gives their layout, which other releases
 * read. */
#ifndef CORE_SHARE_DESCRIPTION_H
#define CORE_SHARE_DESCRIPTION_H

#include "device/shared_memory.h"

#include <devbuf/share.h>

/* A backend's name is cut to this many bytes. */
enum { DVB_DESCRIBED_NAME_LENGTH = 23 };

typedef struct dvb_description {
    bool is_condition;
    dvb_shared_memory memory;                    /* with no mapping; it borrows its descriptor */
    uint64_t offset, size;                       /* of the buffer in the memory */
    char backend[DVB_DESCRIBED_NAME_LENGTH + 1]; /* empty for a memfd */
} dvb_description;

/* The first step of a call that fills a devbuf_shared: checks it, and sets its descriptor to -1. */
devbuf_status dvb_shared_reset(devbuf_shared *out);

/* INVALID unless it is whole and has a descriptor. */
devbuf_status dvb_shared_check(const devbuf_shared *shared);

/* Fills `out`, which has been reset, with the description and a duplicate of its descriptor. */
devbuf_status dvb_description_export(const dvb_description *description, devbuf_shared *out);

/* Checks every field, but does not look at the descriptor. */
devbuf_status dvb_description_read(const devbuf_shared *shared, dvb_description *out);

#endif
