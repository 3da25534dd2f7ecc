#include "pipeline.h"

#include "support/clock.h"

enum { PREFERRED_FRAME_SIZE = 4 << 20, CLOSING_MS = 1000 };

void remote_pipeline_start(remote_pipeline *self, const remote_dial_answer *answer, uint64_t timeout_ns)
{
    self->frame_size = dvb_min(answer->frame_limit, PREFERRED_FRAME_SIZE);
    remote_window_init(&self->window, answer->round_trip_ns, dvb_now());
    self->probe = (remote_call){.counter = &self->probe_counter, .request.kind = WIRE_PROBE};
    /* Callers must know of a lost server within the timeout, so give up a little before it ends. */
    self->timeout_ns = timeout_ns - timeout_ns / 10;
}

void remote_pipeline_add(remote_pipeline *self, dvb_list *calls)
{
    for (remote_call *call; (call = remote_call_pop(calls));) {
        if (!call->channel->unsent.first)
            dvb_list_append(&self->ready_channels, &call->channel->link);
        dvb_list_append(&call->channel->unsent, &call->link);
    }
}

static remote_channel *pop_ready_channel(remote_pipeline *self)
{
    return DVB_ITEM(dvb_list_pop(&self->ready_channels), remote_channel, link);
}

/* Puts the request for a transfer's next piece into the framer, and notes in `sent` what its reply will bring. Returns
 * the size of the piece. */
static uint32_t put_piece(remote_pipeline *self, remote_call *call, remote_pending *sent)
{
    remote_transfer *left = &call->transfer;
    remote_frame *request = &call->request;
    unsigned char *bytes = left->host + left->column;
    uint32_t size = (uint32_t)dvb_min(left->width - left->column, self->frame_size);
    if (request->kind == WIRE_WRITE) {
        request->data_size = size;
    } else {
        request->fields[RANGE_SIZE] = sent->bytes_left = size;
        sent->next_byte = bytes;
    }
    remote_framer_put(&self->framer, request, bytes);

    request->fields[RANGE_OFFSET] += size;
    left->column += size;
    sent->ends_call = left->column == left->width && --left->rows == 0;
    if (left->column == left->width && !sent->ends_call) {
        request->fields[RANGE_OFFSET] += left->device_pitch - left->width;
        left->host += left->host_pitch;
        left->column = 0;
    }
    return size;
}

/* The call that sends the next request, or NULL. */
static remote_call *next_call(const remote_pipeline *self)
{
    remote_channel *channel = DVB_ITEM(self->ready_channels.first, remote_channel, link);
    return channel ? DVB_CONTAINER(channel->unsent.first, remote_call, link) : NULL;
}

static bool can_put(const remote_pipeline *self)
{
    const remote_call *next = next_call(self);
    return next && !self->is_probing && self->pending_count < REMOTE_MAX_PENDING &&
           remote_window_has_room(&self->window, next->request.kind) && remote_framer_has_room(&self->framer);
}

/* Puts the call's next request into the framer, and tells whether that was its last. */
static bool put_request(remote_pipeline *self, remote_call *call, uint64_t now)
{
    remote_pending *sent = &self->pending[(self->oldest_pending + self->pending_count++) % REMOTE_MAX_PENDING];
    uint64_t bytes = call->device_bytes;
    *sent = (remote_pending){.call = call, .ends_call = call != &self->probe};
    if (call->transfer.host)
        bytes = put_piece(self, call, sent);
    else
        remote_framer_put(&self->framer, &call->request, call->pattern);
    sent->entry = remote_window_send(&self->window, call->request.kind, bytes, now);
    return sent->ends_call;
}

static void put_requests(remote_pipeline *self, uint64_t now)
{
    while (can_put(self)) {
        remote_call *call = next_call(self);
        remote_channel *channel = pop_ready_channel(self);
        if (put_request(self, call, now))
            dvb_list_pop(&channel->unsent);
        if (channel->unsent.first)
            dvb_list_append(&self->ready_channels, &channel->link);
    }
    const remote_call *waiting = next_call(self);
    self->is_probing |= waiting && remote_window_wants_probe(&self->window, waiting->request.kind, now);
    if (self->is_probing && self->pending_count == 0 && remote_framer_has_room(&self->framer))
        put_request(self, &self->probe, now);
}

