/* Runs the kernels of scan.cu, compiled to the file that is its argument. The simulator cannot run them. */
#include "fixture.h"

/* Weak, since the simulator lacks it. */
#pragma weak cuModuleLoad

enum { THREADS = 256, BLOCKS = 8192, COUNT = THREADS * BLOCKS };

static const char *module_file;

/* Uploads `words`, runs the kernel on them and three zeroed words of state, and downloads both: all in queue order. */
static void run_kernel(const char *name, unsigned blocks, unsigned threads, uint32_t *words, size_t count,
                       uint32_t state[3])
{
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    enter_runtime(0);
    assert_cu(cuModuleLoad(&module, module_file));
    assert_cu(cuModuleGetFunction(&kernel, module, name));

    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *data = make_buffer(device, count * 4, 0), *conditions = make_buffer(device, 12, 0);
    CUdeviceptr addresses[] = {address_of(data), address_of(conditions)};
    void *arguments[] = {&addresses[0], &addresses[1]};
    assert_ok(devbuf_queue_write(queue, data, 0, words, count * 4, NULL));
    assert_ok(devbuf_queue_fill(queue, conditions, 0, 12, "", 1, NULL));
    assert_cu(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream_of(queue), arguments, NULL));
    assert_ok(devbuf_queue_read(queue, words, data, 0, count * 4, NULL));
    assert_ok(devbuf_queue_read(queue, state, conditions, 0, 12, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));

    devbuf_queue_release(queue);
    devbuf_buffer_release(data);
    devbuf_buffer_release(conditions);
    devbuf_device_release(device);
    assert_cu(cuModuleUnload(module));
    leave_runtime(0);
}

static void blocks_chain_a_prefix_sum(void **unused)
{
    (void)unused;
    uint32_t *sums = (uint32_t *)make_bytes(COUNT * 4, 1), *expected = (uint32_t *)make_bytes(COUNT * 4, 1), state[3];
    for (size_t i = 1; i < COUNT; i++)
        expected[i] += expected[i - 1];
    run_kernel("scan", BLOCKS, THREADS, sums, COUNT, state);
    assert_true(memcmp(sums, expected, COUNT * 4) == 0);
    assert_int_equal(state[1], BLOCKS);
    assert_int_equal(state[2], BLOCKS);
    free(sums);
    free(expected);
}

static void a_condition_is_met_at_its_value_and_a_bounded_wait_gives_up(void **unused)
{
    (void)unused;
    uint32_t answers[5] = {9, 9, 9, 9, 9}, expected[] = {7, 1, 0, 1, 0}, state[3];
    run_kernel("probe", 1, 1, answers, 5, state);
    assert_memory_equal(answers, expected, sizeof expected);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cuda_test(blocks_chain_a_prefix_sum),
        cuda_test(a_condition_is_met_at_its_value_and_a_bounded_wait_gives_up),
    };
    module_file = argv[argc - 1];
    return !cuModuleLoad ? 77 : cmocka_run_group_tests(tests, NULL, NULL);
}
