/* How queues fail and end, and how memory outlives its handles. */
#include "harness/jobs.h"

typedef struct call_record {
    devbuf_status result, so_far;
    int count;
} call_record;

static devbuf_status record_call(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    call_record *record = user;
    record->count++;
    record->so_far = so_far;
    return record->result == DEVBUF_OK ? DEVBUF_OK : devbuf_fail(record->result, "the kernel misfired");
}

static call_record *enqueue_call(devbuf_queue *queue, devbuf_status result, devbuf_request *out)
{
    call_record *record = (void *)some_bytes(sizeof *record, 0);
    *record = (call_record){result};
    assert_ok(devbuf_queue_call(queue, record_call, record, out));
    return record;
}

static devbuf_request kept_request(devbuf_request request)
{
    keep(KEPT_CONDITION, devbuf_condition_retain(request.condition));
    return request;
}

TEST(a_failure_skips_later_work_and_reaches_all_that_depended_on_it)
{
    devbuf_queue *queue = a_queue(the.device), *follower = a_queue(a_device("six"));
    devbuf_buffer *before = a_buffer(the.device, 64, 1), *after = a_buffer(the.device, 64, 2);
    devbuf_condition *go = stall(queue), *signalled = a_condition(), *passed_on = a_condition();
    devbuf_request earlier = {0}, failing = {0}, later = {0};
    assert_ok(devbuf_queue_fill(queue, before, 0, 64, "b", 1, &earlier));
    enqueue_call(queue, DEVBUF_ERR_DRIVER, &failing);
    assert_ok(devbuf_queue_fill(queue, after, 0, 64, "a", 1, &later));
    call_record *clean_up = enqueue_call(queue, DEVBUF_ERR_IO, NULL);
    assert_ok(devbuf_queue_signal(queue, signalled, 1));
    assert_ok(devbuf_queue_after(follower, later));
    assert_ok(devbuf_queue_signal(follower, passed_on, 1));
    unstall(go);

    const devbuf_request dependents[] = {failing, later, {signalled, 1}, {passed_on, 1}};
    for (size_t i = 0; i < COUNT_OF(dependents); i++)
        assert_fails(devbuf_request_wait(dependents[i], PATIENCE_NS), DEVBUF_ERR_DRIVER, "the kernel misfired");
    assert_completes(earlier);
    assert_fails(devbuf_queue_fill(queue, after, 0, 64, "a", 1, NULL), DEVBUF_ERR_DRIVER, "the kernel misfired");
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DRIVER, "the kernel misfired");
    assert_fails(devbuf_queue_call(queue, record_call, clean_up, NULL), DEVBUF_ERR_DRIVER, "the kernel misfired");
    release_now(queue);
    assert_int_equal(clean_up->count, 1);
    assert_int_equal(clean_up->so_far, DEVBUF_ERR_DRIVER);
    assert_buffer_is_all(before, 'b');
    assert_buffer_has_seed(after, 2);
}

TEST(a_call_that_fails_with_timeout_does_not_look_unfinished)
{
    devbuf_request request = {0};
    enqueue_call(a_queue(the.device), DEVBUF_ERR_TIMEOUT, &request);
    assert_fails(devbuf_request_wait(request, PATIENCE_NS), DEVBUF_ERR_CANCELLED, "the kernel misfired");
}

TEST(a_failed_condition_wakes_all_its_queues_and_they_drop_their_buffers)
{
    devbuf_condition *go = a_condition();
    devbuf_request requests[3];
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        devbuf_queue *queue = a_queue(the.device);
        devbuf_buffer *buffer = a_blank_buffer(the.device, 4096);
        assert_ok(devbuf_queue_after(queue, (devbuf_request){go, 1 + i}));
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 4096, "x", 1, &requests[i]));
        release_now(buffer);
    }
    devbuf_condition_fail_with(go, DEVBUF_ERR_IO, "the producer died");
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        assert_fails(devbuf_request_wait(requests[i], PATIENCE_NS), DEVBUF_ERR_IO, "the producer died");
    assert_eventually(counters_of(the.device).live_bytes == 0);
}

TEST(waiting_for_what_has_already_failed_fails_the_queue)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *condition = a_condition();
    assert_ok(devbuf_condition_set(condition, 1));
    devbuf_condition_fail_with(condition, DEVBUF_ERR_IO, "too late");
    assert_ok(devbuf_queue_after(queue, (devbuf_request){condition, 1}));
    assert_finishes(queue);
    devbuf_queue_after(queue, (devbuf_request){condition, 2});
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_IO, "too late");
}

