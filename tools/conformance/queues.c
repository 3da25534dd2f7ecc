/* Cases for the order of queued work, and for the conditions that hold it back. */
#include "cases.h"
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
static devbuf_condition *stall(fixture *f, devbuf_queue *queue)
{
    devbuf_condition *start = fixture_condition(f);
    MUST(devbuf_queue_after(queue, (devbuf_request){.condition = start, .value = 1}));
    return start;
}

/* Verifies with a blocking read, which waits for no queue, and so shows what has really arrived. */
static void verify_now(fixture *f, mirror m, const char *moment)
{
    snprintf(f->last_change, sizeof f->last_change, "%s", moment);
    f->way = WAY_THRESHOLDS_0;
    mirror_verify(f, m);
    f->way = WAY_QUEUED;
}

static void queue_runs_in_order(fixture *f)
{
    enum { ROUNDS = 16, SIZE = 4099 };
    mirror first = mirror_alloc(f, SIZE), second = mirror_alloc(f, SIZE);
    uint8_t *sent = fixture_bytes(f, ROUNDS * SIZE), *received = fixture_bytes(f, ROUNDS * SIZE);
    for (size_t i = 0; i < ROUNDS; i++) {
        MUST(devbuf_queue_write(f->queue, first.buffer, 0, sent + i * SIZE, SIZE, NULL));
        MUST(devbuf_queue_copy(f->queue, second.buffer, 0, first.buffer, 0, SIZE, NULL));
        mirror_fill(f, first, 0, SIZE, 1);
        MUST(devbuf_queue_read(f->queue, received + i * SIZE, second.buffer, 0, SIZE, NULL));
    }
    finish(f->queue);
    expect_same_bytes("rounds of a queued write, copy, fill and read", received, sent, 0, ROUNDS * SIZE);
    verify_now(f, first, "the queue finished");
}

static void queue_copies_a_batch(fixture *f)
{
    enum { COPIES = 12, SLOT = 1024 };
    const mirror device = mirror_alloc(f, SMALL_SIZE), host = mirror_alloc_host(f, SMALL_SIZE, 0);
    const mirror source = mirror_alloc(f, SMALL_SIZE), host_source = mirror_alloc_host(f, SMALL_SIZE, 0);
    devbuf_copy copies[COPIES];
    for (size_t i = 0; i < COPIES; i++) {
        mirror dst = i % 3 == 0 ? host : device, src = i % 3 == 1 ? host_source : source;
        copies[i] = (devbuf_copy){.dst = dst.buffer,
                                  .dst_offset = i * SLOT + i,
                                  .src = src.buffer,
                                  .src_offset = fixture_random(f, SMALL_SIZE - SLOT),
                                  .size = 1 + 90 * i};
        memcpy(dst.model + copies[i].dst_offset, src.model + copies[i].src_offset, copies[i].size);
    }
    devbuf_request request;
    MUST(devbuf_queue_copy_batch(f->queue, copies, COPIES, &request));
    MUST(devbuf_request_wait(request, DEVBUF_FOREVER));
    verify_now(f, device, "a batch of copies");
    verify_now(f, host, "a batch of copies");
}

static void queue_waits_for_a_condition(fixture *f)
{
    mirror m = mirror_alloc(f, 4096), before = m;
    before.model = memcpy(fixture_bytes(f, m.size), m.model, m.size);
    devbuf_condition *start = stall(f, f->queue), *done = fixture_condition(f);
    mirror_fill(f, m, 0, m.size, 8);
    MUST(devbuf_queue_signal(f->queue, done, 3));

    MUST_GIVE(DEVBUF_ERR_TIMEOUT, devbuf_condition_wait(done, 1, 1000000));
    verify_now(f, before, "queueing a fill behind an unmet wait");
    MUST(devbuf_condition_signal(start, 1));
    MUST(devbuf_condition_wait(done, 3, DEVBUF_FOREVER));
    verify_now(f, m, "the queue signalled that its fill had finished");
}

