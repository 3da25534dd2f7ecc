/* What devbuf does while a kernel is launched but has not run. The tests stall a command queue with a user event,
 * which works only on PoCL's "pthread" device among the tested drivers. */
#include "runtime.h"
#include "support/units.h"

#include <stdatomic.h>

enum { SIZE = 4096 };

/* Long enough for work that nothing holds back to finish, on most runs. */
#define A_MOMENT_NS (20 * DVB_MILLISECOND)

/* PoCL takes its locks in the opposite order when it fails a command. That cannot deadlock here, because no thread
 * is enqueueing at that moment. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "deadlock:libpocl.so";
}

typedef struct stall {
    cl_event user_event, barrier;
} stall;

static stall stall_queue(const runtime *rt, cl_command_queue queue)
{
    cl_int code;
    stall held = {.user_event = clCreateUserEvent(rt->context, &code)};
    assert_cl(code);
    assert_cl(clEnqueueBarrierWithWaitList(queue, 1, &held.user_event, &held.barrier));
    return held;
}

static void end_stall(stall held, cl_int status)
{
    assert_cl(clSetUserEventStatus(held.user_event, status));
    assert_cl(clReleaseEvent(held.user_event));
    assert_cl(clReleaseEvent(held.barrier));
}

static devbuf_request mark_of(devbuf_queue *queue)
{
    devbuf_request mark;
    assert_ok(devbuf_queue_mark(queue, &mark));
    return mark;
}

static void a_small_read_waits_for_a_kernel_on_the_stream_that_we_handed_out(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *queue = make_queue(rt->device);
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 1), *other = make_buffer(rt->device, SIZE, 2);
    void *native = NULL;
    assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &native));
    stall held = stall_queue(rt, native);
    launch_scale(rt, native, buffer, buffer);

    unsigned char got[8], *expected = scaled_bytes(sizeof got, 1, 1);
    devbuf_request mark = mark_of(queue), read;
    assert_ok(devbuf_queue_read(queue, got, buffer, 0, sizeof got, &read));
    assert_fails(devbuf_request_wait(mark, A_MOMENT_NS), DEVBUF_ERR_TIMEOUT, "");
    assert_buffer_has_seed(other, 2); /* blocking calls go on */

    end_stall(held, CL_COMPLETE);
    assert_ok(devbuf_request_wait(read, PATIENCE_NS));
    assert_memory_equal(got, expected, sizeof got);
    free(expected);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(other);
    devbuf_queue_release(queue);
}

/* Makes a queue of `device` wait for a stalled one. If the wait became an OpenCL event, later work goes to the driver
 * at once, so devbuf_queue_native returns. If the wait stays on the host, that call times out. */
static void check_follower(const runtime *rt, devbuf_device *device, bool by_event)
{
    devbuf_queue *leader = adopt_queue(rt->device, rt->queue), *follower = make_queue(device);
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 1), *own = make_buffer(device, SIZE, 2);
    stall held = stall_queue(rt, rt->queue);
    launch_scale(rt, rt->queue, buffer, buffer);

    void *native = NULL;
    devbuf_request filled, copied;
    assert_ok(devbuf_queue_after(follower, mark_of(leader)));
    assert_ok(devbuf_queue_fill(follower, own, 0, SIZE, "x", 1, &filled));
    if (by_event)
        assert_ok(devbuf_queue_native(follower, PATIENCE_NS, &native));
    else
        assert_fails(devbuf_queue_native(follower, A_MOMENT_NS, &native), DEVBUF_ERR_TIMEOUT, "");
    assert_ok(devbuf_queue_copy(follower, own, 0, buffer, 0, SIZE, &copied));
    assert_fails(devbuf_request_wait(filled, A_MOMENT_NS), DEVBUF_ERR_TIMEOUT, "");

    end_stall(held, CL_COMPLETE);
    assert_ok(devbuf_request_wait(copied, PATIENCE_NS));
    assert_buffer_is_scaled(own, 1, 1);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(own);
    devbuf_queue_release(leader);
    devbuf_queue_release(follower);
}

static void a_queue_of_the_same_context_follows_by_an_event(void **state)
{
    const runtime *rt = *state;
    devbuf_device *twin = NULL;
    assert_ok(devbuf_device_adopt(rt->env, device_under_test(), rt->context, rt->id, &twin));
    check_follower(rt, rt->device, true);
    check_follower(rt, twin, true);
    devbuf_device_release(twin);
}

static void a_queue_of_another_context_follows_on_the_host(void **state)
{
    const runtime *rt = *state;
    devbuf_device *other = open_device(rt->env, device_under_test());
    check_follower(rt, other, false);
    devbuf_device_release(other);
}