static void fail_call(remote_call *failed, const remote_error *why)
{
    failed->failed = true;
    if (failed->counter->error.status == DEVBUF_OK)
        failed->counter->error = *why;
}

static void retire_oldest(remote_pipeline *self)
{
    const remote_pending *oldest = &self->pending[self->oldest_pending];
    remote_window_acknowledge(&self->window, oldest->call->request.kind, &oldest->entry,
                              dvb_max(self->heard_at, oldest->entry.sent_at));
    if (oldest->call == &self->probe)
        self->is_probing = false;
    if (oldest->ends_call)
        dvb_list_append(&self->finished, &oldest->call->link);
    /* An empty ring starts again at its first slot, so that blocking calls touch no new memory. */
    self->oldest_pending = --self->pending_count ? (self->oldest_pending + 1) % REMOTE_MAX_PENDING : 0;
}

static void fail_everything(remote_pipeline *self)
{
    while (self->pending_count > 0) {
        fail_call(self->pending[self->oldest_pending].call, &self->lost);
        retire_oldest(self);
    }
    for (remote_channel *channel; (channel = pop_ready_channel(self));) {
        for (remote_call *unsent; (unsent = remote_call_pop(&channel->unsent));) {
            fail_call(unsent, &self->lost);
            dvb_list_append(&self->finished, &unsent->link);
        }
    }
}

static bool lose(remote_pipeline *self, const char *why)
{
    remote_error_set(&self->lost, DEVBUF_ERR_DEVICE_LOST, "lost the server: %s", why);
    /* If the server is only slow, the end of the stream tells it to free this client's memory. */
    self->framer.stream->ops->end_output(self->framer.stream);
    return false;
}

static bool lose_stream(remote_pipeline *self)
{
    return lose(self, self->framer.stream->error.text);
}

/* Checks a reply against the oldest request, so that no server can write outside the caller's memory. */
static bool fits_request(const remote_pipeline *self, const remote_frame *reply)
{
    const remote_pending *oldest = &self->pending[self->oldest_pending];
    bool is_still_being_sent = self->pending_count == 1 && self->framer.tail_size > 0;
    if (reply->kind == WIRE_HEARTBEAT)
        return reply->data_size == 0;
    if (self->pending_count == 0 || is_still_being_sent)
        return false;
    if (reply->kind == WIRE_PART)
        return reply->status == DEVBUF_OK && reply->data_size <= oldest->bytes_left;
    if (reply->kind != WIRE_DONE)
        return false;
    if (reply->status != DEVBUF_OK)
        return reply->data_size <= WIRE_MIN_FRAME_LIMIT;
    return reply->data_size == oldest->bytes_left &&
           (oldest->call->request.kind != WIRE_ALLOC || reply->field_count >= ALLOCATED_FIELDS);
}

static void end_reply(remote_pipeline *self)
{
    self->in_reply = false;
    if (self->reply.kind != WIRE_DONE)
        return;
    if (self->reply.field_count > 0)
        self->pending[self->oldest_pending].call->counter->result = self->reply.fields[0];
    retire_oldest(self);
}

static bool receive_data(remote_pipeline *self, size_t *received)
{
    remote_pending *oldest = &self->pending[self->oldest_pending];
    if (!remote_framer_receive(&self->framer, oldest->next_byte, self->reply.data_size, false, received))
        return false;
    oldest->next_byte += *received;
    oldest->bytes_left -= (uint32_t)*received;
    self->reply.data_size -= (uint32_t)*received;
    return true;
}

static void take_refusal(remote_pipeline *self)
{
    const unsigned char *text = remote_framer_take(&self->framer, self->reply.data_size);
    if (!text)
        return;
    remote_error why;
    remote_dial_refusal(self->reply.status, text, self->reply.data_size, &why);
    fail_call(self->pending[self->oldest_pending].call, &why);
    self->reply.data_size = 0;
}

