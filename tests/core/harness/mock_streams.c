/* The mock's streams, which are as late as the contract allows: work runs when an event after it is polled. */
#include "mock_internal.h"

#include <stdlib.h>

typedef struct mock_event {
    mock_stream *stream;
    uint64_t position;
} mock_event;

typedef struct step {
    struct step *next;
    enum { STEP_OPERATION, STEP_FOLLOW, STEP_MEMSET } kind;
    devbuf_op op;
    mock_event followed;
} step;

/* Streams stay until their mock ends, since another stream may still follow one that was destroyed. */
struct mock_stream {
    mock_stream *next;
    mock *mock;
    mock_device *device;
    step *first, *last;
    uint64_t submitted, finished, failed_at;
    devbuf_status failure;
    unsigned owners, callers, events;
};

/* One test makes each allocation of its program fail once, so ask again. */
static void *allocate(size_t size)
{
    void *memory = NULL;
    while (!memory)
        memory = calloc(1, size);
    return memory;
}

static void add_use(mock_stream *stream, mock_object *object, int change)
{
    if (!object)
        return;
    mock *m = stream->mock;
    if (change > 0 && !(m->table.flags & DEVBUF_BACKEND_SHARED_OBJECTS))
        mock_expect(m, object->unfinished_work == 0 || object->last_stream == stream,
                    "two streams had work on an object that cannot be shared");
    object->last_stream = stream;
    object->unfinished_work += change;
}

static void count_work(mock_stream *stream, const step *work, int change)
{
    add_use(stream, work->op.dst, change);
    add_use(stream, work->op.src, change);
    stream->mock->unfinished_work += change;
}

static void append(mock_stream *stream, step work)
{
    step *added = allocate(sizeof *added);
    *added = work;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->submitted++;
    count_work(stream, added, 1);
}

static devbuf_status run_to(mock_event event);

static devbuf_status run_step(mock *m, const step *work)
{
    if (work->kind == STEP_FOLLOW) {
        /* An event only orders. It is for the core to pass a failure on. */
        run_to(work->followed);
        return DEVBUF_OK;
    }
    devbuf_status status = mock_count_call(m, MOCK_WORK);
    if (status == DEVBUF_OK && work->kind == STEP_MEMSET)
        memset(work->op.host, work->op.pattern[0], work->op.size);
    else if (status == DEVBUF_OK && mock_op_is_sound(m, &work->op))
        mock_apply(&work->op);
    return status;
}

/* As in OpenCL, work that was submitted after a failure still runs. */
static devbuf_status run_to(mock_event event)
{
    mock_stream *stream = event.stream;
    while (stream->finished < event.position && stream->first) {
        step *work = stream->first;
        stream->first = work->next;
        stream->finished++;
        devbuf_status status = run_step(stream->mock, work);
        if (status != DEVBUF_OK && stream->failure == DEVBUF_OK) {
            stream->failure = status;
            stream->failed_at = stream->finished;
        }
        count_work(stream, work, -1);
        free(work);
    }
    return stream->failed_at <= event.position ? stream->failure : DEVBUF_OK;
}

static void drain(mock_stream *stream)
{
    mock_wait_while_held(stream->mock, MOCK_WORK);
    run_to((mock_event){stream, stream->submitted});
}

/* Returns with the lock held. */
static devbuf_status enter_stream(mock_stream *stream, mock_slot slot)
{
    mock_lock();
    mock_expect(stream->mock, stream->callers++ == 0, "a stream was given two calls at a time");
    mock_unlock();
    devbuf_status status = mock_enter(stream->mock, slot);
    mock_lock();
    stream->callers--;
    return status;
}

void *mock_native_stream(mock *m)
{
    mock_stream *stream = allocate(sizeof *stream);
    stream->mock = m;
    mock_lock();
    stream->next = m->all_streams;
    m->all_streams = stream;
    mock_unlock();
    return stream;
}

void mock_launch_memset(void *native_stream, uint64_t address, unsigned char value, uint64_t size)
{
    devbuf_op op = {.host = (void *)(uintptr_t)address, .pattern = {value}, .size = size};
    mock_lock();
    append(native_stream, (step){.kind = STEP_MEMSET, .op = op});
    mock_unlock();
}

void mock_free_streams(mock *m)
{
    while (m->all_streams) {
        mock_stream *stream = m->all_streams;
        m->all_streams = stream->next;
        while (stream->first) {
            step *work = stream->first;
            stream->first = work->next;
            free(work);
        }
        free(stream);
    }
}

