/* A reliable stream of bytes: all that the protocol knows of a transport. One thread at a time uses it. */
#ifndef REMOTE_STREAM_H
#define REMOTE_STREAM_H

#include "base.h"

#include <sys/uio.h>

typedef struct stream stream;

/* What ended a wait. */
enum { STREAM_READABLE = 1, STREAM_WOKEN = 2 };

/* Send and receive may always move nothing, but with `block` they sleep for their chance; a client's receive does so
 * only for a moment. They return false once the stream has ended or failed, and leave the reason in its `error`. */
typedef struct stream_ops {
    /* Bytes that were taken may still be held back, as `holds_output` tells. A send of no parts moves those on. */
    bool (*send)(stream *self, const struct iovec *parts, size_t count, bool block, size_t *taken);
    bool (*receive)(stream *self, void *out, size_t size, bool block, size_t *received);

    /* Sleeps until a receive can move bytes or fail, or a send can if `to_send`, or `wake_fd` (if not -1) is readable,
     * or the time is up. It may end early. */
    unsigned (*wait)(stream *self, bool to_send, int wake_fd, uint64_t timeout_ns);

    /* Tells the peer that nothing more will be sent. */
    void (*end_output)(stream *self);
    void (*destroy)(stream *self);
} stream_ops;

struct stream {
    const stream_ops *ops;
    bool holds_output;
    remote_error error;
};

#endif
