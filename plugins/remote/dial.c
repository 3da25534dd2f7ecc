#include "dial.h"

#include "socket.h"
#include "tls.h"

#include <string.h>

enum {
    BEATS_PER_TIMEOUT = 5, /* so that a few may be late before the server counts as lost */
    LONGEST_RECEIVE_MS = 2
};

devbuf_status dial_refusal(uint16_t status, const unsigned char *text, size_t size, remote_error *error)
{
    /* To the core, TIMEOUT would mean that the work goes on. */
    bool is_known = status <= DEVBUF_ERR_TRUNCATED && status != DEVBUF_ERR_TIMEOUT;
    return error_set(error, is_known ? (devbuf_status)status : DEVBUF_ERR_DRIVER, "the server says: %.*s", (int)size,
                     (const char *)text);
}

static devbuf_status connect_stream(const remote_address *address, const tls_context *tls, uint64_t deadline,
                                    stream **out, remote_error *error)
{
    int fd = -1;
    if (socket_connect(address, deadline, &fd, error))
        return error->status;
    if (!tls && socket_check_owner(fd, error)) {
        socket_abandon(fd);
        return error->status;
    }
    socket_limit_sleep(fd, SO_RCVTIMEO, LONGEST_RECEIVE_MS * NS_PER_MS);
    stream *made = tls ? tls_stream(socket_stream(fd), tls) : socket_stream(fd);
    if (!made)
        return error_set(error, DEVBUF_ERR_NO_MEMORY, "no memory for a connection");
    if (tls && !tls_handshake(made, deadline)) {
        *error = made->error;
        made->ops->destroy(made);
        return error->status;
    }
    *out = made;
    return DEVBUF_OK;
}

/* Sends what was put, and waits a while for more input. */
static devbuf_status exchange(channel *line, uint64_t deadline, remote_error *error)
{
    size_t received = 0;
    if (!clock_until(deadline))
        return error_set(error, DEVBUF_ERR_UNAVAILABLE, "the server gave no answer in time");
    if (channel_send(line, false)) {
        line->stream->ops->wait(line->stream, channel_has_output(line), -1, clock_until(deadline));
        if (channel_fill(line, false, &received))
            return DEVBUF_OK;
    }
    *error = line->stream->error;
    return error->status;
}

static devbuf_status agree_on_version(channel *line, uint64_t deadline, remote_error *error)
{
    const unsigned char *preface;
    uint32_t version = 0;
    channel_put_preface(line);
    while (!(preface = channel_take(line, WIRE_PREFACE_SIZE)))
        if (exchange(line, deadline, error))
            return error->status;
    if (!wire_decode_preface(preface, &version))
        return error_set(error, DEVBUF_ERR_FORMAT, "what answers there is not a devbuf server");
    if (version != WIRE_VERSION)
        return error_set(error, DEVBUF_ERR_VERSION, "the server speaks protocol version %u, and this client version %d",
                         version, WIRE_VERSION);
    return DEVBUF_OK;
}

static devbuf_status read_answer(const wire_frame *reply, const unsigned char *name, dial_answer *out,
                                 remote_error *error)
{
    const uint64_t *fields = reply->fields;
    if (reply->field_count < OPENED_FIELDS || fields[OPENED_FRAME_LIMIT] < WIRE_LEAST_FRAME_LIMIT ||
        __builtin_popcountll(fields[OPENED_ALIGNMENT]) != 1)
        return error_set(error, DEVBUF_ERR_FORMAT, "the server's description of the device makes no sense");
    *out = (dial_answer){.server = wire_id_at(reply, OPENED_SERVER),
                         .token = wire_id_at(reply, OPENED_TOKEN),
                         .frame_limit = fields[OPENED_FRAME_LIMIT],
                         .total_bytes = fields[OPENED_TOTAL_BYTES],
                         .max_alloc_bytes = fields[OPENED_MAX_ALLOC_BYTES],
                         .alignment = fields[OPENED_ALIGNMENT]};
    memcpy(out->name, name, least(reply->data_size, WIRE_MOST_NAME_SIZE));
    return DEVBUF_OK;
}

static devbuf_status open_device(const dial_target *target, channel *line, uint64_t deadline, dial_answer *out,
                                 remote_error *error)
{
    wire_frame reply, request = {(uint32_t)strlen(target->device), WIRE_OPEN, OPEN_FIELDS};
    request.fields[OPEN_BEAT_MS] = target->timeout_ns / BEATS_PER_TIMEOUT / NS_PER_MS;
    channel_put(line, &request, target->device);
    while (!channel_take_head(line, &reply))
        if (exchange(line, deadline, error))
            return error->status;
    if (reply.kind != WIRE_DONE || reply.data_size > WIRE_LEAST_FRAME_LIMIT)
        return error_set(error, DEVBUF_ERR_FORMAT, "the server's answer to opening the device makes no sense");

    const unsigned char *data;
    while (!(data = channel_take(line, reply.data_size)))
        if (exchange(line, deadline, error))
            return error->status;
    return reply.status ? dial_refusal(reply.status, data, reply.data_size, error)
                        : read_answer(&reply, data, out, error);
}

devbuf_status dial(const dial_target *target, channel *line, dial_answer *out, remote_error *error)
{
    if (strlen(target->device) > WIRE_MOST_NAME_SIZE)
        return error_set(error, DEVBUF_ERR_INVALID, "a device's name has at most %d bytes", WIRE_MOST_NAME_SIZE);
    tls_context *tls = NULL;
    if (!target->address.is_unix && tls_context_create(target->key_file, TLS_CLIENT, &tls, error))
        return error->status;
    uint64_t deadline = clock_now() + target->timeout_ns;
    stream *made = NULL;
    devbuf_status status = connect_stream(&target->address, tls, deadline, &made, error);
    tls_context_destroy(tls);
    if (!made)
        return status;

    channel_init(line, made);
    if (agree_on_version(line, deadline, error) || open_device(target, line, deadline, out, error)) {
        made->ops->destroy(made);
        return error->status;
    }
    return DEVBUF_OK;
}
