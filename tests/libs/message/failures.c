/* Bad arguments, a full pool, devices that fail and ranks that leave. */
#include "ranks.h"

static void leave(test_rank *me)
{
    devbuf_comm_release(me->comm);
    me->comm = NULL;
}

static void bad_rank_or_tag_is_invalid(test_rank *me)
{
    devbuf_comm *comm = me->comm;
    devbuf_message *message = (devbuf_message *)me;
    bool found = true;
    assert_fails(devbuf_comm_send(comm, RANKS, 0, NULL, 0, 0, NULL), DEVBUF_ERR_INVALID, "no rank 3");
    assert_fails(devbuf_comm_send(comm, DEVBUF_ANY_SOURCE, 0, NULL, 0, 0, NULL), DEVBUF_ERR_INVALID, "no rank -1");
    assert_fails(devbuf_comm_send(comm, 0, DEVBUF_ANY_TAG, NULL, 0, 0, NULL), DEVBUF_ERR_INVALID, "no tag -1");
    assert_fails(devbuf_comm_receive(comm, NULL, 0, 0, -2, 0, NULL), DEVBUF_ERR_INVALID, "no rank -2");
    assert_fails(devbuf_comm_probe(comm, 0, -2, 0, NULL), DEVBUF_ERR_INVALID, "no tag -2");
    assert_fails(devbuf_comm_try_probe(comm, RANKS, 0, &found, NULL), DEVBUF_ERR_INVALID, "no rank 3");
    assert_false(found);
    assert_fails(devbuf_comm_start_receive(comm, NULL, 0, 0, 0, INT32_MIN, &message), DEVBUF_ERR_INVALID, "no tag");
    assert_null(message);
}

static void refused_call_sends_and_takes_nothing(test_rank *me)
{
    devbuf_comm *comm = me->comm;
    unsigned char constant[SMALL] = {0};
    devbuf_buffer *buffer = make_buffer(me->device, SMALL, BLANK), *read_only = NULL;
    assert_ok(devbuf_buffer_register_host(me->device, constant, SMALL, DEVBUF_HOST_READ_ONLY, NULL, NULL, &read_only));
    devbuf_send_options bad_mode = {.struct_size = sizeof bad_mode, .mode = 3}, no_size = {0};
    assert_fails(devbuf_comm_send(comm, me->rank, 0, buffer, 1, SMALL, NULL), DEVBUF_ERR_RANGE, "not inside");
    assert_fails(devbuf_comm_send(comm, me->rank, 0, buffer, 2, UINT64_MAX, NULL), DEVBUF_ERR_RANGE, "not inside");
    assert_fails(devbuf_comm_send(comm, me->rank, 0, NULL, 0, 1, NULL), DEVBUF_ERR_INVALID, "buffer is NULL");
    assert_fails(devbuf_comm_send(comm, me->rank, 0, buffer, 0, 1, &bad_mode), DEVBUF_ERR_INVALID, "mode 3");
    assert_fails(devbuf_comm_send(comm, me->rank, 0, buffer, 0, 1, &no_size), DEVBUF_ERR_INVALID, "struct_size");

    devbuf_message *send = start_send(comm, me->device, me->rank, 0, SMALL, 1, NULL);
    devbuf_message_status status = {0};
    assert_fails(devbuf_comm_receive(comm, buffer, SMALL + 1, 0, me->rank, 0, NULL), DEVBUF_ERR_RANGE, "not inside");
    assert_fails(devbuf_comm_receive(comm, read_only, 0, SMALL, me->rank, 0, NULL), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_comm_receive(comm, buffer, 0, SMALL, me->rank, 0, &status), DEVBUF_ERR_INVALID, "struct_size");
    expect_message(comm, me->device, me->rank, 0, SMALL, 1);
    assert_ok(finish(send));
    assert_buffer_has_seed(buffer, BLANK);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(read_only);
}

/* Each rank sends the buffer to itself and receives into it. Both must fail, with no fault. */
static void assert_messages_fail(test_rank *me, devbuf_buffer *buffer, uint64_t size, devbuf_status expected)
{
    devbuf_buffer *dst = make_buffer(me->device, size, BLANK);
    devbuf_message *receive = start_receive(me->comm, dst, me->rank, 0);
    assert_int_equal(devbuf_comm_send(me->comm, me->rank, 0, buffer, 0, size, NULL), expected);
    assert_int_equal(finish(receive), expected);
    devbuf_buffer_release(dst);

    devbuf_message *send = start_send(me->comm, me->device, me->rank, 0, size, 1, NULL);
    assert_int_equal(devbuf_comm_receive(me->comm, buffer, 0, size, me->rank, 0, NULL), expected);
    finish(send); /* Only some transports tell the sender. */
}

