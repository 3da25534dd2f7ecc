/* The backend "remote": each callback becomes a call on the device's connection. */
#include "connection.h"

#include <devbuf/backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define DEFAULT_TIMEOUT_NS (10 * NS_PER_SECOND)
#define LEAST_TIMEOUT_MS 100

typedef struct remote_device {
    const devbuf_device *device;
    connection *connection;
    wire_id server, token;
    lane memory; /* keeps an allocation behind the frees that make room for it */
    tally frees;
} remote_device;

typedef struct remote_object {
    devbuf_env *env;
    remote_device *owner; /* NULL while it is empty */
    uint64_t handle, size;
} remote_object;

typedef struct remote_queue {
    remote_device *owner;
    lane lane;
    tally tally;
} remote_queue;

typedef struct remote_event {
    remote_queue *queue;
    uint64_t count;
} remote_event;

static devbuf_status report(const devbuf_device *device, const remote_error *error)
{
    return devbuf_backend_fail(device, error->status, "%s", error->text);
}

static devbuf_status run_call(remote_device *self, lane *in, call blocking, uint64_t *result)
{
    tally outcome = {0};
    blocking.lane = in;
    blocking.tally = &outcome;
    if (connection_run(self->connection, &blocking) != DEVBUF_OK)
        return report(self->device, &outcome.error);
    if (result)
        *result = outcome.result;
    return DEVBUF_OK;
}

static call transfer_call(enum wire_kind kind, const remote_object *object, uint64_t offset, transfer bytes)
{
    uint8_t field_count = kind == WIRE_WRITE ? WRITE_FIELDS : READ_FIELDS;
    return (call){.transfer = bytes, .request = {0, kind, field_count, .fields = {object->handle, offset}}};
}

static call fill_call(const devbuf_op *op)
{
    const remote_object *dst = op->dst;
    call made = {
        .request = {op->pattern_size, WIRE_FILL, FILL_FIELDS, .fields = {dst->handle, op->dst_offset, op->size}}};
    memcpy(made.pattern, op->pattern, sizeof made.pattern);
    return made;
}

/* Between two devices, the request names the other one by its token, which only its own server knows. */
static bool copy_call(const remote_device *self, const devbuf_op *op, devbuf_rows rows, call *out)
{
    const remote_object *dst = op->dst, *src = op->src;
    *out = (call){.request = {0, WIRE_COPY, COPY_FIELDS,
                              .fields = {dst->handle, op->dst_offset, src->handle, op->src_offset, rows.width,
                                         rows.count, rows.dst_pitch, rows.src_pitch}}};
    if (dst->owner == self && src->owner == self)
        return true;
    const remote_device *peer = dst->owner == self ? src->owner : dst->owner;
    out->request.kind = dst->owner == self ? WIRE_COPY_FROM_PEER : WIRE_COPY_TO_PEER;
    out->request.field_count = COPY_PEER_FIELDS;
    wire_set_id(&out->request, COPY_PEER_TOKEN, peer->token);
    return (dst->owner == self || src->owner == self) && wire_id_equals(peer->server, self->server);
}

/* False for what the server cannot do. */
static bool call_of_op(const remote_device *self, const devbuf_op *op, call *out)
{
    bool has_rows =
        op->kind == DEVBUF_OP_WRITE_ROWS || op->kind == DEVBUF_OP_READ_ROWS || op->kind == DEVBUF_OP_COPY_ROWS;
    devbuf_rows rows = has_rows ? (devbuf_rows){op->size, op->rows, op->dst_pitch, op->src_pitch}
                                : (devbuf_rows){op->size, 1, op->size, op->size};
    switch (op->kind) {
    case DEVBUF_OP_WRITE:
    case DEVBUF_OP_WRITE_ROWS:
        *out = transfer_call(WIRE_WRITE, op->dst, op->dst_offset,
                             (transfer){op->host, rows.width, rows.count, rows.src_pitch, rows.dst_pitch});
        return true;
    case DEVBUF_OP_READ:
    case DEVBUF_OP_READ_ROWS:
        *out = transfer_call(WIRE_READ, op->src, op->src_offset,
                             (transfer){op->host, rows.width, rows.count, rows.dst_pitch, rows.src_pitch});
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
    call made;
    return call_of_op(self, op, &made) ? run_call(self, &(lane){0}, made, NULL) : DEVBUF_ERR_UNSUPPORTED;
}

static void *create_object(devbuf_env *env)
{
    remote_object *object = malloc(sizeof *object);
    if (object)
        *object = (remote_object){env};
    return object;
}

static devbuf_status allocate(void *obj, const devbuf_device *device, uint64_t size)
{
    remote_object *object = obj;
    if (!device || object->owner)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "malloc needs a device and an empty object");
    remote_device *self = devbuf_backend_state(device);
    call made = {.request = {0, WIRE_ALLOC, ALLOC_FIELDS, .fields = {size}}};
    devbuf_status status = run_call(self, &self->memory, made, &object->handle);
    if (status == DEVBUF_OK) {
        object->owner = self;
        object->size = size;
    }
    return status;
}

