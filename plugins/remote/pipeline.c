#include "pipeline.h"

#include "dial.h"

enum {
    PREFERRED_FRAME_SIZE = 4 << 20,
    MOST_BYTES_AWAITED = 32 << 20, /* fills a fast, long link, and bounds how long another lane waits for its turn */
    CLOSING_MS = 1000
};

void pipeline_start(pipeline *self, uint64_t frame_limit, uint64_t timeout_ns)
{
    self->frame_size = least(frame_limit, PREFERRED_FRAME_SIZE);
    /* The timeout is by when callers know, so the verdict comes a little sooner. */
    self->timeout_ns = timeout_ns - timeout_ns / 10;
}

static void line_up(pipeline *self, lane *ready)
{
    ready->next = NULL;
    *(self->first_lane ? &self->last_lane->next : &self->first_lane) = ready;
    self->last_lane = ready;
}

void pipeline_add(pipeline *self, call *added)
{
    if (!added->lane->calls.first)
        line_up(self, added->lane);
    call_list_append(&added->lane->calls, added);
}

/* Puts a transfer's next frame, and fills in what it awaits. */
static void put_piece(pipeline *self, call *moving, flight *sent)
{
    transfer *left = &moving->transfer;
    wire_frame *request = &moving->request;
    unsigned char *bytes = left->host + left->column;
    uint32_t size = (uint32_t)least(left->width - left->column, self->frame_size);
    if (request->kind == WIRE_WRITE) {
        request->data_size = size;
    } else {
        request->fields[RANGE_SIZE] = sent->bytes_left = size;
        sent->next_byte = bytes;
        self->bytes_awaited += size;
    }
    channel_put(&self->line, request, bytes);

    request->fields[RANGE_OFFSET] += size;
    left->column += size;
    sent->ends_call = left->column == left->width && --left->rows == 0;
    if (left->column == left->width && !sent->ends_call) {
        request->fields[RANGE_OFFSET] += left->device_pitch - left->width;
        left->host += left->host_pitch;
        left->column = 0;
    }
}

static bool can_put(const pipeline *self)
{
    return self->first_lane && self->flight_count < MOST_FLIGHTS && self->bytes_awaited < MOST_BYTES_AWAITED &&
           channel_has_room(&self->line);
}

static void put_request(pipeline *self)
{
    lane *turn = self->first_lane;
    call *next = turn->calls.first;
    flight *sent = &self->flights[(self->oldest_flight + self->flight_count++) % MOST_FLIGHTS];
    *sent = (flight){next, .ends_call = true};
    if (next->transfer.host)
        put_piece(self, next, sent);
    else
        channel_put(&self->line, &next->request, next->pattern);

    self->first_lane = turn->next;
    if (sent->ends_call)
        call_list_pop(&turn->calls);
    if (turn->calls.first)
        line_up(self, turn);
}

static void fail_call(call *failed, const remote_error *why)
{
    failed->failed = true;
    if (failed->tally->error.status == DEVBUF_OK)
        failed->tally->error = *why;
}

static void land_oldest(pipeline *self)
{
    const flight *oldest = &self->flights[self->oldest_flight];
    self->bytes_awaited -= oldest->bytes_left;
    if (oldest->ends_call)
        call_list_append(&self->finished, oldest->call);
    /* Starting over keeps a run of blocking calls on one cache line. */
    self->oldest_flight = --self->flight_count ? (self->oldest_flight + 1) % MOST_FLIGHTS : 0;
}

static void fail_everything(pipeline *self)
{
    while (self->flight_count > 0) {
        fail_call(self->flights[self->oldest_flight].call, &self->lost);
        land_oldest(self);
    }
    for (; self->first_lane; self->first_lane = self->first_lane->next) {
        for (call *unsent; (unsent = call_list_pop(&self->first_lane->calls));) {
            fail_call(unsent, &self->lost);
            call_list_append(&self->finished, unsent);
        }
    }
}

static bool lose(pipeline *self, const char *why)
{
    error_set(&self->lost, DEVBUF_ERR_DEVICE_LOST, "lost the server: %s", why);
    /* A server that was only slow can then free this client's memory. */
    self->line.stream->ops->end_output(self->line.stream);
    return false;
}

static bool lose_stream(pipeline *self)
{
    return lose(self, self->line.stream->error.text);
}

/* A reply is believed only as far as the request allows, so that no server can reach the caller's other memory. */
static bool fits_request(const pipeline *self, const wire_frame *reply)
{
    const flight *oldest = &self->flights[self->oldest_flight];
    bool is_still_leaving = self->flight_count == 1 && self->line.tail_size > 0;
    if (reply->kind == WIRE_BEAT)
        return reply->data_size == 0;
    if (self->flight_count == 0 || is_still_leaving)
        return false;
    if (reply->kind == WIRE_PART)
        return reply->status == DEVBUF_OK && reply->data_size <= oldest->bytes_left;
    if (reply->kind != WIRE_DONE)
        return false;
    if (reply->status != DEVBUF_OK)
        return reply->data_size <= WIRE_LEAST_FRAME_LIMIT;
    return reply->data_size == oldest->bytes_left &&
           (oldest->call->request.kind != WIRE_ALLOC || reply->field_count >= ALLOCATED_FIELDS);
}