static void uncommitted_bytes_fail_their_message(test_rank *me)
{
    devbuf_device *device = open_device(me->env, "cpu");
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_reserve(device, MIB, NULL, &buffer));
    assert_messages_fail(me, buffer, SMALL, DEVBUF_ERR_RANGE);
    assert_ok(devbuf_buffer_commit(buffer, 0, SMALL));
    assert_messages_fail(me, buffer, MIB, DEVBUF_ERR_RANGE);

    assert_ok(devbuf_buffer_commit(buffer, 0, MIB));
    devbuf_message *send = start_send(me->comm, me->device, me->rank, 0, MIB, 1, NULL);
    assert_ok(devbuf_comm_receive(me->comm, buffer, 0, MIB, me->rank, 0, NULL));
    assert_ok(finish(send));
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void sleeping_block_fails_its_message(test_rank *me)
{
    devbuf_device *device = open_device(me->env, "cpu");
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, MIB, NULL, &block));
    assert_ok(devbuf_pool_sleep(pool, NULL, 0));
    assert_messages_fail(me, block, SMALL, DEVBUF_ERR_UNAVAILABLE);
    assert_messages_fail(me, block, MIB, DEVBUF_ERR_UNAVAILABLE);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

/* On MPI, the reply that frees a message's room may arrive a little after the receiver's next message. */
static void await_empty_pool(test_rank *me)
{
    for (int i = 0; i < 30000 && buffered_bytes(me->comm); i++)
        assert_fails(devbuf_comm_probe(me->comm, me->rank, 99, 1000000, NULL), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(buffered_bytes(me->comm), 0);
}

static void full_pool_is_an_error_until_its_messages_are_received(test_rank *me)
{
    const uint64_t sizes[] = {POOL_SIZE - 256, 1};
    const devbuf_send_options *buffered = in_mode(DEVBUF_SEND_BUFFERED);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2 && me->rank == 0; i++)
            assert_ok(finish(start_send(me->comm, me->device, 1, 0, sizes[i], i, buffered)));
        barrier(me);
        if (me->rank == 0) {
            assert_int_equal(buffered_bytes(me->comm), POOL_SIZE);
            assert_fails(devbuf_comm_send(me->comm, 1, 0, NULL, 0, 0, buffered), DEVBUF_ERR_NO_MEMORY,
                         "take 2.0 MiB of its 2.0 MiB; raise buffered_limit");
        }
        barrier(me);
        for (int i = 0; i < 2 && me->rank == 1; i++)
            expect_message(me->comm, me->device, 0, 0, sizes[i], i);
        await_empty_pool(me);
    }
}

static void failed_request_fails_the_send_at_once_and_then_its_receive(test_rank *me)
{
    for (uint32_t mode = DEVBUF_SEND_STANDARD; mode <= DEVBUF_SEND_BUFFERED && me->rank == 0; mode++) {
        devbuf_condition *kernel = make_condition(me->env);
        devbuf_send_options options = {
            .struct_size = sizeof options, .after = {.condition = kernel, .value = 1}, .mode = mode};
        devbuf_message *early = start_send(me->comm, me->device, 1, 0, SMALL, 1, &options);
        devbuf_condition_fail_with(kernel, DEVBUF_ERR_DRIVER, "the kernel trapped");
        assert_fails(finish(early), DEVBUF_ERR_DRIVER, "the kernel trapped");
        assert_fails(devbuf_comm_send(me->comm, 1, 0, NULL, 0, 0, &options), DEVBUF_ERR_DRIVER, "the kernel trapped");
        devbuf_condition_release(kernel);
    }
    barrier(me);
    devbuf_buffer *dst = make_buffer(me->device, SMALL, BLANK);
    for (int i = 0; i < 6 && me->rank == 1; i++)
        assert_fails(finish(start_receive(me->comm, dst, 0, 0)), DEVBUF_ERR_DRIVER, "rank 0: cannot send: the kernel");
    assert_buffer_has_seed(dst, BLANK);
    devbuf_buffer_release(dst);
    await_empty_pool(me);
}

/* Sends one message from rank 0 to rank 1. Rank `unlucky` opens `spec`, a device that is lost during the copy. */
static void pass_with_lost_device(test_rank *me, int32_t unlucky, const char *spec, uint64_t size)
{
    devbuf_device *device = open_device(me->env, me->rank == unlucky ? spec : "cpu?strict=on");
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, size, NULL, &buffer));
    if (me->rank == 0) {
        devbuf_status status = devbuf_comm_send(me->comm, 1, 0, buffer, 0, size, NULL);
        assert_true(status == DEVBUF_ERR_DEVICE_LOST || (status == DEVBUF_OK && unlucky == 1));
        assert_ok(finish(start_send(me->comm, me->device, 1, 0, 5000, 1, NULL)));
    } else if (me->rank == 1) {
        assert_fails(devbuf_comm_receive(me->comm, buffer, 0, size, 0, 0, NULL), DEVBUF_ERR_DEVICE_LOST, "cpu");
        expect_message(me->comm, me->device, 0, 0, 5000, 1);
    }
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void lost_device_fails_its_message_and_no_other(test_rank *me)
{
    for (int32_t unlucky = 0; unlucky < 2; unlucky++) {
        pass_with_lost_device(me, unlucky, "cpu?strict=on&lose_after=1", SMALL);
        pass_with_lost_device(me, unlucky, "cpu?strict=on&lose_after=1", LARGE);
        pass_with_lost_device(me, unlucky, "cpu?strict=on&lose_after=2", 20 * MIB);
    }
}

