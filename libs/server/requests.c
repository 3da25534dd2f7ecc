/* A handler takes all of its request's data and replies once. It returns false only if the session has ended. */
#include "requests.h"

#include "support/clock.h"

#include <devbuf/backend.h>
#include <endian.h>
#include <inttypes.h>

enum { BOUNCE_SIZE = 1 << 20, MIN_HEARTBEAT_MS = 10, MAX_HEARTBEAT_MS = 60000 };

static const remote_frame done = {.kind = WIRE_DONE};

/* Replies with the outcome of a devbuf call, after dropping the `unread` rest of the request. */
static bool reply_status(server_session *client, devbuf_status status, size_t unread)
{
    if (status == DEVBUF_OK)
        return server_session_reply(client, &done, NULL);
    remote_error why;
    remote_error_set(&why, status, "%s", devbuf_last_error());
    return server_session_receive(client, NULL, unread) && server_session_refuse(client, &why);
}

static devbuf_status fail_on_handle(uint64_t handle)
{
    return devbuf_fail(DEVBUF_ERR_NOT_FOUND, "this client has no buffer with the handle %#" PRIx64, handle);
}

static devbuf_status find_range(server_session *client, const remote_frame *request, uint64_t size, devbuf_buffer **out)
{
    uint64_t offset = request->fields[RANGE_OFFSET];
    *out = server_handles_find(&client->account.handles, request->fields[RANGE_HANDLE]);
    if (!*out)
        return fail_on_handle(request->fields[RANGE_HANDLE]);
    if (!devbuf_range_fits(offset, size, devbuf_buffer_size(*out)))
        return devbuf_fail(DEVBUF_ERR_RANGE, "%" PRIu64 " bytes at offset %" PRIu64 " are outside a buffer of %" PRIu64,
                           size, offset, devbuf_buffer_size(*out));
    return DEVBUF_OK;
}

static bool handle_alloc(server_session *client, const remote_frame *request)
{
    remote_frame reply = {.kind = WIRE_DONE, .field_count = ALLOCATED_FIELDS};
    remote_error why;
    if (!server_session_begin_device_call(client, UINT64_MAX))
        return false;
    devbuf_status status = server_service_allocate(client->service, &client->account, request->fields[ALLOC_SIZE],
                                                   &reply.fields[ALLOCATED_HANDLE], &why);
    server_session_end_device_call(client);
    return status == DEVBUF_OK ? server_session_reply(client, &reply, NULL) : server_session_refuse(client, &why);
}

static bool handle_free(server_session *client, const remote_frame *request)
{
    if (!server_session_begin_device_call(client, 0))
        return false;
    bool was_found = server_service_free(client->service, &client->account, request->fields[FREE_HANDLE]);
    server_session_end_device_call(client);
    return reply_status(client, was_found ? DEVBUF_OK : fail_on_handle(request->fields[FREE_HANDLE]), 0);
}

/* Makes the bounce buffer on first need. */
static bool find_bounce(server_session *client, void **bytes, devbuf_status *status)
{
    *status = DEVBUF_OK;
    if (!client->bounce) {
        if (!server_session_begin_device_call(client, UINT64_MAX))
            return false;
        *status = devbuf_buffer_alloc_host(client->account.served->device, BOUNCE_SIZE, 0, &client->bounce);
        server_session_end_device_call(client);
    }
    *bytes = client->bounce ? devbuf_buffer_host_pointer(client->bounce) : NULL;
    return true;
}

static bool write_through_bounce(server_session *client, devbuf_buffer *dst, uint64_t offset, size_t left)
{
    void *bounce;
    devbuf_status status;
    if (!find_bounce(client, &bounce, &status))
        return false;
    while (left > 0 && status == DEVBUF_OK) {
        size_t size = dvb_min(left, BOUNCE_SIZE);
        if (!server_session_receive(client, bounce, size) || !server_session_begin_device_call(client, size))
            return false;
        status = devbuf_buffer_write(dst, offset, bounce, size);
        server_session_end_device_call(client);
        offset += size;
        left -= size;
    }
    return reply_status(client, status, left);
}

static bool handle_write(server_session *client, const remote_frame *request)
{
    devbuf_buffer *dst;
    uint64_t offset = request->fields[RANGE_OFFSET];
    devbuf_status status = find_range(client, request, request->data_size, &dst);
    if (status != DEVBUF_OK || request->data_size == 0)
        return reply_status(client, status, request->data_size);
    char *memory = devbuf_buffer_host_pointer(dst);
    if (!memory)
        return write_through_bounce(client, dst, offset, request->data_size);
    return server_session_receive(client, memory + offset, request->data_size) &&
           server_session_reply(client, &done, NULL);
}

