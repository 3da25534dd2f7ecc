/* Frames over a stream. Small ones share a system call; large data moves to and from its own place, uncopied.
 * A call that returns false leaves the reason in the stream's error. `block` is as for the stream. */
#ifndef REMOTE_CHANNEL_H
#define REMOTE_CHANNEL_H

#include "stream.h"
#include "wire.h"

enum {
    CHANNEL_BUFFER_SIZE = 64 << 10,
    CHANNEL_SMALL_DATA = 8 << 10 /* up to this much is cheaper to copy than to give a system call */
};

typedef struct byte_queue {
    size_t start, end;
    unsigned char bytes[CHANNEL_BUFFER_SIZE];
} byte_queue;

typedef struct channel {
    stream *stream;
    const unsigned char *tail; /* large data, to be sent after `out` */
    size_t tail_size;
    byte_queue in, out;
} channel;

/* Touches no buffer, so that a silent peer costs no memory. */
void channel_init(channel *self, stream *over);

static inline bool channel_has_room(const channel *self)
{
    return !self->tail_size && self->out.end <= CHANNEL_BUFFER_SIZE - WIRE_MOST_HEAD_SIZE - CHANNEL_SMALL_DATA;
}

static inline bool channel_has_output(const channel *self)
{
    return self->out.end > 0 || self->tail_size > 0 || self->stream->holds_output;
}

static inline size_t channel_buffered(const channel *self)
{
    return self->in.end - self->in.start;
}

/* These two need room. Data that is not small is borrowed until the channel has room again. */
void channel_put(channel *self, const wire_frame *frame, const void *data);
void channel_put_preface(channel *self);

/* With `block` sends all that was put, and without it what one try takes. */
bool channel_send(channel *self, bool block);

/* Takes the next frame's head, if the buffer has all of it. */
bool channel_take_head(channel *self, wire_frame *out);

/* Takes the next bytes in place, valid until the next fill. NULL if the buffer has fewer. */
const unsigned char *channel_take(channel *self, size_t size);

/* Receives more into the buffer, which must not be full. */
bool channel_fill(channel *self, bool block, size_t *received);

/* Moves up to `size` bytes of data to `out`, or drops them if that is NULL. */
bool channel_receive(channel *self, void *out, size_t size, bool block, size_t *received);

#endif
