/* Conditions and requests, on the host. */
#include "harness/jobs.h"

static devbuf_request *a_request(devbuf_condition *condition, uint64_t value)
{
    devbuf_request *request = (void *)some_bytes(sizeof *request, 0);
    *request = (devbuf_request){condition, value};
    return request;
}

static job *a_sleeping_waiter(devbuf_condition *condition, uint64_t value)
{
    job *waiter = start_job(wait_for_request, a_request(condition, value));
    await_sleep(waiter);
    return waiter;
}

TEST(a_condition_is_met_at_or_above_its_value)
{
    devbuf_condition *condition = NULL;
    assert_ok(devbuf_condition_create(the.env, 5, &condition));
    keep(KEPT_CONDITION, condition);
    assert_ok(devbuf_condition_signal(condition, 2));
    assert_ok(devbuf_condition_signal(condition, 0));
    assert_int_equal(devbuf_condition_value(condition), 7);
    for (uint64_t value = 0; value < 10; value++) {
        bool met = value > 7;
        assert_ok(devbuf_condition_test(condition, value, &met));
        assert_int_equal(met, value <= 7);
        assert_int_equal(is_done((devbuf_request){condition, value}), value <= 7);
        assert_int_equal(devbuf_condition_wait(condition, value, 0), value <= 7 ? DEVBUF_OK : DEVBUF_ERR_TIMEOUT);
    }
}

TEST(a_condition_never_falls_or_wraps)
{
    devbuf_condition *condition = a_condition();
    assert_ok(devbuf_condition_set(condition, 10));
    assert_ok(devbuf_condition_set(condition, 10));
    assert_fails(devbuf_condition_set(condition, 9), DEVBUF_ERR_INVALID, "");
    assert_fails(devbuf_condition_signal(condition, UINT64_MAX - 9), DEVBUF_ERR_INVALID, "");
    assert_int_equal(devbuf_condition_value(condition), 10);
    assert_ok(devbuf_condition_signal(condition, UINT64_MAX - 10));
    assert_ok(devbuf_condition_wait(condition, UINT64_MAX, 0));
}

TEST(a_zeroed_request_is_done)
{
    assert_true(is_done((devbuf_request){0}));
    assert_ok(devbuf_request_wait((devbuf_request){0}, 0));
}

