/* Cases for the order of queued work, and for the conditions that hold it back. */
#include "mirror.h"

static void finish(devbuf_queue *queue)
{
    MUST(devbuf_queue_finish(queue, DEVBUF_FOREVER));
}

static devbuf_request mark(devbuf_queue *queue)
{
    devbuf_request request = {0};
    MUST(devbuf_queue_mark(queue, &request));
    return request;
}

/* Holds the queue's later work until the condition is signalled. */
static devbuf_condition *stall(rig *r, devbuf_queue *queue)
{
    devbuf_condition *gate = rig_condition(r);
    MUST(devbuf_queue_after(queue, (devbuf_request){gate, 1}));
    return gate;
}

/* Reads past every queue, so that it shows what has really arrived. */
static void verify_now(rig *r, mirror m, const char *moment)
{
    snprintf(r->last_change, sizeof r->last_change, "%s", moment);
    r->way = WAY_THRESHOLDS_0;
    mirror_verify(r, m);
    r->way = WAY_QUEUED;
}

static void queue_runs_in_order(rig *r)
{
    enum { ROUNDS = 16, SIZE = 4099 };
    mirror first = mirror_alloc(r, SIZE), second = mirror_alloc(r, SIZE);
    uint8_t *sent = rig_bytes(r, ROUNDS * SIZE), *received = rig_bytes(r, ROUNDS * SIZE);
    for (size_t i = 0; i < ROUNDS; i++) {
        MUST(devbuf_queue_write(r->queue, first.buffer, 0, sent + i * SIZE, SIZE, NULL));
        MUST(devbuf_queue_copy(r->queue, second.buffer, 0, first.buffer, 0, SIZE, NULL));
        mirror_fill(r, first, 0, SIZE, 1);
        MUST(devbuf_queue_read(r->queue, received + i * SIZE, second.buffer, 0, SIZE, NULL));
    }
    finish(r->queue);
    expect_same_bytes("rounds of a queued write, copy, fill and read", received, sent, 0, ROUNDS * SIZE);
    verify_now(r, first, "the queue finished");
}

static void queue_copies_a_batch(rig *r)
{
    enum { COPIES = 12, SLOT = 1024 };
    const mirror device = mirror_alloc(r, SMALL_SIZE), host = mirror_alloc_host(r, SMALL_SIZE, 0);
    const mirror source = mirror_alloc(r, SMALL_SIZE), host_source = mirror_alloc_host(r, SMALL_SIZE, 0);
    devbuf_copy copies[COPIES];
    for (size_t i = 0; i < COPIES; i++) {
        mirror dst = i % 3 == 0 ? host : device, src = i % 3 == 1 ? host_source : source;
        copies[i] = (devbuf_copy){dst.buffer, i * SLOT + i, src.buffer, rig_random(r, SMALL_SIZE - SLOT), 1 + 90 * i};
        memcpy(dst.model + copies[i].dst_offset, src.model + copies[i].src_offset, copies[i].size);
    }
    devbuf_request request;
    MUST(devbuf_queue_copy_batch(r->queue, copies, COPIES, &request));
    MUST(devbuf_request_wait(request, DEVBUF_FOREVER));
    verify_now(r, device, "a batch of copies");
    verify_now(r, host, "a batch of copies");
}

static void queue_waits_for_a_condition(rig *r)
{
    mirror m = mirror_alloc(r, 4096), before = m;
    before.model = memcpy(rig_bytes(r, m.size), m.model, m.size);
    devbuf_condition *gate = stall(r, r->queue), *done = rig_condition(r);
    mirror_fill(r, m, 0, m.size, 8);
    MUST(devbuf_queue_signal(r->queue, done, 3));

    MUST_GIVE(DEVBUF_ERR_TIMEOUT, devbuf_condition_wait(done, 1, 1000000));
    verify_now(r, before, "queueing a fill behind an unmet wait");
    MUST(devbuf_condition_signal(gate, 1));
    MUST(devbuf_condition_wait(done, 3, DEVBUF_FOREVER));
    verify_now(r, m, "the queue signalled that its fill had finished");
}

/* Work goes back and forth between the two queues, ordered by their requests alone. */
static void relay(rig *r, devbuf_queue *other)
{
    uint64_t size = rig_fit(r, 256 * KIB, 2);
    mirror here = mirror_alloc(r, size), there = mirror_of(r, rig_buffer(r, devbuf_queue_device(other), size));
    devbuf_queue *own = r->queue;
    for (uint64_t round = 0; round < 4; round++) {
        uint64_t length = size >> round;
        mirror_fill(r, here, 0, length, 1);
        MUST(devbuf_queue_after(other, mark(own)));
        r->queue = other;
        mirror_copy(r, there, 0, here, 0, length);
        r->queue = own;
        MUST(devbuf_queue_after(own, mark(other)));
    }
    finish(own);
    verify_now(r, there, "one queue copied what another had filled");
}

static void queue_follows_another_queue(rig *r)
{
    relay(r, rig_queue(r, r->device));
}

static void queue_follows_another_device(rig *r)
{
    relay(r, rig_queue(r, rig_device(r)));
}

