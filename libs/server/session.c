#include "session.h"

#include <inttypes.h>
#include <string.h>

/* Replies to quick requests share a write, but are not kept waiting behind slow ones. */
enum { QUICK_BYTES = 64 << 10, MOST_REPLY_DELAY_NS = 200000 };

static const wire_frame beat = {.kind = WIRE_BEAT};

void session_init(session *self, service *offered, stream *over)
{
    memset(self, 0, offsetof(session, line));
    self->service = offered;
    pthread_mutex_init(&self->lock, NULL);
    channel_init(&self->line, over);
}

void session_destroy(session *self)
{
    pthread_mutex_destroy(&self->lock);
}

void session_begin(session *self)
{
    pthread_mutex_lock(&self->lock);
}

void session_end(session *self)
{
    pthread_mutex_unlock(&self->lock);
    devbuf_buffer_release(self->bounce);
    service_leave(self->service, &self->account);
}

static bool end_with_stream(session *self)
{
    self->ending = self->line.stream->error;
    return false;
}

static bool flush(session *self)
{
    if (!channel_has_output(&self->line))
        return true;
    bool is_sent = channel_send(&self->line, true);
    self->sent_at = clock_now();
    return is_sent || end_with_stream(self);
}

static bool await_input(session *self)
{
    size_t received = 0;
    return flush(self) && (channel_fill(&self->line, true, &received) || end_with_stream(self));
}

bool session_agree_on_version(session *self)
{
    const unsigned char *preface;
    uint32_t version = 0;
    while (!(preface = channel_take(&self->line, WIRE_PREFACE_SIZE)))
        if (!await_input(self))
            return false;
    if (!wire_decode_preface(preface, &version)) {
        error_set(&self->ending, DEVBUF_ERR_FORMAT, "it is not a devbuf client");
        return false;
    }
    channel_put_preface(&self->line);
    if (version == WIRE_VERSION)
        return true;
    flush(self);
    error_set(&self->ending, DEVBUF_ERR_VERSION, "the client speaks protocol version %u, and this server version %d",
              version, WIRE_VERSION);
    return false;
}

bool session_next_request(session *self, wire_frame *out)
{
    while (!channel_take_head(&self->line, out))
        if (!await_input(self))
            return false;
    if (out->data_size <= self->service->limits.frame_size)
        return true;
    remote_error why;
    error_set(&why, DEVBUF_ERR_FORMAT, "a frame of %" PRIu32 " bytes is past the limit of %" PRIu64 " (--max-frame)",
              out->data_size, self->service->limits.frame_size);
    return session_dismiss(self, &why);
}

/* On a slow link, one frame can take longer to arrive than the client would bear silence. */
static bool prepare_to_sleep(session *self)
{
    if (self->beat_ns && !channel_has_output(&self->line) && clock_now() - self->sent_at >= self->beat_ns)
        channel_put(&self->line, &beat, NULL);
    return flush(self);
}

bool session_receive(session *self, void *out, size_t size)
{
    for (size_t done = 0, received = 0; done < size; done += received) {
        if (channel_buffered(&self->line) == 0 && !prepare_to_sleep(self))
            return false;
        if (!channel_receive(&self->line, out ? (char *)out + done : NULL, size - done, true, &received))
            return end_with_stream(self);
    }
    return true;
}

bool session_reply(session *self, const wire_frame *reply, const void *data)
{
    if (!channel_has_room(&self->line) && !flush(self))
        return false;
    channel_put(&self->line, reply, data);
    return channel_has_room(&self->line) || flush(self);
}

bool session_refuse(session *self, const remote_error *why)
{
    wire_frame reply = {(uint32_t)strlen(why->text), WIRE_DONE, .status = (uint16_t)why->status};
    return session_reply(self, &reply, why->text);
}

bool session_dismiss(session *self, const remote_error *why)
{
    if (session_refuse(self, why))
        flush(self);
    self->ending = *why;
    return false;
}

bool session_go_to_device(session *self, uint64_t bytes)
{
    bool is_overdue =
        channel_has_output(&self->line) && (bytes > QUICK_BYTES || clock_now() - self->sent_at > MOST_REPLY_DELAY_NS);
    if (is_overdue && !flush(self))
        return false;
    self->is_at_device = true;
    pthread_mutex_unlock(&self->lock);
    return true;
}

void session_return_from_device(session *self)
{
    pthread_mutex_lock(&self->lock);
    self->is_at_device = false;
}

void session_beat(session *self)
{
    if (pthread_mutex_trylock(&self->lock) != 0)
        return;
    if (self->is_at_device) {
        if (!channel_has_output(&self->line))
            channel_put(&self->line, &beat, NULL);
        /* The session's thread meets any failure again. */
        channel_send(&self->line, false);
    }
    pthread_mutex_unlock(&self->lock);
}
