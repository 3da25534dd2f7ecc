/* What a queue does with the work that it is given. */
#include "harness/jobs.h"

TEST(work_runs_in_order_and_each_request_covers_what_came_before)
{
    enum { ROUNDS = 100 };
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, 64 * KIB + 8);
    uint64_t *seen = (void *)some_bytes(ROUNDS * sizeof *seen, 0);
    devbuf_request requests[ROUNDS];
    assert_ptr_equal(devbuf_queue_device(queue), the.device);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 64 * KIB, &round, 8, NULL));
        assert_ok(devbuf_queue_copy(queue, buffer, 64 * KIB, buffer, 64 * KIB - 8, 8, NULL));
        assert_ok(devbuf_queue_read(queue, &seen[round], buffer, 64 * KIB, 8, &requests[round]));
    }
    assert_completes(requests[ROUNDS / 2]);
    for (uint64_t round = 0; round <= ROUNDS / 2; round++) {
        assert_true(is_done(requests[round]));
        assert_int_equal(seen[round], round);
    }
    assert_finishes(queue);
    assert_int_equal(seen[ROUNDS - 1], ROUNDS - 1);
}

TEST(a_request_that_is_only_ever_tested_gets_done)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, MIB);
    devbuf_request request = {0};
    assert_ok(devbuf_queue_write(queue, buffer, 0, some_bytes(MIB, 1), MIB, &request));
    assert_eventually(is_done(request));
    assert_buffer_has_seed(buffer, 1);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, MIB, "v", 1, &request));
    assert_eventually(devbuf_condition_value(request.condition) >= request.value);
    assert_buffer_is_all(buffer, 'v');
}

TEST(a_new_queue_is_finished_at_any_priority)
{
    const int32_t priorities[] = {INT32_MIN, -1, 0, 1, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(priorities); i++) {
        devbuf_queue *queue = NULL;
        devbuf_queue_options options = {.struct_size = sizeof options, .priority = priorities[i]};
        assert_ok(devbuf_queue_create(the.device, &options, &queue));
        assert_finishes(keep(KEPT_QUEUE, queue));
    }
}

TEST(held_work_changes_nothing_until_its_wait_is_met)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_buffer(the.device, 64, 1);
    devbuf_condition *go = a_condition();
    devbuf_request request = {0};
    assert_ok(devbuf_queue_after(queue, (devbuf_request){go, 2}));
    assert_ok(devbuf_queue_write(queue, buffer, 0, some_bytes(64, 2), 64, &request));
    assert_ok(devbuf_condition_signal(go, 1));
    assert_fails(devbuf_request_wait(request, 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_fails(devbuf_queue_finish(queue, 0), DEVBUF_ERR_TIMEOUT, "");
    assert_buffer_has_seed(buffer, 1);

    assert_ok(devbuf_condition_signal(go, 1));
    assert_completes(request);
    assert_buffer_has_seed(buffer, 2);
}

TEST(work_before_a_wait_finishes_while_the_wait_is_unmet)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, MIB);
    devbuf_request request = {0};
    assert_ok(devbuf_queue_fill(queue, buffer, 0, MIB, "e", 1, &request));
    stall(queue);
    assert_completes(request);
    assert_buffer_is_all(buffer, 'e');
}

TEST(empty_work_keeps_its_place_in_the_queue)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *empty = a_blank_buffer(the.device, 0);
    assert_ok(devbuf_queue_after(queue, (devbuf_request){0}));
    assert_finishes(queue);
    devbuf_condition *go = stall(queue);
    devbuf_request write = {0}, batch = {0};
    assert_ok(devbuf_queue_write(queue, empty, 0, NULL, 0, &write));
    assert_ok(devbuf_queue_copy_batch(queue, NULL, 0, &batch));
    assert_ok(devbuf_queue_uses(queue, empty));
    assert_false(is_done(write) || is_done(batch));
    unstall(go);
    assert_completes(write);
    assert_completes(batch);
}

TEST(patterns_rows_and_lists_are_copied_and_host_bytes_are_not)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, 16);
    devbuf_condition *go = stall(queue);
    char pattern[] = "ab", *late = (char *)some_text("????");
    devbuf_rows rows = {1, 2, 2, 1};
    devbuf_copy list[] = {{buffer, 8, buffer, 4, 4}};
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 16, pattern, 2, NULL));
    assert_ok(devbuf_queue_copy_rows(queue, buffer, 5, buffer, 0, &rows, NULL));
    assert_ok(devbuf_queue_copy_batch(queue, list, 1, NULL));
    assert_ok(devbuf_queue_write(queue, buffer, 12, late, 4, NULL));
    memset(pattern, 0, sizeof pattern);
    memset(&rows, 0, sizeof rows);
    memset(list, 0, sizeof list);
    memset(late, 'L', 4);
    unstall(go);
    assert_finishes(queue);
    assert_buffer_equals(buffer, 0, "ababaaabaaabLLLL", 16);
}

