/* Commits, sleeps and wakes that run out of memory or meet a failing driver. These choose their own devices. */
#include "fixture.h"

TEST(a_commit_that_runs_out_of_memory_half_way_changes_nothing)
{
    devbuf_device *device = a_device("cpu?capacity=256KiB");
    devbuf_buffer *buffer = a_reservation(device, GIB), *kept = a_view(buffer, CPU_PAGE, CPU_PAGE);
    assert_ok(devbuf_buffer_commit(kept, 0, 1));
    assert_ok(devbuf_buffer_fill(kept, 0, CPU_PAGE, "k", 1));
    const devbuf_device_counters before = counters_of(device);
    assert_fails(devbuf_buffer_commit(buffer, 0, 5 * CPU_PAGE), DEVBUF_ERR_NO_MEMORY, "cannot allocate");
    const devbuf_device_counters after = counters_of(device);
    assert_memory_equal(&before, &after, sizeof before);
    assert_false(is_committed(buffer, 0) || is_committed(buffer, 2 * CPU_PAGE));
    assert_ok(devbuf_buffer_commit(buffer, 0, 4 * CPU_PAGE));
    assert_buffer_is_all(kept, 'k');
}

TEST(a_failed_commit_does_not_cancel_a_decommit_or_wait_for_one_that_needs_a_signal)
{
    devbuf_device *device = a_device("cpu?capacity=64KiB");
    devbuf_buffer *buffer = a_reservation(device, GIB);
    devbuf_queue *queue = a_queue(device);
    assert_ok(devbuf_buffer_commit(buffer, 0, CPU_PAGE));
    devbuf_condition *stalled = stall(queue);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, CPU_PAGE, "x", 1, NULL));
    assert_ok(devbuf_buffer_decommit(buffer, 0, CPU_PAGE));
    const uint64_t start = dvb_now();
    assert_fails(devbuf_buffer_commit(buffer, 0, 2 * CPU_PAGE), DEVBUF_ERR_NO_MEMORY, "free of 64");
    assert_true(dvb_now() - start < 5000 * MILLISECOND); /* half the time after which any wait is given up */
    assert_false(is_committed(buffer, 0));
    unstall(stalled);
    assert_eventually(live_bytes(device) == 0);
}

static devbuf_status commit_all(void *buffer)
{
    return devbuf_buffer_commit(buffer, 0, devbuf_buffer_size(buffer));
}

TEST(a_commit_waits_for_the_decommit_of_another_buffer_that_finishes_unaided)
{
    devbuf_device *device = a_device("cpu?capacity=128KiB");
    mock *driver = a_mock();
    devbuf_queue *stuck = a_queue(device), *busy = a_queue(a_device_of(driver, ""));
    devbuf_buffer *first = a_reservation(device, CPU_PAGE), *second = a_reservation(device, CPU_PAGE);
    assert_ok(commit_all(first));
    assert_ok(commit_all(second));
    assert_ok(devbuf_queue_uses(stuck, first));
    assert_ok(devbuf_queue_uses(busy, second));
    stall(stuck);
    mock_hold(driver, MOCK_WORK);
    assert_ok(devbuf_queue_fill(busy, a_blank_buffer(devbuf_queue_device(busy), MIB), 0, MIB, "x", 1, NULL));
    assert_ok(devbuf_buffer_decommit(first, 0, CPU_PAGE));
    assert_ok(devbuf_buffer_decommit(second, 0, CPU_PAGE));

    job *committing = start_job(commit_all, a_reservation(device, CPU_PAGE));
    await_sleep(committing);
    mock_resume(driver, MOCK_WORK);
    assert_ok(join_job(committing));
}

typedef struct next_call {
    devbuf_buffer *buffer;
    devbuf_condition *may_start;
} next_call;

static devbuf_status commit_in_call(void *user, devbuf_status so_far)
{
    const next_call *call = user;
    TRY(devbuf_condition_wait(call->may_start, 1, PATIENCE_NS));
    REQUIRE(commit_all(call->buffer) == DEVBUF_ERR_NO_MEMORY);
    return so_far;
}

TEST(a_commit_in_a_queued_call_does_not_wait_for_a_decommit_behind_that_call)
{
    devbuf_device *device = a_device("cpu?capacity=64KiB");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *leaving = a_reservation(device, CPU_PAGE);
    next_call call = {.buffer = a_reservation(device, CPU_PAGE), .may_start = a_condition()};
    assert_ok(commit_all(leaving));
    assert_ok(devbuf_queue_call_host(queue, commit_in_call, &call, NULL));
    assert_ok(devbuf_queue_fill(queue, leaving, 0, CPU_PAGE, "x", 1, NULL));
    assert_ok(devbuf_buffer_decommit(leaving, 0, CPU_PAGE));
    unstall(call.may_start);
    assert_ok(devbuf_queue_finish(queue, 5000 * MILLISECOND));
}

