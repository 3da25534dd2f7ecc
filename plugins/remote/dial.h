/* From an address to a connection on which one of the server's devices is open. */
#ifndef REMOTE_DIAL_H
#define REMOTE_DIAL_H

#include "address.h"
#include "channel.h"

typedef struct dial_target {
    remote_address address;
    const char *key_file; /* for TCP */
    const char *device;   /* "" for the server's first */
    uint64_t timeout_ns;
} dial_target;

/* What the server says of itself and of the device. */
typedef struct dial_answer {
    wire_id server, token;
    uint64_t frame_limit, total_bytes, max_alloc_bytes, alignment;
    char name[WIRE_MOST_NAME_SIZE + 1];
} dial_answer;

/* Sets up `line`, whose stream is then the caller's to destroy. Takes at most the timeout, once the host is found. */
devbuf_status dial(const dial_target *target, channel *line, dial_answer *out, remote_error *error);

/* The failure that a DONE frame with this status and text reports. */
devbuf_status dial_refusal(uint16_t status, const unsigned char *text, size_t size, remote_error *error);

#endif
