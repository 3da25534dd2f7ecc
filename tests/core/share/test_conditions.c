/* Exported and imported conditions: who may signal, how waits end, and forks. */
#include "peer.h"
#include "support/clock.h"

#include <sys/wait.h>
#include <unistd.h>

enum { ROUND_TRIPS = 2000, EXIT_SKIPPED = 77 };

static devbuf_env *env;
static devbuf_device *device;

static int set_up(void **state)
{
    (void)state;
    env = make_env();
    device = open_device(env, "cpu");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}

static devbuf_condition *import_of(devbuf_condition *condition)
{
    const devbuf_shared shared = export_condition(condition);
    devbuf_condition *imported = NULL;
    assert_ok(devbuf_condition_import(env, &shared, &imported));
    close(shared.fd);
    return imported;
}

/* Passes the outcome on to the condition that is its `user`. */
static void forward_outcome(void *user, devbuf_status outcome)
{
    if (outcome == DEVBUF_OK)
        devbuf_condition_signal(user, 1);
    else
        devbuf_condition_fail(user, outcome);
}

static void only_the_exporter_signals(void **state)
{
    (void)state;
    devbuf_condition *exported = make_condition(env);
    assert_ok(devbuf_condition_set(exported, 3));
    devbuf_condition *imported = import_of(exported), *passed_on = import_of(imported);
    devbuf_queue *queue = make_queue(device);
    assert_fails(devbuf_condition_signal(imported, 1), DEVBUF_ERR_INVALID, "only its exporter");
    assert_fails(devbuf_condition_set(imported, 9), DEVBUF_ERR_INVALID, "only its exporter");
    assert_fails(devbuf_queue_signal(queue, imported, 1), DEVBUF_ERR_INVALID, "only its exporter");
    devbuf_condition_fail(imported, DEVBUF_ERR_IO);
    assert_int_equal(devbuf_condition_value(imported), 3);
    assert_fails(devbuf_condition_wait(imported, 4, DVB_MILLISECOND), DEVBUF_ERR_TIMEOUT, "is at 3");
    devbuf_condition_release(imported);

    bool met = false;
    assert_ok(devbuf_condition_signal(exported, 1));
    assert_ok(devbuf_condition_test(passed_on, 4, &met));
    assert_true(met);
    devbuf_request mark;
    devbuf_shared shared = {.struct_size = sizeof shared};
    assert_ok(devbuf_queue_mark(queue, &mark));
    assert_fails(devbuf_condition_export(mark.condition, &shared), DEVBUF_ERR_INVALID, "a queue's condition");
    devbuf_queue_release(queue);
    devbuf_condition_release(exported);
    devbuf_condition_release(passed_on);
    assert_int_equal(count_shared_memory(getpid()), 0);
}

static void a_failure_or_a_release_ends_only_unmet_waits(void **state)
{
    (void)state;
    devbuf_condition *failed = make_condition(env), *released = make_condition(env);
    devbuf_condition *imports[] = {import_of(failed), import_of(released), NULL};
    assert_ok(devbuf_condition_set(failed, 2));
    assert_ok(devbuf_condition_set(released, 2));
    devbuf_condition_fail_with(failed, DEVBUF_ERR_IO, "the disk is on fire");
    imports[2] = import_of(failed);
    devbuf_condition_release(failed);
    devbuf_condition_release(released);
    assert_fails(devbuf_condition_wait(imports[0], 3, PATIENCE_NS), DEVBUF_ERR_IO, "the disk is on fire");
    assert_fails(devbuf_condition_wait(imports[1], 3, PATIENCE_NS), DEVBUF_ERR_UNAVAILABLE, "has released it");
    assert_fails(devbuf_condition_wait(imports[2], 3, 0), DEVBUF_ERR_IO, "the disk is on fire");
    for (size_t i = 0; i < 3; i++) {
        assert_ok(devbuf_condition_wait(imports[i], 2, 0));
        devbuf_condition_release(imports[i]);
    }
}

