/* Which receive gets which message; probes, cancels and barriers. */
#include "ranks.h"

#include <pthread.h>
#include <unistd.h>

static void receive_picks_by_source_and_tag(test_rank *me)
{
    if (me->rank != 0) {
        for (int32_t tag = 0; tag < 3; tag++)
            devbuf_message_release(start_send(me->comm, me->device, 0, tag, SMALL, 10 * me->rank + tag, NULL));
        return;
    }
    expect_message(me->comm, me->device, 2, 1, SMALL, 21);
    expect_message(me->comm, me->device, 1, 2, SMALL, 12);
    assert_int_equal(expect_message(me->comm, me->device, DEVBUF_ANY_SOURCE, 1, SMALL, 11).source, 1);
    assert_int_equal(expect_message(me->comm, me->device, 2, DEVBUF_ANY_TAG, SMALL, 20).tag, 0);
    expect_message(me->comm, me->device, 1, 0, SMALL, 10);
    devbuf_message_status last = expect_message(me->comm, me->device, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, SMALL, 22);
    assert_int_equal(last.source, 2);
    assert_int_equal(last.tag, 2);
}

static void no_size_or_mode_overtakes_another(test_rank *me)
{
    enum { COUNT = 60 };
    static const uint64_t sizes[] = {50000, 8, 3000, 0};
    for (int i = 0; i < COUNT && me->rank == 0; i++)
        devbuf_message_release(start_send(me->comm, me->device, 1, COUNT - i, sizes[i % 4], i, in_mode(i % 3)));
    if (me->rank == 1)
        assert_ok(devbuf_comm_probe(me->comm, 0, COUNT / 2, PATIENCE_NS, NULL));
    for (int i = 0; i < COUNT && me->rank == 1; i++)
        assert_int_equal(expect_message(me->comm, me->device, 0, DEVBUF_ANY_TAG, sizes[i % 4], i).tag, COUNT - i);
}

static void matching_agrees_with_a_model(test_rank *me)
{
    check_matching_against_model(&me->comm, 1, me->device, (uint64_t)me->rank);
}

static void probe_describes_a_message_and_leaves_it(test_rank *me)
{
    devbuf_message_status status = {.struct_size = sizeof status};
    bool found = true;
    assert_ok(devbuf_comm_try_probe(me->comm, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, &found, &status));
    assert_false(found);
    assert_fails(devbuf_comm_probe(me->comm, 0, 4, 1000000, &status), DEVBUF_ERR_TIMEOUT, "no matching message");
    barrier(me);
    if (me->rank == 0)
        assert_ok(finish(start_send(me->comm, me->device, 1, 4, LARGE, 1, NULL)));
    if (me->rank != 1)
        return;
    assert_ok(devbuf_comm_probe(me->comm, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, DEVBUF_FOREVER, &status));
    assert_int_equal(status.size, LARGE);
    assert_ok(devbuf_comm_try_probe(me->comm, 0, 5, &found, NULL));
    assert_false(found);
    assert_ok(devbuf_comm_try_probe(me->comm, 0, 4, &found, NULL));
    assert_true(found);
    expect_message(me->comm, me->device, status.source, status.tag, status.size, 1);
}

static void cancelled_receive_takes_nothing(test_rank *me)
{
    devbuf_buffer *dst = make_buffer(me->device, SMALL, BLANK);
    devbuf_message *receive = start_receive(me->comm, dst, DEVBUF_ANY_SOURCE, 0);
    assert_ok(devbuf_message_cancel(receive));
    assert_fails(devbuf_request_wait(devbuf_message_request(receive), PATIENCE_NS), DEVBUF_ERR_CANCELLED, "cancelled");
    assert_ok(devbuf_message_cancel(receive));
    devbuf_message_release(receive);
    barrier(me);
    devbuf_message *send = start_send(me->comm, me->device, (me->rank + 1) % RANKS, 0, SMALL, 1, NULL);
    assert_fails(devbuf_message_cancel(send), DEVBUF_ERR_INVALID, "only a receive");
    expect_message(me->comm, me->device, DEVBUF_ANY_SOURCE, 0, SMALL, 1);
    assert_ok(finish(send));
    assert_buffer_has_seed(dst, BLANK);
    devbuf_buffer_release(dst);
}

static void cancelling_as_messages_arrive_loses_none(test_rank *me)
{
    enum { COUNT = 100, SIZE = 3000 };
    for (int i = 0; i < COUNT && me->rank == 0; i++)
        assert_ok(finish(start_send(me->comm, me->device, 1, 0, SIZE, i, NULL)));
    devbuf_buffer *dst = make_buffer(me->device, SIZE, BLANK);
    for (int i = 0; i < COUNT && me->rank == 1; i++) {
        devbuf_message *receive = start_receive(me->comm, dst, 0, 0);
        devbuf_message_wait(receive, (uint64_t)i * 200, NULL);
        assert_ok(devbuf_message_cancel(receive));
        devbuf_status status = finish(receive);
        assert_ok(status == DEVBUF_ERR_CANCELLED ? devbuf_comm_receive(me->comm, dst, 0, SIZE, 0, 0, NULL) : status);
        assert_buffer_has_seed(dst, i);
    }
    devbuf_buffer_release(dst);
}