static void a_block_that_a_kernel_uses_is_not_given_to_anyone_else(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *queue = adopt_queue(rt->device, rt->queue);
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL, *next = NULL, *src = make_buffer(rt->device, SIZE, 1);
    devbuf_buffer *dst = make_buffer(rt->device, SIZE, 2);
    assert_ok(devbuf_pool_create(rt->device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, SIZE, NULL, &block));
    assert_ok(devbuf_buffer_copy(block, 0, src, 0, SIZE));

    stall held = stall_queue(rt, rt->queue);
    assert_ok(devbuf_queue_uses(queue, block));
    launch_scale(rt, rt->queue, dst, block);
    devbuf_buffer_release(block);
    assert_ok(devbuf_pool_alloc(pool, SIZE, NULL, &next));
    assert_ok(devbuf_buffer_fill(next, 0, SIZE, "x", 1));
    end_stall(held, CL_COMPLETE);

    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_is_scaled(dst, 1, 1);
    devbuf_buffer_release(next);
    devbuf_buffer_release(src);
    devbuf_buffer_release(dst);
    devbuf_pool_release(pool);
    devbuf_queue_release(queue);
}

static void signal_condition(void *condition)
{
    devbuf_condition_signal(condition, 1);
}

static void the_runtime_gets_its_memory_back_only_after_its_kernel(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *queue = adopt_queue(rt->device, rt->queue);
    devbuf_condition *released = make_condition(rt->env);
    cl_mem mem = make_mem(rt->context, SIZE, 1);
    devbuf_native native = native_of_mem(mem, 0);
    devbuf_buffer *wrapped = NULL;
    assert_ok(devbuf_buffer_wrap(rt->device, &native, SIZE, signal_condition, released, &wrapped));

    stall held = stall_queue(rt, rt->queue);
    assert_ok(devbuf_queue_uses(queue, wrapped));
    launch_scale(rt, rt->queue, wrapped, wrapped);
    devbuf_buffer_release(wrapped);
    assert_fails(devbuf_condition_wait(released, 1, A_MOMENT_NS), DEVBUF_ERR_TIMEOUT, "");
    end_stall(held, CL_COMPLETE);
    assert_ok(devbuf_condition_wait(released, 1, PATIENCE_NS));

    devbuf_queue_release(queue);
    assert_cl(clReleaseMemObject(mem));
    devbuf_condition_release(released);
}

typedef struct host_check {
    const unsigned char *downloaded;
    unsigned char seen[SIZE];
    atomic_bool has_run;
} host_check;

static devbuf_status look_at_download(void *user, devbuf_status so_far)
{
    host_check *check = user;
    memcpy(check->seen, check->downloaded, SIZE);
    check->has_run = true;
    return so_far;
}

/* The wait becomes an OpenCL event, so the follower's steps all reach the driver while the kernel is stalled. */
static void a_host_call_after_a_wait_sees_the_awaited_work_finished(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *leader = adopt_queue(rt->device, rt->queue), *follower = make_queue(rt->device);
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 1);
    unsigned char downloaded[SIZE] = {0}, *expected = scaled_bytes(SIZE, 1, 1);
    host_check check = {.downloaded = downloaded};
    devbuf_request read, called;
    stall held = stall_queue(rt, rt->queue);
    launch_scale(rt, rt->queue, buffer, buffer);
    assert_ok(devbuf_queue_read(leader, downloaded, buffer, 0, SIZE, &read));
    assert_ok(devbuf_queue_after(follower, read));
    assert_ok(devbuf_queue_call_host(follower, look_at_download, &check, &called));
    assert_fails(devbuf_request_wait(called, A_MOMENT_NS), DEVBUF_ERR_TIMEOUT, "");
    const bool ran_early = check.has_run;

    end_stall(held, CL_COMPLETE);
    assert_ok(devbuf_request_wait(called, PATIENCE_NS));
    assert_false(ran_early);
    assert_memory_equal(check.seen, expected, SIZE);
    free(expected);
    devbuf_buffer_release(buffer);
    devbuf_queue_release(leader);
    devbuf_queue_release(follower);
}

/* Enqueues layers behind a stall, each with one 16 MiB activation that it releases at once. Only the start of the
 * activation is used, to keep the test quick. Gives the most that the pool reserved. */
