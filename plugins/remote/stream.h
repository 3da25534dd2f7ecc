/* A reliable stream of bytes: all that the protocol knows of a transport. One thread at a time uses it. */
#ifndef REMOTE_STREAM_H
#define REMOTE_STREAM_H

#include "error.h"

#include <sys/uio.h>

typedef struct remote_stream remote_stream;

/* The bits that `wait` returns. */
enum { STREAM_READABLE = 1, STREAM_WOKEN = 2 };

/* Send and receive may succeed and move no bytes. With `block`, they sleep until the stream is ready or a signal comes.
 * They return false once the stream has ended or failed, and leave the reason in its `error`. */
typedef struct remote_stream_ops {
    /* The stream may keep bytes that it has taken in a buffer, and then sets `holds_output`. A later send, even one of
     * no parts, passes them on. */
    bool (*send)(remote_stream *self, const struct iovec *parts, size_t count, bool block, size_t *taken);
    bool (*receive)(remote_stream *self, void *out, size_t size, bool block, size_t *received);

    /* Sleeps until a receive can move bytes or fail, or a send can if `to_send`, or `wake_fd` (if not -1) is readable,
     * or the time is up. It may end early. */
    unsigned (*wait)(remote_stream *self, bool to_send, int wake_fd, uint64_t timeout_ns);

    /* Tells the peer that nothing more will be sent. */
    void (*end_output)(remote_stream *self);
    void (*destroy)(remote_stream *self);
} remote_stream_ops;

struct remote_stream {
    const remote_stream_ops *ops;
    bool holds_output;
    remote_error error;
};

#endif