static void end_reply(pipeline *self)
{
    self->in_reply = false;
    if (self->reply.kind != WIRE_DONE)
        return;
    if (self->reply.field_count > 0)
        self->flights[self->oldest_flight].call->tally->result = self->reply.fields[0];
    land_oldest(self);
}

static bool receive_data(pipeline *self, bool block, size_t *received)
{
    flight *oldest = &self->flights[self->oldest_flight];
    if (!channel_receive(&self->line, oldest->next_byte, self->reply.data_size, block, received))
        return false;
    oldest->next_byte += *received;
    oldest->bytes_left -= (uint32_t)*received;
    self->bytes_awaited -= *received;
    self->reply.data_size -= (uint32_t)*received;
    return true;
}

static void take_refusal(pipeline *self)
{
    const unsigned char *text = channel_take(&self->line, self->reply.data_size);
    if (!text)
        return;
    remote_error why;
    dial_refusal(self->reply.status, text, self->reply.data_size, &why);
    fail_call(self->flights[self->oldest_flight].call, &why);
    self->reply.data_size = 0;
}

static bool awaits_data(const pipeline *self)
{
    return self->in_reply && self->reply.status == DEVBUF_OK;
}

/* Goes as far as the buffer allows. */
static bool take_replies(pipeline *self)
{
    for (size_t received;;) {
        if (!self->in_reply) {
            if (!channel_take_head(&self->line, &self->reply))
                return true;
            if (!fits_request(self, &self->reply))
                return lose(self, "it sent a reply that fits no request");
            self->in_reply = true;
        }
        if (self->reply.kind == WIRE_DONE && self->reply.status != DEVBUF_OK)
            take_refusal(self);
        else if (self->reply.data_size > 0 && channel_buffered(&self->line) > 0)
            receive_data(self, false, &received);
        if (self->reply.data_size > 0)
            return true;
        end_reply(self);
    }
}

/* Goes on while one frame's data keeps coming, and no further, so that sending has its turn. */
static bool receive(pipeline *self, bool block, bool *heard)
{
    size_t received = 0;
    do {
        if (!(awaits_data(self) ? receive_data(self, block, &received) : channel_fill(&self->line, block, &received)))
            return lose_stream(self);
        *heard |= received > 0;
        block = false;
    } while (received > 0 && awaits_data(self) && self->reply.data_size > 0);
    return take_replies(self);
}

/* Silence counts only while a reply is awaited and this process runs: after a stop, it owes the server its turn. */
static uint64_t time_to_sleep(pipeline *self, bool was_idle, uint64_t deadline)
{
    uint64_t now = clock_now();
    if (was_idle || now - self->stepped_at > self->timeout_ns / 2)
        self->heard_at = now;
    self->stepped_at = now;
    deadline = least(deadline, least(self->heard_at + self->timeout_ns, now + self->timeout_ns / 4));
    return deadline - least(deadline, now);
}

static bool move_bytes(pipeline *self, int wake_fd, uint64_t deadline, unsigned *events)
{
    stream *over = self->line.stream;
    bool was_idle = self->flight_count == 0, heard = false;
    while (can_put(self))
        put_request(self);
    if (!channel_send(&self->line, false))
        return lose_stream(self);

    bool to_send = channel_has_output(&self->line) || can_put(self);
    bool sleeps_in_receive = wake_fd < 0 && !to_send;
    uint64_t patience = time_to_sleep(self, was_idle, deadline);
    *events = sleeps_in_receive ? STREAM_READABLE : over->ops->wait(over, to_send, wake_fd, patience);
    if ((*events & STREAM_READABLE) && !receive(self, sleeps_in_receive, &heard))
        return false;
    if (heard && self->flight_count > 0)
        self->heard_at = clock_now();
    if (!heard && self->stepped_at >= self->heard_at + self->timeout_ns)
        return lose(self, "it stayed silent past the timeout, so it is frozen or out of reach");
    return true;
}

bool pipeline_step(pipeline *self, int wake_fd, uint64_t deadline)
{
    unsigned events = 0;
    if (self->lost.status != DEVBUF_OK || !move_bytes(self, wake_fd, deadline, &events))
        fail_everything(self);
    return events & STREAM_WOKEN;
}

void pipeline_close(pipeline *self)
{
    stream *over = self->line.stream;
    uint64_t deadline = clock_now() + least(self->timeout_ns, CLOSING_MS * NS_PER_MS);
    over->ops->end_output(over);
    /* The server hangs up once the memory is free. */
    for (bool is_open = self->lost.status == DEVBUF_OK; is_open && clock_until(deadline);) {
        size_t dropped = 0;
        over->ops->wait(over, false, -1, clock_until(deadline));
        is_open = channel_receive(&self->line, NULL, SIZE_MAX, false, &dropped);
    }
    over->ops->destroy(over);
    error_set(&self->lost, DEVBUF_ERR_CANCELLED, "the device was closed");
    fail_everything(self);
}
