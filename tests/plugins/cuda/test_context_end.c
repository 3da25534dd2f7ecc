/* Tests in which a primary context ends. On a real driver each needs a process of its own, in which nothing else holds
 * the context, so the argument names the one to run. */
#include "fixture.h"

#include <pthread.h>

enum { SIZE = 4096 };

static void a_buffer_keeps_the_primary_context_alive(void **state)
{
    (void)state;
    unsigned flags = 0;
    int active = 0;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, 4096, 3);
    void *context = NULL;
    assert_ok(devbuf_device_native(device, &context, NULL));
    devbuf_device_release(device);

    assert_ptr_equal(enter_runtime(0), context);
    leave_runtime(0);
    assert_buffer_has_seed(buffer, 3);
    devbuf_buffer_release(buffer);
    assert_cu(cuDevicePrimaryCtxGetState(0, &flags, &active));
    assert_false(active);
}

static void *wait_for(void *request)
{
    bool lost = devbuf_request_wait(*(devbuf_request *)request, PATIENCE_NS) == DEVBUF_ERR_DEVICE_LOST &&
                strstr(devbuf_last_error(), "CUDA_ERROR_ILLEGAL_ADDRESS");
    return lost ? request : NULL;
}

static void a_kernels_fault_wakes_every_waiter_and_spares_the_other_gpu(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0"), *other = gpu_count() > 1 ? open_cuda("cuda:1") : NULL;
    devbuf_queue *queue = make_queue(device);
    devbuf_condition *finished = make_condition(devbuf_device_env(device));
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *spared = other ? make_buffer(other, SIZE, 2) : NULL;
    devbuf_request requests[] = {{0}, {.condition = finished, .value = 1}};
    hold_stream(stream_of(queue));
    fault_stream(stream_of(queue));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "x", 1, &requests[0]));
    assert_ok(devbuf_queue_signal(queue, finished, 1));

    pthread_t waiters[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&waiters[i], NULL, wait_for, &requests[i % 2]), 0);
    resume_streams();
    for (int i = 0; i < 4; i++) {
        void *woken = NULL;
        assert_int_equal(pthread_join(waiters[i], &woken), 0);
        assert_non_null(woken);
    }
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
    if (spared)
        assert_buffer_has_seed(spared, 2);
    devbuf_queue_release(queue);
    devbuf_condition_release(finished);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(spared);
    devbuf_device_release(device);
    devbuf_device_release(other);
}

/* Each fill is a dozen commands. The fault keeps them from running, which would take the simulator long. */
static void large_fills_behind_a_kernel_do_not_fill_the_stream(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, 256 * MIB, NULL, &buffer));
    hold_stream(stream_of(queue));
    fault_stream(stream_of(queue));
    for (int i = 0; i < 200; i++)
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 256 * MIB, "abcdefgh", 8, NULL));
    resume_streams();
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DEVICE_LOST, "");
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cuda_test(a_buffer_keeps_the_primary_context_alive),
        cuda_test(a_kernels_fault_wakes_every_waiter_and_spares_the_other_gpu),
        cuda_test(large_fills_behind_a_kernel_do_not_fill_the_stream),
    };
    for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; i++) {
        const struct CMUnitTest chosen[] = {tests[i]};
        if (strncmp(tests[i].name, argv[1], strlen(argv[1])) == 0)
            return cmocka_run_group_tests(chosen, NULL, NULL);
    }
    print_error("Give the start of one test's name.\n");
    return 2;
}
