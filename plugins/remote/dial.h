/* Connects to a server, authenticates, and opens one of its devices. */
#ifndef REMOTE_DIAL_H
#define REMOTE_DIAL_H

#include "address.h"
#include "framer.h"

typedef struct remote_dial_target {
    remote_address address;
    const char *key_file; /* for TCP */
    const char *device;   /* "" for the server's first */
    uint64_t timeout_ns;
} remote_dial_target;

/* What the server says of itself and of the device. */
typedef struct remote_dial_answer {
    remote_id server, token;
    uint64_t frame_limit, total_bytes, max_alloc_bytes, alignment;
    uint64_t round_trip_ns; /* how long this answer took */
    uint32_t type;          /* this and the UUID are zero if the server did not tell them */
    uint8_t uuid[16];
    char name[WIRE_MAX_NAME_SIZE + 1];
} remote_dial_answer;

/* Sets up `framer`, whose stream is then the caller's to destroy. Takes at most the timeout, once the host is found. */
devbuf_status remote_dial(const remote_dial_target *target, remote_framer *framer, remote_dial_answer *out,
                          remote_error *error);

/* Turns the status and text of a failed DONE frame into an error, and returns its status. */
devbuf_status remote_dial_refusal(uint16_t status, const unsigned char *text, size_t size, remote_error *error);

#endif
