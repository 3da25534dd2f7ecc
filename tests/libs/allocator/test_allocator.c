/* The hooks, called as PyTorch and CuPy call them, with the driver's fills as their kernels. The library keeps its
 * state to the end of the process, so the tests share one driver and never destroy a stream. */
#include "plugins/cuda/fixture.h"

#include <devbuf/allocator.h>
#include <dlfcn.h>
#include <pthread.h>

#define SIZE (4 * MIB)

static CUcontext context;

static devbuf_pool_stats gpu_stats(int device)
{
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_allocator_pool(device, &pool));
    return stats_of(pool);
}

static void *set_new_block(CUstream stream, unsigned char value)
{
    void *memory = devbuf_torch_malloc(SIZE, 0, stream);
    assert_non_null(memory);
    assert_cu(cuMemsetD8Async((uintptr_t)memory, value, SIZE, stream));
    return memory;
}

static unsigned char last_byte(const void *memory, CUstream stream)
{
    unsigned char byte = 0;
    assert_cu(cuMemcpyDtoHAsync(&byte, (uintptr_t)memory + SIZE - 1, 1, stream));
    assert_cu(cuStreamSynchronize(stream));
    return byte;
}

static int start(void **state)
{
    start_driver(state);
    context = enter_runtime(0);

    /* A block is the way to the library's own environment. */
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_allocator_pool(0, &pool));
    devbuf_buffer *block = take_block(pool, 1, NULL);
    spy_on(devbuf_device_env(devbuf_buffer_device(block)));
    devbuf_buffer_release(block);
    return 0;
}

/* After every test, one reset must give all memory back. */
static int empty_the_pool(void **state)
{
    (void)state;
    assert_cu(cuCtxSynchronize());
    assert_int_equal(gpu_stats(0).live_blocks, 0);
    devbuf_torch_reset();
    assert_int_equal(gpu_stats(0).reserved_bytes, 0);
    return 0;
}

static void zero_bytes_and_unknown_pointers_are_harmless(void **state)
{
    (void)state;
    assert_null(devbuf_torch_malloc(0, 0, NULL));
    assert_null(devbuf_cupy_malloc(NULL, 0, 0));
    devbuf_torch_free(NULL, 0, 0, NULL);
    devbuf_torch_record_stream(NULL, NULL);
    devbuf_torch_reset();

    char *memory = devbuf_cupy_malloc(NULL, 1000, 0);
    assert_int_equal((uintptr_t)memory % 512, 0);
    devbuf_cupy_free(NULL, memory + 512, 0);
    devbuf_cupy_free(NULL, memory, 7);
    assert_int_equal(gpu_stats(0).live_bytes, 1000);
    devbuf_cupy_free(NULL, memory, 0);
}

static void a_stream_reuses_its_own_blocks_without_waiting(void **state)
{
    (void)state;
    CUstream streams[] = {NULL, make_stream(CU_STREAM_NON_BLOCKING)};
    for (int i = 0; i < 2; i++) {
        devbuf_torch_free(set_new_block(streams[i], 0), SIZE, 0, streams[i]);
        uint64_t reserved = gpu_stats(0).reserved_bytes;
        hold_stream(streams[i]);
        for (int round = 0; round < 200; round++)
            devbuf_torch_free(set_new_block(streams[i], 1), SIZE, 0, streams[i]);
        assert_int_equal(gpu_stats(0).reserved_bytes, reserved);
        resume_streams();
    }
}

static void another_stream_never_gets_a_block_that_is_in_use(void **state)
{
    (void)state;
    CUstream slow = make_stream(CU_STREAM_NON_BLOCKING), fast = make_stream(CU_STREAM_NON_BLOCKING);
    hold_stream(slow);
    devbuf_torch_free(set_new_block(slow, 's'), SIZE, 0, slow);
    void *memory = set_new_block(fast, 'f');
    assert_cu(cuStreamSynchronize(fast));
    resume_streams();
    assert_cu(cuStreamSynchronize(slow));
    assert_int_equal(last_byte(memory, fast), 'f');
    devbuf_torch_free(memory, SIZE, 0, fast);
}

