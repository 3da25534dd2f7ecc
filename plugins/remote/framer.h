/* Sends and receives frames over a stream. Small frames are buffered and share a system call; large data moves to and
 * from the caller's memory without a copy. `block` is as for the stream, and a function that returns false leaves the
 * reason in the stream's error. */
#ifndef REMOTE_FRAMER_H
#define REMOTE_FRAMER_H

#include "stream.h"
#include "wire.h"

enum {
    FRAMER_BUFFER_SIZE = 64 << 10,
    FRAMER_SMALL_DATA = 8 << 10 /* up to this much is cheaper to copy than to give a system call */
};

typedef struct remote_byte_queue {
    size_t start, end;
    unsigned char bytes[FRAMER_BUFFER_SIZE];
} remote_byte_queue;

typedef struct remote_framer {
    remote_stream *stream;
    const unsigned char *tail; /* large data, to be sent after `out` */
    size_t tail_size;
    remote_byte_queue in, out;
} remote_framer;

/* Leaves the buffers untouched, so that their pages are not allocated for a peer that never speaks. */
void remote_framer_init(remote_framer *self, remote_stream *stream);

static inline bool remote_framer_has_room(const remote_framer *self)
{
    return !self->tail_size && self->out.end <= FRAMER_BUFFER_SIZE - WIRE_MAX_HEAD_SIZE - FRAMER_SMALL_DATA;
}

static inline bool remote_framer_has_output(const remote_framer *self)
{
    return self->out.end > 0 || self->tail_size > 0 || self->stream->holds_output;
}

static inline size_t remote_framer_buffered(const remote_framer *self)
{
    return self->in.end - self->in.start;
}

/* Add to the output, which must have room. More than FRAMER_SMALL_DATA bytes of data are not copied, and must stay
 * valid until the framer has room again. */
void remote_framer_put(remote_framer *self, const remote_frame *frame, const void *data);
void remote_framer_put_preface(remote_framer *self);

/* With `block`, sends all of the output. Without it, sends as much as the stream takes at once. */
bool remote_framer_send(remote_framer *self, bool block);

/* Takes the next frame's head, if the buffer has all of it. */
bool remote_framer_take_head(remote_framer *self, remote_frame *out);

/* Takes the next bytes in place, valid until the next fill. NULL if the buffer has fewer. */
const unsigned char *remote_framer_take(remote_framer *self, size_t size);

/* Receives more into the buffer, which must not be full. */
bool remote_framer_fill(remote_framer *self, bool block, size_t *received);

/* Moves up to `size` bytes of data to `out`, or drops them if that is NULL. */
bool remote_framer_receive(remote_framer *self, void *out, size_t size, bool block, size_t *received);

#endif