static void notifications_come_at_each_value(void **state)
{
    (void)state;
    devbuf_condition *exported = make_condition(env), *imported = import_of(exported), *heard = make_condition(env);
    for (uint64_t value = 3; value > 0; value--)
        assert_ok(devbuf_request_notify(env, (devbuf_request){.condition = imported, .value = value}, forward_outcome,
                                        heard));
    for (uint64_t value = 1; value <= 3; value++) {
        assert_int_equal(devbuf_condition_value(heard), value - 1);
        assert_ok(devbuf_condition_signal(exported, 1));
        assert_ok(devbuf_condition_wait(heard, value, PATIENCE_NS));
    }
    devbuf_notify_cancel(env, forward_outcome, heard);
    devbuf_condition_release(exported);
    devbuf_condition_release(imported);
    devbuf_condition_release(heard);
}

static void an_allocation_does_not_wait_for_another_process(void **state)
{
    (void)state;
    devbuf_condition *exported = make_condition(env), *imported = import_of(exported);
    devbuf_device *small = open_device(env, "cpu?capacity=4MiB");
    devbuf_queue *queue = make_queue(small);
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_create(small, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, 3 * MIB, NULL, &block));
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = imported, .value = 1}));
    assert_ok(devbuf_queue_fill(queue, block, 0, 3 * MIB, "x", 1, NULL));
    devbuf_buffer_release(block);
    assert_fails(devbuf_pool_alloc(pool, 3 * MIB, NULL, &block), DEVBUF_ERR_NO_MEMORY, "");
    assert_ok(devbuf_condition_signal(exported, 1));
    assert_ok(devbuf_pool_alloc(pool, 3 * MIB, NULL, &block));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    devbuf_buffer_release(block);
    devbuf_queue_release(queue);
    devbuf_pool_release(pool);
    devbuf_device_release(small);
    devbuf_condition_release(exported);
    devbuf_condition_release(imported);
}

/* The import's thread needs a moment to hear of a signal, so each round is a new chance to be ahead of it. */
static void a_queue_that_is_released_after_the_signal_finishes_its_work(void **state)
{
    (void)state;
    devbuf_condition *exported = make_condition(env), *imported = import_of(exported), *done = make_condition(env);
    for (uint64_t value = 1; value <= 50; value++) {
        devbuf_queue *queue = make_queue(device);
        assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = imported, .value = value}));
        assert_ok(devbuf_queue_signal(queue, done, 1));
        assert_ok(devbuf_condition_set(exported, value));
        devbuf_queue_release(queue);
        assert_ok(devbuf_condition_wait(done, value, 0));
    }
    devbuf_condition_release(exported);
    devbuf_condition_release(imported);
    devbuf_condition_release(done);
}

static void echo(int socket)
{
    set_up(NULL);
    devbuf_condition *ping = receive_condition(socket, env), *pong = make_condition(env);
    send_condition(socket, pong);
    uint64_t value = 1;
    for (; devbuf_condition_wait(ping, value, PATIENCE_NS) == DEVBUF_OK; value++)
        assert_ok(devbuf_condition_set(pong, value));
    assert_int_equal(value, ROUND_TRIPS + 1);
}

/* A lost wake-up would cost a tenth of a second, so a few of them would use up the time. */
static void no_wake_up_is_lost(void **state)
{
    (void)state;
    const peer other = start_peer("echo");
    devbuf_condition *ping = make_condition(env);
    send_condition(other.socket, ping);
    devbuf_condition *pong = receive_condition(other.socket, env);
    const uint64_t deadline = dvb_deadline(2 * PATIENCE_NS);
    for (uint64_t value = 1; value <= ROUND_TRIPS; value++) {
        assert_ok(devbuf_condition_set(ping, value));
        assert_ok(devbuf_condition_wait(pong, value, dvb_time_left(deadline)));
    }
    devbuf_condition_release(ping);
    finish_peer(other);
    devbuf_condition_release(pong);
}

/* Its child keeps the socket, the descriptors and the mappings until the test closes the other end. */
static void fork_and_wait(int socket)
{
    set_up(NULL);
    devbuf_condition *condition = make_condition(env);
    send_condition(socket, condition);
    assert_ok(devbuf_condition_set(condition, 5));
    if (fork() != 0)
        tell(socket);
    _exit(read(socket, &(char){0}, 1) != 0);
}

