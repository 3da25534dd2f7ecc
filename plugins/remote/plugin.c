/* The backend "remote": each callback becomes a call on the device's connection. */
#include "connection.h"
#include "input.h"
#include "support/clock.h"

#include <devbuf/backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define DEFAULT_TIMEOUT_NS (10 * DVB_SECOND)
#define MIN_TIMEOUT_MS 100

typedef struct remote_device {
    const devbuf_device *device;
    remote_connection *connection;
    remote_id server, token;
    remote_channel memory; /* allocations and frees share it, so that a free makes room for the next allocation */
    remote_counter frees;
} remote_device;

typedef struct remote_object {
    devbuf_env *env;
    remote_device *owner; /* NULL while it is empty */
    uint64_t handle, size;
} remote_object;

typedef struct remote_queue {
    remote_device *owner;
    remote_channel channel;
    remote_counter counter;
    uintptr_t read_start, read_end; /* host bytes that include all that its unfinished reads will fill; or both 0 */
} remote_queue;

typedef struct remote_event {
    remote_queue *queue;
    uint64_t count;
} remote_event;

static devbuf_status report(const devbuf_device *device, const remote_error *error)
{
    return devbuf_backend_fail(device, error->status, "%s", error->text);
}

static devbuf_status run_call(remote_device *self, remote_channel *channel, remote_call call, uint64_t *result)
{
    remote_counter outcome = {0};
    call.channel = channel;
    call.counter = &outcome;
    if (remote_connection_run(self->connection, &call) != DEVBUF_OK)
        return report(self->device, &outcome.error);
    if (result)
        *result = outcome.result;
    return DEVBUF_OK;
}

static remote_call transfer_call(enum remote_frame_kind kind, const remote_object *object, uint64_t offset,
                                 remote_transfer bytes)
{
    uint8_t field_count = kind == WIRE_WRITE ? WRITE_FIELDS : READ_FIELDS;
    return (remote_call){.transfer = bytes,
                         .request = {.kind = kind,
                                     .field_count = field_count,
                                     .fields = {[RANGE_HANDLE] = object->handle, [RANGE_OFFSET] = offset}}};
}

static remote_call fill_call(const devbuf_op *op)
{
    const remote_object *dst = op->dst;
    remote_call call = {
        .device_bytes = op->size,
        .request = {
            .kind = WIRE_FILL,
            .data_size = op->pattern_size,
            .field_count = FILL_FIELDS,
            .fields = {[RANGE_HANDLE] = dst->handle, [RANGE_OFFSET] = op->dst_offset, [RANGE_SIZE] = op->size}}};
    memcpy(call.pattern, op->pattern, sizeof call.pattern);
    return call;
}

/* A copy between two devices names the other device by its token. False if that device is on another server. */
static bool copy_call(const remote_device *self, const devbuf_op *op, devbuf_rows rows, remote_call *out)
{
    const remote_object *dst = op->dst, *src = op->src;
    *out = (remote_call){.device_bytes = rows.width * rows.count,
                         .request = {.kind = WIRE_COPY,
                                     .field_count = COPY_FIELDS,
                                     .fields = {[COPY_DST] = dst->handle,
                                                [COPY_DST_OFFSET] = op->dst_offset,
                                                [COPY_SRC] = src->handle,
                                                [COPY_SRC_OFFSET] = op->src_offset,
                                                [COPY_WIDTH] = rows.width,
                                                [COPY_ROWS] = rows.count,
                                                [COPY_DST_PITCH] = rows.dst_pitch,
                                                [COPY_SRC_PITCH] = rows.src_pitch}}};
    if (dst->owner == self && src->owner == self)
        return true;
    const remote_device *peer = dst->owner == self ? src->owner : dst->owner;
    out->request.kind = dst->owner == self ? WIRE_COPY_FROM_PEER : WIRE_COPY_TO_PEER;
    out->request.field_count = COPY_PEER_FIELDS;
    remote_frame_set_id(&out->request, COPY_PEER_TOKEN, peer->token);
    return (dst->owner == self || src->owner == self) && remote_id_equals(peer->server, self->server);
}

