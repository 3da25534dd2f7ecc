/* The runtime's kernels among devbuf's buffers and queues. These hold on every driver. */
#include "runtime.h"

enum { SIZE = 4096 };

typedef struct launch_call {
    cl_kernel kernel;
    devbuf_status so_far;
} launch_call;

static devbuf_status launch_in_order(void *user, void *native_stream, devbuf_status so_far)
{
    launch_call *call = user;
    call->so_far = so_far;
    if (so_far != DEVBUF_OK) {
        clReleaseKernel(call->kernel);
        return so_far;
    }
    return launch(native_stream, call->kernel, SIZE / 4) == CL_SUCCESS ? DEVBUF_OK : DEVBUF_ERR_DRIVER;
}

static launch_call scale_call(const runtime *rt, devbuf_buffer *dst, devbuf_buffer *src)
{
    return (launch_call){.kernel = make_kernel(rt->program, "scale", (devbuf_buffer *[]){dst, src, NULL}),
                         .so_far = DEVBUF_ERR_TIMEOUT};
}

static void assert_scaled(const void *got, uint64_t seed, int times)
{
    unsigned char *expected = scaled_bytes(SIZE, seed, times);
    assert_memory_equal(got, expected, SIZE);
    free(expected);
}

static void a_kernel_goes_from_our_memory_to_the_runtimes_and_back(void **state)
{
    const runtime *rt = *state;
    cl_mem mem = make_mem(rt->context, 2 * SIZE, 2);
    devbuf_buffer *ours = make_buffer(rt->device, SIZE, 1), *theirs = wrap_mem(rt->device, mem, 20, SIZE);
    launch_scale(rt, rt->queue, theirs, ours);
    launch_scale(rt, rt->queue, ours, theirs);
    assert_cl(clFinish(rt->queue));
    assert_buffer_is_scaled(theirs, 1, 1);
    assert_buffer_is_scaled(ours, 1, 2);
    devbuf_buffer_release(ours);
    devbuf_buffer_release(theirs);
    assert_cl(clReleaseMemObject(mem));
}

static void a_kernel_works_on_mapped_host_memory_in_place(void **state)
{
    const runtime *rt = *state;
    if (!(info_of(rt->device).abilities & DEVBUF_CAN_HOST_POINTER))
        skip();
    _Alignas(256) static unsigned char mine[SIZE];
    devbuf_buffer *allocated = NULL, *registered = NULL;
    assert_ok(devbuf_buffer_alloc_host(rt->device, SIZE, DEVBUF_HOST_MAPPED, &allocated));
    assert_ok(devbuf_buffer_register_host(rt->device, mine, SIZE, DEVBUF_HOST_MAPPED, NULL, NULL, &registered));
    random_fill(mine, SIZE, 1);
    launch_scale(rt, rt->queue, allocated, registered);
    launch_scale(rt, rt->queue, registered, allocated);
    assert_cl(clFinish(rt->queue));
    assert_scaled(devbuf_buffer_host_pointer(allocated), 1, 1);
    assert_scaled(mine, 1, 2);
    devbuf_buffer_release(allocated);
    devbuf_buffer_release(registered);
}

static void a_pools_block_can_become_a_sub_buffer(void **state)
{
    const runtime *rt = *state;
    devbuf_pool *pool = NULL;
    devbuf_buffer *first = NULL, *block = NULL, *src = make_buffer(rt->device, SIZE, 1);
    assert_ok(devbuf_pool_create(rt->device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, SIZE - 1, NULL, &first));
    assert_ok(devbuf_pool_alloc(pool, SIZE, NULL, &block));
    assert_ptr_equal(mem_of(block), mem_of(first));

    cl_mem mem = make_sub_buffer(mem_of(block), native_of(block).offset, SIZE);
    devbuf_buffer *sub = wrap_mem(rt->device, mem, 0, SIZE);
    launch_scale(rt, rt->queue, sub, src);
    assert_cl(clFinish(rt->queue));
    assert_buffer_is_scaled(block, 1, 1);
    devbuf_buffer_release(sub);
    assert_cl(clReleaseMemObject(mem));
    devbuf_buffer_release(src);
    devbuf_buffer_release(first);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
}

static void check_launches_on_the_native_stream(const runtime *rt, devbuf_queue *queue, cl_command_queue expected)
{
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 99);
    unsigned char in[SIZE], out[SIZE];
    for (uint64_t seed = 0; seed < 20; seed++) {
        void *native = NULL;
        devbuf_request read;
        random_fill(in, SIZE, seed);
        assert_ok(devbuf_queue_write(queue, buffer, 0, in, SIZE, NULL));
        assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &native));
        assert_true(!expected || native == expected);
        launch_scale(rt, native, buffer, buffer);
        assert_ok(devbuf_queue_read(queue, out, buffer, 0, SIZE, &read));
        assert_ok(devbuf_request_wait(read, PATIENCE_NS));
        assert_scaled(out, seed, 1);
    }
    devbuf_buffer_release(buffer);
    devbuf_queue_release(queue);
}

static void a_kernel_on_our_command_queue_runs_between_our_copies(void **state)
{
    const runtime *rt = *state;
    check_launches_on_the_native_stream(rt, make_queue(rt->device), NULL);
}

static void a_kernel_on_an_adopted_command_queue_runs_between_our_copies(void **state)
{
    const runtime *rt = *state;
    check_launches_on_the_native_stream(rt, adopt_queue(rt->device, rt->queue), rt->queue);
    assert_cl(clFinish(rt->queue));
}