/* Queues a fill that must never run, and a signal, behind a wait. */
static devbuf_condition *doomed_work(rig *r, mirror m, devbuf_condition *done)
{
    devbuf_condition *gate = stall(r, r->queue);
    MUST(devbuf_queue_fill(r->queue, m.buffer, 0, m.size, "x", 1, NULL));
    MUST(devbuf_queue_signal(r->queue, done, 1));
    return gate;
}

static void queue_fails_with_its_condition(rig *r)
{
    mirror m = mirror_alloc(r, 4096);
    devbuf_condition *done = rig_condition(r);
    devbuf_condition_fail(doomed_work(r, m, done), DEVBUF_ERR_IO);
    MUST_GIVE(DEVBUF_ERR_IO, devbuf_condition_wait(done, 1, DEVBUF_FOREVER));
    MUST_GIVE(DEVBUF_ERR_IO, devbuf_queue_finish(r->queue, DEVBUF_FOREVER));
    verify_now(r, m, "a queue failed before its fill");
}

static void queue_release_cancels_held_work(rig *r)
{
    mirror m = mirror_alloc(r, 4096);
    devbuf_condition *done = rig_condition(r);
    mirror_fill(r, m, 8, 1000, 2);
    doomed_work(r, m, done);
    rig_release(r, r->queue);
    MUST_GIVE(DEVBUF_ERR_CANCELLED, devbuf_condition_wait(done, 1, DEVBUF_FOREVER));
    verify_now(r, m, "releasing a queue with one fill before an unmet wait, and one behind it");
}

static void queue_keeps_released_buffers(rig *r)
{
    mirror source = mirror_alloc(r, SMALL_SIZE), destination = mirror_alloc(r, SMALL_SIZE);
    devbuf_condition *gate = stall(r, r->queue);
    mirror_copy(r, destination, 0, source, 0, SMALL_SIZE);
    mirror_release(r, source);
    MUST(devbuf_buffer_fill(rig_buffer(r, r->device, SMALL_SIZE), 0, SMALL_SIZE, "x", 1));
    MUST(devbuf_condition_signal(gate, 1));
    mirror_verify(r, destination);
}

typedef struct call_record {
    unsigned calls;
    void *native_stream;
} call_record;

static devbuf_status record_call(void *user, void *native_stream, devbuf_status so_far)
{
    call_record *record = user;
    *record = (call_record){record->calls + 1, native_stream};
    return so_far;
}

static void queue_calls_the_runtime(rig *r)
{
    call_record record = {0};
    devbuf_request request;
    mirror m = mirror_alloc(r, 4096);
    mirror_fill(r, m, 0, m.size, 4);
    MUST(devbuf_queue_call(r->queue, record_call, &record, &request));
    MUST(devbuf_request_wait(request, DEVBUF_FOREVER));
    EXPECT(record.calls == 1, "the function ran %u times", record.calls);
    EXPECT(!record.native_stream || (r->info.abilities & DEVBUF_CAN_STREAM), "a device without streams gave one");
    verify_now(r, m, "a fill and a call");
}

static void queue_adopts_a_native_stream(rig *r)
{
    if (!(r->info.abilities & DEVBUF_CAN_STREAM) || !r->table->streams->native || !r->table->streams->adopt)
        check_skip("the device has no native streams to adopt");
    void *stream = NULL;
    devbuf_queue *owner = r->queue, *guest = NULL;
    mirror source = mirror_alloc(r, SMALL_SIZE), destination = mirror_alloc(r, SMALL_SIZE);
    mirror_fill(r, source, 0, 8192, 4);
    MUST(devbuf_queue_native(owner, DEVBUF_FOREVER, &stream));
    MUST(devbuf_queue_adopt(r->device, stream, &guest));

    /* Only the stream that they share orders the guest's copy after the owner's fill. */
    r->queue = rig_hold(r, HELD_QUEUE, guest);
    mirror_copy(r, destination, 1, source, 0, 10000);
    finish(guest);
    rig_release(r, guest);
    r->queue = owner;
    mirror_verify(r, destination);
}

const check_case queue_cases[] = {
    {"queue_runs_in_order", queue_runs_in_order, WAY_QUEUED},
    {"queue_copies_a_batch", queue_copies_a_batch, WAY_QUEUED},
    {"queue_waits_for_a_condition", queue_waits_for_a_condition, WAY_QUEUED},
    {"queue_follows_another_queue", queue_follows_another_queue, WAY_QUEUED},
    {"queue_follows_another_device", queue_follows_another_device, WAY_QUEUED},
    {"queue_fails_with_its_condition", queue_fails_with_its_condition, WAY_QUEUED},
    {"queue_release_cancels_held_work", queue_release_cancels_held_work, WAY_QUEUED},
    {"queue_keeps_released_buffers", queue_keeps_released_buffers, WAY_QUEUED},
    {"queue_calls_the_runtime", queue_calls_the_runtime, WAY_QUEUED},
    {"queue_adopts_a_native_stream", queue_adopts_a_native_stream, WAY_QUEUED},
    {0},
};