/* False if the server cannot do the operation. */
static bool call_of_op(const remote_device *self, const devbuf_op *op, remote_call *out)
{
    bool has_rows =
        op->kind == DEVBUF_OP_WRITE_ROWS || op->kind == DEVBUF_OP_READ_ROWS || op->kind == DEVBUF_OP_COPY_ROWS;
    devbuf_rows rows = {.width = op->size,
                        .count = has_rows ? op->rows : 1,
                        .dst_pitch = has_rows ? op->dst_pitch : op->size,
                        .src_pitch = has_rows ? op->src_pitch : op->size};
    switch (op->kind) {
    case DEVBUF_OP_WRITE:
    case DEVBUF_OP_WRITE_ROWS:
        *out = transfer_call(WIRE_WRITE, op->dst, op->dst_offset,
                             (remote_transfer){.host = op->host,
                                               .width = rows.width,
                                               .rows = rows.count,
                                               .host_pitch = rows.src_pitch,
                                               .device_pitch = rows.dst_pitch});
        return true;
    case DEVBUF_OP_READ:
    case DEVBUF_OP_READ_ROWS:
        *out = transfer_call(WIRE_READ, op->src, op->src_offset,
                             (remote_transfer){.host = op->host,
                                               .width = rows.width,
                                               .rows = rows.count,
                                               .host_pitch = rows.dst_pitch,
                                               .device_pitch = rows.src_pitch});
        return true;
    case DEVBUF_OP_FILL:
        *out = fill_call(op);
        return true;
    case DEVBUF_OP_COPY:
    case DEVBUF_OP_COPY_PEER:
    case DEVBUF_OP_COPY_ROWS:
        return copy_call(self, op, rows, out);
    default:
        return false;
    }
}

static devbuf_status run(const devbuf_device *device, const devbuf_op *op)
{
    remote_device *self = devbuf_backend_state(device);
    remote_call call;
    return call_of_op(self, op, &call) ? run_call(self, &(remote_channel){0}, call, NULL) : DEVBUF_ERR_UNSUPPORTED;
}

static void *create_object(devbuf_env *env)
{
    remote_object *object = malloc(sizeof *object);
    if (object)
        *object = (remote_object){.env = env};
    return object;
}

static devbuf_status allocate(void *obj, const devbuf_device *device, uint64_t size)
{
    remote_object *object = obj;
    if (!device || object->owner)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "malloc needs a device and an empty object");
    remote_device *self = devbuf_backend_state(device);
    remote_call call = {.request = {.kind = WIRE_ALLOC, .field_count = ALLOC_FIELDS, .fields = {[ALLOC_SIZE] = size}}};
    devbuf_status status = run_call(self, &self->memory, call, &object->handle);
    if (status == DEVBUF_OK) {
        object->owner = self;
        object->size = size;
    }
    return status;
}

/* Does not wait and cannot fail: if the request is lost, the server frees the memory when the connection ends. */
static devbuf_status free_memory(void *obj)
{
    remote_object *object = obj;
    remote_device *self = object->owner;
    if (!self)
        return DEVBUF_OK;
    remote_call call = {.channel = &self->memory, .counter = &self->frees, .device_bytes = object->size};
    call.request =
        (remote_frame){.kind = WIRE_FREE, .field_count = FREE_FIELDS, .fields = {[FREE_HANDLE] = object->handle}};
    if (!remote_connection_post(self->connection, &call))
        run_call(self, &self->memory, call, NULL);
    *object = (remote_object){.env = object->env};
    return DEVBUF_OK;
}

static devbuf_status destroy_object(devbuf_env *env, void *obj)
{
    (void)env;
    if (obj)
        free_memory(obj);
    free(obj);
    return DEVBUF_OK;
}

static devbuf_status move(enum remote_frame_kind kind, const remote_object *object, void *host, uint64_t offset,
                          uint64_t size)
{
    if (!devbuf_range_fits(offset, size, object->size))
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE, "the bytes are outside the object");
    if (size == 0)
        return DEVBUF_OK;
    if (!host)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the host pointer is NULL");
    remote_call call = transfer_call(kind, object, offset, (remote_transfer){.host = host, .width = size, .rows = 1});
    return run_call(object->owner, &(remote_channel){0}, call, NULL);
}

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    return move(WIRE_WRITE, obj, (void *)src, offset, size);
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    return move(WIRE_READ, obj, dst, offset, size);
}

