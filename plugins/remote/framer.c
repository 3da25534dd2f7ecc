#include "framer.h"

#include "support/math.h"

#include <string.h>

void remote_framer_init(remote_framer *self, remote_stream *stream)
{
    self->stream = stream;
    self->tail = NULL;
    self->tail_size = self->in.start = self->in.end = self->out.start = self->out.end = 0;
}

void remote_framer_put(remote_framer *self, const remote_frame *frame, const void *data)
{
    remote_byte_queue *out = &self->out;
    out->end += remote_frame_encode(out->bytes + out->end, frame);
    if (frame->data_size > FRAMER_SMALL_DATA) {
        self->tail = data;
        self->tail_size = frame->data_size;
    } else if (frame->data_size > 0) {
        memcpy(out->bytes + out->end, data, frame->data_size);
        out->end += frame->data_size;
    }
}

void remote_framer_put_preface(remote_framer *self)
{
    remote_preface_encode(self->out.bytes + self->out.end, WIRE_VERSION);
    self->out.end += WIRE_PREFACE_SIZE;
}

static bool send_once(remote_framer *self, bool block)
{
    remote_byte_queue *out = &self->out;
    struct iovec parts[2];
    size_t count = 0, taken = 0;
    if (out->end > 0)
        parts[count++] = (struct iovec){.iov_base = out->bytes + out->start, .iov_len = out->end - out->start};
    if (self->tail_size > 0)
        parts[count++] = (struct iovec){.iov_base = (void *)self->tail, .iov_len = self->tail_size};
    if (!self->stream->ops->send(self->stream, parts, count, block, &taken))
        return false;

    size_t from_buffer = dvb_min(taken, out->end - out->start);
    out->start += from_buffer;
    if (out->start == out->end)
        out->start = out->end = 0;
    if (taken > from_buffer) {
        self->tail += taken - from_buffer;
        self->tail_size -= taken - from_buffer;
    }
    return true;
}

bool remote_framer_send(remote_framer *self, bool block)
{
    while (remote_framer_has_output(self)) {
        if (!send_once(self, block))
            return false;
        if (!block)
            break;
    }
    return true;
}

bool remote_framer_take_head(remote_framer *self, remote_frame *out)
{
    size_t size = remote_frame_decode(self->in.bytes + self->in.start, remote_framer_buffered(self), out);
    self->in.start += size;
    return size > 0;
}

const unsigned char *remote_framer_take(remote_framer *self, size_t size)
{
    if (remote_framer_buffered(self) < size)
        return NULL;
    self->in.start += size;
    return self->in.bytes + self->in.start - size;
}

bool remote_framer_fill(remote_framer *self, bool block, size_t *received)
{
    remote_byte_queue *in = &self->in;
    in->end = remote_framer_buffered(self);
    memmove(in->bytes, in->bytes + in->start, in->end);
    in->start = 0;
    if (!self->stream->ops->receive(self->stream, in->bytes + in->end, sizeof in->bytes - in->end, block, received))
        return false;
    in->end += *received;
    return true;
}

bool remote_framer_receive(remote_framer *self, void *out, size_t size, bool block, size_t *received)
{
    if (remote_framer_buffered(self) == 0) {
        if (out && size > FRAMER_SMALL_DATA)
            return self->stream->ops->receive(self->stream, out, size, block, received);
        if (!remote_framer_fill(self, block, received))
            return false;
    }
    *received = dvb_min(size, remote_framer_buffered(self));
    if (out)
        memcpy(out, self->in.bytes + self->in.start, *received);
    self->in.start += *received;
    return true;
}
