/* Queues on CUDA streams. A call that waits where it must not is stuck behind a held kernel, and fails its test when
 * the kernel gives up. */
#include "fixture.h"

#include <pthread.h>

enum { SIZE = 50000 };

static bool is_done(devbuf_request request)
{
    bool done = false;
    assert_ok(devbuf_request_test(request, &done));
    return done;
}

static void priorities_become_the_drivers(void **state)
{
    (void)state;
    static const int32_t ours[] = {INT32_MIN, 0, 1, INT32_MAX};
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
        devbuf_queue_options options = {.struct_size = sizeof options, .priority = ours[i]};
        devbuf_queue *queue = NULL;
        int theirs = 9;
        assert_ok(devbuf_queue_create(device, &options, &queue));
        assert_cu(cuStreamGetPriority(stream_of(queue), &theirs));
        assert_true(ours[i] > 0 ? theirs < 0 : theirs == 0);
        devbuf_queue_release(queue);
    }
    devbuf_device_release(device);
    leave_runtime(0);
}

static void blocking_calls_do_not_wait_for_the_legacy_stream(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *host = make_pinned(device, SIZE, 0), *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, SIZE, NULL, &buffer));
    hold_stream(NULL);
    unsigned char *pageable = make_bytes(SIZE, 1);
    assert_ok(devbuf_buffer_write(buffer, 0, pageable, SIZE));
    assert_ok(devbuf_queue_copy(queue, host, 0, buffer, 0, SIZE, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_memory_equal(devbuf_buffer_host_pointer(host), pageable, SIZE);
    resume_streams();
    free(pageable);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(host);
    devbuf_device_release(device);
    leave_runtime(0);
}

static void enqueueing_and_releasing_never_wait_for_a_busy_stream(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, 4 * MIB, 0);
    unsigned char *sent = make_bytes(4 * MIB, 1), *got = make_bytes(4 * MIB, 2);
    devbuf_request request;
    hold_stream(stream_of(queue));
    assert_ok(devbuf_queue_write(queue, buffer, 0, sent, 100, NULL));
    assert_ok(devbuf_queue_write(queue, buffer, 100, sent + 100, 4 * MIB - 100, NULL));
    assert_ok(devbuf_queue_read(queue, got, buffer, 0, 4 * MIB, &request));
    devbuf_buffer_release(buffer);
    assert_fails(devbuf_request_wait(request, 1000000), DEVBUF_ERR_TIMEOUT, "");

    resume_streams();
    assert_ok(devbuf_request_wait(request, PATIENCE_NS));
    assert_memory_equal(got, sent, 4 * MIB);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    free(sent);
    free(got);
}

static void many_commands_behind_a_kernel_do_not_fill_the_stream(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, 64, 0), *rows = make_buffer(device, SIZE, 0);
    hold_stream(stream_of(queue));
    assert_ok(devbuf_queue_copy_rows(queue, rows, 0, rows, SIZE / 2,
                                     &(devbuf_rows){.width = 3, .count = 2000, .dst_pitch = 5, .src_pitch = 7}, NULL));
    resume_streams();
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    devbuf_buffer_release(rows);

    hold_stream(stream_of(queue));
    for (int i = 0; i < 3000; i++)
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "abcdefgh", 8, NULL));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "z", 1, NULL));
    resume_streams();
    devbuf_queue_release(queue);
    assert_all_bytes(buffer, 'z');
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void fills_that_the_stream_has_no_room_for_keep_their_order(void **state)
{
    (void)state;
    enum { FILLS = 100 };
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, MIB + 8 * FILLS, 0);
    uint64_t expected[FILLS];
    hold_stream(stream_of(queue));
    for (uint64_t i = 0; i < FILLS; i++) {
        expected[i] = i + 1;
        assert_ok(devbuf_queue_fill(queue, buffer, 8 * i, MIB, &expected[i], 8, NULL));
    }
    resume_streams();
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_equals(buffer, 0, expected, sizeof expected);

    /* The room has come back, so this reaches the stream while its kernel runs. */
    hold_stream(stream_of(queue));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, MIB, "abcdefgh", 8, NULL));
    stream_of(queue);
    resume_streams();
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