TEST(a_failed_queue_does_not_sit_out_its_later_waits)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *go = stall(queue);
    enqueue_call(queue, DEVBUF_ERR_DRIVER, NULL);
    stall(queue);
    devbuf_request last = mark_of(queue);
    unstall(go);
    assert_fails(devbuf_request_wait(last, PATIENCE_NS), DEVBUF_ERR_DRIVER, "the kernel misfired");
}

TEST(release_finishes_what_is_before_an_unmet_wait_and_cancels_the_rest)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, 4 * MIB);
    devbuf_condition *met = stall(queue), *signalled = a_condition();
    devbuf_request before = {0}, after = {0};
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 4 * MIB, "b", 1, &before));
    devbuf_condition *unmet = stall(queue);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 4 * MIB, "a", 1, &after));
    call_record *clean_up = enqueue_call(queue, DEVBUF_OK, NULL);
    assert_ok(devbuf_queue_signal(queue, signalled, 1));
    devbuf_request *awaited = memcpy(some_bytes(sizeof after, 0), &after, sizeof after);
    job *waiter = start_job(wait_for_request, awaited);
    await_sleep(waiter);
    kept_request(before);

    unstall(met);
    release_now(queue);
    assert_true(is_done(before));
    assert_fails(devbuf_request_wait(after, 0), DEVBUF_ERR_CANCELLED, "");
    assert_fails(devbuf_condition_wait(signalled, 1, 0), DEVBUF_ERR_CANCELLED, "");
    assert_fails(join_job(waiter), DEVBUF_ERR_CANCELLED, "");
    assert_int_equal(clean_up->count, 1);
    assert_int_equal(clean_up->so_far, DEVBUF_ERR_CANCELLED);
    unstall(unmet);
    assert_buffer_is_all(buffer, 'b');
}

TEST(a_wait_past_a_released_queues_last_request_ends)
{
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_queue_fill(queue, a_blank_buffer(the.device, 8), 0, 8, "x", 1, NULL));
    devbuf_request last = kept_request(mark_of(queue));
    release_now(queue);
    assert_true(is_done(last));
    assert_fails(devbuf_condition_wait(last.condition, last.value + 1, PATIENCE_NS), DEVBUF_ERR_CANCELLED, "");
}

TEST(queues_that_wait_for_each_other_can_be_released)
{
    devbuf_queue *first = a_queue(the.device), *second = a_queue(the.device);
    devbuf_condition *to_first = stall(first), *to_second = stall(second);
    assert_ok(devbuf_queue_signal(first, to_second, 1));
    assert_ok(devbuf_queue_signal(second, to_first, 1));
    devbuf_request last = mark_of(second);
    release_now(first);
    assert_fails(devbuf_request_wait(last, PATIENCE_NS), DEVBUF_ERR_CANCELLED, "");
}

static devbuf_status release_own_queue(void *queue, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    devbuf_queue_release(queue);
    return so_far;
}

TEST(a_call_may_give_up_the_last_reference_to_its_own_queue)
{
    devbuf_queue *queue = make_queue(the.device);
    devbuf_buffer *buffer = a_buffer(the.device, 64, 1);
    devbuf_condition *go = stall(queue);
    devbuf_request request = {0};
    assert_ok(devbuf_queue_call(queue, release_own_queue, queue, NULL));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "z", 1, &request));
    kept_request(request);
    unstall(go);
    assert_completes(request);
    assert_buffer_is_all(buffer, 'z');
}

TEST(released_buffers_last_until_their_queued_work_is_done)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *src = a_buffer(the.device, 8192, 1), *dst = a_blank_buffer(the.device, 8192);
    devbuf_buffer *view = a_view(dst, 0, 8192);
    unsigned char *bytes = some_bytes(8192, 0);
    devbuf_condition *go = stall(queue);
    assert_ok(devbuf_queue_copy(queue, view, 0, src, 0, 8192, NULL));
    assert_ok(devbuf_queue_read(queue, bytes, view, 0, 8192, NULL));
    release_now(src);
    release_now(view);
    release_now(dst);
    assert_int_equal(counters_of(the.device).live_bytes, 2 * 8192);
    devbuf_buffer *newer = a_buffer(the.device, 8192, 2);

    unstall(go);
    assert_finishes(queue);
    assert_memory_equal(bytes, some_bytes(8192, 1), 8192);
    assert_buffer_has_seed(newer, 2);
    assert_eventually(counters_of(the.device).live_bytes == 8192);
}

