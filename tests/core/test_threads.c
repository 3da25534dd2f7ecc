/* Who may be inside a backend at once, what the core's own threads do, and a device that is lost under them. */
#include "harness/jobs.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

static devbuf_status write_a_byte(void *buffer)
{
    return devbuf_buffer_write(buffer, 0, "w", 1);
}

static devbuf_status allocate_and_release(void *device)
{
    devbuf_buffer *buffer = NULL;
    TRY(devbuf_buffer_alloc(device, 4096, NULL, &buffer));
    devbuf_buffer_release(buffer);
    return DEVBUF_OK;
}

static job *a_write_held_inside(mock *m, devbuf_buffer *buffer)
{
    uint64_t before = mock_calls(m, MOCK_UPLOAD);
    mock_hold(m, MOCK_UPLOAD);
    job *writer = start_job(write_a_byte, buffer);
    assert_eventually(mock_calls(m, MOCK_UPLOAD) > before);
    return writer;
}

TEST(a_backend_that_is_not_thread_safe_gets_one_call_at_a_time_over_all_its_devices)
{
    mock *m = a_mock();
    m->table.flags = 0;
    devbuf_device *other = a_device_of(m, ":1");
    job *writer = a_write_held_inside(m, a_blank_buffer(a_device_of(m, ":0"), 8));
    job *allocator = start_job(allocate_and_release, other);
    await_sleep(allocator);
    assert_int_equal(mock_calls(m, MOCK_MALLOC), 1);
    assert_buffer_has_seed(a_buffer(a_device("mock-serial"), 8, 1), 1);
    mock_resume(m, MOCK_UPLOAD);
    assert_ok(join_job(writer));
    assert_ok(join_job(allocator));
}

TEST(a_slow_call_of_a_thread_safe_backend_holds_up_nobody)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_buffer(device, 8, 1);
    job *first = a_write_held_inside(m, a_view(buffer, 0, 1)), *second = a_write_held_inside(m, a_view(buffer, 1, 1));
    assert_ok(allocate_and_release(device));
    assert_buffer_equals(buffer, 2, some_bytes(8, 1) + 2, 6);
    assert_finishes(a_queue(device));
    mock_resume(m, MOCK_UPLOAD);
    assert_ok(join_job(first));
    assert_ok(join_job(second));
}

TEST(without_shared_objects_one_stream_at_a_time_has_work_on_an_object)
{
    mock *m = a_mock();
    m->table.flags = DEVBUF_BACKEND_THREAD_SAFE;
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, 2), *other = a_blank_buffer(device, 2);
    devbuf_queue *queues[] = {a_queue(device), a_queue(device), a_queue(device)};
    mock_hold(m, MOCK_WORK);
    assert_ok(devbuf_queue_fill(queues[0], buffer, 0, 1, "s", 1, NULL));
    assert_ok(devbuf_queue_fill(queues[1], a_view(buffer, 1, 1), 0, 1, "s", 1, NULL));
    assert_ok(devbuf_queue_fill(queues[2], other, 0, 2, "o", 1, NULL));
    assert_eventually(mock_calls(m, MOCK_SUBMIT) == 2);
    assert_fails(devbuf_queue_finish(queues[1], 2 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    mock_resume(m, MOCK_WORK);
    assert_finishes(queues[1]);
    assert_finishes(queues[0]);
    assert_buffer_is_all(buffer, 's');
}

TEST(without_shared_objects_crossed_copies_do_not_deadlock)
{
    for (int has_streams = 0; has_streams < 2; has_streams++) {
        mock *m = a_mock();
        m->table.flags = DEVBUF_BACKEND_THREAD_SAFE;
        m->lacks = has_streams ? 0 : DEVBUF_CAN_STREAM;
        devbuf_device *device = a_device_of(m, "");
        devbuf_buffer *pair[] = {a_buffer(device, 16, 0), a_buffer(device, 16, 1)};
        devbuf_queue *queues[] = {a_queue(device), a_queue(device)};
        for (size_t round = 0; round < 200; round++)
            assert_ok(devbuf_queue_copy(queues[round % 2], pair[round % 2], 8, pair[!(round % 2)], 0, 8, NULL));
        for (size_t i = 0; i < 2; i++) {
            assert_finishes(queues[i]);
            assert_buffer_equals(pair[i], 8, some_bytes(8, !i), 8);
        }
    }
}

TEST(without_shared_objects_two_workers_are_never_in_one_object)
{
    mock *m = a_mock();
    m->table.flags = DEVBUF_BACKEND_THREAD_SAFE;
    m->table.streams = NULL;
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, 2);
    devbuf_queue *queues[] = {a_queue(device), a_queue(device)};
    mock_hold(m, MOCK_UPLOAD);
    for (size_t i = 0; i < 2; i++)
        assert_ok(devbuf_queue_write(queues[i], buffer, i, "w", 1, NULL));
    assert_eventually(mock_calls(m, MOCK_UPLOAD) > 0);
    assert_fails(devbuf_queue_finish(queues[1], 10 * MILLISECOND), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(mock_calls(m, MOCK_UPLOAD), 1);
    mock_resume(m, MOCK_UPLOAD);
    assert_finishes(queues[0]);
    assert_finishes(queues[1]);
    assert_buffer_is_all(buffer, 'w');
}

/* Leaves a buffer's free to be put off until the returned condition is signalled. */
static devbuf_condition *release_under_held_work(devbuf_queue *queue, uint64_t size)
{
    devbuf_buffer *buffer = a_blank_buffer(devbuf_queue_device(queue), size);
    devbuf_condition *go = stall(queue);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, size, "x", 1, NULL));
    release_now(buffer);
    return go;
}