/* The plugin must not turn this wait into a user event: PoCL's "basic" device and Oclgrind would hang. */
static void a_kernel_queued_before_its_signal_runs_after_it(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *upload = make_queue(rt->device), *compute = make_queue(rt->device);
    devbuf_condition *go = make_condition(rt->env), *uploaded = make_condition(rt->env);
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 99);
    unsigned char in[SIZE], out[SIZE];
    launch_call call = scale_call(rt, buffer, buffer);
    devbuf_request read;
    assert_ok(devbuf_queue_after(compute, (devbuf_request){.condition = uploaded, .value = 1}));
    assert_ok(devbuf_queue_call(compute, launch_in_order, &call, NULL));
    assert_ok(devbuf_queue_read(compute, out, buffer, 0, SIZE, &read));
    assert_ok(devbuf_queue_after(upload, (devbuf_request){.condition = go, .value = 1}));
    assert_ok(devbuf_queue_write(upload, buffer, 0, in, SIZE, NULL));
    assert_ok(devbuf_queue_signal(upload, uploaded, 1));
    assert_fails(devbuf_request_wait(read, 0), DEVBUF_ERR_TIMEOUT, "");

    random_fill(in, SIZE, 1);
    assert_ok(devbuf_condition_signal(go, 1));
    assert_ok(devbuf_request_wait(read, PATIENCE_NS));
    assert_scaled(out, 1, 1);
    devbuf_queue_release(upload);
    devbuf_queue_release(compute);
    devbuf_buffer_release(buffer);
    devbuf_condition_release(go);
    devbuf_condition_release(uploaded);
}

/* The plugin must not pass this failure on as a failed user event: PoCL would never wake the waiters, and would leave
 * the command queue unusable. */
static void a_failed_condition_skips_the_kernel_and_spares_the_command_queue(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *queue = adopt_queue(rt->device, rt->queue);
    devbuf_condition *never = make_condition(rt->env), *done = make_condition(rt->env);
    devbuf_buffer *buffer = make_buffer(rt->device, SIZE, 1);
    launch_call call = scale_call(rt, buffer, buffer);
    devbuf_request filled;
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = never, .value = 1}));
    assert_ok(devbuf_queue_call(queue, launch_in_order, &call, NULL));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "x", 1, &filled));
    assert_ok(devbuf_queue_signal(queue, done, 1));
    devbuf_condition_fail_with(never, DEVBUF_ERR_IO, "no input");
    assert_fails(devbuf_request_wait(filled, PATIENCE_NS), DEVBUF_ERR_IO, "no input");
    assert_fails(devbuf_condition_wait(done, 1, PATIENCE_NS), DEVBUF_ERR_IO, "no input");
    devbuf_queue_release(queue);
    assert_int_equal(call.so_far, DEVBUF_ERR_IO);

    launch_scale(rt, rt->queue, buffer, buffer);
    assert_cl(clFinish(rt->queue));
    assert_buffer_is_scaled(buffer, 1, 1);
    devbuf_buffer_release(buffer);
    devbuf_condition_release(never);
    devbuf_condition_release(done);
}

static void two_queues_run_layers_on_blocks_that_are_released_at_once(void **state)
{
    enum { LAYERS = 24 };
    const runtime *rt = *state;
    devbuf_queue *queues[] = {make_queue(rt->device), adopt_queue(rt->device, rt->queue)};
    devbuf_pool *pool = NULL;
    devbuf_buffer *activation = NULL;
    devbuf_request ready;
    launch_call calls[LAYERS];
    unsigned char *in = make_bytes(SIZE, 1);
    assert_ok(devbuf_pool_create(rt->device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, SIZE, queues[0], &activation));
    assert_ok(devbuf_queue_write(queues[0], activation, 0, in, SIZE, &ready));

    for (int layer = 0; layer < LAYERS; layer++) {
        devbuf_queue *queue = queues[layer / 3 % 2];
        devbuf_buffer *next = NULL;
        assert_ok(devbuf_pool_alloc(pool, SIZE, queue, &next));
        assert_ok(devbuf_queue_after(queue, ready));
        assert_ok(devbuf_queue_uses(queue, activation));
        assert_ok(devbuf_queue_fill(queue, next, 0, SIZE, "x", 1, NULL));
        calls[layer] = scale_call(rt, next, activation);
        assert_ok(devbuf_queue_call(queue, launch_in_order, &calls[layer], &ready));
        devbuf_buffer_release(activation);
        activation = next;
    }
    assert_ok(devbuf_request_wait(ready, PATIENCE_NS));
    assert_buffer_is_scaled(activation, 1, LAYERS);
    free(in);
    devbuf_buffer_release(activation);
    devbuf_pool_release(pool);
    devbuf_queue_release(queues[0]);
    devbuf_queue_release(queues[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_goes_from_our_memory_to_the_runtimes_and_back),
        cmocka_unit_test(a_kernel_works_on_mapped_host_memory_in_place),
        cmocka_unit_test(a_pools_block_can_become_a_sub_buffer),
        cmocka_unit_test(a_kernel_on_our_command_queue_runs_between_our_copies),
        cmocka_unit_test(a_kernel_on_an_adopted_command_queue_runs_between_our_copies),
        cmocka_unit_test(a_kernel_queued_before_its_signal_runs_after_it),
        cmocka_unit_test(a_failed_condition_skips_the_kernel_and_spares_the_command_queue),
        cmocka_unit_test(two_queues_run_layers_on_blocks_that_are_released_at_once),
    };
    return cmocka_run_group_tests(tests, runtime_start_with_kernels, runtime_stop);
}