static devbuf_status create_queue(const devbuf_device *device, int32_t priority, void **out)
{
    (void)priority;
    remote_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "no memory for a queue");
    queue->owner = devbuf_backend_state(device);
    *out = queue;
    return DEVBUF_OK;
}

/* False if the time runs out. A failure of the work is left for the queue's next event to report. */
static bool finish_queue(remote_queue *queue, uint64_t timeout_ns)
{
    remote_connection *shared = queue->owner->connection;
    const uint64_t count = remote_connection_flush(shared, &queue->counter);
    return remote_connection_wait(shared, &queue->counter, count, timeout_ns) != DEVBUF_ERR_TIMEOUT;
}

static void destroy_queue(void *handle)
{
    remote_queue *queue = handle;
    finish_queue(queue, DEVBUF_FOREVER);
    remote_connection_trim(queue->owner->connection);
    free(queue);
}

/* A write's bytes are sent without waiting for earlier replies, so a write of bytes that a read has yet to bring must
 * wait for that read. False if it would have to, and may not block. */
static bool order_host_bytes(remote_queue *queue, const remote_call *call, bool may_block)
{
    const remote_transfer *bytes = &call->transfer;
    const uintptr_t start = (uintptr_t)bytes->host, end = start + (bytes->rows - 1) * bytes->host_pitch + bytes->width;
    if (call->request.kind == WIRE_READ) {
        queue->read_start = queue->read_end ? dvb_min(queue->read_start, start) : start;
        queue->read_end = dvb_max(queue->read_end, end);
    } else if (call->request.kind == WIRE_WRITE && start < queue->read_end && queue->read_start < end) {
        if (!finish_queue(queue, may_block ? DEVBUF_FOREVER : 0))
            return false;
        queue->read_start = queue->read_end = 0;
    }
    return true;
}

static devbuf_status submit(void *handle, const devbuf_op *op, bool may_block)
{
    remote_queue *queue = handle;
    remote_call call;
    if (!call_of_op(queue->owner, op, &call))
        return DEVBUF_ERR_UNSUPPORTED;
    if (!order_host_bytes(queue, &call, may_block))
        return DEVBUF_ERR_TIMEOUT;
    call.channel = &queue->channel;
    call.counter = &queue->counter;
    if (!remote_connection_post(queue->owner->connection, &call))
        return devbuf_backend_fail(queue->owner->device, DEVBUF_ERR_NO_MEMORY, "no memory or thread for queued work");
    return DEVBUF_OK;
}

/* The batch gets a request channel of its own, so that all of it is sent before the first reply is awaited. */
static devbuf_status run_batch(const devbuf_device *device, const devbuf_op *const *ops, size_t count)
{
    remote_queue queue = {.owner = devbuf_backend_state(device)};
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        status = submit(&queue, ops[i], true);
    finish_queue(&queue, DEVBUF_FOREVER);
    return queue.counter.first_failed ? report(device, &queue.counter.error) : status;
}

static devbuf_status record(void *handle, void **out)
{
    remote_queue *queue = handle;
    remote_event *event = malloc(sizeof *event);
    if (!event) {
        finish_queue(queue, DEVBUF_FOREVER);
        return devbuf_backend_fail(queue->owner->device, DEVBUF_ERR_NO_MEMORY, "no memory for an event");
    }
    *event =
        (remote_event){.queue = queue, .count = remote_connection_flush(queue->owner->connection, &queue->counter)};
    *out = event;
    return DEVBUF_OK;
}

static devbuf_status poll_event(void *handle, uint64_t patience_ns)
{
    const remote_event *event = handle;
    remote_queue *queue = event->queue;
    devbuf_status status = remote_connection_wait(queue->owner->connection, &queue->counter, event->count, patience_ns);
    if (status == DEVBUF_OK || status == DEVBUF_ERR_TIMEOUT)
        return status;
    return report(queue->owner->device, &queue->counter.error);
}