TEST(a_put_off_free_that_blocks_holds_up_no_queue)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *other = a_blank_buffer(device, 64);
    mock_hold(m, MOCK_FREE);
    unstall(release_under_held_work(queue, 64));
    assert_eventually(mock_calls(m, MOCK_FREE) == 1);
    devbuf_condition *go = stall(queue);
    assert_ok(devbuf_queue_fill(queue, other, 0, 64, "o", 1, NULL));
    unstall(go);
    assert_finishes(queue);
    assert_buffer_is_all(other, 'o');
}

TEST(an_allocation_collects_finished_frees_before_it_gives_up)
{
    mock *m = a_mock();
    m->capacity = 4096;
    devbuf_device *device = a_device_of(m, "");
    devbuf_queue *queue = a_queue(device);
    for (int round = 0; round < 200; round++) {
        devbuf_condition *go = release_under_held_work(queue, 4096);
        assert_fails(allocate_and_release(device), DEVBUF_ERR_NO_MEMORY, "");
        unstall(go);
        assert_finishes(queue);
    }
}

static devbuf_status do_nothing(void *unused)
{
    (void)unused;
    return DEVBUF_OK;
}

/* Starts each kind of thread that the core has: a queue's, the helpers, and the one for put-off frees. */
static devbuf_queue *a_queue_that_has_worked(devbuf_device *device)
{
    devbuf_queue *queue = a_queue(device);
    devbuf_condition *go = release_under_held_work(queue, 8 * MIB);
    unstall(go);
    assert_finishes(queue);
    release_now(go);
    devbuf_buffer *buffer = a_buffer(device, 8 * MIB, 1);
    release_now(buffer);
    assert_eventually(counters_of(device).live_bytes == 0);
    return queue;
}

/* The threads of earlier tests have been joined, but the kernel may still list them. */
static uint64_t threads_at_rest(void)
{
    run_jobs(do_nothing, NULL, 0, 1); /* a sanitizer starts its own thread with the first */
    pause_ns(20 * MILLISECOND);
    return process_figure("Threads");
}

TEST(threads_start_on_first_need_and_end_with_their_owners)
{
    uint64_t before = threads_at_rest();
    devbuf_env *env = keep(KEPT_ENV, make_env());
    devbuf_device *device = keep(KEPT_DEVICE, open_device(env, "cpu"));
    devbuf_queue *unused = a_queue(device);
    release_now(a_buffer(device, 4096, 1));
    assert_true(process_figure("Threads") <= before);

    devbuf_queue *queue = a_queue_that_has_worked(device);
    assert_true(process_figure("Threads") > before);
    release_now(queue);
    release_now(unused);
    release_now(device);
    release_now(env);
    assert_eventually(process_figure("Threads") <= before);
}

TEST(an_environment_with_no_helpers_copies_on_the_callers_thread)
{
    uint64_t before = threads_at_rest();
    devbuf_env *env = NULL;
    devbuf_env_options options = {sizeof options, .max_helper_threads = DEVBUF_NO_HELPER_THREADS};
    assert_ok(devbuf_env_create(&options, &env));
    assert_ok(devbuf_env_load_plugins(keep(KEPT_ENV, env), NULL));
    devbuf_buffer *src = a_buffer(keep(KEPT_DEVICE, open_device(env, "cpu:0?strict=on")), 8 * MIB, 1);
    devbuf_buffer *dst = a_blank_buffer(keep(KEPT_DEVICE, open_device(env, "cpu:1?strict=on")), 8 * MIB);
    assert_ok(devbuf_buffer_copy(dst, 0, src, 0, 8 * MIB));
    assert_buffer_has_seed(dst, 1);
    assert_true(process_figure("Threads") <= before);
}

