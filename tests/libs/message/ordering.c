/* When things are done: the modes of sending, the pool, and messages before and after queued work. */
#include "ranks.h"

#define MEDIUM (200 * KIB)

static void synchronous_send_waits_for_its_receive_and_not_for_a_probe(test_rank *me)
{
    devbuf_message *send = NULL;
    if (me->rank == 0)
        send = start_send(me->comm, me->device, 1, 0, SMALL, 1, in_mode(DEVBUF_SEND_SYNCHRONOUS));
    if (me->rank == 1)
        assert_ok(devbuf_comm_probe(me->comm, 0, 0, PATIENCE_NS, NULL));
    barrier(me);
    if (send)
        assert_fails(devbuf_message_wait(send, 1000000, NULL), DEVBUF_ERR_TIMEOUT, "");
    barrier(me);
    if (send)
        assert_ok(finish(send));
    if (me->rank == 1)
        expect_message(me->comm, me->device, 0, 0, SMALL, 1);
}

static void buffered_send_frees_its_buffer_before_any_receive(test_rank *me)
{
    if (me->rank == 0) {
        devbuf_buffer *src = make_buffer(me->device, MEDIUM, 1);
        assert_ok(devbuf_comm_send(me->comm, 1, 0, src, 0, MEDIUM, in_mode(DEVBUF_SEND_BUFFERED)));
        assert_ok(devbuf_buffer_fill(src, 0, MEDIUM, "", 1));
        devbuf_buffer_release(src);
    }
    barrier(me);
    if (me->rank == 1)
        expect_message(me->comm, me->device, 0, 0, MEDIUM, 1);
}

/* A queue writes the buffer only once `go` is signalled, and the send follows that. */
static void pass_after_queued_work(test_rank *me, uint64_t size, uint32_t mode)
{
    if (me->rank == 1)
        expect_message(me->comm, me->device, 0, 0, size, 5);
    if (me->rank != 0)
        return;
    devbuf_queue *queue = make_queue(me->device);
    devbuf_condition *go = make_condition(me->env);
    devbuf_buffer *src = make_buffer(me->device, size, BLANK);
    unsigned char *bytes = make_bytes(size, 5);
    devbuf_send_options options = *in_mode(mode);
    devbuf_message *send = NULL;
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = go, .value = 1}));
    assert_ok(devbuf_queue_write(queue, src, 0, bytes, size, &options.after));
    assert_ok(devbuf_comm_start_send(me->comm, 1, 0, src, 0, size, &options, &send));
    devbuf_buffer_release(src);
    assert_fails(devbuf_message_wait(send, 1000000, NULL), DEVBUF_ERR_TIMEOUT, "");
    assert_ok(devbuf_condition_signal(go, 1));
    assert_ok(devbuf_request_wait(devbuf_message_request(send), PATIENCE_NS));
    devbuf_message_release(send);
    devbuf_queue_release(queue);
    devbuf_condition_release(go);
    free(bytes);
}

static void send_follows_a_queues_request(test_rank *me)
{
    for (uint32_t mode = DEVBUF_SEND_STANDARD; mode <= DEVBUF_SEND_BUFFERED; mode++) {
        pass_after_queued_work(me, SMALL, mode);
        pass_after_queued_work(me, MEDIUM, mode);
    }
}