/* Work goes back and forth between the two queues, ordered by their requests alone. */
static void relay(fixture *f, devbuf_queue *other)
{
    uint64_t size = fixture_fit(f, 256 * DVB_KIB, 2);
    mirror here = mirror_alloc(f, size), there = mirror_of(f, fixture_buffer(f, devbuf_queue_device(other), size));
    devbuf_queue *own = f->queue;
    for (uint64_t round = 0; round < 4; round++) {
        uint64_t length = size >> round;
        mirror_fill(f, here, 0, length, 1);
        MUST(devbuf_queue_after(other, mark(own)));
        f->queue = other;
        mirror_copy(f, there, 0, here, 0, length);
        f->queue = own;
        MUST(devbuf_queue_after(own, mark(other)));
    }
    finish(own);
    verify_now(f, there, "one queue copied what another had filled");
}

static void queue_follows_another_queue(fixture *f)
{
    relay(f, fixture_queue(f, f->device));
}

static void queue_follows_another_device(fixture *f)
{
    relay(f, fixture_queue(f, fixture_device(f)));
}

/* Passes bytes from one buffer to another through `host`, which is a host buffer or, with only a model, ordinary
 * memory. `writer` may be the case's own queue. A backend that takes host bytes when an operation is submitted, or
 * delivers them only when an event is polled, sends stale ones. */
static void pass_through_host(fixture *f, devbuf_queue *writer, mirror host)
{
    enum { ROUNDS = 8 };
    const uint64_t size = host.size;
    const mirror source = mirror_alloc(f, ROUNDS * size), destination = mirror_alloc(f, ROUNDS * size);
    finish(f->queue);

    /* The wait makes the operations reach the backend together, with none finished before the next is submitted. */
    devbuf_condition *start = stall(f, f->queue);
    for (uint64_t offset = 0; offset < source.size; offset += size) {
        if (host.buffer)
            MUST(devbuf_queue_copy(f->queue, host.buffer, 0, source.buffer, offset, size, NULL));
        else
            MUST(devbuf_queue_read(f->queue, host.model, source.buffer, offset, size, NULL));
        if (writer != f->queue)
            MUST(devbuf_queue_after(writer, mark(f->queue)));
        if (host.buffer)
            MUST(devbuf_queue_copy(writer, destination.buffer, offset, host.buffer, 0, size, NULL));
        else
            MUST(devbuf_queue_write(writer, destination.buffer, offset, host.model, size, NULL));
        if (writer != f->queue)
            MUST(devbuf_queue_after(f->queue, mark(writer)));
    }
    MUST(devbuf_condition_signal(start, 1));
    finish(f->queue);
    memcpy(destination.model, source.model, source.size);
    verify_now(f, destination, "queueing a read into host memory and then a write from it, which must see those bytes");
    mirror_release(f, source);
    mirror_release(f, destination);
}

/* Backends treat ordinary and pinned memory differently, and often small and large transfers too. */
static void pass_through_each_kind_of_host_memory(fixture *f, devbuf_queue *writer)
{
    const uint64_t sizes[] = {61, fixture_fit(f, 128 * DVB_KIB + 3, 16)};
    for (size_t i = 0; i < CLI_COUNT(sizes); i++) {
        pass_through_host(f, writer, (mirror){.model = fixture_bytes(f, sizes[i]), .size = sizes[i]});
        pass_through_host(f, writer, mirror_alloc_host(f, sizes[i], 0));
    }
}

static void queue_orders_host_bytes(fixture *f)
{
    pass_through_each_kind_of_host_memory(f, f->queue);
}

static void two_queues_order_host_bytes(fixture *f)
{
    pass_through_each_kind_of_host_memory(f, fixture_queue(f, f->device));
}

/* Queues a fill that must never run, and a signal, behind a wait. */
static devbuf_condition *queue_blocked_work(fixture *f, mirror m, devbuf_condition *done)
{
    devbuf_condition *start = stall(f, f->queue);
    MUST(devbuf_queue_fill(f->queue, m.buffer, 0, m.size, "x", 1, NULL));
    MUST(devbuf_queue_signal(f->queue, done, 1));
    return start;
}

