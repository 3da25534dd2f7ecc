/* Waits that could never end, on streams that the runtime shares: each must end, or be refused. */
#include "harness/jobs.h"

enum { SIZE = 4096 };

typedef struct scene {
    mock *mock;
    devbuf_device *device;
    devbuf_queue *queue; /* adopted */
} scene;

static scene a_scene(void)
{
    scene r = {a_mock()};
    r.device = a_device_of(r.mock, "");
    assert_ok(devbuf_queue_adopt(r.device, mock_native_stream(r.mock), &r.queue));
    keep(KEPT_QUEUE, r.queue);
    return r;
}

/* It comes with the uses of an earlier block, which only a step that is yet to come covers. */
static devbuf_buffer *a_reused_block(devbuf_device *device, devbuf_queue *queue)
{
    devbuf_pool *pool = a_pool(device);
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, SIZE, queue, &block));
    devbuf_buffer_release(block);
    assert_ok(devbuf_pool_alloc(pool, SIZE, queue, &block));
    return keep(KEPT_BUFFER, block);
}

TEST(a_blocking_write_to_a_reused_block_is_refused_during_a_capture)
{
    scene r = a_scene();
    devbuf_buffer *block = a_reused_block(r.device, r.queue);
    mock_fail(r.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    assert_fails(devbuf_buffer_write(block, 0, "x", 1), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_int_equal(mock_calls(r.mock, MOCK_RECORD), 0);
    mock_fail(r.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_OK);
    assert_finishes(r.queue);
    assert_ok(devbuf_buffer_write(block, 0, "x", 1));
}

TEST(a_block_outlives_the_lost_device_of_its_queue)
{
    scene r = a_scene();
    devbuf_buffer *block = a_reused_block(a_device("six"), r.queue), *other = a_blank_buffer(r.device, 1);
    mock_fail(r.mock, MOCK_UPLOAD, 1, DEVBUF_ERR_DEVICE_LOST);
    assert_fails(devbuf_buffer_write(other, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
    assert_ok(devbuf_buffer_fill(block, 0, SIZE, "x", 1));
    assert_buffer_is_all(block, 'x');
}

typedef struct writer {
    devbuf_buffer *block;
    devbuf_condition *has_begun;
} writer;

static devbuf_status write_block(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    const writer *w = user;
    devbuf_condition_signal(w->has_begun, 1);
    return so_far == DEVBUF_OK ? devbuf_buffer_write(w->block, 0, "x", 1) : so_far;
}

TEST(a_call_that_waits_for_a_blocks_earlier_use_ends_when_that_use_fails)
{
    scene r = a_scene();
    writer w = {a_reused_block(r.device, r.queue), a_condition()};
    devbuf_request request;
    mock_hold(r.mock, MOCK_WORK);
    mock_fail(r.mock, MOCK_WORK, 1, DEVBUF_ERR_DRIVER);
    assert_ok(devbuf_queue_fill(r.queue, w.block, 0, SIZE, "a", 1, NULL));
    assert_ok(devbuf_queue_call(r.queue, write_block, &w, &request));
    assert_ok(devbuf_condition_wait(w.has_begun, 1, PATIENCE_NS));
    mock_resume(r.mock, MOCK_WORK);
    assert_fails(devbuf_request_wait(request, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
}

TEST(a_signal_is_never_seen_before_the_work_that_shares_its_event)
{
    devbuf_device *device = a_device_of(a_mock(), "");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, SIZE);
    devbuf_condition *signal = a_condition();
    for (uint64_t round = 1; round <= 200; round++) {
        devbuf_request filled;
        assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "a", 1, &filled));
        assert_ok(devbuf_queue_signal(queue, signal, 1));
        assert_ok(devbuf_condition_wait(signal, round, PATIENCE_NS));
        assert_true(devbuf_condition_value(filled.condition) >= filled.value);
    }
}