static bool read_through_bounce(server_session *client, devbuf_buffer *src, uint64_t offset, size_t left)
{
    void *bounce;
    devbuf_status status;
    if (!find_bounce(client, &bounce, &status))
        return false;
    while (status == DEVBUF_OK) {
        size_t size = dvb_min(left, BOUNCE_SIZE);
        if (!server_session_begin_device_call(client, size))
            return false;
        status = devbuf_buffer_read(bounce, src, offset, size);
        server_session_end_device_call(client);
        if (status != DEVBUF_OK)
            break;
        offset += size;
        left -= size;
        bool is_sent = server_session_reply(
            client, &(remote_frame){.data_size = (uint32_t)size, .kind = left ? WIRE_PART : WIRE_DONE}, bounce);
        if (!is_sent || left == 0)
            return is_sent;
    }
    return reply_status(client, status, 0);
}

static bool handle_read(server_session *client, const remote_frame *request)
{
    devbuf_buffer *src;
    uint64_t offset = request->fields[RANGE_OFFSET], size = request->fields[RANGE_SIZE];
    uint64_t limit = client->service->limits.frame_size;
    devbuf_status status = find_range(client, request, size, &src);
    if (status == DEVBUF_OK && size > limit)
        status = devbuf_fail(DEVBUF_ERR_INVALID, "a read of %" PRIu64 " bytes is past the frame limit of %" PRIu64,
                             size, limit);
    if (status != DEVBUF_OK || size == 0)
        return reply_status(client, status, 0);
    const char *memory = devbuf_buffer_host_pointer(src);
    if (!memory)
        return read_through_bounce(client, src, offset, size);
    return server_session_reply(client, &(remote_frame){.data_size = (uint32_t)size, .kind = WIRE_DONE},
                                memory + offset);
}

static bool handle_fill(server_session *client, const remote_frame *request)
{
    devbuf_buffer *dst;
    uint64_t pattern = 0, size = request->fields[RANGE_SIZE];
    if (!server_session_receive(client, &pattern, request->data_size))
        return false;
    devbuf_status status = find_range(client, request, size, &dst);
    if (status == DEVBUF_OK) {
        if (!server_session_begin_device_call(client, size))
            return false;
        status = devbuf_buffer_fill(dst, request->fields[RANGE_OFFSET], size, &pattern, request->data_size);
        server_session_end_device_call(client);
    }
    return reply_status(client, status, 0);
}

/* A new reference to the source or the destination of a copy, or NULL if its handle is unknown. */
static devbuf_buffer *find_endpoint(server_session *client, const remote_frame *request, size_t field, bool is_peers)
{
    uint64_t handle = request->fields[field];
    return is_peers
               ? server_service_find_peer_buffer(client->service, remote_frame_id(request, COPY_PEER_TOKEN), handle)
               : devbuf_buffer_retain(server_handles_find(&client->account.handles, handle));
}

/* Whether the buffer's device is lost. An empty write asks that without doing anything. */
static bool is_lost(devbuf_buffer *buffer)
{
    return devbuf_buffer_write(buffer, 0, NULL, 0) == DEVBUF_ERR_DEVICE_LOST;
}

/* The core checks the ranges, the pitches and the overlap. */
static devbuf_status copy(server_session *client, const remote_frame *request)
{
    const uint64_t *fields = request->fields;
    devbuf_rows rows = {.width = fields[COPY_WIDTH],
                        .count = fields[COPY_ROWS],
                        .dst_pitch = fields[COPY_DST_PITCH],
                        .src_pitch = fields[COPY_SRC_PITCH]};
    devbuf_buffer *dst = find_endpoint(client, request, COPY_DST, request->kind == WIRE_COPY_TO_PEER);
    devbuf_buffer *src = find_endpoint(client, request, COPY_SRC, request->kind == WIRE_COPY_FROM_PEER);
    devbuf_status status;
    if (!dst || !src)
        status = fail_on_handle(fields[dst ? COPY_SRC : COPY_DST]);
    else if (rows.count == 1)
        status = devbuf_buffer_copy(dst, fields[COPY_DST_OFFSET], src, fields[COPY_SRC_OFFSET], rows.width);
    else
        status = devbuf_buffer_copy_rows(dst, fields[COPY_DST_OFFSET], src, fields[COPY_SRC_OFFSET], &rows);
    /* A client gives up its device on DEVICE_LOST, so it must not get that status for the loss of a peer's device. */
    if (status == DEVBUF_ERR_DEVICE_LOST && !is_lost(request->kind == WIRE_COPY_TO_PEER ? src : dst))
        status = DEVBUF_ERR_DRIVER;
    devbuf_buffer_release(dst);
    devbuf_buffer_release(src);
    return status;
}

static bool handle_copy(server_session *client, const remote_frame *request)
{
    if (!server_session_begin_device_call(client, request->fields[COPY_WIDTH] * request->fields[COPY_ROWS]))
        return false;
    devbuf_status status = copy(client, request);
    server_session_end_device_call(client);
    return reply_status(client, status, 0);
}