static void send_to_a_rank_that_leaves_fails(test_rank *me)
{
    if (me->rank == 0) {
        devbuf_message *large = start_send(me->comm, me->device, 1, 0, 50000, 1, NULL);
        devbuf_message *small = start_send(me->comm, me->device, 1, 0, SMALL, 1, in_mode(DEVBUF_SEND_SYNCHRONOUS));
        assert_fails(finish(large), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
        assert_fails(finish(small), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
    }
    leave(me);
}

static void rank_that_leaves_fails_the_barriers_that_it_never_entered(test_rank *me)
{
    devbuf_message *entered_by_all = start_barrier(me->comm);
    if (me->rank != 1) {
        assert_fails(finish(start_barrier(me->comm)), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
        assert_fails(devbuf_comm_barrier(me->comm), DEVBUF_ERR_UNAVAILABLE, "rank 1 has left");
    }
    leave(me);
    assert_ok(finish(entered_by_all));
}

static void barrier_that_nobody_else_enters_does_not_hold_up_leaving(test_rank *me)
{
    devbuf_message *alone = me->rank == 0 ? start_barrier(me->comm) : NULL;
    leave(me);
    if (alone)
        assert_fails(finish(alone), DEVBUF_ERR_UNAVAILABLE, "has left");
}

static void leaving_cancels_what_cannot_finish_and_delivers_the_rest(test_rank *me)
{
    if (me->rank == 1) {
        assert_fails(finish(start_receive(me->comm, NULL, 0, 1)), DEVBUF_ERR_CANCELLED, "the rank left before");
        expect_message(me->comm, me->device, 0, 2, 50000, 2);
        expect_message(me->comm, me->device, 0, 3, 50000, 3);
    }
    if (me->rank != 0) {
        leave(me);
        return;
    }
    devbuf_condition *never = make_condition(me->env);
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = never, .value = 1}};
    devbuf_message *receive = start_receive(me->comm, NULL, 0, 0);
    devbuf_message *deferred = start_send(me->comm, me->device, 1, 1, 0, 1, &options);
    assert_ok(finish(start_send(me->comm, me->device, 1, 2, 50000, 2, in_mode(DEVBUF_SEND_BUFFERED))));
    devbuf_message *standard = start_send(me->comm, me->device, 1, 3, 50000, 3, NULL);
    devbuf_condition_release(never);
    leave(me);
    assert_fails(finish(receive), DEVBUF_ERR_CANCELLED, "cancelled");
    assert_fails(finish(deferred), DEVBUF_ERR_CANCELLED, "the rank left before");
    assert_ok(finish(standard));
}

typedef struct release_context {
    devbuf_comm *comm;
    devbuf_condition *released;
} release_context;

static void release_comm(void *user)
{
    release_context context = *(release_context *)user;
    devbuf_comm_release(context.comm);
    devbuf_condition_signal(context.released, 1);
    devbuf_condition_release(context.released);
}

static void buffers_release_callback_may_release_the_communicator(test_rank *me)
{
    if (me->rank == 1)
        expect_message(me->comm, me->device, 0, 0, MIB, 1);
    if (me->rank != 0) {
        leave(me);
        return;
    }
    unsigned char *bytes = make_bytes(MIB, 1);
    devbuf_condition *progress = make_condition(me->env);
    release_context context = {.comm = me->comm, .released = devbuf_condition_retain(progress)};
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = progress, .value = 1}};
    devbuf_buffer *src = NULL;
    assert_ok(devbuf_buffer_register_host(me->device, bytes, MIB, 0, release_comm, &context, &src));
    assert_ok(devbuf_comm_start_send(me->comm, 1, 0, src, 0, MIB, &options, NULL));
    me->comm = NULL;
    devbuf_buffer_release(src);
    assert_ok(devbuf_condition_signal(progress, 1));
    assert_ok(devbuf_condition_wait(progress, 2, PATIENCE_NS));
    devbuf_condition_release(progress);
    free(bytes);
}

const scenario failure_scenarios[] = {
    SCENARIO(bad_rank_or_tag_is_invalid),
    SCENARIO(refused_call_sends_and_takes_nothing),
    SCENARIO(uncommitted_bytes_fail_their_message),
    SCENARIO(sleeping_block_fails_its_message),
    SCENARIO(full_pool_is_an_error_until_its_messages_are_received),
    SCENARIO(failed_request_fails_the_send_at_once_and_then_its_receive),
    SCENARIO(lost_device_fails_its_message_and_no_other),
    SCENARIO(buffers_release_callback_may_release_the_communicator),
    SCENARIO(send_to_a_rank_that_leaves_fails),
    SCENARIO(rank_that_leaves_fails_the_barriers_that_it_never_entered),
    SCENARIO(barrier_that_nobody_else_enters_does_not_hold_up_leaving),
    SCENARIO(leaving_cancels_what_cannot_finish_and_delivers_the_rest),
    {0},
};