static void queue_fails_with_its_condition(fixture *f)
{
    mirror m = mirror_alloc(f, 4096);
    devbuf_condition *done = fixture_condition(f);
    devbuf_condition_fail(queue_blocked_work(f, m, done), DEVBUF_ERR_IO);
    MUST_GIVE(DEVBUF_ERR_IO, devbuf_condition_wait(done, 1, DEVBUF_FOREVER));
    MUST_GIVE(DEVBUF_ERR_IO, devbuf_queue_finish(f->queue, DEVBUF_FOREVER));
    verify_now(f, m, "a queue failed before its fill");
}

static void queue_release_cancels_held_work(fixture *f)
{
    mirror m = mirror_alloc(f, 4096);
    devbuf_condition *done = fixture_condition(f);
    mirror_fill(f, m, 8, 1000, 2);
    queue_blocked_work(f, m, done);
    fixture_release(f, f->queue);
    MUST_GIVE(DEVBUF_ERR_CANCELLED, devbuf_condition_wait(done, 1, DEVBUF_FOREVER));
    verify_now(f, m, "releasing a queue with one fill before an unmet wait, and one behind it");
}

static void queue_keeps_released_buffers(fixture *f)
{
    mirror source = mirror_alloc(f, SMALL_SIZE), destination = mirror_alloc(f, SMALL_SIZE);
    devbuf_condition *start = stall(f, f->queue);
    mirror_copy(f, destination, 0, source, 0, SMALL_SIZE);
    mirror_release(f, source);
    MUST(devbuf_buffer_fill(fixture_buffer(f, f->device, SMALL_SIZE), 0, SMALL_SIZE, "x", 1));
    MUST(devbuf_condition_signal(start, 1));
    mirror_verify(f, destination);
}

typedef struct call_record {
    unsigned calls;
    void *native_stream;
} call_record;

static devbuf_status record_call(void *user, void *native_stream, devbuf_status so_far)
{
    call_record *record = user;
    *record = (call_record){.calls = record->calls + 1, .native_stream = native_stream};
    return so_far;
}

static void queue_calls_the_runtime(fixture *f)
{
    call_record record = {0};
    devbuf_request request;
    mirror m = mirror_alloc(f, 4096);
    mirror_fill(f, m, 0, m.size, 4);
    MUST(devbuf_queue_call(f->queue, record_call, &record, &request));
    MUST(devbuf_request_wait(request, DEVBUF_FOREVER));
    EXPECT(record.calls == 1, "the function ran %u times", record.calls);
    EXPECT(!record.native_stream || (f->info.abilities & DEVBUF_CAN_STREAM), "a device without streams gave one");
    verify_now(f, m, "a fill and a call");
}

static void queue_adopts_a_native_stream(fixture *f)
{
    if (!(f->info.abilities & DEVBUF_CAN_STREAM) || !f->table->streams->native || !f->table->streams->adopt)
        check_skip("the device has no native streams to adopt");
    void *stream = NULL;
    devbuf_queue *owner = f->queue, *adopter = NULL;
    mirror source = mirror_alloc(f, SMALL_SIZE), destination = mirror_alloc(f, SMALL_SIZE);
    mirror_fill(f, source, 0, 8192, 4);
    MUST(devbuf_queue_native(owner, DEVBUF_FOREVER, &stream));
    MUST(devbuf_queue_adopt(f->device, stream, &adopter));

    /* Only the stream that they share orders the adopter's copy after the owner's fill. */
    f->queue = fixture_hold(f, HELD_QUEUE, adopter);
    mirror_copy(f, destination, 1, source, 0, 10000);
    finish(adopter);
    fixture_release(f, adopter);
    f->queue = owner;
    mirror_verify(f, destination);
}

const check_case queue_cases[] = {
    {CHECK_CASE(queue_runs_in_order), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_copies_a_batch), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_waits_for_a_condition), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_follows_another_queue), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_follows_another_device), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_orders_host_bytes), .ways = WAY_QUEUED},
    {CHECK_CASE(two_queues_order_host_bytes), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_fails_with_its_condition), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_release_cancels_held_work), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_keeps_released_buffers), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_calls_the_runtime), .ways = WAY_QUEUED},
    {CHECK_CASE(queue_adopts_a_native_stream), .ways = WAY_QUEUED},
    {0},
};