TEST(a_batch_gathers_from_every_kind_of_memory)
{
    enum { PIECES = 1200, PIECE = 24, SIZE = PIECES * PIECE };
    devbuf_buffer *sources[] = {a_buffer(the.device, SIZE, 1), a_host_buffer(the.device, SIZE, 1),
                                a_buffer(a_device("six"), SIZE, 1)};
    devbuf_buffer *dst = a_buffer(the.device, SIZE, 2), *back = a_host_buffer(the.device, SIZE, 3);
    devbuf_queue *queue = a_queue(the.device);
    devbuf_copy *copies = (void *)some_bytes(PIECES * sizeof *copies, 0);
    for (size_t i = 0; i < PIECES; i++)
        copies[i] = (devbuf_copy){dst, i * PIECE, sources[i % COUNT_OF(sources)], i * PIECE, PIECE};
    assert_ok(devbuf_queue_copy_batch(queue, copies, PIECES, NULL));
    for (size_t i = 0; i < PIECES; i++)
        copies[i] = (devbuf_copy){back, i * PIECE, dst, i * PIECE, PIECE};
    devbuf_request request = {0};
    assert_ok(devbuf_queue_copy_batch(queue, copies, PIECES, &request));
    assert_completes(request);
    assert_buffer_has_seed(back, 1);
}

TEST(one_refused_copy_stops_its_whole_batch_but_not_the_queue)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *dst = a_buffer(the.device, 100, 1), *src = a_buffer(the.device, 100, 2);
    devbuf_copy copies[] = {{dst, 0, src, 0, 50}, {dst, 50, src, 51, 50}};
    devbuf_request request = {a_condition(), 9};
    assert_fails(devbuf_queue_copy_batch(queue, copies, 2, &request), DEVBUF_ERR_RANGE, "");
    assert_null(request.condition);
    assert_finishes(queue);
    assert_buffer_has_seed(dst, 1);
}

TEST(a_signal_comes_after_earlier_work_and_before_later_waits)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *go = stall(queue), *ready = a_condition();
    unsigned char *bytes = some_bytes(MIB, 0);
    assert_ok(devbuf_queue_read(queue, bytes, a_buffer(the.device, MIB, 1), 0, MIB, NULL));
    assert_ok(devbuf_queue_signal(queue, ready, 5));
    assert_ok(devbuf_queue_after(queue, (devbuf_request){ready, 5}));
    assert_int_equal(devbuf_condition_value(ready), 0);
    unstall(go);
    assert_ok(devbuf_condition_wait(ready, 5, PATIENCE_NS));
    assert_true(memcmp(bytes, some_bytes(MIB, 1), MIB) == 0);
    assert_finishes(queue);
    assert_int_equal(devbuf_condition_value(ready), 5);
}

TEST(a_finished_queue_has_given_its_signals)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, 64);
    devbuf_condition *signals = a_condition();
    for (uint64_t round = 1; round <= 100; round++) {
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "s", 1, NULL));
        assert_ok(devbuf_queue_signal(queue, signals, 1));
        assert_finishes(queue);
        assert_int_equal(devbuf_condition_value(signals), round);
    }
}

typedef struct visit {
    devbuf_queue *queue;
    devbuf_buffer *buffer;
    const unsigned char *watched;
    unsigned char seen;
    pthread_t thread;
    void *stream;
    int count;
} visit;

static devbuf_status note_visit(void *user, void *native_stream, devbuf_status so_far)
{
    visit *self = user;
    self->count++;
    self->thread = pthread_self();
    self->stream = native_stream;
    self->seen = native_stream ? 0 : *self->watched;
    return so_far;
}

TEST(a_call_runs_once_on_the_queues_thread_after_earlier_work)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, MIB);
    unsigned char *bytes = memset(some_bytes(MIB, 0), 0, MIB);
    visit call = {.watched = bytes + MIB - 1};
    devbuf_request request = {0};
    assert_ok(devbuf_queue_fill(queue, buffer, 0, MIB, "c", 1, NULL));
    assert_ok(devbuf_queue_read(queue, bytes, buffer, 0, MIB, NULL));
    assert_ok(devbuf_queue_call(queue, note_visit, &call, &request));
    assert_completes(request);
    assert_int_equal(call.count, 1);
    assert_false(pthread_equal(call.thread, pthread_self()));

    void *stream = NULL;
    if (can(the.device, DEVBUF_CAN_STREAM))
        assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &stream));
    else
        assert_int_equal(call.seen, 'c');
    assert_ptr_equal(call.stream, stream);
}

static devbuf_status enqueue_and_release(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    visit *self = user;
    TRY(so_far);
    TRY(devbuf_queue_fill(self->queue, self->buffer, 0, devbuf_buffer_size(self->buffer), "q", 1, NULL));
    devbuf_buffer_release(self->buffer);
    return DEVBUF_OK;
}

TEST(a_call_may_enqueue_and_release)
{
    devbuf_buffer *buffer = a_buffer(the.device, 64, 1);
    visit call = {a_queue(the.device), devbuf_buffer_retain(buffer)};
    devbuf_request request = {0};
    assert_ok(devbuf_queue_call(call.queue, enqueue_and_release, &call, &request));
    assert_completes(request);
    assert_finishes(call.queue);
    assert_buffer_is_all(buffer, 'q');
}

TEST(a_queue_refuses_a_buffer_of_another_environment)
{
    devbuf_device *foreign = keep(KEPT_DEVICE, open_device(keep(KEPT_ENV, make_env()), "six"));
    devbuf_buffer *buffer = a_buffer(foreign, 8, 1);
    devbuf_queue *queue = a_queue(the.device);
    assert_fails(devbuf_queue_fill(queue, buffer, 0, 8, "x", 1, NULL), DEVBUF_ERR_INVALID, "environment");
    assert_finishes(queue);
    assert_buffer_has_seed(buffer, 1);
}
