/* A handler takes all of its request's data and replies once. It returns false only if the session has ended. */
#include "requests.h"

#include <devbuf/backend.h>
#include <inttypes.h>

enum { BOUNCE_SIZE = 1 << 20, LEAST_BEAT_MS = 10, MOST_BEAT_MS = 60000 };

static const wire_frame done = {.kind = WIRE_DONE};

/* Replies with the outcome of a devbuf call, after dropping the `unread` rest of the request. */
static bool conclude(session *client, devbuf_status status, size_t unread)
{
    if (status == DEVBUF_OK)
        return session_reply(client, &done, NULL);
    remote_error why;
    error_set(&why, status, "%s", devbuf_last_error());
    return session_receive(client, NULL, unread) && session_refuse(client, &why);
}

static devbuf_status fail_on_handle(uint64_t handle)
{
    return devbuf_fail(DEVBUF_ERR_NOT_FOUND, "this client has no buffer with the handle %#" PRIx64, handle);
}

static devbuf_status find_range(session *client, const wire_frame *request, uint64_t size, devbuf_buffer **out)
{
    uint64_t offset = request->fields[RANGE_OFFSET];
    *out = handles_find(&client->account.handles, request->fields[RANGE_HANDLE]);
    if (!*out)
        return fail_on_handle(request->fields[RANGE_HANDLE]);
    if (!devbuf_range_fits(offset, size, devbuf_buffer_size(*out)))
        return devbuf_fail(DEVBUF_ERR_RANGE, "%" PRIu64 " bytes at offset %" PRIu64 " are outside a buffer of %" PRIu64,
                           size, offset, devbuf_buffer_size(*out));
    return DEVBUF_OK;
}

static bool handle_alloc(session *client, const wire_frame *request)
{
    wire_frame reply = {0, WIRE_DONE, ALLOCATED_FIELDS};
    remote_error why;
    if (!session_go_to_device(client, UINT64_MAX))
        return false;
    devbuf_status status = service_allocate(client->service, &client->account, request->fields[ALLOC_SIZE],
                                            &reply.fields[ALLOCATED_HANDLE], &why);
    session_return_from_device(client);
    return status == DEVBUF_OK ? session_reply(client, &reply, NULL) : session_refuse(client, &why);
}

static bool handle_free(session *client, const wire_frame *request)
{
    if (!session_go_to_device(client, 0))
        return false;
    bool was_found = service_free(&client->account, request->fields[FREE_HANDLE]);
    session_return_from_device(client);
    return conclude(client, was_found ? DEVBUF_OK : fail_on_handle(request->fields[FREE_HANDLE]), 0);
}

/* Makes the bounce buffer on first need. */
static bool find_bounce(session *client, void **bytes, devbuf_status *status)
{
    *status = DEVBUF_OK;
    if (!client->bounce) {
        if (!session_go_to_device(client, UINT64_MAX))
            return false;
        *status = devbuf_buffer_alloc_host(client->account.served->device, BOUNCE_SIZE, 0, &client->bounce);
        session_return_from_device(client);
    }
    *bytes = client->bounce ? devbuf_buffer_host_pointer(client->bounce) : NULL;
    return true;
}

static bool write_through_bounce(session *client, devbuf_buffer *dst, uint64_t offset, size_t left)
{
    void *bounce;
    devbuf_status status;
    if (!find_bounce(client, &bounce, &status))
        return false;
    while (left > 0 && status == DEVBUF_OK) {
        size_t size = least(left, BOUNCE_SIZE);
        if (!session_receive(client, bounce, size) || !session_go_to_device(client, size))
            return false;
        status = devbuf_buffer_write(dst, offset, bounce, size);
        session_return_from_device(client);
        offset += size;
        left -= size;
    }
    return conclude(client, status, left);
}

static bool handle_write(session *client, const wire_frame *request)
{
    devbuf_buffer *dst;
    uint64_t offset = request->fields[RANGE_OFFSET];
    devbuf_status status = find_range(client, request, request->data_size, &dst);
    if (status != DEVBUF_OK || request->data_size == 0)
        return conclude(client, status, request->data_size);
    char *memory = devbuf_buffer_host_pointer(dst);
    if (!memory)
        return write_through_bounce(client, dst, offset, request->data_size);
    return session_receive(client, memory + offset, request->data_size) && session_reply(client, &done, NULL);
}