static void barrier_waits_for_the_last_rank(test_rank *me)
{
    if (me->rank == 2) {
        for (int rank = 0; rank < 2; rank++)
            assert_ok(devbuf_comm_receive(me->comm, NULL, 0, 0, rank, 0, NULL));
        barrier(me);
        barrier(me);
        return;
    }
    devbuf_message *first = start_barrier(me->comm), *second = start_barrier(me->comm);
    assert_fails(devbuf_message_wait(first, 2000000, NULL), DEVBUF_ERR_TIMEOUT, "");
    assert_ok(devbuf_comm_send(me->comm, 2, 0, NULL, 0, 0, NULL));
    assert_ok(devbuf_request_wait(devbuf_message_request(second), PATIENCE_NS));
    assert_ok(finish(first));
    assert_ok(finish(second));
}

static void largest_tag_is_a_tag(test_rank *me)
{
    devbuf_comm_info info = {.struct_size = sizeof info};
    assert_ok(devbuf_comm_get_info(me->comm, &info));
    assert_true(info.max_tag >= 32767);
    devbuf_message *send = start_send(me->comm, me->device, me->rank, info.max_tag, 5000, 1, NULL);
    assert_int_equal(expect_message(me->comm, me->device, me->rank, DEVBUF_ANY_TAG, 5000, 1).tag, info.max_tag);
    assert_ok(finish(send));
}

typedef struct worker {
    test_rank *me;
    int32_t tag;
    pthread_t thread;
} worker;

static void *exchange_messages(void *argument)
{
    const worker *self = argument;
    test_rank *me = self->me;
    for (uint64_t i = 0; i < 40; i++) {
        uint64_t size = i * i * 20, seed = i * 10 + (uint64_t)self->tag;
        if ((i + (uint64_t)me->rank) % 2) {
            devbuf_buffer *src = make_buffer(me->device, size, seed);
            assert_ok(devbuf_comm_send(me->comm, !me->rank, self->tag, src, 0, size, in_mode(i % 3)));
            devbuf_buffer_release(src);
            continue;
        }
        if (self->tag % 2)
            assert_ok(devbuf_comm_probe(me->comm, !me->rank, self->tag, PATIENCE_NS, NULL));
        expect_message(me->comm, me->device, !me->rank, self->tag, size, seed);
    }
    return NULL;
}

static void threads_share_a_rank(test_rank *me)
{
    worker workers[4];
    int count = me->rank < 2 ? 4 : 0;
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){.me = me, .tag = i};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, exchange_messages, &workers[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

/* A large deferred send starts every thread that its transport has. */
static void start_helper_threads(test_rank *me)
{
    devbuf_condition *go = make_condition(me->env);
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = go, .value = 1}};
    devbuf_buffer *dst = make_buffer(me->device, MIB, BLANK);
    devbuf_message *receive = start_receive(me->comm, dst, me->rank, 0);
    devbuf_message *send = start_send(me->comm, me->device, me->rank, 0, MIB, 1, &options);
    assert_ok(devbuf_condition_signal(go, 1));
    assert_ok(finish(receive));
    assert_ok(finish(send));
    assert_buffer_has_seed(dst, 1);
    devbuf_buffer_release(dst);
    devbuf_condition_release(go);
    barrier(me);
}

/* Waits until the helper threads use no CPU time for 20 ms, and describes them. */
static helper_threads await_sleeping_helpers(void)
{
    helper_threads before, after = observe_helpers();
    int looks = 0;
    do {
        before = after;
        usleep(20000);
        after = observe_helpers();
    } while (after.run_ns != before.run_ns && ++looks < 500);
    assert_true(after.count > 0);
    assert_int_equal(after.run_ns, before.run_ns);
    return after;
}

static void helper_threads_sleep_when_idle(test_rank *me)
{
    start_helper_threads(me);
    await_sleeping_helpers();
}

static void helper_threads_sleep_while_sends_are_deferred(test_rank *me)
{
    devbuf_condition *go = make_condition(me->env);
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = go, .value = 1}};
    devbuf_message *send = start_send(me->comm, me->device, me->rank, 0, SMALL, 1, &options);
    barrier(me);
    await_sleeping_helpers();
    barrier(me);
    assert_ok(devbuf_condition_signal(go, 1));
    expect_message(me->comm, me->device, me->rank, 0, SMALL, 1);
    assert_ok(finish(send));
    devbuf_condition_release(go);
}

/* If a thread blocks the signal of its own fault, the program's crash handler does not run. */
static void helper_threads_take_their_own_faults_and_no_other_signal(test_rank *me)
{
    start_helper_threads(me);
    helper_threads helpers = await_sleeping_helpers();
    assert_true(helpers.count >= 2);
    assert_int_equal(helpers.blocking_faults, 0);
    assert_int_equal(helpers.accepting_sigint, 0);
}

const scenario matching_scenarios[] = {
    SCENARIO(receive_picks_by_source_and_tag),
    SCENARIO(no_size_or_mode_overtakes_another),
    SCENARIO(matching_agrees_with_a_model),
    SCENARIO(probe_describes_a_message_and_leaves_it),
    SCENARIO(cancelled_receive_takes_nothing),
    SCENARIO(cancelling_as_messages_arrive_loses_none),
    SCENARIO(barrier_waits_for_the_last_rank),
    SCENARIO(largest_tag_is_a_tag),
    SCENARIO(threads_share_a_rank),
    SCENARIO(helper_threads_sleep_when_idle),
    SCENARIO(helper_threads_sleep_while_sends_are_deferred),
    SCENARIO(helper_threads_take_their_own_faults_and_no_other_signal),
    {0},
};
