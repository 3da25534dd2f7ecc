#include "session.h"

#include "support/clock.h"

#include <inttypes.h>
#include <string.h>

/* Replies to quick requests share a write. They are sent before a device call that is large, or once they are late. */
enum { QUICK_BYTES = 64 << 10, MAX_REPLY_DELAY_NS = 200000 };

static const remote_frame heartbeat = {.kind = WIRE_HEARTBEAT};

void server_session_init(server_session *self, server_service *service, remote_stream *stream)
{
    memset(self, 0, offsetof(server_session, framer));
    self->service = service;
    pthread_mutex_init(&self->lock, NULL);
    remote_framer_init(&self->framer, stream);
}

void server_session_deinit(server_session *self)
{
    pthread_mutex_destroy(&self->lock);
}

void server_session_attach(server_session *self)
{
    pthread_mutex_lock(&self->lock);
}

void server_session_detach(server_session *self)
{
    pthread_mutex_unlock(&self->lock);
    devbuf_buffer_release(self->bounce);
    server_service_leave(self->service, &self->account);
}

static bool end_with_stream(server_session *self)
{
    self->end_reason = self->framer.stream->error;
    return false;
}

static bool flush(server_session *self)
{
    if (!remote_framer_has_output(&self->framer))
        return true;
    bool is_sent = remote_framer_send(&self->framer, true);
    self->sent_at = dvb_now();
    return is_sent || end_with_stream(self);
}

static bool await_input(server_session *self)
{
    size_t received = 0;
    return flush(self) && (remote_framer_fill(&self->framer, true, &received) || end_with_stream(self));
}

bool server_session_agree_on_version(server_session *self)
{
    const unsigned char *preface;
    uint32_t version = 0;
    while (!(preface = remote_framer_take(&self->framer, WIRE_PREFACE_SIZE)))
        if (!await_input(self))
            return false;
    if (!remote_preface_decode(preface, &version)) {
        remote_error_set(&self->end_reason, DEVBUF_ERR_FORMAT, "it is not a devbuf client");
        return false;
    }
    remote_framer_put_preface(&self->framer);
    if (version == WIRE_VERSION)
        return true;
    flush(self);
    remote_error_set(&self->end_reason, DEVBUF_ERR_VERSION,
                     "the client speaks protocol version %u, and this server version %d", version, WIRE_VERSION);
    return false;
}

bool server_session_next_request(server_session *self, remote_frame *out)
{
    while (!remote_framer_take_head(&self->framer, out))
        if (!await_input(self))
            return false;
    if (out->data_size <= self->service->limits.frame_size)
        return true;
    remote_error why;
    remote_error_set(&why, DEVBUF_ERR_FORMAT,
                     "a frame of %" PRIu32 " bytes is past the limit of %" PRIu64 " (--max-frame)", out->data_size,
                     self->service->limits.frame_size);
    return server_session_reject(self, &why);
}

/* On a slow link, one frame can take longer to arrive than the client's timeout, so this sends heartbeats too. */
static bool prepare_to_sleep(server_session *self)
{
    if (self->heartbeat_ns && !remote_framer_has_output(&self->framer) &&
        dvb_now() - self->sent_at >= self->heartbeat_ns)
        remote_framer_put(&self->framer, &heartbeat, NULL);
    return flush(self);
}

bool server_session_receive(server_session *self, void *out, size_t size)
{
    for (size_t done = 0, received = 0; done < size; done += received) {
        if (remote_framer_buffered(&self->framer) == 0 && !prepare_to_sleep(self))
            return false;
        if (!remote_framer_receive(&self->framer, out ? (char *)out + done : NULL, size - done, true, &received))
            return end_with_stream(self);
    }
    return true;
}

bool server_session_reply(server_session *self, const remote_frame *reply, const void *data)
{
    if (!remote_framer_has_room(&self->framer) && !flush(self))
        return false;
    remote_framer_put(&self->framer, reply, data);
    return remote_framer_has_room(&self->framer) || flush(self);
}

bool server_session_refuse(server_session *self, const remote_error *why)
{
    remote_frame reply = {.kind = WIRE_DONE, .data_size = (uint32_t)strlen(why->text), .status = (uint16_t)why->status};
    return server_session_reply(self, &reply, why->text);
}

bool server_session_reject(server_session *self, const remote_error *why)
{
    if (server_session_refuse(self, why))
        flush(self);
    self->end_reason = *why;
    return false;
}

bool server_session_begin_device_call(server_session *self, uint64_t bytes)
{
    bool is_overdue = remote_framer_has_output(&self->framer) &&
                      (bytes > QUICK_BYTES || dvb_now() - self->sent_at > MAX_REPLY_DELAY_NS);
    if (is_overdue && !flush(self))
        return false;
    self->is_in_device_call = true;
    pthread_mutex_unlock(&self->lock);
    return true;
}

void server_session_end_device_call(server_session *self)
{
    pthread_mutex_lock(&self->lock);
    self->is_in_device_call = false;
}

void server_session_heartbeat(server_session *self)
{
    if (pthread_mutex_trylock(&self->lock) != 0)
        return;
    if (self->is_in_device_call) {
        if (!remote_framer_has_output(&self->framer))
            remote_framer_put(&self->framer, &heartbeat, NULL);
        /* A failure can be ignored here, since the session's thread gets it on its next send. */
        remote_framer_send(&self->framer, false);
    }
    pthread_mutex_unlock(&self->lock);
}
