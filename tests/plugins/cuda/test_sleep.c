/* What a captured graph needs of growing and sleeping memory: its addresses. Also other GPUs' access to that memory. */
#include "fixture.h"

#define SIZE (3 * MIB)

static CUgraphExec capture_copy(CUstream stream, devbuf_buffer *dst, devbuf_buffer *src, devbuf_buffer *temporary)
{
    CUgraph graph = NULL;
    CUgraphExec replay = NULL;
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_cu(cuMemcpyDtoDAsync(address_of(temporary), address_of(src), SIZE, stream));
    assert_cu(cuMemcpyDtoDAsync(address_of(dst), address_of(temporary), SIZE, stream));
    assert_cu(cuStreamEndCapture(stream, &graph));
    assert_cu(cuGraphInstantiate(&replay, graph, 0));
    assert_cu(cuGraphDestroy(graph));
    return replay;
}

static uint64_t free_bytes_of(devbuf_device *device)
{
    uint64_t free_bytes = 0;
    assert_ok(devbuf_device_free_bytes(device, &free_bytes));
    return free_bytes;
}

static void a_graph_replays_after_a_sleep_and_a_wake(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    devbuf_queue *queue = NULL;
    assert_ok(devbuf_queue_adopt(device, stream, &queue));
    devbuf_pool *weights = make_pool(device, 0), *cache = make_pool(device, DEVBUF_POOL_KEEP);
    devbuf_buffer *source = take_block(weights, SIZE, queue), *backup = make_pinned(device, 2 * SIZE, 1);
    devbuf_buffer *result = take_block(cache, SIZE, queue), *temporary = take_block(cache, 16 * SIZE, queue);
    assert_ok(devbuf_buffer_fill(source, 0, SIZE, "w", 1));
    CUgraphExec replay = capture_copy(stream, result, source, temporary);
    devbuf_buffer_release(temporary);

    for (int round = 0; round < 3; round++) {
        assert_cu(cuGraphLaunch(replay, stream)); /* The sleep has to wait for this one. */
        const uint64_t free_awake = free_bytes_of(device);
        assert_ok(devbuf_pool_sleep(weights, backup, PATIENCE_NS));
        assert_ok(devbuf_pool_sleep(cache, NULL, PATIENCE_NS));
        assert_int_equal(counters_of(device).live_bytes, 0);
        assert_true(free_bytes_of(device) >= free_awake + 16 * SIZE);

        /* Somebody else uses the memory meanwhile. */
        devbuf_buffer_release(make_buffer(device, 8 * SIZE, 2));
        assert_ok(devbuf_pool_wake(cache));
        assert_ok(devbuf_pool_wake(weights));
        assert_ok(devbuf_buffer_fill(result, 0, SIZE, "", 1));
        assert_cu(cuGraphLaunch(replay, stream));
        assert_cu(cuStreamSynchronize(stream));
        assert_all_bytes(result, 'w');
    }

    assert_cu(cuGraphExecDestroy(replay));
    devbuf_buffer_release(source);
    devbuf_buffer_release(result);
    devbuf_buffer_release(backup);
    devbuf_pool_release(weights);
    devbuf_pool_release(cache);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    assert_cu(cuStreamDestroy(stream));
    leave_runtime(0);
}

static void a_sleep_during_a_capture_is_refused_and_a_commit_leaves_the_capture_valid(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    devbuf_queue *queue = NULL;
    devbuf_buffer *cache = NULL;
    assert_ok(devbuf_queue_adopt(device, stream, &queue));
    assert_ok(devbuf_buffer_reserve(device, 64 * GIB, NULL, &cache));
    devbuf_pool *pool = make_pool(device, 0);
    devbuf_buffer *block = take_block(pool, SIZE, queue);

    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_ok(devbuf_buffer_commit(cache, 0, SIZE));
    assert_cu(cuMemcpyDtoDAsync(address_of(cache), address_of(block), SIZE, stream));
    assert_fails(devbuf_pool_sleep(pool, NULL, DEVBUF_FOREVER), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_int_equal(end_capture(stream), 1);
    assert_ok(devbuf_pool_sleep(pool, NULL, PATIENCE_NS));

    devbuf_buffer_release(cache);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    assert_cu(cuStreamDestroy(stream));
    leave_runtime(0);
}

static void a_decommit_waits_for_the_runtimes_kernel(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *cache = NULL;
    assert_ok(devbuf_buffer_reserve(device, GIB, NULL, &cache));
    assert_ok(devbuf_buffer_commit(cache, 0, SIZE));
    assert_ok(devbuf_queue_uses(queue, cache));
    hold_stream(stream_of(queue));
    assert_cu(cuMemsetD8Async(address_of(cache), 'k', SIZE, stream_of(queue)));
    assert_ok(devbuf_buffer_decommit(cache, 0, GIB));
    assert_true(counters_of(device).live_bytes >= SIZE);
    resume_streams();
    devbuf_queue_release(queue);
    assert_int_equal(counters_of(device).live_bytes, 0);

    devbuf_buffer_release(cache);
    devbuf_device_release(device);
    leave_runtime(0);
}

static bool gpu_1_reaches(const devbuf_buffer *buffer)
{
    const CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1};
    unsigned long long flags = 0;
    assert_cu(cuMemGetAccess(&flags, &location, address_of(buffer)));
    return flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

static void with_peer_ranges_other_gpus_reach_a_pool_also_after_a_wake(void **state)
{
    (void)state;
    need_two_gpus();
    int can_be_peers = 0;
    enter_runtime(0);
    assert_cu(cuDeviceCanAccessPeer(&can_be_peers, 1, 0));
    for (int is_on = 0; is_on <= 1; is_on++) {
        devbuf_device *device = open_cuda(is_on ? "cuda:0?peer_ranges=on" : "cuda:0");
        devbuf_pool *pool = make_pool(device, 0);
        devbuf_buffer *block = take_block(pool, SIZE, NULL);
        assert_int_equal(gpu_1_reaches(block), is_on && can_be_peers);
        assert_ok(devbuf_pool_sleep(pool, NULL, 0));
        assert_ok(devbuf_pool_wake(pool));
        assert_int_equal(gpu_1_reaches(block), is_on && can_be_peers);
        devbuf_buffer_release(block);
        devbuf_pool_release(pool);
        devbuf_device_release(device);
    }
    leave_runtime(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(a_graph_replays_after_a_sleep_and_a_wake),
        cuda_test(a_sleep_during_a_capture_is_refused_and_a_commit_leaves_the_capture_valid),
        cuda_test(a_decommit_waits_for_the_runtimes_kernel),
        cuda_test(with_peer_ranges_other_gpus_reach_a_pool_also_after_a_wake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