/* Devices are named by address, so there are none to list. */
static devbuf_status count_devices(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env, (void)user;
    *out = 0;
    return DEVBUF_OK;
}

static devbuf_status describe_device(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)user, (void)index, (void)info;
    return devbuf_backend_fail(env, DEVBUF_ERR_NOT_FOUND, "a remote device has no number; open it by its address");
}

static devbuf_status read_timeout(const char *text, uint64_t *out, remote_error *error)
{
    *out = DEFAULT_TIMEOUT_NS;
    if (text && remote_timeout_parse(text, out, error))
        return remote_error_set(error, error->status, "timeout: %s", error->text);
    if (*out < MIN_TIMEOUT_MS * DVB_MILLISECOND)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "the timeout is at least %dms", MIN_TIMEOUT_MS);
    return DEVBUF_OK;
}

static devbuf_status read_spec(const devbuf_device *device, remote_dial_target *out, remote_error *error)
{
    const devbuf_services *core = devbuf_services_of(device);
    const char *address = core->address(device), *path = core->option(device, "socket");
    size_t length = strcspn(address, "/");
    bool is_unix = length == strlen("unix") && strncasecmp(address, "unix", length) == 0;
    out->device = address + length + (address[length] == '/');
    out->key_file = core->option(device, "key_file");
    if (length == 0 || is_unix != (path != NULL) || strncasecmp(address, "unix:", strlen("unix:")) == 0)
        return remote_error_set(
            error, DEVBUF_ERR_INVALID,
            "write the spec as remote:HOST:PORT/DEVICE?key_file=FILE or remote:unix/DEVICE?socket=PATH");
    if (is_unix ? remote_address_of_path(path, &out->address, error)
                : remote_address_parse(address, length, &out->address, error))
        return error->status;
    if (!is_unix && !out->key_file)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "TCP needs the server's key: add ?key_file=FILE");
    return read_timeout(core->option(device, "timeout"), &out->timeout_ns, error);
}

static devbuf_status open_device(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    remote_dial_target target;
    remote_dial_answer answer;
    remote_error error;
    remote_device *self = calloc(1, sizeof *self);
    if (!self)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "no memory for a device");
    if (read_spec(device, &target, &error) || remote_connection_open(&target, &self->connection, &answer, &error)) {
        free(self);
        return report(device, &error);
    }
    self->device = device;
    self->server = answer.server;
    self->token = answer.token;
    snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, answer.name);
    info->total_bytes = answer.total_bytes;
    info->max_alloc_bytes = answer.max_alloc_bytes;
    info->alignment = answer.alignment;
    info->type = answer.type;
    memcpy(info->uuid, answer.uuid, sizeof info->uuid);
    *state = self;
    return DEVBUF_OK;
}

static void close_device(const devbuf_device *device)
{
    remote_device *self = devbuf_backend_state(device);
    remote_connection_close(self->connection);
    free(self);
}

DEVBUF_PLUGIN(env)
{
    static const char *const options[] = {"key_file", "socket", "timeout", NULL};
    static const devbuf_device_ops devices = {
        .struct_size = sizeof devices,
        .options = options,
        .count = count_devices,
        .describe = describe_device,
        .open = open_device,
        .close = close_device,
    };
    static const devbuf_stream_ops streams = {
        .struct_size = sizeof streams,
        .create = create_queue,
        .destroy = destroy_queue,
        .submit = submit,
        .record = record,
        .poll = poll_event,
        .release_event = free,
    };
    static const devbuf_callbacks callbacks = {
        .struct_size = sizeof callbacks,
        .create = create_object,
        .destroy = destroy_object,
        .malloc = allocate,
        .free = free_memory,
        .memcpy_cpu_to_device = upload,
        .memcpy_device_to_cpu = download,
        .flags = DEVBUF_BACKEND_THREAD_SAFE | DEVBUF_BACKEND_SHARED_OBJECTS,
        .devices = &devices,
        .streams = &streams,
        .run = run,
        .run_batch = run_batch,
    };
    return DEVBUF_INSTALL(env, "remote", &callbacks);
}