static void queued_work_follows_a_receive_that_nobody_waits_in(test_rank *me)
{
    devbuf_buffer *dst = make_buffer(me->device, MEDIUM, BLANK), *copy = make_buffer(me->device, MEDIUM, BLANK);
    devbuf_queue *queue = make_queue(me->device);
    if (me->rank == 1) {
        devbuf_message *receive = start_receive(me->comm, dst, 0, 0);
        assert_ok(devbuf_queue_after(queue, devbuf_message_request(receive)));
        devbuf_message_release(receive);
        assert_ok(devbuf_queue_copy(queue, copy, 0, dst, 0, MEDIUM, NULL));
    }
    barrier(me);
    if (me->rank == 0)
        devbuf_message_release(start_send(me->comm, me->device, 1, 0, MEDIUM, 2, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_has_seed(copy, me->rank == 1 ? 2 : BLANK);
    devbuf_queue_release(queue);
    devbuf_buffer_release(dst);
    devbuf_buffer_release(copy);
}

static void send_follows_a_receive_to_pass_it_on(test_rank *me)
{
    if (me->rank == 0)
        assert_ok(finish(start_send(me->comm, me->device, 1, 0, MEDIUM, 3, NULL)));
    if (me->rank == 2)
        expect_message(me->comm, me->device, 1, 0, MEDIUM, 3);
    if (me->rank != 1)
        return;
    devbuf_buffer *relay = make_buffer(me->device, MEDIUM, BLANK);
    devbuf_message *receive = start_receive(me->comm, relay, 0, 0);
    devbuf_send_options options = {.struct_size = sizeof options, devbuf_message_request(receive)};
    assert_ok(devbuf_comm_send(me->comm, 2, 0, relay, 0, MEDIUM, &options));
    assert_ok(finish(receive));
    devbuf_buffer_release(relay);
}

enum { DEFERRED = 6 }; /* more than MPI ranks have staging memory for */

static void defer_sends(test_rank *me)
{
    devbuf_condition *first = make_condition(me->env), *second = make_condition(me->env);
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = first, .value = 1}};
    devbuf_message *sends[DEFERRED];
    for (int i = 0; i < DEFERRED; i++)
        sends[i] = start_send(me->comm, me->device, 1, 0, MEDIUM, i, &options);
    options.after.condition = second;
    devbuf_message *later = start_send(me->comm, me->device, 1, 0, MEDIUM, DEFERRED, &options);
    assert_ok(finish(start_send(me->comm, me->device, 1, 0, MEDIUM, DEFERRED + 1, NULL)));
    assert_ok(devbuf_condition_signal(second, 1));
    assert_ok(finish(later));
    assert_ok(devbuf_comm_receive(me->comm, NULL, 0, 0, 1, 0, NULL));
    assert_ok(devbuf_condition_signal(first, 1));
    for (int i = 0; i < DEFERRED; i++)
        assert_ok(finish(sends[i]));
    devbuf_condition_release(first);
    devbuf_condition_release(second);
}

static void deferred_sends_keep_their_place_and_hold_up_no_others(test_rank *me)
{
    if (me->rank == 0)
        defer_sends(me);
    if (me->rank != 1)
        return;
    devbuf_buffer *dst[DEFERRED];
    devbuf_message *receives[DEFERRED];
    for (int i = 0; i < DEFERRED; i++) {
        dst[i] = make_buffer(me->device, MEDIUM, BLANK);
        receives[i] = start_receive(me->comm, dst[i], 0, 0);
    }
    devbuf_buffer *later = make_buffer(me->device, MEDIUM, BLANK);
    devbuf_message *receive = start_receive(me->comm, later, 0, 0);
    expect_message(me->comm, me->device, 0, 0, MEDIUM, DEFERRED + 1);
    assert_ok(finish(receive));
    assert_buffer_has_seed(later, DEFERRED);
    devbuf_buffer_release(later);
    assert_false(is_done(receives[0]));
    assert_ok(devbuf_comm_send(me->comm, 0, 0, NULL, 0, 0, NULL));
    for (int i = 0; i < DEFERRED; i++) {
        assert_ok(finish(receives[i]));
        assert_buffer_has_seed(dst[i], i);
        devbuf_buffer_release(dst[i]);
    }
}

const scenario ordering_scenarios[] = {
    SCENARIO(synchronous_send_waits_for_its_receive_and_not_for_a_probe),
    SCENARIO(buffered_send_frees_its_buffer_before_any_receive),
    SCENARIO(send_follows_a_queues_request),
    SCENARIO(queued_work_follows_a_receive_that_nobody_waits_in),
    SCENARIO(send_follows_a_receive_to_pass_it_on),
    SCENARIO(deferred_sends_keep_their_place_and_hold_up_no_others),
    {0},
};