static void a_recorded_stream_keeps_a_block_from_reuse(void **state)
{
    (void)state;
    CUstream own = make_stream(CU_STREAM_NON_BLOCKING), side = make_stream(CU_STREAM_NON_BLOCKING);
    void *copy = set_new_block(side, 0), *source = set_new_block(own, 'o');
    assert_cu(cuStreamSynchronize(own));
    hold_stream(side);
    assert_cu(cuMemcpyDtoDAsync((uintptr_t)copy, (uintptr_t)source, SIZE, side));
    devbuf_torch_record_stream(source, side);
    devbuf_torch_free(source, SIZE, 0, own);

    void *next = set_new_block(own, 'n');
    assert_cu(cuStreamSynchronize(own));
    resume_streams();
    assert_int_equal(last_byte(copy, side), 'o');
    devbuf_torch_free(next, SIZE, 0, own);
    devbuf_torch_free(copy, SIZE, 0, side);
}

static void memory_of_a_captured_graph_is_never_reused(void **state)
{
    (void)state;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    void *captured = set_new_block(stream, 'c');
    devbuf_torch_free(captured, SIZE, 0, stream);
    assert_int_equal(end_capture(stream), 1);

    devbuf_torch_reset();
    void *later = set_new_block(stream, 'l');
    assert_cu(cuMemsetD8Async((uintptr_t)captured, 'c', SIZE, stream));
    assert_int_equal(last_byte(later, stream), 'l');
    devbuf_torch_free(later, SIZE, 0, stream);
}

static void each_gpu_has_its_pool_and_the_context_stays(void **state)
{
    (void)state;
    need_two_gpus();
    CUcontext current = NULL;
    int ordinal = -1;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    void *value = &ordinal, *memory = devbuf_torch_malloc(SIZE, 1, NULL);
    assert_cu(cuCtxGetCurrent(&current));
    assert_ptr_equal(current, context);
    assert_cu(cuPointerGetAttributes(1, &name, &value, (uintptr_t)memory));
    assert_int_equal(ordinal, 1);
    assert_int_equal(gpu_stats(1).live_bytes, SIZE);

    /* A stream of the other GPU may use it too. */
    devbuf_torch_record_stream(memory, make_stream(CU_STREAM_NON_BLOCKING));
    devbuf_torch_free(memory, SIZE, 1, NULL);
    assert_int_equal(gpu_stats(1).live_bytes, 0);
}

/* PyTorch's default stream is NULL on every GPU, and the hook is not told which GPU is meant. */
static void a_recorded_default_stream_may_be_that_of_another_gpu(void **state)
{
    (void)state;
    need_two_gpus();
    void *reader = devbuf_torch_malloc(SIZE, 0, NULL), *memory = devbuf_torch_malloc(SIZE, 1, NULL);
    hold_stream(NULL);
    devbuf_torch_record_stream(memory, NULL);
    devbuf_torch_free(memory, SIZE, 1, NULL);
    void *next = devbuf_torch_malloc(SIZE, 1, NULL);
    resume_streams();
    devbuf_torch_free(next, SIZE, 1, NULL);
    devbuf_torch_free(reader, SIZE, 0, NULL);
    assert_non_null(next);
    assert_ptr_not_equal(next, memory);
}

static void a_failure_gives_null_and_its_reason(void **state)
{
    (void)state;
    devbuf_pool *pool = NULL;
    assert_null(devbuf_cupy_malloc(NULL, 1024 * GIB, 0));
    assert_non_null(strstr(devbuf_last_error(), "1.0 TiB"));
    assert_null(devbuf_cupy_malloc(CU_STREAM_PER_THREAD, 1, 0));
    assert_non_null(strstr(devbuf_last_error(), "CU_STREAM_PER_THREAD"));
    assert_null(devbuf_cupy_malloc(NULL, 1, 99));
    assert_fails(devbuf_allocator_pool(99, &pool), DEVBUF_ERR_NOT_FOUND, "99");
    assert_null(pool);
}

static void pytorchs_hooks_give_null_where_nothing_can_catch_an_exception(void **state)
{
    (void)state;
    void *memory = devbuf_torch_malloc_or_throw(SIZE, 0, NULL);
    assert_int_equal(gpu_stats(0).live_bytes, SIZE);
    devbuf_torch_segment_free(&memory, SIZE, 0, NULL); /* This is no address of the pool's. */
    assert_int_equal(gpu_stats(0).live_bytes, SIZE);
    devbuf_torch_free(memory, SIZE, 0, NULL);

    assert_null(devbuf_torch_malloc(1024 * GIB, 0, NULL));
    assert_non_null(strstr(devbuf_last_error(), "1.0 TiB"));
    assert_null(devbuf_torch_segment_malloc(SIZE, 99, NULL));
    assert_non_null(strstr(devbuf_last_error(), "99"));

    /* A sanitizer may have loaded the C++ runtime. test_module.py tests the exception. */
    if (dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD))
        skip();
    assert_null(devbuf_torch_malloc_or_throw(2048 * GIB, 0, NULL));
    assert_non_null(strstr(devbuf_last_error(), "2.0 TiB"));
}