static devbuf_status adopt_stream(const devbuf_device *device, void *native_stream, void **out)
{
    mock_stream *stream = native_stream;
    mock_lock();
    stream->device = devbuf_backend_state(device);
    stream->device->children++;
    stream->owners++;
    mock_unlock();
    *out = stream;
    return DEVBUF_OK;
}

static devbuf_status create_stream(const devbuf_device *device, int32_t priority, void **out)
{
    mock *m = devbuf_backend_user(device);
    devbuf_status status = mock_enter(m, MOCK_STREAM_CREATE);
    if (status != DEVBUF_OK)
        return status;
    mock_lock();
    m->last_priority = priority;
    mock_unlock();
    return adopt_stream(device, mock_native_stream(m), out);
}

static void destroy_stream(void *handle)
{
    mock_stream *stream = handle;
    mock_lock();
    mock_expect(stream->mock, --stream->owners > 0 || stream->events == 0, "a stream was destroyed before its events");
    for (const step *work = stream->first; work; work = work->next)
        mock_expect(stream->mock, work->kind == STEP_FOLLOW, "a stream was destroyed with work unfinished");
    stream->device->children--;
    mock_unlock();
}

static devbuf_status add_operations(mock_stream *stream, mock_slot slot, const devbuf_op *const *ops, size_t count,
                                    bool may_block)
{
    mock *m = stream->mock;
    devbuf_status status = enter_stream(stream, slot);
    if (status == DEVBUF_OK && m->submit_waits && !may_block)
        status = DEVBUF_ERR_TIMEOUT;
    bool is_full = m->stream_depth > 0 && stream->submitted - stream->finished >= m->stream_depth;
    if (status == DEVBUF_OK && (is_full || m->submit_waits)) {
        mock_expect(m, may_block, "a stream was filled past its depth by a call that may not block");
        m->blocked_submits++;
        drain(stream);
    }
    for (size_t i = 0; status == DEVBUF_OK && i < count; i++)
        append(stream, (step){.op = *ops[i]});
    mock_unlock();
    return status;
}

static devbuf_status submit(void *stream, const devbuf_op *op, bool may_block)
{
    return add_operations(stream, MOCK_SUBMIT, &op, 1, may_block);
}

static devbuf_status submit_batch(void *stream, const devbuf_op *const *ops, size_t count, bool may_block)
{
    return add_operations(stream, MOCK_SUBMIT_BATCH, ops, count, may_block);
}

static devbuf_status record(void *handle, void **out)
{
    mock_stream *stream = handle;
    devbuf_status status = enter_stream(stream, MOCK_RECORD);
    if (status == DEVBUF_OK) {
        mock_event *event = allocate(sizeof *event);
        *event = (mock_event){stream, stream->submitted};
        stream->events++;
        *out = event;
    } else {
        drain(stream);
    }
    mock_unlock();
    return status;
}

static devbuf_status poll_event(void *handle, uint64_t patience_ns)
{
    (void)patience_ns;
    const mock_event *event = handle;
    mock *m = event->stream->mock;
    devbuf_status injected = mock_enter(m, MOCK_POLL);
    mock_lock();
    bool is_stalled =
        m->slots[MOCK_WORK].held && event->stream->finished < event->position && m->allowed_steps < event->position;
    devbuf_status status = is_stalled ? DEVBUF_ERR_TIMEOUT : run_to(*event);
    mock_unlock();
    return is_stalled ? status : mock_report(m, injected != DEVBUF_OK ? injected : status);
}

static void release_event(void *handle)
{
    mock_event *event = handle;
    mock_lock();
    event->stream->events--;
    mock_unlock();
    free(event);
}

static void *native_of_stream(void *stream)
{
    return stream;
}

static devbuf_status check(void *stream)
{
    return mock_enter(((mock_stream *)stream)->mock, MOCK_CHECK);
}

static devbuf_status follow(void *handle, void *event)
{
    mock_stream *stream = handle;
    mock_event followed = *(mock_event *)event;
    devbuf_status status = enter_stream(stream, MOCK_FOLLOW);
    mock_expect(stream->mock, followed.stream->mock == stream->mock, "a stream was to follow another backend's event");
    if (status == DEVBUF_OK)
        append(stream, (step){.kind = STEP_FOLLOW, .followed = followed});
    mock_unlock();
    return status;
}

void mock_set_stream_slots(mock *m)
{
    m->streams = (devbuf_stream_ops){sizeof m->streams, create_stream, destroy_stream,   submit, record, poll_event,
                                     release_event,     adopt_stream,  native_of_stream, check,  follow, submit_batch};
    m->table.streams = &m->streams;
}