/* Finding the edge between two registrations takes many commands too. */
static void a_copy_over_an_edge_stays_off_a_busy_stream(void **state)
{
    (void)state;
    enum { EDGE = 12345 };
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, SIZE, 0), *first = NULL, *second = NULL;
    unsigned char *host = make_bytes(SIZE, 1);
    void *stream = stream_of(queue);
    assert_ok(devbuf_buffer_register_host(device, host, EDGE, 0, NULL, NULL, &first));
    assert_ok(devbuf_buffer_register_host(device, host + EDGE, SIZE - EDGE, 0, NULL, NULL, &second));
    hold_stream(stream);
    assert_ok(devbuf_queue_write(queue, buffer, 0, host, SIZE, NULL));
    assert_fails(devbuf_queue_native(queue, 50000000, &stream), DEVBUF_ERR_TIMEOUT, "");
    resume_streams();
    devbuf_queue_release(queue);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(first);
    devbuf_buffer_release(second);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    free(host);
}

static void one_queue_follows_another_by_an_event_across_gpus(void **state)
{
    (void)state;
    devbuf_env *env = make_spied_env();
    devbuf_device *first = open_device(env, "cuda:0"), *second = open_device(env, second_gpu());
    devbuf_queue *producer = make_queue(first), *consumer = make_queue(second);
    devbuf_buffer *made = make_buffer(first, SIZE, 0), *shared = make_pinned(first, SIZE, 0);
    devbuf_buffer *result = make_buffer(second, SIZE, 0);
    devbuf_request produced, consumed;
    hold_stream(stream_of(producer));
    assert_ok(devbuf_queue_fill(producer, made, 0, SIZE, "p", 1, NULL));
    assert_ok(devbuf_queue_copy(producer, shared, 0, made, 0, SIZE, &produced));
    assert_ok(devbuf_queue_after(consumer, produced));
    assert_ok(devbuf_queue_copy(consumer, result, 0, shared, 0, SIZE, &consumed));

    /* The consumer's work reaches its stream although the producer's has not run. */
    stream_of(consumer);
    assert_int_equal(spy_calls("cuStreamWaitEvent"), 1);
    assert_false(is_done(consumed));
    resume_streams();
    assert_ok(devbuf_request_wait(consumed, PATIENCE_NS));
    assert_all_bytes(result, 'p');

    devbuf_queue_release(producer);
    devbuf_queue_release(consumer);
    devbuf_buffer_release(made);
    devbuf_buffer_release(shared);
    devbuf_buffer_release(result);
    devbuf_device_release(first);
    devbuf_device_release(second);
    devbuf_env_release(env);
}

static void *trim(void *pool)
{
    return devbuf_pool_trim(pool, 0) == DEVBUF_OK ? pool : NULL;
}

static void frees_and_signals_pass_a_queue_that_waits_for_its_signal(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *waiting = make_queue(device), *signalling = make_queue(device);
    devbuf_condition *ready = make_condition(devbuf_device_env(device));
    devbuf_buffer *result = make_buffer(device, SIZE, 0), *source = make_buffer(device, SIZE, 0), *block = NULL;
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, 4 * MIB, NULL, &block));
    devbuf_buffer_release(block);
    assert_ok(devbuf_queue_after(waiting, (devbuf_request){.condition = ready, .value = 1}));
    assert_ok(devbuf_queue_copy(waiting, result, 0, source, 0, SIZE, NULL));

    pthread_t trimmer;
    void *trimmed = NULL;
    assert_int_equal(pthread_create(&trimmer, NULL, trim, pool), 0);
    devbuf_buffer_release(make_pinned(device, SIZE, 0));
    assert_int_equal(pthread_join(trimmer, &trimmed), 0);
    assert_non_null(trimmed);
    assert_ok(devbuf_queue_fill(signalling, source, 0, SIZE, "s", 1, NULL));
    assert_ok(devbuf_queue_signal(signalling, ready, 1));
    assert_ok(devbuf_queue_finish(waiting, PATIENCE_NS));
    assert_all_bytes(result, 's');
    if (has_controls())
        assert_int_equal(fake_cuda_calls("cuLaunchHostFunc"), 0);

    devbuf_queue_release(waiting);
    devbuf_queue_release(signalling);
    devbuf_condition_release(ready);
    devbuf_buffer_release(result);
    devbuf_buffer_release(source);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

/* The runtime's kernel: sets the first half of a buffer. */
static devbuf_status launch(void *buffer, void *stream, devbuf_status so_far)
{
    devbuf_native native = {.struct_size = sizeof native};
    void *context = NULL;
    if (so_far != DEVBUF_OK || devbuf_buffer_native(buffer, &native) != DEVBUF_OK ||
        devbuf_device_native(devbuf_buffer_device(buffer), &context, NULL) != DEVBUF_OK)
        return DEVBUF_ERR_INVALID;
    CUcontext popped = NULL;
    bool launched = cuCtxPushCurrent(context) == CUDA_SUCCESS &&
                    cuMemsetD8Async(native.handle, 'k', SIZE / 2, stream) == CUDA_SUCCESS &&
                    cuCtxPopCurrent(&popped) == CUDA_SUCCESS;
    return launched ? DEVBUF_OK : DEVBUF_ERR_DRIVER;
}