static const struct request_type {
    bool (*handle)(server_session *client, const remote_frame *request);
    uint8_t field_count;
    uint32_t max_data;
} types[] = {
    [WIRE_ALLOC] = {.handle = handle_alloc, .field_count = ALLOC_FIELDS},
    [WIRE_FREE] = {.handle = handle_free, .field_count = FREE_FIELDS},
    [WIRE_WRITE] = {.handle = handle_write, .field_count = WRITE_FIELDS, .max_data = UINT32_MAX},
    [WIRE_READ] = {.handle = handle_read, .field_count = READ_FIELDS},
    [WIRE_FILL] = {.handle = handle_fill, .field_count = FILL_FIELDS, .max_data = sizeof(uint64_t)},
    [WIRE_COPY] = {.handle = handle_copy, .field_count = COPY_FIELDS},
    [WIRE_COPY_FROM_PEER] = {.handle = handle_copy, .field_count = COPY_PEER_FIELDS},
    [WIRE_COPY_TO_PEER] = {.handle = handle_copy, .field_count = COPY_PEER_FIELDS},
};

static bool dispatch(server_session *client, const remote_frame *request)
{
    const struct request_type *type = &types[request->kind < sizeof types / sizeof *types ? request->kind : 0];
    devbuf_status status;
    if (!type->handle || request->status != 0)
        status =
            devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "no request of kind %u with flags %#x", request->kind, request->status);
    else if (request->field_count < type->field_count || request->data_size > type->max_data)
        status =
            devbuf_fail(DEVBUF_ERR_FORMAT, "a request of kind %u has too few fields or too much data", request->kind);
    else
        return type->handle(client, request);
    return reply_status(client, status, request->data_size);
}

void server_requests_serve(server_session *client)
{
    remote_frame request;
    while (server_session_next_request(client, &request) && dispatch(client, &request))
        continue;
}

/* Appends the device's type and UUID, unless its backend knows neither. */
static void add_identity(remote_frame *reply, const devbuf_device_info *info)
{
    uint64_t uuid[2];
    memcpy(uuid, info->uuid, sizeof uuid);
    if (info->type == DEVBUF_DEVICE_UNKNOWN && !uuid[0] && !uuid[1])
        return;
    reply->field_count = OPENED_ALL_FIELDS;
    reply->fields[OPENED_TYPE] = info->type;
    remote_frame_set_id(reply, OPENED_UUID, (remote_id){.low = le64toh(uuid[0]), .high = le64toh(uuid[1])});
}

static bool reply_opened(server_session *client)
{
    const server_service *service = client->service;
    const devbuf_device_info *info = &client->account.served->info;
    uint64_t quota = dvb_min(service->limits.quota, service->limits.total_quota);
    uint64_t total = info->total_bytes ? dvb_min(info->total_bytes, quota) : quota;
    remote_frame reply = {.kind = WIRE_DONE, .data_size = (uint32_t)strlen(info->name), .field_count = OPENED_FIELDS};
    reply.fields[OPENED_FRAME_LIMIT] = service->limits.frame_size;
    reply.fields[OPENED_TOTAL_BYTES] = total == SERVER_NO_QUOTA ? 0 : total;
    reply.fields[OPENED_MAX_ALLOC_BYTES] = dvb_min(info->max_alloc_bytes, total);
    reply.fields[OPENED_ALIGNMENT] = info->alignment;
    remote_frame_set_id(&reply, OPENED_SERVER, service->id);
    remote_frame_set_id(&reply, OPENED_TOKEN, client->account.token);
    add_identity(&reply, info);
    return server_session_reply(client, &reply, info->name);
}

bool server_requests_handshake(server_session *client)
{
    remote_frame request;
    remote_error why;
    char name[WIRE_MAX_NAME_SIZE + 1] = "";
    if (!server_session_agree_on_version(client) || !server_session_next_request(client, &request))
        return false;
    if (request.kind != WIRE_OPEN || request.status != 0 || request.field_count < OPEN_FIELDS ||
        request.data_size > WIRE_MAX_NAME_SIZE) {
        remote_error_set(&why, DEVBUF_ERR_FORMAT, "the first request must be a well-formed OPEN");
        return server_session_reject(client, &why);
    }
    if (!server_session_receive(client, name, request.data_size))
        return false;
    if (server_service_join(client->service, &client->account, name, &why))
        return server_session_reject(client, &why);
    uint64_t heartbeat_ms = request.fields[OPEN_HEARTBEAT_MS];
    client->heartbeat_ns =
        (heartbeat_ms < MIN_HEARTBEAT_MS ? MIN_HEARTBEAT_MS : dvb_min(heartbeat_ms, MAX_HEARTBEAT_MS)) *
        DVB_MILLISECOND;
    return reply_opened(client);
}
