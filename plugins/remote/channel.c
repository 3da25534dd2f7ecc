#include "channel.h"

#include <string.h>

void channel_init(channel *self, stream *over)
{
    self->stream = over;
    self->tail = NULL;
    self->tail_size = self->in.start = self->in.end = self->out.start = self->out.end = 0;
}

void channel_put(channel *self, const wire_frame *frame, const void *data)
{
    byte_queue *out = &self->out;
    out->end += wire_encode(out->bytes + out->end, frame);
    if (frame->data_size > CHANNEL_SMALL_DATA) {
        self->tail = data;
        self->tail_size = frame->data_size;
    } else if (frame->data_size > 0) {
        memcpy(out->bytes + out->end, data, frame->data_size);
        out->end += frame->data_size;
    }
}

void channel_put_preface(channel *self)
{
    wire_encode_preface(self->out.bytes + self->out.end, WIRE_VERSION);
    self->out.end += WIRE_PREFACE_SIZE;
}

static bool send_once(channel *self, bool block)
{
    byte_queue *out = &self->out;
    struct iovec parts[2];
    size_t count = 0, taken = 0;
    if (out->end > 0)
        parts[count++] = (struct iovec){out->bytes + out->start, out->end - out->start};
    if (self->tail_size > 0)
        parts[count++] = (struct iovec){(void *)self->tail, self->tail_size};
    if (!self->stream->ops->send(self->stream, parts, count, block, &taken))
        return false;

    size_t from_buffer = least(taken, out->end - out->start);
    out->start += from_buffer;
    if (out->start == out->end)
        out->start = out->end = 0;
    if (taken > from_buffer) {
        self->tail += taken - from_buffer;
        self->tail_size -= taken - from_buffer;
    }
    return true;
}

bool channel_send(channel *self, bool block)
{
    while (channel_has_output(self)) {
        if (!send_once(self, block))
            return false;
        if (!block)
            break;
    }
    return true;
}

bool channel_take_head(channel *self, wire_frame *out)
{
    size_t size = wire_decode(self->in.bytes + self->in.start, channel_buffered(self), out);
    self->in.start += size;
    return size > 0;
}

const unsigned char *channel_take(channel *self, size_t size)
{
    if (channel_buffered(self) < size)
        return NULL;
    self->in.start += size;
    return self->in.bytes + self->in.start - size;
}

bool channel_fill(channel *self, bool block, size_t *received)
{
    byte_queue *in = &self->in;
    in->end = channel_buffered(self);
    memmove(in->bytes, in->bytes + in->start, in->end);
    in->start = 0;
    if (!self->stream->ops->receive(self->stream, in->bytes + in->end, sizeof in->bytes - in->end, block, received))
        return false;
    in->end += *received;
    return true;
}

bool channel_receive(channel *self, void *out, size_t size, bool block, size_t *received)
{
    if (channel_buffered(self) == 0) {
        if (out && size > CHANNEL_SMALL_DATA)
            return self->stream->ops->receive(self->stream, out, size, block, received);
        if (!channel_fill(self, block, received))
            return false;
    }
    *received = least(size, channel_buffered(self));
    if (out)
        memcpy(out, self->in.bytes + self->in.start, *received);
    self->in.start += *received;
    return true;
}