/* Waits for nothing and cannot fail: a server that never hears of it frees the memory with the connection. */
static devbuf_status free_memory(void *obj)
{
    remote_object *object = obj;
    remote_device *self = object->owner;
    if (!self)
        return DEVBUF_OK;
    call made = {.lane = &self->memory, .tally = &self->frees};
    made.request = (wire_frame){0, WIRE_FREE, FREE_FIELDS, .fields = {object->handle}};
    if (!connection_post(self->connection, &made))
        run_call(self, &self->memory, made, NULL);
    *object = (remote_object){object->env};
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

static devbuf_status move(enum wire_kind kind, const remote_object *object, void *host, uint64_t offset, uint64_t size)
{
    if (!devbuf_range_fits(offset, size, object->size))
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE, "the bytes are outside the object");
    if (size == 0)
        return DEVBUF_OK;
    if (!host)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the host pointer is NULL");
    call made = transfer_call(kind, object, offset, (transfer){host, size, 1});
    return run_call(object->owner, &(lane){0}, made, NULL);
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

static void finish_queue(remote_queue *queue)
{
    connection *shared = queue->owner->connection;
    connection_wait(shared, &queue->tally, connection_flush(shared, &queue->tally), DEVBUF_FOREVER);
}

static void destroy_queue(void *queue)
{
    finish_queue(queue);
    free(queue);
}

static devbuf_status submit(void *handle, const devbuf_op *op, bool may_block)
{
    (void)may_block;
    remote_queue *queue = handle;
    call made;
    if (!call_of_op(queue->owner, op, &made))
        return DEVBUF_ERR_UNSUPPORTED;
    made.lane = &queue->lane;
    made.tally = &queue->tally;
    if (!connection_post(queue->owner->connection, &made))
        return devbuf_backend_fail(queue->owner->device, DEVBUF_ERR_NO_MEMORY, "no memory or thread for queued work");
    return DEVBUF_OK;
}

static devbuf_status record(void *handle, void **out)
{
    remote_queue *queue = handle;
    remote_event *event = malloc(sizeof *event);
    if (!event) {
        finish_queue(queue);
        return devbuf_backend_fail(queue->owner->device, DEVBUF_ERR_NO_MEMORY, "no memory for an event");
    }
    *event = (remote_event){queue, connection_flush(queue->owner->connection, &queue->tally)};
    *out = event;
    return DEVBUF_OK;
}

static devbuf_status poll_event(void *handle, uint64_t patience_ns)
{
    const remote_event *event = handle;
    const remote_queue *queue = event->queue;
    devbuf_status status = connection_wait(queue->owner->connection, &queue->tally, event->count, patience_ns);
    if (status == DEVBUF_OK || status == DEVBUF_ERR_TIMEOUT)
        return status;
    return report(queue->owner->device, &queue->tally.error);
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
    if (text && duration_parse(text, out, error))
        return error_set(error, error->status, "timeout: %s", error->text);
    if (*out < LEAST_TIMEOUT_MS * NS_PER_MS)
        return error_set(error, DEVBUF_ERR_INVALID, "the timeout is at least %dms", LEAST_TIMEOUT_MS);
    return DEVBUF_OK;
}

static devbuf_status read_spec(const devbuf_device *device, dial_target *out, remote_error *error)
{
    const devbuf_services *core = devbuf_services_of(device);
    const char *address = core->address(device), *path = core->option(device, "socket");
    size_t length = strcspn(address, "/");
    bool is_unix = length == strlen("unix") && strncasecmp(address, "unix", length) == 0;
    out->device = address + length + (address[length] == '/');
    out->key_file = core->option(device, "key_file");
    if (length == 0 || is_unix != (path != NULL) || strncasecmp(address, "unix:", strlen("unix:")) == 0)
        return error_set(error, DEVBUF_ERR_INVALID,
                         "write the spec as remote:HOST:PORT/DEVICE?key_file=FILE or remote:unix/DEVICE?socket=PATH");
    if (is_unix ? address_of_path(path, &out->address, error) : address_parse(address, length, &out->address, error))
        return error->status;
    if (!is_unix && !out->key_file)
        return error_set(error, DEVBUF_ERR_INVALID, "TCP needs the server's key: add ?key_file=FILE");
    return read_timeout(core->option(device, "timeout"), &out->timeout_ns, error);
}

static devbuf_status open_device(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    dial_target target;
    dial_answer answer;
    remote_error error;
    remote_device *self = calloc(1, sizeof *self);
    if (!self)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "no memory for a device");
    if (read_spec(device, &target, &error) || connection_open(&target, &self->connection, &answer, &error)) {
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
    *state = self;
    return DEVBUF_OK;
}

static void close_device(const devbuf_device *device)
{
    remote_device *self = devbuf_backend_state(device);
    connection_close(self->connection);
    free(self);
}

DEVBUF_PLUGIN(env)
{
    static const char *const options[] = {"key_file", "socket", "timeout", NULL};
    static const devbuf_device_ops devices = {sizeof devices,  options,     count_devices,
                                              describe_device, open_device, close_device};
    static const devbuf_stream_ops streams = {sizeof streams, create_queue, destroy_queue, submit,
                                              record,         poll_event,   free};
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
    };
    return DEVBUF_INSTALL(env, "remote", &callbacks);
}