static void one_reset_gives_back_what_was_just_freed(void **state)
{
    (void)state;
    CUstream streams[] = {NULL, make_stream(CU_STREAM_NON_BLOCKING)};
    for (int round = 0; round < 20; round++) {
        uint64_t releases = spy_calls("cuMemRelease") + spy_calls("cuMemFree");
        devbuf_torch_free(set_new_block(streams[round % 2], 1), SIZE, 0, streams[round % 2]);
        devbuf_torch_reset();
        assert_true(spy_calls("cuMemRelease") + spy_calls("cuMemFree") > releases);
        assert_int_equal(gpu_stats(0).reserved_bytes, 0);
    }
}

static void a_reset_does_not_wait_for_a_stream_that_is_capturing(void **state)
{
    (void)state;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    devbuf_torch_free(set_new_block(stream, 1), SIZE, 0, stream);
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    devbuf_torch_reset();
    assert_int_equal(gpu_stats(0).pending_bytes, SIZE);
    assert_int_equal(end_capture(stream), 0);
}

static void a_passing_error_leaves_reuse_safe_and_the_stream_gets_a_new_queue(void **state)
{
    (void)state;
    CUstream slow = make_stream(CU_STREAM_NON_BLOCKING), fast = make_stream(CU_STREAM_NON_BLOCKING);
    void *from_before = set_new_block(slow, 0);
    devbuf_torch_free(set_new_block(slow, 0), SIZE, 0, slow);
    spy_fail("cuEventRecord", 1, CUDA_ERROR_OUT_OF_MEMORY);
    devbuf_torch_reset();
    assert_true(spy_has_failed());

    /* With a working queue again, the stream reuses its own blocks behind a running kernel. */
    void *from_after = set_new_block(slow, 0);
    hold_stream(slow);
    devbuf_torch_free(from_after, SIZE, 0, slow);
    assert_ptr_equal(set_new_block(slow, 's'), from_after);
    assert_cu(cuMemsetD8Async((uintptr_t)from_before, 's', SIZE, slow));
    devbuf_torch_free(from_after, SIZE, 0, slow);
    devbuf_torch_free(from_before, SIZE, 0, slow);

    void *others[] = {set_new_block(fast, 'f'), set_new_block(fast, 'f')};
    assert_cu(cuStreamSynchronize(fast));
    resume_streams();
    assert_cu(cuStreamSynchronize(slow));
    for (int i = 0; i < 2; i++) {
        assert_int_equal(last_byte(others[i], fast), 'f');
        devbuf_torch_free(others[i], SIZE, 0, fast);
    }
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_allocator_pool(0, &pool));
    await_no_pending_bytes(pool);
}

/* The legacy stream takes a second call, to learn which context's it is. */
static void a_cached_allocation_only_asks_whether_the_stream_is_capturing(void **state)
{
    (void)state;
    enum { ROUNDS = 1000 };
    CUstream streams[] = {make_stream(CU_STREAM_NON_BLOCKING), NULL};
    for (int i = 0; i < 2; i++) {
        devbuf_torch_free(devbuf_torch_malloc(4096, 0, streams[i]), 4096, 0, streams[i]);
        devbuf_torch_reset();
        devbuf_torch_free(devbuf_torch_malloc(4096, 0, streams[i]), 4096, 0, streams[i]);
        spy_reset();
        for (int round = 0; round < ROUNDS; round++)
            devbuf_torch_free(devbuf_torch_malloc(4096, 0, streams[i]), 4096, 0, streams[i]);
        assert_int_equal(spy_calls("cuStreamIsCapturing"), ROUNDS);
        /* A queue's thread may still be finishing its last poll. */
        assert_in_range(spy_calls(NULL), (i + 1) * ROUNDS, (i + 1) * ROUNDS + 50);
        devbuf_torch_reset();
    }
}