TEST(on_release_comes_by_itself_after_the_last_use_on_every_queue)
{
    devbuf_queue *queues[] = {a_queue(the.device), a_queue(a_device("six"))};
    devbuf_condition *gates[] = {stall(queues[0]), stall(queues[1])}, *released = a_condition();
    devbuf_buffer *host = NULL;
    assert_ok(devbuf_buffer_register_host(the.device, some_bytes(64, 1), 64, 0, signal_on_release, released, &host));
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        assert_ok(devbuf_queue_copy(queues[i], a_blank_buffer(the.device, 64), 0, host, 0, 64, NULL));
    devbuf_buffer_release(host);
    unstall(gates[1]);
    assert_finishes(queues[1]);
    assert_fails(devbuf_condition_wait(released, 1, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    unstall(gates[0]);
    assert_ok(devbuf_condition_wait(released, 1, PATIENCE_NS));
}

TEST(with_its_work_finished_a_buffer_is_given_back_by_its_release)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *dst = a_blank_buffer(the.device, 256 * KIB);
    devbuf_condition *released = a_condition();
    unsigned char *bytes = some_bytes(256 * KIB, 1);
    for (uint64_t round = 1; round <= 50; round++) {
        devbuf_buffer *host = NULL;
        devbuf_request request = {0};
        assert_ok(devbuf_buffer_register_host(the.device, bytes, 256 * KIB, 0, signal_on_release, released, &host));
        assert_ok(devbuf_queue_copy(queue, dst, 0, host, 0, 256 * KIB, &request));
        assert_completes(request);
        devbuf_buffer_release(host);
        assert_int_equal(devbuf_condition_value(released), round);
    }
}

TEST(a_declared_use_lasts_up_to_the_buffers_release)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, 4096), *view = a_view(buffer, 8, 8);
    assert_ok(devbuf_queue_uses(queue, view));
    assert_finishes(queue);
    devbuf_condition *go = stall(queue);
    enqueue_call(queue, DEVBUF_OK, NULL);
    release_now(view);
    release_now(buffer);
    assert_fails(devbuf_queue_finish(queue, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(counters_of(the.device).live_bytes, 4096);
    unstall(go);
    assert_eventually(counters_of(the.device).live_bytes == 0);
}

TEST(a_buffer_outlives_the_queues_that_used_it)
{
    devbuf_buffer *buffer = a_blank_buffer(the.device, 20);
    for (uint64_t i = 0; i < 20; i++) {
        devbuf_queue *queue = a_queue(the.device);
        assert_ok(devbuf_queue_uses(queue, buffer));
        assert_ok(devbuf_queue_fill(queue, buffer, i, 1, "o", 1, NULL));
        release_now(queue);
    }
    assert_buffer_is_all(buffer, 'o');
    release_now(buffer);
    assert_int_equal(counters_of(the.device).live_bytes, 0);
}

typedef struct last_owner {
    devbuf_queue *queue;
    devbuf_condition *ended;
} last_owner;

static void release_the_queue(void *user)
{
    const last_owner *owner = user;
    devbuf_condition *ended = devbuf_condition_retain(owner->ended);
    devbuf_queue_release(owner->queue);
    devbuf_condition_signal(ended, 1);
    devbuf_condition_release(ended);
}

TEST(an_on_release_that_was_put_off_may_release_the_queue_that_it_waited_for)
{
    last_owner owner = {make_queue(the.device), a_condition()};
    devbuf_buffer *host = NULL, *dst = a_blank_buffer(the.device, 64);
    devbuf_condition *go = stall(owner.queue);
    assert_ok(devbuf_buffer_register_host(the.device, some_bytes(64, 1), 64, 0, release_the_queue, &owner, &host));
    assert_ok(devbuf_queue_copy(owner.queue, dst, 0, host, 0, 64, NULL));
    devbuf_buffer_release(host);
    unstall(go);
    assert_ok(devbuf_condition_wait(owner.ended, 1, PATIENCE_NS));
    assert_buffer_has_seed(dst, 1);
}
