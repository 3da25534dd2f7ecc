/* What is particular to ranks in one process. One thread acts for all ranks, so the order of events is exact. */
#include "helpers.h"

static devbuf_env *env;
static devbuf_device *device;
static devbuf_comm *comms[3];

static int set_up(void **state)
{
    (void)state;
    env = make_env();
    device = open_device(env, "cpu");
    assert_ok(devbuf_comm_create_local(env, 3, NULL, comms));
    return 0;
}

static void leave(int rank)
{
    devbuf_comm_release(comms[rank]);
    comms[rank] = NULL;
}

/* Releases the environment first, to check that the order of releases does not matter. */
static int tear_down(void **state)
{
    (void)state;
    devbuf_env_release(env);
    devbuf_device_release(device);
    for (int rank = 0; rank < 3; rank++)
        leave(rank);
    return 0;
}

static void matching_of_several_sources_agrees_with_a_model(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++)
        check_matching_against_model(comms, 3, device, seed);
}

static void ten_thousand_messages_wait_and_are_found(void **state)
{
    (void)state;
    enum { COUNT = 10000, STRIDE = 7919 };
    for (int32_t tag = 0; tag < COUNT; tag++)
        devbuf_message_release(start_send(comms[1 + tag % 2], device, 0, tag, 8, tag, NULL));
    for (int32_t i = 0; i < COUNT; i++) {
        int32_t tag = i * STRIDE % COUNT;
        expect_message(comms[0], device, 1 + tag % 2, tag, 8, tag);
    }
}

static void first_receive_for_any_tag_finds_a_backlog_in_order(void **state)
{
    (void)state;
    enum { COUNT = 300, TAGS = 7, TAKEN = 5 };
    for (int32_t i = 0; i < COUNT; i++)
        devbuf_message_release(start_send(comms[1 + i % 2], device, 0, i % TAGS, 8, i, NULL));
    expect_message(comms[0], device, 1 + TAKEN % 2, TAKEN, 8, TAKEN);
    for (int32_t i = 0; i < COUNT; i++) {
        if (i != TAKEN)
            expect_message(comms[0], device, i % 3 ? 1 + i % 2 : DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, 8, i);
    }
}

static void matched_message_is_one_copy_on_the_device(void **state)
{
    (void)state;
    devbuf_device *strict = open_device(env, "cpu?strict=on");
    assert_true(info_of(strict).abilities & DEVBUF_CAN_COPY);
    devbuf_buffer *dst = make_buffer(strict, LARGE, BLANK), *src = make_buffer(strict, LARGE, 1);
    devbuf_device_counters before = counters_of(strict);
    assert_ok(devbuf_comm_start_send(comms[0], 1, 0, src, 0, LARGE, NULL, NULL));
    assert_ok(finish(start_receive(comms[1], dst, 0, 0)));
    devbuf_device_counters after = counters_of(strict);
    assert_int_equal(after.bytes_read, before.bytes_read);
    assert_int_equal(after.bytes_written, before.bytes_written);
    assert_int_equal(after.allocations, before.allocations);
    assert_buffer_has_seed(dst, 1);
    devbuf_buffer_release(dst);
    devbuf_buffer_release(src);
    devbuf_device_release(strict);
}

/* The copier thread's failure races with the return of the send, so this takes many rounds. */
static void receivers_device_does_not_fail_a_buffered_send(void **state)
{
    (void)state;
    devbuf_device *lost = open_device(env, "cpu?strict=on&lose_after=1");
    devbuf_buffer *dst = NULL;
    assert_ok(devbuf_buffer_alloc(lost, SMALL, NULL, &dst));
    for (int round = 0; round < 500; round++) {
        devbuf_message *receive = start_receive(comms[1], dst, 0, 0);
        assert_ok(finish(start_send(comms[0], device, 1, 0, SMALL, 1, in_mode(DEVBUF_SEND_BUFFERED))));
        assert_fails(finish(receive), DEVBUF_ERR_DEVICE_LOST, "cannot deliver");
    }
    assert_int_equal(buffered_bytes(comms[0]), 0);
    devbuf_buffer_release(dst);
    devbuf_device_release(lost);
}