TEST(no_thread_of_the_core_takes_a_signal)
{
    a_queue_that_has_worked(the.device);
    sigset_t wanted, before;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    /* If any other thread had it unblocked, the signal would go there and end the process. */
    pthread_sigmask(SIG_BLOCK, &wanted, &before);
    sigqueue(getpid(), SIGUSR1, (union sigval){0});
    int taken = sigtimedwait(&wanted, NULL, &(struct timespec){.tv_sec = 30});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    assert_int_equal(taken, SIGUSR1);
    assert_false(sigismember(&before, SIGUSR1));
}

/* Counts the times that other threads ran and went back to sleep, and the CPU time that they took. */
static bool others_sleep_through(uint64_t duration)
{
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    pause_ns(duration);
    getrusage(RUSAGE_SELF, &after);
    struct timeval user, system;
    timersub(&after.ru_utime, &before.ru_utime, &user);
    timersub(&after.ru_stime, &before.ru_stime, &system);
    timeradd(&user, &system, &user);
    /* One switch is this thread's, and a sanitizer's thread may add two. */
    return after.ru_nvcsw - before.ru_nvcsw <= 3 && user.tv_sec == 0 && user.tv_usec < 2000;
}

TEST(idle_and_waiting_queues_use_no_cpu)
{
    const char *specs[] = {"cpu", "mock"};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        devbuf_device *device = a_device(specs[i]);
        a_queue_that_has_worked(device);
        release_under_held_work(a_queue(device), 64);
    }
    assert_eventually(others_sleep_through(150 * MILLISECOND));
}

TEST(a_lost_device_wakes_every_waiter_and_stays_lost)
{
    for (int has_streams = 0; has_streams < 2; has_streams++) {
        mock *m = a_mock();
        m->lacks = has_streams ? 0 : DEVBUF_CAN_STREAM;
        m->host_pointer = true;
        devbuf_device *device = a_device_of(m, "?put_threshold=8");
        devbuf_queue *failing = a_queue(device), *stalled = a_queue(device), *follower = a_queue(the.device);
        devbuf_buffer *buffer = a_blank_buffer(device, 4096), *refused = NULL;
        devbuf_condition *go = stall(failing), *signalled = a_condition();
        static devbuf_request requests[4];
        assert_ok(devbuf_queue_write(failing, buffer, 0, some_bytes(4096, 1), 4096, &requests[0]));
        assert_ok(devbuf_queue_signal(failing, signalled, 1));
        assert_ok(devbuf_queue_after(follower, requests[0]));
        stall(stalled);
        requests[1] = (devbuf_request){signalled, 1};
        requests[2] = mark_of(follower);
        requests[3] = mark_of(stalled);
        job *waiters[COUNT_OF(requests)];
        for (size_t i = 0; i < COUNT_OF(requests); i++)
            await_sleep(waiters[i] = start_job(wait_for_request, &requests[i]));

        mock_fail(m, has_streams ? MOCK_WORK : MOCK_UPLOAD, 1, DEVBUF_ERR_DEVICE_LOST);
        unstall(go);
        for (size_t i = 0; i < COUNT_OF(requests); i++)
            assert_fails(join_job(waiters[i]), DEVBUF_ERR_DEVICE_LOST, MOCK_FAILURE_TEXT);
        assert_fails(write_a_byte(buffer), DEVBUF_ERR_DEVICE_LOST, MOCK_FAILURE_TEXT);
        assert_fails(devbuf_buffer_alloc(device, 8, NULL, &refused), DEVBUF_ERR_DEVICE_LOST, MOCK_FAILURE_TEXT);
        assert_buffer_has_seed(a_buffer(a_device_of(m, ""), 64, 2), 2);
    }
}

static devbuf_status work_anew_in_the_child(void *unused)
{
    (void)unused;
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    devbuf_buffer *buffer = NULL;
    char byte = 0;
    TRY(devbuf_env_create(NULL, &env));
    TRY(devbuf_env_load_plugins(env, NULL));
    TRY(devbuf_device_open(env, "cpu", &device));
    TRY(devbuf_buffer_alloc(device, 8, NULL, &buffer));
    TRY(write_a_byte(buffer));
    TRY(devbuf_buffer_read(&byte, buffer, 0, 1));
    REQUIRE(byte == 'w');
    return DEVBUF_OK;
}

TEST(a_forked_child_can_start_anew)
{
    a_queue_that_has_worked(the.device);
    run_in_child(work_anew_in_the_child, NULL);
}

static devbuf_status release_in_the_child(void *buffer)
{
    devbuf_device *device = devbuf_buffer_device(buffer);
    mock *m = devbuf_backend_user(device);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    REQUIRE(mock_calls(m, MOCK_FREE) + mock_calls(m, MOCK_CLOSE) == 0);
    return DEVBUF_OK;
}

TEST(a_forked_childs_releases_reach_no_backend)
{
    run_in_child(release_in_the_child, a_blank_buffer(a_device_of(a_mock(), ""), 64));
}