static bool awaits_data(const remote_pipeline *self)
{
    return self->in_reply && self->reply.status == DEVBUF_OK;
}

/* Handles the replies that the framer has buffered. The last of them may be incomplete. */
static bool take_replies(remote_pipeline *self)
{
    for (size_t received;;) {
        if (!self->in_reply) {
            if (!remote_framer_take_head(&self->framer, &self->reply))
                return true;
            if (!fits_request(self, &self->reply))
                return lose(self, "it sent a reply that fits no request");
            self->in_reply = true;
        }
        if (self->reply.kind == WIRE_DONE && self->reply.status != DEVBUF_OK)
            take_refusal(self);
        else if (self->reply.data_size > 0 && remote_framer_buffered(&self->framer) > 0)
            receive_data(self, &received);
        if (self->reply.data_size > 0)
            return true;
        end_reply(self);
    }
}

/* Keeps receiving only while the data of one frame keeps coming, so that sending is not starved. */
static bool receive(remote_pipeline *self, bool *heard)
{
    size_t received = 0;
    do {
        if (!(awaits_data(self) ? receive_data(self, &received) : remote_framer_fill(&self->framer, false, &received)))
            return lose_stream(self);
        *heard |= received > 0;
    } while (received > 0 && awaits_data(self) && self->reply.data_size > 0);
    if (*heard)
        self->heard_at = dvb_now();
    return take_replies(self);
}

/* Limits a sleep by the timeout. The server's silence counts only while it owes a reply and this process is running.
 * No sleep is longer than a quarter of the timeout, so a longer gap between steps means that this process was stopped.
 * The server may have been stopped with it, and gets the whole timeout again. */
static uint64_t time_to_sleep(remote_pipeline *self, bool was_idle, uint64_t now, uint64_t deadline)
{
    if (was_idle || now - self->stepped_at > self->timeout_ns / 2)
        self->heard_at = now;
    self->stepped_at = now;
    deadline = dvb_min(deadline, dvb_min(self->heard_at + self->timeout_ns, now + self->timeout_ns / 4));
    return deadline - dvb_min(deadline, now);
}

static bool move_bytes(remote_pipeline *self, int wake_fd, uint64_t deadline, unsigned *events)
{
    remote_stream *stream = self->framer.stream;
    bool was_idle = self->pending_count == 0, heard = false;
    uint64_t now = dvb_now();
    put_requests(self, now);
    if (!remote_framer_send(&self->framer, false))
        return lose_stream(self);

    bool to_send = remote_framer_has_output(&self->framer) || can_put(self);
    uint64_t sleep_ns = time_to_sleep(self, was_idle, now, deadline);
    *events = stream->ops->wait(stream, to_send, wake_fd, sleep_ns);
    if ((*events & STREAM_READABLE) && !receive(self, &heard))
        return false;
    if (!heard && self->stepped_at >= self->heard_at + self->timeout_ns)
        return lose(self, "it stayed silent past the timeout, so it is frozen or out of reach");
    return true;
}

bool remote_pipeline_step(remote_pipeline *self, int wake_fd, uint64_t deadline)
{
    unsigned events = 0;
    if (self->lost.status != DEVBUF_OK || !move_bytes(self, wake_fd, deadline, &events))
        fail_everything(self);
    return events & STREAM_WOKEN;
}

void remote_pipeline_close(remote_pipeline *self)
{
    remote_stream *stream = self->framer.stream;
    uint64_t deadline = dvb_now() + dvb_min(self->timeout_ns, CLOSING_MS * DVB_MILLISECOND);
    stream->ops->end_output(stream);
    /* The server closes its end once it has freed this client's memory. */
    for (bool is_open = self->lost.status == DEVBUF_OK; is_open && dvb_time_left(deadline);) {
        size_t dropped = 0;
        stream->ops->wait(stream, false, -1, dvb_time_left(deadline));
        is_open = remote_framer_receive(&self->framer, NULL, SIZE_MAX, false, &dropped);
    }
    stream->ops->destroy(stream);
    remote_error_set(&self->lost, DEVBUF_ERR_CANCELLED, "the device was closed");
    fail_everything(self);
}