static void a_graphs_segment_comes_back_after_its_replay_on_any_stream(void **state)
{
    (void)state;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    void *segment = devbuf_torch_segment_malloc(SIZE, 0, stream);
    assert_non_null(segment);
    assert_int_equal(end_capture(stream), 0);
    assert_int_equal(gpu_stats(0).live_bytes, SIZE);

    hold_stream(NULL);
    assert_cu(cuMemsetD8Async((uintptr_t)segment, 'g', SIZE, NULL));
    devbuf_torch_segment_free(segment, SIZE, 0, stream);
    void *next = set_new_block(stream, 'n');
    assert_cu(cuStreamSynchronize(stream));
    resume_streams();
    assert_cu(cuStreamSynchronize(NULL));
    assert_int_equal(last_byte(next, stream), 'n');
    devbuf_torch_free(next, SIZE, 0, stream);
    assert_null(devbuf_torch_segment_malloc(0, 0, stream));
    assert_null(devbuf_torch_segment_malloc(1024 * GIB, 0, stream));
}

/* Keeps a few marked blocks on its own stream, and checks each before freeing it. */
static void *churn(void *stream)
{
    enum { LIVE = 8 };
    void *blocks[LIVE] = {0};
    uint32_t marks[LIVE] = {0};
    uint64_t seed = (uintptr_t)stream;
    bool intact = cuCtxSetCurrent(context) == CUDA_SUCCESS;
    for (int round = 0; intact && round < 400; round++) {
        int i = round % LIVE;
        uint32_t mark = marks[i];
        if (blocks[i])
            intact = cuMemcpyDtoHAsync(&mark, (uintptr_t)blocks[i], 4, stream) == CUDA_SUCCESS &&
                     cuStreamSynchronize(stream) == CUDA_SUCCESS && mark == marks[i] &&
                     cuMemsetD32Async((uintptr_t)blocks[i], 0, 1, stream) == CUDA_SUCCESS;
        devbuf_cupy_free(stream, blocks[i], 0);
        size_t words = 1 + random_below(&seed, 20000);
        marks[i] = (uint32_t)random_next(&seed);
        blocks[i] = devbuf_cupy_malloc(stream, words * 4, 0);
        intact = intact && cuMemsetD32Async((uintptr_t)blocks[i], marks[i], words, stream) == CUDA_SUCCESS;
    }
    for (int i = 0; i < LIVE; i++)
        devbuf_cupy_free(stream, blocks[i], 0);
    return intact ? stream : NULL;
}

static void threads_on_their_own_streams_keep_their_bytes(void **state)
{
    (void)state;
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, make_stream(CU_STREAM_NON_BLOCKING)), 0);
    for (int i = 0; i < 4; i++) {
        void *intact = NULL;
        assert_int_equal(pthread_join(threads[i], &intact), 0);
        assert_non_null(intact);
    }
}

static devbuf_pool *pool_of(const char *tag)
{
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_allocator_tagged_pool(0, tag, &pool));
    return pool;
}

static void *allocate_untagged(void *unused)
{
    (void)unused;
    return devbuf_cupy_malloc(NULL, 1000, 0);
}

static void a_tag_chooses_the_pool_of_its_own_thread_only(void **state)
{
    (void)state;
    char tag[] = "weights";
    assert_ok(devbuf_allocator_set_tag(tag));
    tag[0] = 'h';
    assert_fails(devbuf_allocator_set_tag(""), DEVBUF_ERR_INVALID, "empty");
    void *tagged = devbuf_torch_malloc(SIZE, 0, NULL), *untagged = NULL;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, allocate_untagged, NULL), 0);
    assert_int_equal(pthread_join(thread, &untagged), 0);
    assert_int_equal(stats_of(pool_of("weights")).live_bytes, SIZE);
    assert_int_equal(stats_of(pool_of(NULL)).live_bytes, 1000);

    devbuf_cupy_free(NULL, untagged, 0);
    assert_ok(devbuf_allocator_set_tag(NULL));
    devbuf_torch_free(tagged, SIZE, 0, NULL);
    devbuf_torch_reset();
    assert_int_equal(stats_of(pool_of("weights")).reserved_bytes, 0);
}

static void a_sleep_waits_for_the_kernels_on_a_segment_and_peers_reach_it_afterwards(void **state)
{
    (void)state;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *backup = make_pinned(device, SIZE, 1);
    devbuf_pool *pool = pool_of("segments");
    assert_ok(devbuf_allocator_set_tag("segments"));
    void *memory = devbuf_torch_segment_malloc(SIZE, 0, stream);
    hold_stream(stream);
    assert_cu(cuMemsetD8Async((uintptr_t)memory, 7, SIZE, stream));
    assert_fails(devbuf_pool_sleep(pool, backup, 1000000), DEVBUF_ERR_TIMEOUT, "queued work");
    resume_streams();
    assert_ok(devbuf_pool_sleep(pool, backup, PATIENCE_NS));
    assert_null(devbuf_cupy_malloc(stream, SIZE, 0));
    assert_non_null(strstr(devbuf_last_error(), "asleep"));
    assert_ok(devbuf_allocator_set_tag(NULL));
    assert_ok(devbuf_pool_wake(pool));
    assert_int_equal(last_byte(memory, stream), 7);

    int can_be_peers = 0;
    unsigned long long access = 0;
    if (gpu_count() > 1 && cuDeviceCanAccessPeer(&can_be_peers, 1, 0) == CUDA_SUCCESS && can_be_peers) {
        const CUmemLocation peer = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1};
        assert_cu(cuMemGetAccess(&access, &peer, (uintptr_t)memory));
        assert_int_equal(access, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    }
    devbuf_torch_segment_free(memory, SIZE, 0, stream);
    devbuf_buffer_release(backup);
    devbuf_device_release(device);
}