TEST(a_wait_times_out_no_earlier_than_asked)
{
    uint64_t start = dvb_now();
    assert_fails(devbuf_condition_wait(a_condition(), 1, 20 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_true(dvb_now() - start >= 20 * MILLISECOND);
}

static devbuf_status wait_almost_forever(void *condition)
{
    return devbuf_condition_wait(condition, 1, DEVBUF_FOREVER - 1);
}

TEST(a_huge_timeout_does_not_wrap)
{
    devbuf_condition *condition = a_condition();
    job *waiter = start_job(wait_almost_forever, condition);
    await_sleep(waiter);
    assert_ok(devbuf_condition_signal(condition, 1));
    assert_ok(join_job(waiter));
}

TEST(a_rise_wakes_exactly_the_waiters_that_it_meets)
{
    devbuf_condition *condition = a_condition();
    const uint64_t high = UINT64_C(1) << 32; /* leaves a 32-bit futex word as it was */
    job *last = a_sleeping_waiter(condition, high + 2);
    job *first = a_sleeping_waiter(condition, 1), *second = a_sleeping_waiter(condition, 2);
    assert_ok(devbuf_condition_set(condition, 2));
    assert_ok(join_job(first));
    assert_ok(join_job(second));
    await_sleep(last);
    assert_ok(devbuf_condition_signal(condition, high));
    assert_ok(join_job(last));
}

TEST(failure_wakes_every_waiter_with_its_detail)
{
    devbuf_condition *condition = a_condition();
    job *waiters[] = {a_sleeping_waiter(condition, 1), a_sleeping_waiter(condition, 100)};
    char detail[] = "100% of the %s is gone";
    devbuf_condition_fail_with(condition, DEVBUF_ERR_IO, detail);
    detail[0] = '?';
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_fails(join_job(waiters[i]), DEVBUF_ERR_IO, "100% of the %s is gone");
    assert_fails(devbuf_condition_wait(condition, 1, PATIENCE_NS), DEVBUF_ERR_IO, "100% of the %s is gone");
}

TEST(a_failed_condition_keeps_its_count_and_its_first_failure)
{
    devbuf_condition *condition = a_condition();
    assert_ok(devbuf_condition_set(condition, 3));
    devbuf_condition_fail_with(condition, DEVBUF_ERR_IO, "first");
    devbuf_condition_fail_with(condition, DEVBUF_ERR_DRIVER, "second");

    bool met = true;
    assert_fails(devbuf_condition_test(condition, 4, &met), DEVBUF_ERR_IO, "first");
    assert_false(met);
    assert_fails(devbuf_condition_signal(condition, 1), DEVBUF_ERR_IO, "first");
    assert_fails(devbuf_condition_set(condition, 9), DEVBUF_ERR_IO, "first");
    assert_int_equal(devbuf_condition_value(condition), 3);
    assert_ok(devbuf_condition_wait(condition, 3, 0));
    assert_true(is_done((devbuf_request){condition, 3}));
}

TEST(a_failure_that_is_none_becomes_cancelled)
{
    const devbuf_status given[] = {DEVBUF_OK, DEVBUF_ERR_TIMEOUT};
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        devbuf_condition *condition = a_condition();
        devbuf_condition_fail(condition, given[i]);
        assert_fails(devbuf_condition_wait(condition, 1, PATIENCE_NS), DEVBUF_ERR_CANCELLED, "");
    }
}

TEST(only_its_queue_advances_or_fails_a_queues_condition)
{
    devbuf_queue *queue = a_queue(the.device), *other = a_queue(the.device);
    devbuf_condition *go = stall(queue);
    devbuf_request mark = mark_of(queue);
    assert_fails(devbuf_condition_signal(mark.condition, 1), DEVBUF_ERR_INVALID, "queue");
    assert_fails(devbuf_condition_set(mark.condition, mark.value), DEVBUF_ERR_INVALID, "queue");
    assert_fails(devbuf_queue_signal(other, mark.condition, 1), DEVBUF_ERR_INVALID, "queue");
    devbuf_condition_fail(mark.condition, DEVBUF_ERR_IO);
    assert_false(is_done(mark));
    unstall(go);
    assert_completes(mark);
}

enum { ROUNDS = 3000 };

typedef struct player {
    devbuf_condition *turn;
    uint64_t *ball, parity;
} player;

static devbuf_status play(void *argument)
{
    const player *self = argument;
    for (uint64_t turn = self->parity; turn < ROUNDS; turn += 2) {
        TRY(devbuf_condition_wait(self->turn, turn, PATIENCE_NS));
        REQUIRE((*self->ball)++ == turn);
        TRY(devbuf_condition_signal(self->turn, 1));
    }
    return DEVBUF_OK;
}

TEST(what_was_written_before_a_signal_is_visible_after_the_wait)
{
    uint64_t ball = 0;
    devbuf_condition *turn = a_condition();
    player players[] = {{turn, &ball, 0}, {turn, &ball, 1}};
    run_jobs(play, players, sizeof(player), COUNT_OF(players));
    assert_int_equal(ball, ROUNDS);
}

static devbuf_status signal_often(void *condition)
{
    for (int round = 0; round < ROUNDS; round++)
        TRY(devbuf_condition_signal(condition, 3));
    return devbuf_condition_wait(condition, 4 * 3 * ROUNDS, PATIENCE_NS);
}

TEST(racing_signals_all_count)
{
    devbuf_condition *condition = a_condition();
    run_jobs(signal_often, condition, 0, 4);
    assert_int_equal(devbuf_condition_value(condition), 4 * 3 * ROUNDS);
}
