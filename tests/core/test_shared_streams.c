/* Memory under the runtime's kernels when a queue fails or its stream captures, and what the core asks of a stream. */
#include "harness/jobs.h"

enum { SIZE = 4096 };

typedef struct scene {
    mock *mock;
    devbuf_device *device;
    void *stream;
    devbuf_queue *queue; /* adopts the stream */
} scene;

static scene a_scene(mock *m)
{
    scene s = {.mock = m, .device = a_device_of(m, ""), .stream = mock_native_stream(m)};
    assert_ok(devbuf_queue_adopt(s.device, s.stream, &s.queue));
    keep(KEPT_QUEUE, s.queue);
    return s;
}

static uint64_t pending_bytes_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    return stats.pending_bytes;
}

TEST(a_failed_queue_frees_nothing_that_the_runtimes_kernels_still_use)
{
    scene s = a_scene(a_mock());
    devbuf_pool *pool = a_pool(s.device);
    devbuf_buffer *buffer = a_blank_buffer(s.device, SIZE), *block = NULL;
    mock_fail(s.mock, MOCK_RECORD, 1, DEVBUF_ERR_NO_MEMORY);
    assert_fails(devbuf_queue_finish(s.queue, PATIENCE_NS), DEVBUF_ERR_NO_MEMORY, MOCK_FAILURE_TEXT);
    assert_fails(devbuf_queue_check(s.queue), DEVBUF_ERR_NO_MEMORY, MOCK_FAILURE_TEXT);

    mock_hold(s.mock, MOCK_WORK);
    assert_ok(devbuf_pool_alloc(pool, SIZE, s.queue, &block));
    assert_ok(devbuf_queue_uses(s.queue, buffer));
    mock_launch_memset(s.stream, native_of(block).handle + native_of(block).offset, 'k', SIZE);
    mock_launch_memset(s.stream, native_of(buffer).handle, 'k', SIZE);
    devbuf_buffer_release(block);
    release_now(buffer);
    assert_int_equal(pending_bytes_of(pool), SIZE);
    assert_int_equal(mock_calls(s.mock, MOCK_FREE), 0);
    mock_resume(s.mock, MOCK_WORK);
    assert_eventually(pending_bytes_of(pool) == 0 && mock_calls(s.mock, MOCK_FREE) == 1);
    assert_int_equal(mock_calls(s.mock, MOCK_WORK), 2);
}

static devbuf_stream_ops plain_streams;
static pthread_t program_thread;
static _Atomic unsigned foreign_records;

static devbuf_status record_and_note_thread(void *stream, void **event)
{
    foreign_records += !pthread_equal(pthread_self(), program_thread);
    return plain_streams.record(stream, event);
}

TEST(only_the_programs_own_calls_record_for_released_memory)
{
    mock *m = a_mock();
    plain_streams = m->streams;
    program_thread = pthread_self();
    m->streams.record = record_and_note_thread;
    scene s = a_scene(m);
    devbuf_queue *other = NULL;
    assert_ok(devbuf_queue_adopt(s.device, mock_native_stream(m), &other));
    keep(KEPT_QUEUE, other);
    for (uint64_t round = 1; round <= 20; round++) {
        devbuf_pool *pool = a_pool(s.device);
        devbuf_buffer *buffer = a_blank_buffer(s.device, SIZE), *block = NULL;
        assert_ok(devbuf_pool_alloc(pool, SIZE, s.queue, &block));
        assert_ok(devbuf_queue_uses(other, block));
        assert_ok(devbuf_queue_uses(s.queue, buffer));
        assert_ok(devbuf_queue_uses(other, buffer));
        release_now(buffer);
        devbuf_buffer_release(block);
        release_now(pool);
        assert_eventually(counters_of(s.device).live_bytes == 0);
    }
    assert_int_equal(foreign_records, 0);
}

TEST(an_event_that_a_new_capture_declines_is_recorded_later)
{
    scene s = a_scene(a_mock());
    devbuf_buffer *buffer = a_blank_buffer(s.device, SIZE);
    devbuf_request request;
    mock_fail(s.mock, MOCK_RECORD, 1, DEVBUF_ERR_UNSUPPORTED);
    assert_ok(devbuf_queue_fill(s.queue, buffer, 0, SIZE, "a", 1, &request));
    assert_completes(request);
    assert_int_equal(mock_calls(s.mock, MOCK_SUBMIT), 1);
    assert_int_equal(mock_calls(s.mock, MOCK_RECORD), 2);

    mock_fail(s.mock, MOCK_RECORD, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    assert_fails(devbuf_queue_finish(s.queue, PATIENCE_NS), DEVBUF_ERR_UNSUPPORTED, "cannot record");
}

TEST(another_queue_refuses_a_block_whose_prior_use_is_in_a_capture)
{
    scene s = a_scene(a_mock());
    devbuf_pool *pool = a_pool(s.device);
    devbuf_queue *other = a_queue(s.device);
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, SIZE, s.queue, &block));
    devbuf_buffer_release(block);
    assert_ok(devbuf_pool_alloc(pool, SIZE, s.queue, &block));
    keep(KEPT_BUFFER, block);
    mock_fail(s.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    assert_fails(devbuf_queue_fill(other, block, 0, SIZE, "o", 1, NULL), DEVBUF_ERR_UNSUPPORTED, "capturing");
    mock_fail(s.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_OK);
    assert_ok(devbuf_queue_fill(other, block, 0, SIZE, "o", 1, NULL));
    assert_finishes(other);
    assert_buffer_is_all(block, 'o');
}

