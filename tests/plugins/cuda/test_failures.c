/* Errors of the driver: passing ones, and those that end the context. */
#include "rig.h"

#include <pthread.h>

enum { SIZE = 4096 };

typedef struct job {
    devbuf_device *device, *peer;
    devbuf_queue *queue, *follower;
    devbuf_pool *pool;
    devbuf_buffer *buffer, *remote, *pinned, *registered, *block;
    unsigned char sent[SIZE], got[SIZE];
} job;

#define STEP(call)                                                                                                     \
    do {                                                                                                               \
        devbuf_status stepped = (call);                                                                                \
        if (stepped != DEVBUF_OK)                                                                                      \
            return stepped;                                                                                            \
    } while (0)

/* Takes `sent` to `got` by way of every kind of memory and operation. */
static devbuf_status run_job(devbuf_env *env, job *j)
{
    devbuf_request uploaded;
    STEP(devbuf_device_open(env, "cuda:0", &j->device));
    STEP(devbuf_device_open(env, "cuda:1", &j->peer));
    STEP(devbuf_queue_create(j->device, NULL, &j->queue));
    STEP(devbuf_queue_create(j->peer, NULL, &j->follower));
    STEP(devbuf_pool_create(j->device, NULL, &j->pool));
    STEP(devbuf_pool_alloc(j->pool, 3 * MIB, j->queue, &j->block));
    STEP(devbuf_buffer_alloc(j->device, SIZE, NULL, &j->buffer));
    STEP(devbuf_buffer_alloc(j->peer, SIZE, NULL, &j->remote));
    STEP(devbuf_buffer_alloc_host(j->device, SIZE, DEVBUF_HOST_MAPPED, &j->pinned));
    STEP(devbuf_buffer_register_host(j->device, j->sent + 100, 100, 0, NULL, NULL, &j->registered));

    STEP(devbuf_buffer_fill(j->buffer, 0, SIZE, "abcdefgh", 8));
    STEP(devbuf_buffer_write(j->buffer, 0, j->sent, SIZE));
    STEP(
        devbuf_queue_copy_rows(j->queue, j->block, 0, j->buffer, 0, &(devbuf_rows){SIZE / 2, 2, SIZE, SIZE / 2}, NULL));
    devbuf_copy halves[] = {{j->pinned, 0, j->block, 0, SIZE / 2}, {j->pinned, SIZE / 2, j->block, SIZE, SIZE / 2}};
    STEP(devbuf_queue_copy_batch(j->queue, halves, 2, NULL));
    STEP(devbuf_queue_copy(j->queue, j->block, 2 * MIB - 7, j->pinned, 0, SIZE, &uploaded));
    STEP(devbuf_queue_after(j->follower, uploaded));
    STEP(devbuf_queue_copy(j->follower, j->remote, 0, j->block, 2 * MIB - 7, SIZE, NULL));
    STEP(devbuf_queue_read(j->follower, j->got, j->remote, 0, SIZE, NULL));
    return devbuf_queue_finish(j->follower, PATIENCE_NS);
}

static void release_job(const job *j)
{
    devbuf_queue_release(j->queue);
    devbuf_queue_release(j->follower);
    devbuf_buffer *const buffers[] = {j->buffer, j->remote, j->pinned, j->registered, j->block};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        devbuf_buffer_release(buffers[i]);
    devbuf_pool_release(j->pool);
    devbuf_device_release(j->device);
    devbuf_device_release(j->peer);
}

/* Fails each driver call of the job in turn, until the job ends before the failure comes. */
static void fail_each_call(CUresult result, const char *name)
{
    need_simulator();
    unsigned failures = 0;
    for (unsigned nth = 1;; nth++) {
        devbuf_env *env = make_env();
        uint32_t count = 0;
        job j = {0};
        random_fill(j.sent, SIZE, nth);
        assert_ok(devbuf_device_count(env, "cuda", &count));
        fake_cuda_fail(NULL, nth, result);
        devbuf_status status = run_job(env, &j);
        if (status == DEVBUF_OK)
            assert_memory_equal(j.got, j.sent, SIZE);
        else if (!strstr(devbuf_last_error(), name))
            fail_msg("call %u: the error does not name the driver's: %s", nth, devbuf_last_error());
        bool never_came = fake_cuda_fail(NULL, 0, CUDA_SUCCESS);
        release_job(&j);
        devbuf_env_release(env);
        if (fake_cuda_count().objects)
            fail_msg("call %u: %d objects leak", nth, (int)fake_cuda_count().objects);
        failures += status != DEVBUF_OK;
        if (never_came) {
            assert_int_equal(status, DEVBUF_OK);
            break;
        }
    }
    assert_true(failures > 30);
}

static void any_call_may_fail_with_no_leak_and_no_wrong_byte(void **state)
{
    (void)state;
    fail_each_call(CUDA_ERROR_OPERATING_SYSTEM, "CUDA_ERROR_OPERATING_SYSTEM");
}

static void the_context_may_be_lost_at_any_call(void **state)
{
    (void)state;
    fail_each_call(CUDA_ERROR_LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED");
}

static void a_passing_error_leaves_the_device_usable(void **state)
{
    (void)state;
    need_simulator();
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    fake_cuda_fail("cuMemcpyHtoDAsync", 1, (CUresult)997);
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DRIVER, "CUDA error 997");
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void every_sticky_result_loses_the_device(void **state)
{
    (void)state;
    static const int sticky[] = {4, 214, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
    need_simulator();
    for (size_t i = 0; i < sizeof sticky / sizeof *sticky; i++) {
        devbuf_device *device = open_cuda("cuda:0");
        devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
        fake_cuda_fail("cuMemcpyHtoDAsync", 1, (CUresult)sticky[i]);
        assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "lost");
        assert_fails(devbuf_buffer_fill(buffer, 0, 1, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
        devbuf_buffer_release(buffer);
        devbuf_device_release(device);
    }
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
    need_simulator();
    devbuf_device *device = open_cuda("cuda:0"), *other = open_cuda("cuda:1");
    devbuf_queue *queue = make_queue(device);
    devbuf_condition *finished = make_condition(devbuf_device_env(device));
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *spared = make_buffer(other, SIZE, 2);
    devbuf_request requests[] = {{0}, {finished, 1}};
    fake_cuda_hold(stream_of(queue));
    fake_cuda_fault(stream_of(queue));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "x", 1, &requests[0]));
    assert_ok(devbuf_queue_signal(queue, finished, 1));

    pthread_t waiters[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&waiters[i], NULL, wait_for, &requests[i % 2]), 0);
    fake_cuda_resume();
    for (int i = 0; i < 4; i++) {
        void *woken = NULL;
        assert_int_equal(pthread_join(waiters[i], &woken), 0);
        assert_non_null(woken);
    }
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
    assert_buffer_has_seed(spared, 2);
    devbuf_queue_release(queue);
    devbuf_condition_release(finished);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(spared);
    devbuf_device_release(device);
    devbuf_device_release(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(any_call_may_fail_with_no_leak_and_no_wrong_byte),
        cuda_test(the_context_may_be_lost_at_any_call),
        cuda_test(a_passing_error_leaves_the_device_usable),
        cuda_test(every_sticky_result_loses_the_device),
        cuda_test(a_kernels_fault_wakes_every_waiter_and_spares_the_other_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