static void a_tagged_block_of_a_captured_graph_stays_in_its_pool(void **state)
{
    (void)state;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    assert_ok(devbuf_allocator_set_tag("graph"));
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    devbuf_torch_free(set_new_block(stream, 1), SIZE, 0, stream);
    assert_int_equal(end_capture(stream), 1);
    assert_ok(devbuf_allocator_set_tag(NULL));
    assert_int_equal(stats_of(pool_of("graph")).live_bytes, SIZE);
}

static void memory_that_one_tag_has_freed_goes_to_another_when_the_gpu_is_full(void **state)
{
    (void)state;
    size_t free_bytes = 0, total_bytes = 0;
    assert_cu(cuMemGetInfo(&free_bytes, &total_bytes));
    const size_t size = free_bytes / 5 * 3;
    const char *const tags[] = {NULL, "first", "second", NULL};
    for (size_t i = 0; i < sizeof tags / sizeof *tags; i++) {
        assert_ok(devbuf_allocator_set_tag(tags[i]));
        void *memory = i % 2 ? devbuf_torch_malloc(size, 0, NULL) : devbuf_torch_segment_malloc(size, 0, NULL);
        assert_ok(devbuf_allocator_set_tag(NULL));
        assert_non_null(memory);
        (i % 2 ? devbuf_torch_free : devbuf_torch_segment_free)(memory, size, 0, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(zero_bytes_and_unknown_pointers_are_harmless, empty_the_pool),
        cmocka_unit_test_teardown(a_stream_reuses_its_own_blocks_without_waiting, empty_the_pool),
        cmocka_unit_test_teardown(another_stream_never_gets_a_block_that_is_in_use, empty_the_pool),
        cmocka_unit_test_teardown(a_recorded_stream_keeps_a_block_from_reuse, empty_the_pool),
        cmocka_unit_test_teardown(memory_of_a_captured_graph_is_never_reused, empty_the_pool),
        cmocka_unit_test_teardown(each_gpu_has_its_pool_and_the_context_stays, empty_the_pool),
        cmocka_unit_test_teardown(a_recorded_default_stream_may_be_that_of_another_gpu, empty_the_pool),
        cmocka_unit_test_teardown(a_failure_gives_null_and_its_reason, empty_the_pool),
        cmocka_unit_test_teardown(pytorchs_hooks_give_null_where_nothing_can_catch_an_exception, empty_the_pool),
        cmocka_unit_test_teardown(one_reset_gives_back_what_was_just_freed, empty_the_pool),
        cmocka_unit_test_teardown(a_reset_does_not_wait_for_a_stream_that_is_capturing, empty_the_pool),
        cmocka_unit_test_teardown(a_passing_error_leaves_reuse_safe_and_the_stream_gets_a_new_queue, empty_the_pool),
        cmocka_unit_test_teardown(a_cached_allocation_only_asks_whether_the_stream_is_capturing, empty_the_pool),
        cmocka_unit_test_teardown(a_graphs_segment_comes_back_after_its_replay_on_any_stream, empty_the_pool),
        cmocka_unit_test_teardown(a_tag_chooses_the_pool_of_its_own_thread_only, empty_the_pool),
        cmocka_unit_test_teardown(a_sleep_waits_for_the_kernels_on_a_segment_and_peers_reach_it_afterwards,
                                  empty_the_pool),
        cmocka_unit_test_teardown(a_tagged_block_of_a_captured_graph_stays_in_its_pool, empty_the_pool),
        cmocka_unit_test_teardown(memory_that_one_tag_has_freed_goes_to_another_when_the_gpu_is_full, empty_the_pool),
        cmocka_unit_test_teardown(threads_on_their_own_streams_keep_their_bytes, empty_the_pool),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