TEST(neither_a_decommit_nor_a_repeated_commit_waits_for_a_commit_in_the_driver)
{
    mock *driver = a_mock();
    devbuf_device *device = a_device_of(driver, "");
    devbuf_buffer *buffer = a_reservation(device, 3 * CPU_PAGE);
    assert_ok(devbuf_buffer_commit(buffer, 0, 2 * CPU_PAGE));
    mock_hold(driver, MOCK_COMMIT);
    job *committing = start_job(commit_all, a_view(buffer, 2 * CPU_PAGE, CPU_PAGE));
    assert_eventually(mock_calls(driver, MOCK_COMMIT) == 2);
    assert_ok(devbuf_buffer_commit(buffer, 0, 2 * CPU_PAGE));
    assert_ok(devbuf_buffer_decommit(buffer, 0, CPU_PAGE));
    assert_false(is_committed(buffer, 0));
    mock_resume(driver, MOCK_COMMIT);
    assert_ok(join_job(committing));
    assert_eventually(mock_calls(driver, MOCK_DECOMMIT) == 1 && live_bytes(device) == 2 * CPU_PAGE);
}

TEST(pages_that_the_driver_does_not_take_back_stay_counted_and_are_used_again)
{
    mock *driver = a_mock();
    devbuf_device *device = a_device_of(driver, "");
    devbuf_buffer *buffer = a_reservation(device, CPU_PAGE);
    assert_ok(commit_all(buffer));
    mock_fail(driver, MOCK_DECOMMIT, 1, DEVBUF_ERR_DRIVER);
    assert_ok(devbuf_buffer_decommit(buffer, 0, CPU_PAGE));
    assert_false(is_committed(buffer, 0));
    assert_int_equal(live_bytes(device), CPU_PAGE);
    assert_ok(commit_all(buffer));
    assert_int_equal(mock_calls(driver, MOCK_COMMIT), 1);
}

TEST(a_wake_that_runs_out_of_memory_undoes_itself_and_can_be_tried_again)
{
    devbuf_device *device = a_device("cpu?capacity=256KiB");
    devbuf_pool *pool = a_pool(device);
    devbuf_buffer *first = a_block(pool, CPU_PAGE, 1), *gap = a_block(pool, CPU_PAGE, 0);
    devbuf_buffer *last = a_block(pool, 2 * CPU_PAGE, 2);
    release_now(gap);
    assert_ok(devbuf_pool_sleep(pool, a_host_buffer(device, 4 * CPU_PAGE, 0), 0));
    devbuf_buffer *rival = a_blank_buffer(device, 2 * CPU_PAGE);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(devbuf_pool_wake(pool), DEVBUF_ERR_NO_MEMORY, "the pool cannot wake");
        assert_int_equal(live_bytes(device), 2 * CPU_PAGE);
        assert_fails(devbuf_buffer_fill(first, 0, 1, "x", 1), DEVBUF_ERR_UNAVAILABLE, "asleep");
    }
    release_now(rival);
    assert_ok(devbuf_pool_wake(pool));
    assert_buffer_has_seed(first, 1);
    assert_buffer_has_seed(last, 2);
}

TEST(a_backup_that_fails_loses_nothing_in_either_direction)
{
    mock *driver = a_mock();
    devbuf_device *device = a_device("cpu");
    devbuf_pool *pool = a_pool(device);
    devbuf_buffer *block = a_block(pool, CPU_PAGE, 1), *backup = a_blank_buffer(a_device_of(driver, ""), CPU_PAGE);
    mock_fail(driver, MOCK_UPLOAD, 1, DEVBUF_ERR_IO);
    assert_fails(devbuf_pool_sleep(pool, backup, 0), DEVBUF_ERR_IO, "writing the backup");
    assert_buffer_has_seed(block, 1);
    assert_ok(devbuf_pool_sleep(pool, backup, 0));
    mock_fail(driver, MOCK_DOWNLOAD, 1, DEVBUF_ERR_IO);
    assert_fails(devbuf_pool_wake(pool), DEVBUF_ERR_IO, "reading the backup");
    assert_int_equal(live_bytes(device), 0);
    assert_ok(devbuf_pool_wake(pool));
    assert_buffer_has_seed(block, 1);
}

static devbuf_status commit_in_child(void *buffer)
{
    REQUIRE(commit_all(buffer) == DEVBUF_ERR_DEVICE_LOST);
    REQUIRE(devbuf_buffer_decommit(buffer, 0, CPU_PAGE) == DEVBUF_ERR_DEVICE_LOST);
    return DEVBUF_OK;
}

TEST(a_forked_child_cannot_change_an_inherited_reservation)
{
    devbuf_buffer *buffer = a_reservation(a_device("cpu"), CPU_PAGE);
    assert_ok(commit_all(buffer));
    run_in_child(commit_in_child, buffer);
}