static void every_wait_ends_when_the_exporter_dies_though_its_child_lives(void **state)
{
    (void)state;
    const peer other = start_peer("fork_and_wait");
    devbuf_condition *imported = receive_condition(other.socket, env), *heard = make_condition(env);
    devbuf_condition *for_queue = import_of(imported);
    devbuf_queue *queue = make_queue(device);
    await_word(other.socket);
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = for_queue, .value = 6}));
    assert_ok(devbuf_request_notify(env, (devbuf_request){.condition = imported, .value = 6}, forward_outcome, heard));
    assert_fails(devbuf_queue_finish(queue, 20 * DVB_MILLISECOND), DEVBUF_ERR_TIMEOUT, "");

    const int kept_open = dup(other.socket);
    kill_peer(other);
    assert_fails(devbuf_condition_wait(heard, 1, DVB_SECOND), DEVBUF_ERR_UNAVAILABLE, "");
    assert_fails(devbuf_queue_finish(queue, DVB_SECOND), DEVBUF_ERR_UNAVAILABLE, "exited or died");
    assert_ok(devbuf_condition_wait(imported, 5, 0));
    close(kept_open);
    devbuf_notify_cancel(env, forward_outcome, heard);
    devbuf_queue_release(queue);
    devbuf_condition_release(imported);
    devbuf_condition_release(for_queue);
    devbuf_condition_release(heard);
}

static void wait_forever(int socket)
{
    set_up(NULL);
    devbuf_condition *imported = receive_condition(socket, env);
    assert_fails(devbuf_condition_wait(imported, 1, DVB_MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    tell(socket);
    devbuf_condition_wait(imported, 1, PATIENCE_NS);
}

static void a_killed_waiter_holds_nobody_up(void **state)
{
    (void)state;
    const peer other = start_peer("wait_forever");
    devbuf_condition *exported = make_condition(env), *imported = import_of(exported);
    send_condition(other.socket, exported);
    await_word(other.socket);
    kill_peer(other);
    assert_ok(devbuf_condition_signal(exported, 1));
    assert_ok(devbuf_condition_wait(imported, 1, 0));
    devbuf_condition_release(exported);
    devbuf_condition_release(imported);
}

static void a_forked_child_cannot_touch_them(void **state)
{
    (void)state;
    devbuf_condition *exported = make_condition(env), *imported = import_of(exported);
    const pid_t child = fork_beside_threads();
    if (child == 0) {
        devbuf_shared shared = {.struct_size = sizeof shared};
        const bool is_refused = devbuf_condition_signal(exported, 1) == DEVBUF_ERR_DEVICE_LOST &&
                                devbuf_condition_wait(imported, 1, PATIENCE_NS) == DEVBUF_ERR_DEVICE_LOST &&
                                devbuf_condition_test(exported, 1, &(bool){false}) == DEVBUF_ERR_DEVICE_LOST &&
                                devbuf_condition_export(exported, &shared) == DEVBUF_ERR_DEVICE_LOST;
        devbuf_condition_fail(exported, DEVBUF_ERR_IO);
        devbuf_condition_release(exported);
        devbuf_condition_release(imported);
        _exit(!is_refused);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_fails(devbuf_condition_wait(imported, 1, 0), DEVBUF_ERR_TIMEOUT, "is at 0");
    assert_ok(devbuf_condition_signal(exported, 1));
    assert_ok(devbuf_condition_wait(imported, 1, 0));
    devbuf_condition_release(exported);
    devbuf_condition_release(imported);
}

int main(int argc, char **argv)
{
    play_role_if_peer(argc, argv,
                      (const role[]){{.name = "echo", .play = echo},
                                     {.name = "fork_and_wait", .play = fork_and_wait},
                                     {.name = "wait_forever", .play = wait_forever},
                                     {0}});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_exporter_signals),
        cmocka_unit_test(a_failure_or_a_release_ends_only_unmet_waits),
        cmocka_unit_test(notifications_come_at_each_value),
        cmocka_unit_test(an_allocation_does_not_wait_for_another_process),
        cmocka_unit_test(a_queue_that_is_released_after_the_signal_finishes_its_work),
        cmocka_unit_test(no_wake_up_is_lost),
        cmocka_unit_test(every_wait_ends_when_the_exporter_dies_though_its_child_lives),
        cmocka_unit_test(a_killed_waiter_holds_nobody_up),
        cmocka_unit_test(a_forked_child_cannot_touch_them),
    };
    return !has_robust_futexes() ? EXIT_SKIPPED : cmocka_run_group_tests(tests, set_up, tear_down);
}
