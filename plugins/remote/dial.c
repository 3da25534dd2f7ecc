#include "dial.h"

#include "socket.h"
#include "support/clock.h"
#include "tls.h"

#include <devbuf/device.h>
#include <endian.h>
#include <string.h>

enum {
    HEARTBEATS_PER_TIMEOUT = 5, /* so that a few may be late before the server counts as lost */
};

devbuf_status remote_dial_refusal(uint16_t status, const unsigned char *text, size_t size, remote_error *error)
{
    /* TIMEOUT must not be passed on: the core would take it to mean that the work is still running. */
    bool is_known = status <= DEVBUF_ERR_TRUNCATED && status != DEVBUF_ERR_TIMEOUT;
    return remote_error_set(error, is_known ? (devbuf_status)status : DEVBUF_ERR_DRIVER, "the server says: %.*s",
                            (int)size, (const char *)text);
}

static devbuf_status connect_stream(const remote_address *address, const remote_tls_context *tls, uint64_t deadline,
                                    remote_stream **out, remote_error *error)
{
    int fd = -1;
    if (remote_socket_connect(address, deadline, &fd, error))
        return error->status;
    if (!tls && remote_socket_check_owner(fd, error)) {
        remote_socket_discard(fd);
        return error->status;
    }
    remote_stream *made = tls ? remote_tls_stream(remote_socket_stream(fd), tls) : remote_socket_stream(fd);
    if (!made)
        return remote_error_set(error, DEVBUF_ERR_NO_MEMORY, "no memory for a connection");
    if (tls && !remote_tls_handshake(made, deadline)) {
        *error = made->error;
        made->ops->destroy(made);
        return error->status;
    }
    *out = made;
    return DEVBUF_OK;
}

/* Sends the framer's output, and waits for more input. It may return without any. */
static devbuf_status exchange(remote_framer *framer, uint64_t deadline, remote_error *error)
{
    size_t received = 0;
    if (!dvb_time_left(deadline))
        return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "the server gave no answer in time");
    if (remote_framer_send(framer, false)) {
        framer->stream->ops->wait(framer->stream, remote_framer_has_output(framer), -1, dvb_time_left(deadline));
        if (remote_framer_fill(framer, false, &received))
            return DEVBUF_OK;
    }
    *error = framer->stream->error;
    return error->status;
}

static devbuf_status agree_on_version(remote_framer *framer, uint64_t deadline, remote_error *error)
{
    const unsigned char *preface;
    uint32_t version = 0;
    remote_framer_put_preface(framer);
    while (!(preface = remote_framer_take(framer, WIRE_PREFACE_SIZE)))
        if (exchange(framer, deadline, error))
            return error->status;
    if (!remote_preface_decode(preface, &version))
        return remote_error_set(error, DEVBUF_ERR_FORMAT, "what answers there is not a devbuf server");
    if (version != WIRE_VERSION)
        return remote_error_set(error, DEVBUF_ERR_VERSION,
                                "the server speaks protocol version %u, and this client version %d", version,
                                WIRE_VERSION);
    return DEVBUF_OK;
}

static devbuf_status read_answer(const remote_frame *reply, const unsigned char *name, uint64_t round_trip_ns,
                                 remote_dial_answer *out, remote_error *error)
{
    const uint64_t *fields = reply->fields;
    if (reply->field_count < OPENED_FIELDS || fields[OPENED_FRAME_LIMIT] < WIRE_MIN_FRAME_LIMIT ||
        __builtin_popcountll(fields[OPENED_ALIGNMENT]) != 1)
        return remote_error_set(error, DEVBUF_ERR_FORMAT, "the server's description of the device makes no sense");
    *out = (remote_dial_answer){.server = remote_frame_id(reply, OPENED_SERVER),
                                .token = remote_frame_id(reply, OPENED_TOKEN),
                                .frame_limit = fields[OPENED_FRAME_LIMIT],
                                .total_bytes = fields[OPENED_TOTAL_BYTES],
                                .max_alloc_bytes = fields[OPENED_MAX_ALLOC_BYTES],
                                .alignment = fields[OPENED_ALIGNMENT],
                                .round_trip_ns = round_trip_ns};
    if (reply->field_count >= OPENED_ALL_FIELDS) {
        const uint64_t uuid[] = {htole64(fields[OPENED_UUID]), htole64(fields[OPENED_UUID + 1])};
        memcpy(out->uuid, uuid, sizeof out->uuid);
        out->type = fields[OPENED_TYPE] <= DEVBUF_DEVICE_DISCRETE ? (uint32_t)fields[OPENED_TYPE] : 0;
    }
    memcpy(out->name, name, dvb_min(reply->data_size, WIRE_MAX_NAME_SIZE));
    return DEVBUF_OK;
}

static devbuf_status open_device(const remote_dial_target *target, remote_framer *framer, uint64_t deadline,
                                 remote_dial_answer *out, remote_error *error)
{
    remote_frame reply,
        request = {.kind = WIRE_OPEN, .data_size = (uint32_t)strlen(target->device), .field_count = OPEN_FIELDS};
    request.fields[OPEN_HEARTBEAT_MS] = target->timeout_ns / HEARTBEATS_PER_TIMEOUT / DVB_MILLISECOND;
    uint64_t sent_at = dvb_now();
    remote_framer_put(framer, &request, target->device);
    while (!remote_framer_take_head(framer, &reply))
        if (exchange(framer, deadline, error))
            return error->status;
    if (reply.kind != WIRE_DONE || reply.data_size > WIRE_MIN_FRAME_LIMIT)
        return remote_error_set(error, DEVBUF_ERR_FORMAT, "the server's answer to opening the device makes no sense");

    const unsigned char *data;
    while (!(data = remote_framer_take(framer, reply.data_size)))
        if (exchange(framer, deadline, error))
            return error->status;
    if (reply.status != DEVBUF_OK)
        return remote_dial_refusal(reply.status, data, reply.data_size, error);
    return read_answer(&reply, data, dvb_now() - sent_at, out, error);
}

devbuf_status remote_dial(const remote_dial_target *target, remote_framer *framer, remote_dial_answer *out,
                          remote_error *error)
{
    if (strlen(target->device) > WIRE_MAX_NAME_SIZE)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "a device's name has at most %d bytes", WIRE_MAX_NAME_SIZE);
    remote_tls_context *tls = NULL;
    if (!target->address.is_unix && remote_tls_context_create(target->key_file, REMOTE_TLS_CLIENT, &tls, error))
        return error->status;
    uint64_t deadline = dvb_now() + target->timeout_ns;
    remote_stream *made = NULL;
    devbuf_status status = connect_stream(&target->address, tls, deadline, &made, error);
    remote_tls_context_destroy(tls);
    if (!made)
        return status;

    remote_framer_init(framer, made);
    if (agree_on_version(framer, deadline, error) || open_device(target, framer, deadline, out, error)) {
        made->ops->destroy(made);
        return error->status;
    }
    return DEVBUF_OK;
}
