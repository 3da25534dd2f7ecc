/* Stands between one client and a server, on a thread of its own, to count the bytes or to delay and split them. */
#ifndef TESTS_REMOTE_RELAY_H
#define TESTS_REMOTE_RELAY_H

#include "served.h"

typedef struct relay_options {
    size_t max_piece;          /* passes bytes on in random pieces of up to this size; 0 means any */
    uint64_t pause_us;         /* after each piece to the server, as on a slow link */
    uint64_t key_update_bytes; /* if not 0, ends TLS on each side, and demands a KeyUpdate after so many bytes */
} relay_options;

typedef struct relay_counts {
    uint64_t bytes; /* both ways */
    uint64_t key_updates_of_client, key_updates_of_server;
} relay_counts;

typedef struct relay relay;

relay *relay_start(endpoint server, relay_options options, endpoint *out);

/* What has been received so far, both ways. */
uint64_t relay_bytes(relay *self);

/* Waits until either side has left. */
relay_counts relay_finish(relay *self);

#endif