static bool read_through_bounce(session *client, devbuf_buffer *src, uint64_t offset, size_t left)
{
    void *bounce;
    devbuf_status status;
    if (!find_bounce(client, &bounce, &status))
        return false;
    while (status == DEVBUF_OK) {
        size_t size = least(left, BOUNCE_SIZE);
        if (!session_go_to_device(client, size))
            return false;
        status = devbuf_buffer_read(bounce, src, offset, size);
        session_return_from_device(client);
        if (status != DEVBUF_OK)
            break;
        offset += size;
        left -= size;
        bool is_sent = session_reply(client, &(wire_frame){(uint32_t)size, left ? WIRE_PART : WIRE_DONE}, bounce);
        if (!is_sent || left == 0)
            return is_sent;
    }
    return conclude(client, status, 0);
}

static bool handle_read(session *client, const wire_frame *request)
{
    devbuf_buffer *src;
    uint64_t offset = request->fields[RANGE_OFFSET], size = request->fields[RANGE_SIZE];
    uint64_t limit = client->service->limits.frame_size;
    devbuf_status status = find_range(client, request, size, &src);
    if (status == DEVBUF_OK && size > limit)
        status = devbuf_fail(DEVBUF_ERR_INVALID, "a read of %" PRIu64 " bytes is past the frame limit of %" PRIu64,
                             size, limit);
    if (status != DEVBUF_OK || size == 0)
        return conclude(client, status, 0);
    const char *memory = devbuf_buffer_host_pointer(src);
    if (!memory)
        return read_through_bounce(client, src, offset, size);
    return session_reply(client, &(wire_frame){(uint32_t)size, WIRE_DONE}, memory + offset);
}

static bool handle_fill(session *client, const wire_frame *request)
{
    devbuf_buffer *dst;
    uint64_t pattern = 0, size = request->fields[RANGE_SIZE];
    if (!session_receive(client, &pattern, request->data_size))
        return false;
    devbuf_status status = find_range(client, request, size, &dst);
    if (status == DEVBUF_OK) {
        if (!session_go_to_device(client, size))
            return false;
        status = devbuf_buffer_fill(dst, request->fields[RANGE_OFFSET], size, &pattern, request->data_size);
        session_return_from_device(client);
    }
    return conclude(client, status, 0);
}

/* A new reference to one end of a copy, or NULL. */
static devbuf_buffer *find_end(session *client, const wire_frame *request, size_t field, bool is_peers)
{
    uint64_t handle = request->fields[field];
    return is_peers ? service_find_peer_buffer(client->service, wire_id_at(request, COPY_PEER_TOKEN), handle)
                    : devbuf_buffer_retain(handles_find(&client->account.handles, handle));
}

/* To a client, DEVICE_LOST is the end of its own device, which a copy with a lost peer must not bring about. */
static bool is_lost(devbuf_buffer *buffer)
{
    return devbuf_buffer_write(buffer, 0, NULL, 0) == DEVBUF_ERR_DEVICE_LOST;
}

/* The core checks the ranges, the pitches and the overlap. */
static devbuf_status copy(session *client, const wire_frame *request)
{
    const uint64_t *fields = request->fields;
    devbuf_rows rows = {fields[COPY_WIDTH], fields[COPY_ROWS], fields[COPY_DST_PITCH], fields[COPY_SRC_PITCH]};
    devbuf_buffer *dst = find_end(client, request, COPY_DST, request->kind == WIRE_COPY_TO_PEER);
    devbuf_buffer *src = find_end(client, request, COPY_SRC, request->kind == WIRE_COPY_FROM_PEER);
    devbuf_status status;
    if (!dst || !src)
        status = fail_on_handle(fields[dst ? COPY_SRC : COPY_DST]);
    else if (rows.count == 1)
        status = devbuf_buffer_copy(dst, fields[COPY_DST_OFFSET], src, fields[COPY_SRC_OFFSET], rows.width);
    else
        status = devbuf_buffer_copy_rows(dst, fields[COPY_DST_OFFSET], src, fields[COPY_SRC_OFFSET], &rows);
    if (status == DEVBUF_ERR_DEVICE_LOST && !is_lost(request->kind == WIRE_COPY_TO_PEER ? src : dst))
        status = DEVBUF_ERR_DRIVER;
    devbuf_buffer_release(dst);
    devbuf_buffer_release(src);
    return status;
}

