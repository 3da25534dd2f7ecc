/* The core's side of the streams group, seen from a backend. */
#include "harness/jobs.h"

enum { SIZE = 4096 };

typedef struct scene {
    mock *mock;
    devbuf_device *device;
    devbuf_queue *queue;
    devbuf_buffer *buffer; /* SIZE bytes of seed 1 */
} scene;

static scene a_scene(mock *m)
{
    devbuf_device *device = a_device_of(m, "");
    return (scene){m, device, a_queue(device), a_buffer(device, SIZE, 1)};
}

static devbuf_request fill(scene r, unsigned char value)
{
    devbuf_request request = {0};
    assert_ok(devbuf_queue_fill(r.queue, r.buffer, 0, SIZE, &value, 1, &request));
    return request;
}

static void *stream_of(devbuf_queue *queue)
{
    void *stream = NULL;
    assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &stream));
    return stream;
}

TEST(work_goes_to_the_stream_and_is_done_only_when_the_device_is)
{
    scene r = a_scene(a_mock());
    mock_hold(r.mock, MOCK_WORK);
    fill(r, 'a');
    devbuf_request request = fill(r, 'b');
    assert_eventually(mock_calls(r.mock, MOCK_SUBMIT) == 2);
    assert_fails(devbuf_request_wait(request, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_false(is_done(request));
    mock_resume(r.mock, MOCK_WORK);
    assert_completes(request);
    assert_buffer_is_all(r.buffer, 'b');
    assert_int_equal(mock_calls(r.mock, MOCK_RUN), 0);
}

TEST(a_streams_priority_and_failure_come_from_its_creation)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_queue *queue = NULL;
    mock_fail(m, MOCK_STREAM_CREATE, 1, DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_queue_create(device, NULL, &queue), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    const devbuf_queue_options options = {.struct_size = sizeof options, .priority = -3};
    assert_ok(devbuf_queue_create(device, &options, &queue));
    keep(KEPT_QUEUE, queue);
    assert_int_equal(mock_snapshot(m).last_priority, -3);
}

TEST(work_behind_an_unmet_wait_never_reaches_the_driver)
{
    scene r = a_scene(a_mock());
    devbuf_condition *go = stall(r.queue);
    assert_fails(devbuf_request_wait(fill(r, 'a'), 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(mock_calls(r.mock, MOCK_SUBMIT), 0);
    unstall(go);
    assert_eventually(mock_calls(r.mock, MOCK_SUBMIT) == 1);
}

static void assert_enqueueing_does_not_wait(scene r)
{
    mock_hold(r.mock, MOCK_WORK);
    for (uint64_t i = 0; i < 100; i++)
        assert_ok(devbuf_queue_fill(r.queue, r.buffer, i, SIZE - i, &(unsigned char){(unsigned char)i}, 1, NULL));
    devbuf_request last = mark_of(r.queue);
    assert_false(is_done(last));
    mock_resume(r.mock, MOCK_WORK);
    assert_completes(last);
    for (uint64_t i = 0; i < 100; i++)
        assert_buffer_equals(r.buffer, i, &(unsigned char){(unsigned char)i}, 1);
}

TEST(a_submit_that_would_wait_is_left_to_the_queues_thread)
{
    mock *m = a_mock();
    m->submit_waits = true;
    assert_enqueueing_does_not_wait(a_scene(m));
}

TEST(work_past_the_streams_depth_is_held_in_the_core)
{
    const uint64_t depths[] = {1, 2, 7};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        mock *m = a_mock();
        m->stream_depth = depths[i];
        assert_enqueueing_does_not_wait(a_scene(m));
    }
}

TEST(enqueueing_does_not_wait_for_a_call_inside_a_backend_that_takes_one_at_a_time)
{
    mock *m = a_mock();
    m->table.flags = 0;
    m->submit_waits = true;
    scene r = a_scene(m);
    mock_hold(m, MOCK_WORK);
    fill(r, 'a');
    assert_eventually(mock_snapshot(m).blocked_submits == 1);
    devbuf_request request = fill(r, 'b');
    mock_resume(m, MOCK_WORK);
    assert_completes(request);
    assert_buffer_is_all(r.buffer, 'b');
}

TEST(what_the_stream_cannot_do_is_done_in_order_another_way)
{
    scene r = a_scene(a_mock());
    mock_hold(r.mock, MOCK_WORK);
    fill(r, 'a');
    assert_eventually(mock_calls(r.mock, MOCK_SUBMIT) == 1);
    mock_fail(r.mock, MOCK_SUBMIT, 1, DEVBUF_ERR_UNSUPPORTED);
    assert_ok(devbuf_queue_fill(r.queue, r.buffer, 1, 2, "b", 1, NULL));
    assert_ok(devbuf_queue_fill(r.queue, r.buffer, 2, 1, "c", 1, NULL));
    assert_fails(devbuf_queue_finish(r.queue, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    mock_resume(r.mock, MOCK_WORK);
    assert_finishes(r.queue);
    assert_buffer_equals(r.buffer, 0, "abca", 4);
}

TEST(a_failed_submit_fails_the_queue_only_after_earlier_work_has_ended)
{
    scene r = a_scene(a_mock());
    mock_hold(r.mock, MOCK_WORK);
    mock_fail(r.mock, MOCK_SUBMIT, 2, DEVBUF_ERR_DRIVER);
    devbuf_request earlier = fill(r, 'a'), failing = fill(r, 'b');
    assert_fails(devbuf_request_wait(earlier, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    mock_resume(r.mock, MOCK_WORK);
    assert_fails(devbuf_request_wait(failing, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    assert_completes(earlier);
    assert_buffer_is_all(r.buffer, 'a');
    assert_fails(devbuf_queue_mark(r.queue, NULL), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
}

TEST(a_failure_of_record_poll_or_the_work_reaches_the_waiter_once_nothing_runs)
{
    const mock_slot slots[] = {MOCK_RECORD, MOCK_POLL, MOCK_WORK};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        scene r = a_scene(a_mock());
        devbuf_condition *go = stall(r.queue), *signalled = a_condition();
        mock_fail(r.mock, slots[i], MOCK_EVERY_CALL, DEVBUF_ERR_DRIVER);
        devbuf_request last = {0};
        for (int step = 0; step < 200; step++) {
            assert_ok(devbuf_queue_read(r.queue, some_bytes(8, 0), r.buffer, 0, 8, &last));
            if (step % 50 == 0)
                assert_ok(devbuf_queue_signal(r.queue, signalled, 1));
        }
        unstall(go);
        assert_fails(devbuf_request_wait(last, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
        assert_int_equal(mock_snapshot(r.mock).unfinished_work, 0);
        assert_fails(devbuf_condition_wait(signalled, 1, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);

        /* The failure was the queue's, and not the device's. */
        mock_fail(r.mock, slots[i], MOCK_EVERY_CALL, DEVBUF_OK);
        r.queue = a_queue(r.device);
        assert_completes(fill(r, 'n'));
    }
}

TEST(a_request_does_not_fail_while_the_device_still_has_its_host_memory)
{
    scene r = a_scene(a_mock());
    devbuf_request read = {0};
    mock_hold(r.mock, MOCK_WORK);
    mock_fail(r.mock, MOCK_WORK, 1, DEVBUF_ERR_DRIVER);
    fill(r, 'a');
    mark_of(r.queue);
    assert_ok(devbuf_queue_read(r.queue, some_bytes(SIZE, 0), r.buffer, 0, SIZE, &read));
    assert_eventually(mock_calls(r.mock, MOCK_SUBMIT) == 2);
    mock_allow_work(r.mock, 1);
    assert_eventually(devbuf_queue_mark(r.queue, NULL) == DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_request_wait(read, 10 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    mock_resume(r.mock, MOCK_WORK);
    assert_fails(devbuf_request_wait(read, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
}

TEST(a_stream_that_takes_no_work_refuses_it_without_failing_the_queue)
{
    scene r = a_scene(a_mock());
    assert_ok(devbuf_queue_adopt(r.device, mock_native_stream(r.mock), &r.queue));
    keep(KEPT_QUEUE, r.queue);
    mock_fail(r.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    assert_fails(devbuf_queue_fill(r.queue, r.buffer, 0, 8, "x", 1, NULL), DEVBUF_ERR_UNSUPPORTED, MOCK_FAILURE_TEXT);
    assert_fails(devbuf_queue_mark(r.queue, NULL), DEVBUF_ERR_UNSUPPORTED, MOCK_FAILURE_TEXT);
    assert_int_equal(mock_calls(r.mock, MOCK_SUBMIT) + mock_calls(r.mock, MOCK_RECORD), 0);
    mock_fail(r.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_OK);
    assert_completes(fill(r, 'y'));
    assert_buffer_is_all(r.buffer, 'y');
}

/* Returns the follower, whose copy depends on a fill that the device has not run. */
static scene follow_a_held_fill(scene leader, devbuf_device *device)
{
    scene follower = {leader.mock, device, a_queue(device), a_buffer(device, SIZE, 2)};
    mock_hold(leader.mock, MOCK_WORK);
    assert_ok(devbuf_queue_after(follower.queue, fill(leader, 'f')));
    assert_ok(devbuf_queue_copy(follower.queue, follower.buffer, 0, leader.buffer, 0, SIZE, NULL));
    return follower;
}

static void assert_follows(scene leader, scene follower)
{
    assert_fails(devbuf_queue_finish(follower.queue, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    mock_resume(leader.mock, MOCK_WORK);
    assert_finishes(follower.queue);
    assert_buffer_is_all(follower.buffer, 'f');
}

TEST(a_queue_of_the_same_backend_follows_by_an_event_without_waiting)
{
    for (int other_device = 0; other_device < 2; other_device++) {
        scene leader = a_scene(a_mock());
        scene follower = follow_a_held_fill(leader, other_device ? a_device_of(leader.mock, ":1") : leader.device);
        assert_eventually(mock_calls(leader.mock, MOCK_SUBMIT) == 2);
        assert_int_equal(mock_calls(leader.mock, MOCK_FOLLOW), 1);
        assert_follows(leader, follower);
    }
}

TEST(without_an_event_to_follow_the_wait_stays_on_the_host)
{
    scene refusing = a_scene(a_mock());
    mock_fail(refusing.mock, MOCK_FOLLOW, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    assert_follows(refusing, follow_a_held_fill(refusing, refusing.device));

    scene foreign = a_scene(a_mock());
    assert_follows(foreign, follow_a_held_fill(foreign, a_device("mock")));
}

TEST(the_failure_of_followed_work_reaches_the_follower)
{
    scene leader = a_scene(a_mock());
    mock_fail(leader.mock, MOCK_WORK, 1, DEVBUF_ERR_DRIVER);
    scene follower = follow_a_held_fill(leader, leader.device);
    assert_eventually(mock_calls(leader.mock, MOCK_SUBMIT) == 2);
    mock_resume(leader.mock, MOCK_WORK);
    assert_fails(devbuf_queue_finish(follower.queue, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
}

TEST(a_failed_follow_fails_the_follower_alone)
{
    scene leader = a_scene(a_mock());
    devbuf_queue *follower = a_queue(leader.device);
    mock_fail(leader.mock, MOCK_FOLLOW, 1, DEVBUF_ERR_DRIVER);
    mock_hold(leader.mock, MOCK_WORK);
    devbuf_queue_after(follower, fill(leader, 'f'));
    assert_fails(devbuf_queue_finish(follower, PATIENCE_NS), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    mock_resume(leader.mock, MOCK_WORK);
    assert_finishes(leader.queue);
}

TEST(a_batch_is_one_call_where_the_backend_takes_it)
{
    scene r = a_scene(a_mock());
    devbuf_buffer *host = a_host_buffer(r.device, SIZE, 2);
    devbuf_copy copies[8];
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        copies[i] = (devbuf_copy){r.buffer, i * SIZE / 8, host, i * SIZE / 8, SIZE / 8};
    assert_ok(devbuf_queue_copy_batch(r.queue, copies, COUNT_OF(copies), NULL));
    assert_finishes(r.queue);
    assert_buffer_has_seed(r.buffer, 2);
    assert_int_equal(mock_calls(r.mock, MOCK_SUBMIT_BATCH), 1);
    assert_int_equal(mock_calls(r.mock, MOCK_SUBMIT), 0);
}

TEST(a_mark_and_a_signal_cover_what_the_runtime_launched)
{
    scene r = a_scene(a_mock());
    uint64_t address = native_of(r.buffer).handle;
    fill(r, 'a');
    void *stream = stream_of(r.queue);
    assert_finishes(r.queue);
    mock_launch_memset(stream, address, 'k', SIZE);
    assert_completes(mark_of(r.queue));
    assert_buffer_is_all(r.buffer, 'k');

    devbuf_condition *signalled = a_condition();
    mock_launch_memset(stream, address, 's', SIZE);
    assert_ok(devbuf_queue_signal(r.queue, signalled, 1));
    assert_ok(devbuf_condition_wait(signalled, 1, PATIENCE_NS));
    assert_buffer_is_all(r.buffer, 's');
}

static devbuf_status launch(void *buffer, void *native_stream, devbuf_status so_far)
{
    devbuf_native native = {sizeof native};
    TRY(so_far);
    TRY(devbuf_buffer_native(buffer, &native));
    mock_launch_memset(native_stream, native.handle, 'k', 2);
    return DEVBUF_OK;
}

TEST(a_call_launches_between_submitted_copies_and_its_request_covers_the_kernel)
{
    scene r = a_scene(a_mock());
    devbuf_request request = {0};
    mock_hold(r.mock, MOCK_WORK);
    fill(r, 'a');
    assert_ok(devbuf_queue_call(r.queue, launch, r.buffer, &request));
    assert_ok(devbuf_queue_fill(r.queue, r.buffer, 0, 1, "b", 1, NULL));
    assert_eventually(mock_snapshot(r.mock).unfinished_work == 3);
    assert_false(is_done(request));
    mock_resume(r.mock, MOCK_WORK);
    assert_finishes(r.queue);
    assert_buffer_equals(r.buffer, 0, "bka", 3);

    assert_ok(devbuf_queue_call(r.queue, launch, r.buffer, &request));
    assert_completes(request);
    assert_buffer_equals(r.buffer, 0, "kka", 3);
}

TEST(a_declared_buffer_is_not_freed_under_the_runtimes_kernel)
{
    for (int queue_goes_first = 0; queue_goes_first < 2; queue_goes_first++) {
        scene r = a_scene(a_mock());
        assert_ok(devbuf_queue_uses(r.queue, r.buffer));
        mock_launch_memset(stream_of(r.queue), native_of(r.buffer).handle, 'k', SIZE);
        if (queue_goes_first)
            release_now(r.queue);
        release_now(r.buffer);
        assert_eventually(mock_calls(r.mock, MOCK_FREE) == 1);
        assert_int_equal(mock_calls(r.mock, MOCK_WORK), 1);
    }
}

TEST(a_queue_whose_stream_the_runtime_has_never_runs_work_inline)
{
    mock *m = a_mock();
    m->host_pointer = true;
    devbuf_device *device = a_device_of(m, "?put_threshold=1k&get_threshold=1k");
    devbuf_queue *lent = a_queue(device), *adopted = NULL;
    assert_ok(devbuf_queue_adopt(device, mock_native_stream(m), &adopted));
    devbuf_queue *queues[] = {lent, keep(KEPT_QUEUE, adopted)};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        devbuf_buffer *buffer = a_buffer(device, 8, 1);
        unsigned char *byte = some_bytes(1, 0);
        mock_launch_memset(stream_of(queues[i]), native_of(buffer).handle, 'k', 8);
        assert_ok(devbuf_queue_read(queues[i], byte, buffer, 0, 1, NULL));
        assert_finishes(queues[i]);
        assert_int_equal(*byte, 'k');
    }
}

static devbuf_status write_a_byte(void *buffer)
{
    return devbuf_buffer_write(buffer, 0, "w", 1);
}

/* Enqueueing calls `check`, which in a backend that takes one call at a time has to wait its turn. */
TEST(without_a_check_enqueueing_on_an_adopted_stream_does_not_wait_for_another_threads_copy)
{
    mock *m = a_mock();
    m->table.flags = 0;
    m->streams.check = NULL;
    scene r = a_scene(m);
    assert_ok(devbuf_queue_adopt(r.device, mock_native_stream(m), &r.queue));
    keep(KEPT_QUEUE, r.queue);
    mock_hold(m, MOCK_UPLOAD);
    job *writer = start_job(write_a_byte, a_blank_buffer(r.device, 1));
    assert_eventually(mock_calls(m, MOCK_UPLOAD) == 2);
    devbuf_request request = fill(r, 'a');
    mock_resume(m, MOCK_UPLOAD);
    assert_ok(join_job(writer));
    assert_completes(request);
    assert_buffer_is_all(r.buffer, 'a');
}

TEST(a_lost_device_wakes_a_queue_that_waits_for_a_stream_to_drain)
{
    scene r = a_scene(a_mock());
    devbuf_request request = {0};
    mock_hold(r.mock, MOCK_WORK);
    mock_fail(r.mock, MOCK_WORK, 1, DEVBUF_ERR_DEVICE_LOST);
    fill(r, 'a');
    assert_ok(devbuf_queue_copy(r.queue, a_blank_buffer(a_device("six"), SIZE), 0, r.buffer, 0, SIZE, &request));
    mock_resume(r.mock, MOCK_WORK);
    assert_fails(devbuf_request_wait(request, PATIENCE_NS), DEVBUF_ERR_DEVICE_LOST, MOCK_FAILURE_TEXT);
    assert_int_equal(mock_calls(r.mock, MOCK_DOWNLOAD), 0);
}

TEST(memory_is_not_freed_under_a_kernel_while_the_stream_takes_no_event)
{
    scene r = a_scene(a_mock());
    assert_ok(devbuf_queue_uses(r.queue, r.buffer));
    mock_launch_memset(stream_of(r.queue), native_of(r.buffer).handle, 'k', SIZE);
    mock_fail(r.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    mock before = mock_snapshot(r.mock);
    release_now(r.buffer);
    assert_true(mock_calls(r.mock, MOCK_CHECK) > before.slots[MOCK_CHECK].calls);
    assert_int_equal(mock_calls(r.mock, MOCK_RECORD), before.slots[MOCK_RECORD].calls);
    assert_int_equal(mock_calls(r.mock, MOCK_FREE), 0);
    mock_fail(r.mock, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_OK);
    mark_of(r.queue); /* Only a call of the program's records on its stream. */
    assert_eventually(mock_calls(r.mock, MOCK_FREE) == 1);
    assert_int_equal(mock_calls(r.mock, MOCK_WORK), 1);
}
