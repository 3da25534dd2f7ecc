/* Limits on memory: for each client, and for all of them together.
 *
 * A buffer costs more than its size: it is padded to the device's alignment, and the server keeps records of it. That
 * overhead counts too, or a million one-byte buffers would fit a quota of 1 MiB. A client's first 64 KiB of overhead
 * are free, so that it can hold its whole quota in a few buffers. */
#ifndef REMOTE_SERVER_QUOTA_H
#define REMOTE_SERVER_QUOTA_H

#include "remote/error.h"

#include <stdatomic.h>

#define SERVER_NO_QUOTA UINT64_MAX

typedef struct server_quota {
    uint64_t per_client, total;
    _Atomic uint64_t total_charged; /* counted only if there is a total */
} server_quota;

/* What one client's buffers take. Only the client's thread uses it. */
typedef struct server_usage {
    uint64_t alignment; /* of the client's device */
    uint64_t bytes, overhead;
} server_usage;

/* Counts a new buffer, or gives NO_MEMORY and says which limit it would pass. */
devbuf_status server_quota_charge(server_quota *self, server_usage *usage, uint64_t size, remote_error *error);

/* Call these after the memory has been freed: for one buffer, and for all that a client had. */
void server_quota_refund(server_quota *self, server_usage *usage, uint64_t size);
void server_quota_refund_all(server_quota *self, server_usage *usage);

#endif
