/* What a communicator leaves behind when it is released, and when the process forks. */
#include "helpers.h"

#include <sys/wait.h>
#include <unistd.h>

static devbuf_env *env;
static devbuf_device *device;
static devbuf_comm *comms[2];
static devbuf_condition *never, *released;
static devbuf_send_options after_never;

static int set_up(void **state)
{
    (void)state;
    env = make_env();
    device = open_device(env, "cpu");
    never = make_condition(env);
    released = make_condition(env);
    after_never = (devbuf_send_options){.struct_size = sizeof after_never, .after = {.condition = never, .value = 1}};
    assert_ok(devbuf_comm_create_local(env, 2, NULL, comms));
    return 0;
}

static void leave(int rank)
{
    devbuf_comm_release(comms[rank]);
    comms[rank] = NULL;
}

static int tear_down(void **state)
{
    (void)state;
    leave(0);
    leave(1);
    devbuf_condition_release(never);
    devbuf_condition_release(released);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}

static void count_release(void *user)
{
    devbuf_condition_signal(user, 1);
}

/* Starts a send from rank 0 that stays deferred. `released` rises by one when its buffer is released. */
static void defer_for_ever(uint32_t mode)
{
    static unsigned char bytes[DEVBUF_SEND_BUFFERED + 1][SMALL]; /* registered ranges may not overlap */
    devbuf_buffer *src = NULL;
    after_never.mode = mode;
    assert_ok(devbuf_buffer_register_host(device, bytes[mode], SMALL, 0, count_release, released, &src));
    assert_ok(devbuf_comm_start_send(comms[0], 1, 0, src, 0, SMALL, &after_never, NULL));
    devbuf_buffer_release(src);
}

static void deferred_send_frees_its_buffer_and_room_when_its_destination_leaves(void **state)
{
    (void)state;
    defer_for_ever(DEVBUF_SEND_STANDARD);
    defer_for_ever(DEVBUF_SEND_BUFFERED);
    assert_int_equal(devbuf_condition_value(released), 0);
    leave(1);
    assert_ok(devbuf_condition_wait(released, 2, PATIENCE_NS));
    defer_for_ever(DEVBUF_SEND_BUFFERED);
    assert_ok(devbuf_condition_wait(released, 3, PATIENCE_NS));
    assert_int_equal(buffered_bytes(comms[0]), 0);
}

/* A joined thread can stay in /proc for a moment. */
static void await_no_helper_threads(void)
{
    for (int i = 0; i < 30000 && observe_helpers().count; i++)
        usleep(1000);
    assert_int_equal(observe_helpers().count, 0);
}

static void released_communicator_leaves_no_thread_buffer_or_notification(void **state)
{
    (void)state;
    for (uint64_t round = 1; round <= 50; round++) {
        defer_for_ever((uint32_t)(round % 3));
        leave((int)(round % 2));
        leave((int)(1 - round % 2));
        assert_int_equal(devbuf_condition_value(released), round);
        assert_ok(devbuf_comm_create_local(env, 2, NULL, comms));
    }
    await_no_helper_threads();
    /* A notification that was left behind would now run on a freed send, which the sanitizers report. */
    assert_ok(devbuf_condition_signal(never, 1));
}

static void leave_from_callback(void *user, devbuf_status outcome)
{
    (void)outcome;
    leave(0);
    devbuf_condition_signal(user, 1);
}

static void notification_callback_may_release_a_rank_with_deferred_sends(void **state)
{
    (void)state;
    devbuf_message *send = start_send(comms[0], device, 1, 0, SMALL, 1, &after_never);
    assert_ok(devbuf_request_notify(env, (devbuf_request){0}, leave_from_callback, released));
    assert_ok(devbuf_condition_wait(released, 1, PATIENCE_NS));
    assert_fails(finish(send), DEVBUF_ERR_CANCELLED, "the rank left before");
}

static bool is_refused(devbuf_status status)
{
    return status == DEVBUF_ERR_DEVICE_LOST && strstr(devbuf_last_error(), "forked");
}

/* Runs in the child, where cmocka's checks cannot be used. */
static bool child_behaves(devbuf_message *receive)
{
    devbuf_comm_info info = {.struct_size = sizeof info};
    bool good = is_refused(devbuf_comm_send(comms[0], 1, 0, NULL, 0, 0, NULL)) &&
                is_refused(devbuf_comm_receive(comms[1], NULL, 0, 0, 0, 0, NULL)) &&
                is_refused(devbuf_comm_barrier(comms[0])) &&
                is_refused(devbuf_comm_probe(comms[1], 0, 2, DEVBUF_FOREVER, NULL)) &&
                is_refused(devbuf_comm_get_info(comms[0], &info)) &&
                is_refused(devbuf_message_wait(receive, DEVBUF_FOREVER, NULL)) &&
                is_refused(devbuf_message_cancel(receive));
    devbuf_message_release(receive);
    leave(0);
    leave(1);

    good = good && devbuf_comm_create_local(env, 1, NULL, comms) == DEVBUF_OK &&
           devbuf_comm_start_send(comms[0], 0, 0, NULL, 0, 0, NULL, NULL) == DEVBUF_OK &&
           devbuf_comm_receive(comms[0], NULL, 0, 0, 0, 0, NULL) == DEVBUF_OK;
    leave(0);
    return good;
}

static void forked_child_is_refused_the_parents_communicator_and_can_make_its_own(void **state)
{
    (void)state;
    devbuf_message *send = start_send(comms[0], device, 1, 0, SMALL, 1, &after_never);
    devbuf_message *receive = start_receive(comms[1], NULL, 0, 1);
    pid_t child = fork_beside_threads();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(60);
        _exit(!child_behaves(receive));
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);

    assert_ok(devbuf_condition_signal(never, 1));
    expect_message(comms[1], device, 0, 0, SMALL, 1);
    assert_ok(devbuf_comm_send(comms[0], 1, 1, NULL, 0, 0, NULL));
    assert_ok(finish(send));
    assert_ok(finish(receive));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(deferred_send_frees_its_buffer_and_room_when_its_destination_leaves),
        TEST(released_communicator_leaves_no_thread_buffer_or_notification),
        TEST(notification_callback_may_release_a_rank_with_deferred_sends),
        TEST(forked_child_is_refused_the_parents_communicator_and_can_make_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