static bool handle_copy(session *client, const wire_frame *request)
{
    if (!session_go_to_device(client, request->fields[COPY_WIDTH] * request->fields[COPY_ROWS]))
        return false;
    devbuf_status status = copy(client, request);
    session_return_from_device(client);
    return conclude(client, status, 0);
}

static const struct request_type {
    bool (*handle)(session *client, const wire_frame *request);
    uint8_t field_count;
    uint32_t most_data;
} types[] = {
    [WIRE_ALLOC] = {handle_alloc, ALLOC_FIELDS},
    [WIRE_FREE] = {handle_free, FREE_FIELDS},
    [WIRE_WRITE] = {handle_write, WRITE_FIELDS, UINT32_MAX},
    [WIRE_READ] = {handle_read, READ_FIELDS},
    [WIRE_FILL] = {handle_fill, FILL_FIELDS, sizeof(uint64_t)},
    [WIRE_COPY] = {handle_copy, COPY_FIELDS},
    [WIRE_COPY_FROM_PEER] = {handle_copy, COPY_PEER_FIELDS},
    [WIRE_COPY_TO_PEER] = {handle_copy, COPY_PEER_FIELDS},
};

static bool dispatch(session *client, const wire_frame *request)
{
    const struct request_type *type = &types[request->kind < sizeof types / sizeof *types ? request->kind : 0];
    devbuf_status status;
    if (!type->handle || request->status != 0)
        status =
            devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "no request of kind %u with flags %#x", request->kind, request->status);
    else if (request->field_count < type->field_count || request->data_size > type->most_data)
        status =
            devbuf_fail(DEVBUF_ERR_FORMAT, "a request of kind %u has too few fields or too much data", request->kind);
    else
        return type->handle(client, request);
    return conclude(client, status, request->data_size);
}

void requests_serve(session *client)
{
    wire_frame request;
    while (session_next_request(client, &request) && dispatch(client, &request))
        continue;
}

static bool reply_opened(session *client)
{
    const service *offered = client->service;
    const devbuf_device_info *info = &client->account.served->info;
    uint64_t total = least(info->total_bytes ? info->total_bytes : SERVICE_NO_QUOTA, offered->limits.quota);
    wire_frame reply = {(uint32_t)strlen(info->name), WIRE_DONE, OPENED_FIELDS};
    reply.fields[OPENED_FRAME_LIMIT] = offered->limits.frame_size;
    reply.fields[OPENED_TOTAL_BYTES] = total == SERVICE_NO_QUOTA ? 0 : total;
    reply.fields[OPENED_MAX_ALLOC_BYTES] = least(info->max_alloc_bytes, total);
    reply.fields[OPENED_ALIGNMENT] = info->alignment;
    wire_set_id(&reply, OPENED_SERVER, offered->id);
    wire_set_id(&reply, OPENED_TOKEN, client->account.token);
    return session_reply(client, &reply, info->name);
}

bool requests_greet(session *client)
{
    wire_frame request;
    remote_error why;
    char name[WIRE_MOST_NAME_SIZE + 1] = "";
    if (!session_agree_on_version(client) || !session_next_request(client, &request))
        return false;
    if (request.kind != WIRE_OPEN || request.status != 0 || request.field_count < OPEN_FIELDS ||
        request.data_size > WIRE_MOST_NAME_SIZE) {
        error_set(&why, DEVBUF_ERR_FORMAT, "the first request must be a well-formed OPEN");
        return session_dismiss(client, &why);
    }
    if (!session_receive(client, name, request.data_size))
        return false;
    if (service_join(client->service, &client->account, name, &why))
        return session_dismiss(client, &why);
    uint64_t beat_ms = request.fields[OPEN_BEAT_MS];
    client->beat_ns = (beat_ms < LEAST_BEAT_MS ? LEAST_BEAT_MS : least(beat_ms, MOST_BEAT_MS)) * NS_PER_MS;
    return reply_opened(client);
}
