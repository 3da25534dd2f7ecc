/* The messages between `devbuf hold` and devbuf_weights_connect; docs/maintainers/formats.md describes them. The worker
 * sends a hello and the holder a reply. Unless that refuses, the catalog's descriptor and each block's follow. */
#ifndef WEIGHTS_HOLD_PROTOCOL_H
#define WEIGHTS_HOLD_PROTOCOL_H

#include <stdint.h>

#define DVB_HOLD_MAGIC "DVB-HOLD"

/* All of a holder's answer fits in a socket's buffer, so no worker can make it wait. */
enum { DVB_HOLD_VERSION = 1, DVB_HOLD_MAX_BLOCKS = 64 };

/* Numbers are little-endian. Every version keeps the hello and the reply as they are. */
typedef struct dvb_hold_hello {
    char magic[8];
    uint8_t oldest_version[4], newest_version[4]; /* that the worker speaks */
} dvb_hold_hello;

typedef struct dvb_hold_reply {
    char magic[8];
    uint8_t version[4];
    uint8_t status[4]; /* a devbuf_status */
    char reason[240];  /* of a refusal; ends with a NUL */
} dvb_hold_reply;

/* The description that comes with the catalog's descriptor; zeros follow it. */
typedef struct dvb_catalog_description {
    uint8_t size[8];
    uint8_t table_offset[8];
    uint8_t block_count[4];
} dvb_catalog_description;

#endif