static uint64_t reserved_for_layers_ahead(const runtime *rt, uint32_t flags, int layers)
{
    const uint64_t activation_bytes = 16 * MIB;
    devbuf_queue *queue = adopt_queue(rt->device, rt->queue);
    devbuf_buffer *state = make_buffer(rt->device, SIZE, 1);
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_pool_create(
        rt->device, &(devbuf_pool_options){.struct_size = sizeof(devbuf_pool_options), .flags = flags}, &pool));

    stall held = stall_queue(rt, rt->queue);
    for (int layer = 0; layer < layers; layer++) {
        devbuf_buffer *activation = NULL;
        void *native = NULL;
        assert_ok(devbuf_pool_alloc(pool, activation_bytes, queue, &activation));
        assert_ok(devbuf_queue_copy(queue, activation, 0, state, 0, SIZE, NULL));
        assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &native));
        launch_scale(rt, native, state, activation);
        devbuf_buffer_release(activation);
    }
    end_stall(held, CL_COMPLETE);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_is_scaled(state, 1, layers);

    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    devbuf_buffer_release(state);
    devbuf_pool_release(pool);
    devbuf_queue_release(queue);
    return stats.peak_reserved_bytes;
}

static void a_queue_ordered_pool_reuses_an_activation_whose_kernels_have_not_run(void **state)
{
    const runtime *rt = *state;
    assert_in_range(reserved_for_layers_ahead(rt, DEVBUF_POOL_QUEUE_ORDERED, 100), 16 * MIB, 32 * MIB);

    /* Without the flag, memory that the CPU can reach is not reused until its kernels have run. */
    if (info_of(rt->device).abilities & DEVBUF_CAN_HOST_POINTER)
        assert_true(reserved_for_layers_ahead(rt, 0, 4) >= 4 * 16 * MIB);
}

/* OpenCL leaves it to the driver whether a command fails when one before it has. */
static bool failure_reaches_later_commands(const runtime *rt)
{
    cl_command_queue queue = make_command_queue(rt->context, rt->id, 0);
    cl_mem mem = make_mem(rt->context, SIZE, 1);
    cl_event filled;
    const stall held = stall_queue(rt, queue);
    assert_cl(clEnqueueFillBuffer(queue, mem, "x", 1, 0, SIZE, 0, NULL, &filled));
    assert_cl(clFlush(queue));
    end_stall(held, CL_OUT_OF_RESOURCES);
    const bool has_failed = clWaitForEvents(1, &filled) != CL_SUCCESS;
    assert_cl(clReleaseEvent(filled));
    assert_cl(clReleaseMemObject(mem));
    assert_cl(clReleaseCommandQueue(queue));
    return has_failed;
}

/* The plugin has to read the event's status: clFinish reports success for a failed command, and PoCL never runs the
 * event's callback. */
static void a_command_that_the_driver_fails_wakes_all_who_wait(void **state)
{
    const runtime *rt = *state;
    if (!failure_reaches_later_commands(rt))
        skip();
    cl_command_queue failing = make_command_queue(rt->context, rt->id, 0);
    devbuf_queue *queue = adopt_queue(rt->device, failing), *follower = make_queue(rt->device);
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 1);
    stall held = stall_queue(rt, failing);
    devbuf_request filled, followed;
    void *native = NULL;
    assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "x", 1, &filled));
    assert_ok(devbuf_queue_after(follower, filled));
    assert_ok(devbuf_queue_fill(follower, buffer, 0, SIZE, "y", 1, &followed));
    assert_ok(devbuf_queue_native(follower, PATIENCE_NS, &native));
    assert_fails(devbuf_request_wait(followed, A_MOMENT_NS), DEVBUF_ERR_TIMEOUT, "");

    end_stall(held, CL_OUT_OF_RESOURCES);
    assert_fails(devbuf_request_wait(filled, PATIENCE_NS), DEVBUF_ERR_DRIVER, "execution status");
    assert_fails(devbuf_request_wait(followed, PATIENCE_NS), DEVBUF_ERR_DRIVER, "execution status");
    assert_fails(devbuf_queue_fill(queue, buffer, 0, SIZE, "z", 1, NULL), DEVBUF_ERR_DRIVER, "execution status");
    devbuf_queue_release(queue);
    devbuf_queue_release(follower);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    assert_cl(clReleaseCommandQueue(failing));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_read_waits_for_a_kernel_on_the_stream_that_we_handed_out),
        cmocka_unit_test(a_queue_of_the_same_context_follows_by_an_event),
        cmocka_unit_test(a_queue_of_another_context_follows_on_the_host),
        cmocka_unit_test(a_block_that_a_kernel_uses_is_not_given_to_anyone_else),
        cmocka_unit_test(the_runtime_gets_its_memory_back_only_after_its_kernel),
        cmocka_unit_test(a_host_call_after_a_wait_sees_the_awaited_work_finished),
        cmocka_unit_test(a_queue_ordered_pool_reuses_an_activation_whose_kernels_have_not_run),
        cmocka_unit_test(a_command_that_the_driver_fails_wakes_all_who_wait),
    };
    return cmocka_run_group_tests(tests, runtime_start_with_kernels, runtime_stop);
}