static void assert_kernels_are_in_order(devbuf_device *device, CUstream stream)
{
    devbuf_queue *queue = NULL;
    devbuf_buffer *buffer = make_buffer(device, SIZE, 0), *copy = make_buffer(device, SIZE, 0);
    assert_ok(devbuf_queue_adopt(device, stream, &queue));
    assert_cu(cuMemsetD8Async(address_of(buffer), 'x', SIZE, stream));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "f", 1, NULL));
    assert_ok(devbuf_queue_call(queue, launch, buffer, NULL));
    devbuf_copy halves[] = {{.dst = copy, .src = buffer, .size = SIZE / 2},
                            {.dst = copy, .dst_offset = SIZE / 2, .src = buffer, .size = SIZE / 2}};
    assert_ok(devbuf_queue_copy_batch(queue, halves, 2, NULL));
    assert_cu(cuMemsetD8Async(address_of(buffer), 'z', SIZE, stream_of(queue)));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_all_bytes(copy, 'k');
    assert_all_bytes(buffer, 'z');
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(copy);
}

static void an_adopted_stream_orders_the_runtimes_kernels_with_copies(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    assert_kernels_are_in_order(device, stream);
    assert_kernels_are_in_order(device, NULL);
    devbuf_device_release(device);
    assert_cu(cuStreamDestroy(stream));
    leave_runtime(0);
}

static void streams_that_cannot_be_followed_are_refused(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = NULL;
    CUcontext other = NULL;
    assert_cu(cuCtxCreate(&other, NULL, 0, 0));
    CUstream foreign = make_stream(CU_STREAM_NON_BLOCKING);
    assert_fails(devbuf_queue_adopt(device, foreign, &queue), DEVBUF_ERR_INVALID, "another CUDA context");
    assert_fails(devbuf_queue_adopt(device, CU_STREAM_PER_THREAD, &queue), DEVBUF_ERR_INVALID, "PER_THREAD");
    assert_cu(cuStreamDestroy(foreign));
    assert_cu(cuCtxDestroy(other));
    devbuf_device_release(device);
}

static void events_are_reused(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, 64, 0);
    for (int i = 0; i < 100; i++) {
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "e", 1, NULL));
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    }
    assert_in_range(spy_calls("cuEventCreate"), 1, 10);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static CUgreenCtx make_green_context(void)
{
    CUdevResource whole, share;
    CUdevResourceDesc description = NULL;
    CUgreenCtx green = NULL;
    unsigned shares = 1;
    assert_cu(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    assert_cu(cuDevSmResourceSplitByCount(&share, &shares, &whole, NULL, 0, 8));
    assert_cu(cuDevResourceGenerateDesc(&description, &share, 1));
    assert_cu(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    return green;
}

static void a_stream_of_a_green_context_can_be_adopted(void **state)
{
    (void)state;
    int version = 0;
    assert_cu(cuDriverGetVersion(&version));
    if (version < 12050)
        skip();
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 0), *pinned = make_pinned(device, SIZE, 4);
    devbuf_queue *queue = NULL;
    CUstream stream = NULL;
    CUgreenCtx green = make_green_context();
    assert_cu(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    assert_ok(devbuf_queue_adopt(device, stream, &queue));
    assert_ok(devbuf_queue_copy(queue, buffer, 0, pinned, 0, SIZE, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_has_seed(buffer, 4);
    devbuf_queue_release(queue);
    enter_runtime(0);
    assert_cu(cuStreamDestroy(stream));
    assert_cu(cuGreenCtxDestroy(green));
    leave_runtime(0);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(pinned);
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(priorities_become_the_drivers),
        cuda_test(blocking_calls_do_not_wait_for_the_legacy_stream),
        cuda_test(enqueueing_and_releasing_never_wait_for_a_busy_stream),
        cuda_test(many_commands_behind_a_kernel_do_not_fill_the_stream),
        cuda_test(fills_that_the_stream_has_no_room_for_keep_their_order),
        cuda_test(a_copy_over_an_edge_stays_off_a_busy_stream),
        cuda_test(one_queue_follows_another_by_an_event_across_gpus),
        cuda_test(frees_and_signals_pass_a_queue_that_waits_for_its_signal),
        cuda_test(an_adopted_stream_orders_the_runtimes_kernels_with_copies),
        cuda_test(streams_that_cannot_be_followed_are_refused),
        cuda_test(events_are_reused),
        cuda_test(a_stream_of_a_green_context_can_be_adopted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
