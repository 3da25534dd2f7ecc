/* Callbacks for requests. */
#include "harness/jobs.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct listener {
    devbuf_env *env;
    devbuf_condition *proceed; /* if set, each callback waits for it */
    _Atomic unsigned entered, succeeded, cancelled, failed;
    pthread_t thread;
    char text[64];
} listener;

static void hear(void *user, devbuf_status outcome)
{
    listener *l = user;
    l->thread = pthread_self();
    snprintf(l->text, sizeof l->text, "%s", outcome == DEVBUF_OK ? "" : devbuf_last_error());
    l->entered++;
    if (l->proceed)
        devbuf_condition_wait(l->proceed, 1, PATIENCE_NS);
    ++*(outcome == DEVBUF_OK ? &l->succeeded : outcome == DEVBUF_ERR_CANCELLED ? &l->cancelled : &l->failed);
}

static devbuf_request at(devbuf_condition *condition, uint64_t value)
{
    return (devbuf_request){.condition = condition, .value = value};
}

TEST(a_request_that_is_over_already_is_told_on_another_thread)
{
    listener l = {0};
    assert_ok(devbuf_request_notify(the.env, (devbuf_request){0}, hear, &l));
    assert_eventually(l.succeeded == 1);
    assert_false(pthread_equal(l.thread, pthread_self()));
    assert_fails(devbuf_request_notify(the.env, (devbuf_request){0}, NULL, &l), DEVBUF_ERR_INVALID, "fn");
    assert_fails(devbuf_request_notify(NULL, (devbuf_request){0}, hear, &l), DEVBUF_ERR_INVALID, "env");
    devbuf_notify_cancel(NULL, hear, &l);
}

TEST(each_value_is_told_once_when_it_is_reached_and_the_rest_get_the_failure)
{
    enum { COUNT = 1000 };
    listener l = {0};
    devbuf_condition *condition = a_condition();
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(devbuf_request_notify(the.env, at(condition, i * 387 % COUNT + 1), hear, &l));
    for (unsigned value = 100; value < COUNT; value += 200) {
        assert_ok(devbuf_condition_set(condition, value));
        assert_eventually(l.entered >= value);
        assert_eventually(l.succeeded == value);
    }
    devbuf_condition_fail_with(condition, DEVBUF_ERR_IO, "the disk is gone");
    assert_eventually(l.failed == 100);
    assert_int_equal(l.entered, COUNT);
    assert_string_equal(l.text, "the disk is gone");
}

TEST(queued_work_is_told_though_nobody_waits_and_its_queue_is_gone)
{
    listener l = {0};
    devbuf_device *device = a_device("mock");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, 64);
    devbuf_request request;
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "n", 1, &request));
    assert_ok(devbuf_request_notify(the.env, request, hear, &l));
    assert_eventually(l.succeeded == 1);
    assert_buffer_is_all(buffer, 'n');

    stall(queue);
    assert_ok(devbuf_request_notify(the.env, mark_of(queue), hear, &l));
    release_now(queue);
    assert_eventually(l.cancelled == 1);
}

TEST(cancelling_reaches_only_that_callback_and_user)
{
    listener first = {0}, second = {0};
    devbuf_condition *condition = a_condition();
    for (uint64_t i = 1; i <= 50; i++) {
        assert_ok(devbuf_request_notify(the.env, at(condition, i), hear, &first));
        assert_ok(devbuf_request_notify(the.env, at(condition, i), hear, &second));
    }
    devbuf_notify_cancel(the.env, hear, &first);
    assert_int_equal(first.cancelled, 50);
    assert_int_equal(second.entered, 0);
    assert_ok(devbuf_condition_set(condition, 50));
    assert_eventually(second.succeeded == 50);
    assert_int_equal(first.entered, 50);
}

static devbuf_status cancel_and_expect_one_success(void *user)
{
    listener *l = user;
    devbuf_notify_cancel(l->env, hear, l);
    return l->succeeded == 1 ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_INVALID, "the callback was still running");
}

TEST(cancelling_waits_for_a_running_callback)
{
    listener l = {.env = the.env, .proceed = a_condition()};
    assert_ok(devbuf_request_notify(the.env, (devbuf_request){0}, hear, &l));
    assert_eventually(l.entered == 1);
    job *canceller = start_job(cancel_and_expect_one_success, &l);
    devbuf_condition *never = a_condition();
    assert_eventually(devbuf_request_notify(the.env, at(never, 1), hear, &l) == DEVBUF_ERR_CANCELLED);
    assert_ok(devbuf_condition_signal(l.proceed, 1));
    assert_ok(join_job(canceller));
}

static void cancel_the_listener(void *user, devbuf_status outcome)
{
    listener *l = user;
    devbuf_notify_cancel(l->env, hear, l);
    l->succeeded += outcome == DEVBUF_OK && l->cancelled == 2;
}

TEST(a_callback_can_cancel_others)
{
    listener l = {.env = the.env};
    devbuf_condition *never = a_condition();
    assert_ok(devbuf_request_notify(the.env, at(never, 1), hear, &l));
    assert_ok(devbuf_request_notify(the.env, at(never, 2), hear, &l));
    assert_ok(devbuf_request_notify(the.env, (devbuf_request){0}, cancel_the_listener, &l));
    assert_eventually(l.succeeded == 1);
}

static void release_env(void *env, devbuf_status outcome)
{
    (void)outcome;
    devbuf_env_release(env);
}

TEST(the_environments_end_cancels_what_is_left_even_inside_a_callback)
{
    for (int ends_in_callback = 0; ends_in_callback < 2; ends_in_callback++) {
        listener l = {0};
        devbuf_env *env = NULL;
        assert_ok(devbuf_env_create(NULL, &env));
        devbuf_condition *condition = a_condition();
        assert_ok(devbuf_request_notify(env, at(condition, 2), hear, &l));
        if (ends_in_callback) {
            assert_ok(devbuf_request_notify(env, at(condition, 1), release_env, env));
            assert_ok(devbuf_condition_signal(condition, 1));
            assert_eventually(l.cancelled == 1);
        } else {
            devbuf_env_release(env);
            assert_int_equal(l.cancelled, 1);
        }
    }
}