typedef struct observation {
    devbuf_buffer *buffer;
    _Atomic char seen;
} observation;

static devbuf_status observe(void *user, devbuf_status so_far)
{
    observation *o = user;
    char byte = 'f';
    if (so_far == DEVBUF_OK)
        TRY(devbuf_buffer_read(&byte, o->buffer, 0, 1));
    o->seen = byte;
    return so_far;
}

TEST(a_host_call_runs_only_when_awaited_work_and_kernels_have_finished)
{
    scene s = a_scene(a_mock());
    devbuf_queue *leader = a_queue(s.device);
    observation o = {.buffer = a_blank_buffer(s.device, SIZE)};
    devbuf_request request;
    mock_hold(s.mock, MOCK_WORK);
    assert_ok(devbuf_queue_fill(leader, o.buffer, 0, SIZE, "a", 1, &request));
    assert_ok(devbuf_queue_after(s.queue, request));
    assert_ok(devbuf_queue_call_host(s.queue, observe, &o, NULL));
    assert_ok(devbuf_queue_fill(s.queue, o.buffer, 0, SIZE, "b", 1, &request));
    assert_eventually(mock_calls(s.mock, MOCK_FOLLOW) == 1);
    assert_fails(devbuf_request_wait(request, 5 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(o.seen, 0);
    mock_resume(s.mock, MOCK_WORK);
    assert_completes(request);
    assert_int_equal(o.seen, 'a');

    mock_launch_memset(s.stream, native_of(o.buffer).handle, 'k', SIZE);
    assert_ok(devbuf_queue_call_host(s.queue, observe, &o, &request));
    assert_completes(request);
    assert_int_equal(o.seen, 'k');
    assert_fails(devbuf_queue_call_host(s.queue, NULL, NULL, NULL), DEVBUF_ERR_INVALID, "fn");

    devbuf_condition *condition = stall(s.queue);
    assert_ok(devbuf_queue_call_host(s.queue, observe, &o, &request));
    devbuf_condition_fail(condition, DEVBUF_ERR_IO);
    assert_fails(devbuf_request_wait(request, PATIENCE_NS), DEVBUF_ERR_IO, "");
    assert_int_equal(o.seen, 'f');
}

TEST(a_queue_that_fails_while_in_line_for_an_object_keeps_its_place)
{
    mock *m = a_mock();
    m->table.flags = DEVBUF_BACKEND_THREAD_SAFE;
    devbuf_device *device = a_device_of(m, "");
    devbuf_queue *first = a_queue(device), *failing = a_queue(device), *last = a_queue(device);
    devbuf_buffer *shared = a_blank_buffer(device, SIZE), *own = a_blank_buffer(device, SIZE);
    mock_hold(m, MOCK_WORK);
    assert_ok(devbuf_queue_fill(failing, own, 0, SIZE, "x", 1, NULL));
    assert_ok(devbuf_queue_fill(first, shared, 0, SIZE, "a", 1, NULL));
    assert_ok(devbuf_queue_fill(first, shared, 0, SIZE, "b", 1, NULL));
    assert_eventually(mock_calls(m, MOCK_SUBMIT) == 3);
    mark_of(first);
    assert_ok(devbuf_queue_fill(failing, shared, 0, SIZE, "c", 1, NULL));
    pause_ns(20 * MILLISECOND);
    assert_ok(devbuf_queue_fill(last, shared, 0, 1, "d", 1, NULL));

    /* Each stream may run one operation: all of the failing queue's, and half of the first one's. */
    mock_fail(m, MOCK_WORK, MOCK_EVERY_CALL, DEVBUF_ERR_DRIVER);
    mock_allow_work(m, 1);
    assert_eventually(devbuf_queue_check(failing) == DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_queue_finish(last, 20 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(mock_calls(m, MOCK_SUBMIT), 3);
    mock_fail(m, MOCK_WORK, MOCK_EVERY_CALL, DEVBUF_OK);
    mock_resume(m, MOCK_WORK);
    assert_finishes(last);
    assert_buffer_equals(shared, 0, "db", 2);
}

static _Atomic size_t operations_with_host_objects;

static devbuf_status count_host_objects(void *stream, const devbuf_op *const *ops, size_t count, bool may_block)
{
    for (size_t i = 0; i < count; i++)
        operations_with_host_objects += ops[i]->host_obj && ops[i]->host_offset == ops[i]->dst_offset;
    return plain_streams.submit_batch(stream, ops, count, may_block);
}

TEST(a_backend_can_take_large_batches_and_is_told_of_its_own_host_memory)
{
    enum { COUNT = 1000 };
    mock *m = a_mock();
    plain_streams = m->streams;
    m->streams.submit_batch = count_host_objects;
    m->streams.max_batch = COUNT / 2;
    devbuf_device *device = a_device_of(m, "");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, 8 * COUNT), *host = a_host_buffer(device, 8 * COUNT, 1);
    devbuf_copy copies[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        copies[i] = (devbuf_copy){
            .dst = buffer, .dst_offset = i * 7 % COUNT * 8, .src = host, .src_offset = i * 7 % COUNT * 8, .size = 8};
    assert_ok(devbuf_queue_copy_batch(queue, copies, COUNT, NULL));
    assert_finishes(queue);
    assert_buffer_has_seed(buffer, 1);
    assert_int_equal(mock_calls(m, MOCK_SUBMIT_BATCH), 2);
    assert_int_equal(operations_with_host_objects, COUNT);
}