static void rank_that_leaves_fails_receives_from_it_alone(void **state)
{
    (void)state;
    devbuf_message *from_one = start_receive(comms[0], NULL, 1, 0), *from_two = start_receive(comms[0], NULL, 2, 0);
    devbuf_message *from_any = start_receive(comms[0], NULL, DEVBUF_ANY_SOURCE, 1);
    devbuf_message_release(start_send(comms[1], device, 0, 2, SMALL, 1, NULL));
    leave(1);
    assert_fails(finish(from_one), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
    assert_false(is_done(from_two));
    assert_false(is_done(from_any));
    leave(2);
    assert_fails(finish(from_two), DEVBUF_ERR_UNAVAILABLE, "rank 2 has left");
    assert_fails(finish(from_any), DEVBUF_ERR_UNAVAILABLE, "every other rank has left");
    expect_message(comms[0], device, 1, DEVBUF_ANY_TAG, SMALL, 1);
    assert_fails(devbuf_comm_receive(comms[0], NULL, 0, 0, 1, 2, NULL), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
    assert_fails(devbuf_comm_probe(comms[0], 1, 2, DEVBUF_FOREVER, NULL), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
}

static void rank_that_leaves_fails_deferred_sends_and_frees_the_pool(void **state)
{
    (void)state;
    devbuf_condition *never = make_condition(env);
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = never, .value = 1}};
    devbuf_message *deferred = start_send(comms[0], device, 1, 0, SMALL, 1, &options);
    assert_ok(finish(start_send(comms[0], device, 1, 0, MIB, 1, in_mode(DEVBUF_SEND_BUFFERED))));
    assert_int_equal(buffered_bytes(comms[0]), MIB);
    leave(1);
    assert_fails(finish(deferred), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
    assert_fails(devbuf_comm_send(comms[0], 1, 0, NULL, 0, 0, in_mode(DEVBUF_SEND_BUFFERED)), DEVBUF_ERR_UNAVAILABLE,
                 "rank 1 has left");
    assert_int_equal(buffered_bytes(comms[0]), 0);
    devbuf_condition_release(never);
}

static void rank_that_leaves_fails_only_the_barriers_that_it_never_entered(void **state)
{
    (void)state;
    devbuf_message *first = start_barrier(comms[0]), *second = start_barrier(comms[0]);
    assert_ok(devbuf_comm_start_barrier(comms[1], NULL));
    leave(1);
    assert_fails(finish(second), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
    assert_false(is_done(first));
    assert_ok(devbuf_comm_barrier(comms[2]));
    assert_ok(finish(first));
    assert_fails(devbuf_comm_barrier(comms[2]), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
}

static void only_the_last_release_leaves(void **state)
{
    (void)state;
    devbuf_message *receive = start_receive(comms[0], NULL, 1, 0);
    devbuf_comm_release(devbuf_comm_retain(comms[1]));
    devbuf_message_release(devbuf_message_retain(receive));
    assert_ok(devbuf_comm_send(comms[1], 0, 0, NULL, 0, 0, NULL));
    assert_ok(finish(receive));
}

static void status_of_an_older_size_is_filled_only_so_far(void **state)
{
    (void)state;
    devbuf_message_status status = {.struct_size = offsetof(devbuf_message_status, size), .size = 77};
    devbuf_message_release(start_send(comms[2], device, 0, 9, SMALL, 1, NULL));
    assert_ok(devbuf_comm_probe(comms[0], DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, 0, &status));
    assert_int_equal(status.source, 2);
    assert_int_equal(status.tag, 9);
    assert_int_equal(status.size, 77);
}

static void small_messages_start_no_thread(void **state)
{
    (void)state;
    size_t before = observe_helpers().count; /* an earlier test's threads may still be exiting */
    devbuf_message *send = start_send(comms[0], device, 1, 0, SMALL, 1, NULL);
    assert_ok(finish(start_send(comms[0], device, 1, 1, SMALL, 2, in_mode(DEVBUF_SEND_BUFFERED))));
    expect_message(comms[1], device, 0, 0, SMALL, 1);
    assert_ok(finish(send));
    assert_true(observe_helpers().count <= before);
}

static void empty_message_after_a_put_says_that_it_has_landed(void **state)
{
    (void)state;
    devbuf_device *other = open_device(env, "cpu:1?strict=on&latency=2ms");
    devbuf_buffer *mine = make_buffer(device, MIB, 1), *theirs = make_buffer(other, MIB, BLANK);
    devbuf_queue *queue = make_queue(device);
    devbuf_send_options options = {.struct_size = sizeof options};
    assert_ok(devbuf_queue_copy(queue, theirs, 0, mine, 0, MIB, &options.after));
    assert_ok(devbuf_comm_start_send(comms[0], 1, 0, NULL, 0, 0, &options, NULL));
    assert_ok(devbuf_comm_receive(comms[1], NULL, 0, 0, 0, 0, NULL));
    assert_buffer_has_seed(theirs, 1);
    devbuf_queue_release(queue);
    devbuf_buffer_release(mine);
    devbuf_buffer_release(theirs);
    devbuf_device_release(other);
}

static void null_and_nonsense_are_refused(void **state)
{
    (void)state;
    devbuf_comm *out = comms[0];
    assert_fails(devbuf_comm_create_local(NULL, 1, NULL, &out), DEVBUF_ERR_INVALID, "environment is NULL");
    assert_null(out);
    assert_fails(devbuf_comm_create_local(env, 0, NULL, &out), DEVBUF_ERR_INVALID, "at least one rank");
    assert_fails(devbuf_comm_create_local(env, 1, NULL, NULL), DEVBUF_ERR_INVALID, "is NULL");
    assert_fails(devbuf_comm_create_local(env, 1, &(devbuf_comm_options){0}, &out), DEVBUF_ERR_INVALID, "struct_size");
    assert_fails(devbuf_comm_barrier(NULL), DEVBUF_ERR_INVALID, "communicator is NULL");
    assert_fails(devbuf_comm_get_info(comms[0], NULL), DEVBUF_ERR_INVALID, "is NULL");
    assert_fails(devbuf_comm_try_probe(comms[0], 0, 0, NULL, NULL), DEVBUF_ERR_INVALID, "is NULL");
    assert_fails(devbuf_message_wait(NULL, 0, NULL), DEVBUF_ERR_INVALID, "message is NULL");
    assert_fails(devbuf_message_cancel(NULL), DEVBUF_ERR_INVALID, "message is NULL");
    assert_int_equal(devbuf_comm_rank(NULL), -1);
    assert_int_equal(devbuf_comm_size(NULL), 0);
    assert_null(devbuf_comm_retain(NULL));
    assert_null(devbuf_message_retain(NULL));
    devbuf_message_release(NULL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(matching_of_several_sources_agrees_with_a_model),
        TEST(ten_thousand_messages_wait_and_are_found),
        TEST(first_receive_for_any_tag_finds_a_backlog_in_order),
        TEST(matched_message_is_one_copy_on_the_device),
        TEST(receivers_device_does_not_fail_a_buffered_send),
        TEST(rank_that_leaves_fails_receives_from_it_alone),
        TEST(rank_that_leaves_fails_deferred_sends_and_frees_the_pool),
        TEST(rank_that_leaves_fails_only_the_barriers_that_it_never_entered),
        TEST(only_the_last_release_leaves),
        TEST(status_of_an_older_size_is_filled_only_so_far),
        TEST(small_messages_start_no_thread),
        TEST(empty_message_after_a_put_says_that_it_has_landed),
        TEST(null_and_nonsense_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
