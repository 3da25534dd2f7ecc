/* Errors of the driver: passing ones, and those that end the context. */
#include "fixture.h"

enum { SIZE = 4096 };

typedef struct job {
    const char *peer_spec;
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
    STEP(devbuf_device_open(env, j->peer_spec, &j->peer));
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
    devbuf_rows rows = {.width = SIZE / 2, .count = 2, .dst_pitch = SIZE, .src_pitch = SIZE / 2};
    STEP(devbuf_queue_copy_rows(j->queue, j->block, 0, j->buffer, 0, &rows, NULL));
    devbuf_copy halves[] = {
        {.dst = j->pinned, .src = j->block, .size = SIZE / 2},
        {.dst = j->pinned, .dst_offset = SIZE / 2, .src = j->block, .src_offset = SIZE, .size = SIZE / 2}};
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
static void fail_each_call(bool (*arrange_failure)(const char *, unsigned, CUresult), CUresult result, const char *name)
{
    unsigned failures = 0;
    for (unsigned nth = 1;; nth++) {
        devbuf_env *env = make_spied_env();
        job j = {.peer_spec = second_gpu()};
        random_fill(j.sent, SIZE, nth);
        arrange_failure(NULL, nth, result);
        devbuf_status status = run_job(env, &j);
        if (status == DEVBUF_OK)
            assert_memory_equal(j.got, j.sent, SIZE);
        else if (!strstr(devbuf_last_error(), name))
            fail_msg("call %u: the error does not name the driver's: %s", nth, devbuf_last_error());
        bool never_came = arrange_failure(NULL, 0, CUDA_SUCCESS);
        release_job(&j);
        devbuf_env_release(env);
        if (has_controls() && fake_cuda_count().objects)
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
    fail_each_call(spy_fail, CUDA_ERROR_OPERATING_SYSTEM, "CUDA_ERROR_OPERATING_SYSTEM");
}

static void the_context_may_be_lost_at_any_call(void **state)
{
    (void)state;
    need_controls(); /* a real context can be lost only once in a process */
    fail_each_call(fake_cuda_fail, CUDA_ERROR_LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED");
}

static void a_passing_error_leaves_the_device_usable(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    spy_fail("cuMemcpyHtoDAsync", 1, (CUresult)997);
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DRIVER, "CUDA error 997");
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void every_sticky_result_loses_the_device(void **state)
{
    (void)state;
    static const int sticky[] = {4, 214, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
    for (size_t i = 0; i < sizeof sticky / sizeof *sticky; i++) {
        devbuf_device *device = open_cuda("cuda:0");
        devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
        spy_fail("cuMemcpyHtoDAsync", 1, (CUresult)sticky[i]);
        assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "lost");
        assert_fails(devbuf_buffer_fill(buffer, 0, 1, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
        devbuf_buffer_release(buffer);
        devbuf_device_release(device);
    }
}

/* A pool and a queue on a stream of the runtime's. */
typedef struct runtime {
    devbuf_device *device;
    devbuf_pool *pool;
    CUstream stream;
    devbuf_queue *queue;
} runtime;

static runtime start_runtime(void)
{
    enter_runtime(0);
    runtime r = {.device = open_cuda("cuda:0"), .stream = make_stream(CU_STREAM_NON_BLOCKING)};
    r.pool = make_pool(r.device, 0);
    assert_ok(devbuf_queue_adopt(r.device, r.stream, &r.queue));
    return r;
}

static void stop_runtime(const runtime *r)
{
    assert_cu(cuStreamSynchronize(r->stream));
    devbuf_queue_release(r->queue);
    devbuf_pool_release(r->pool);
    devbuf_device_release(r->device);
    assert_cu(cuStreamDestroy(r->stream));
    leave_runtime(0);
}

static void a_failed_queue_still_keeps_blocks_from_the_runtimes_kernels(void **state)
{
    (void)state;
    static const char *const functions[] = {"cuEventRecord", "cuEventQuery"};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        runtime r = start_runtime();
        devbuf_buffer *busy = take_block(r.pool, 4 * MIB, r.queue);
        spy_fail(functions[i], 1, CUDA_ERROR_OUT_OF_MEMORY);
        assert_fails(devbuf_queue_finish(r.queue, PATIENCE_NS), DEVBUF_ERR_NO_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY");
        assert_fails(devbuf_queue_check(r.queue), DEVBUF_ERR_NO_MEMORY, "");

        /* The runtime cannot know that, and goes on launching. */
        hold_stream(r.stream);
        assert_cu(cuMemsetD8Async(address_of(busy), 'A', 4 * MIB, r.stream));
        devbuf_buffer_release(busy);
        assert_ok(devbuf_pool_trim(r.pool, 0));
        devbuf_buffer *next = take_block(r.pool, 4 * MIB, NULL);
        assert_ok(devbuf_buffer_fill(next, 0, 4 * MIB, "B", 1));
        resume_streams();
        assert_cu(cuStreamSynchronize(r.stream));
        assert_all_bytes(next, 'B');

        devbuf_buffer_release(next);
        await_no_pending_bytes(r.pool);
        stop_runtime(&r);
    }
}

static void a_failure_is_reported_only_once_the_streams_work_has_ended(void **state)
{
    (void)state;
    runtime r = start_runtime();
    devbuf_request request;
    hold_stream(r.stream);
    assert_ok(devbuf_queue_mark(r.queue, &request));
    spy_fail("cuEventQuery", 1, CUDA_ERROR_OPERATING_SYSTEM);
    await_call("cuStreamSynchronize");
    assert_fails(devbuf_request_wait(request, 10000000), DEVBUF_ERR_TIMEOUT, "");
    resume_streams();
    assert_fails(devbuf_request_wait(request, PATIENCE_NS), DEVBUF_ERR_DRIVER, "CUDA_ERROR_OPERATING_SYSTEM");
    stop_runtime(&r);
}

static CUresult refuse_to_record_or_wait(const char *function)
{
    bool is_refused = strcmp(function, "cuEventRecord") == 0 || strcmp(function, "cuStreamSynchronize") == 0;
    return is_refused ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

static void a_stream_that_cannot_even_be_waited_for_loses_the_device(void **state)
{
    (void)state;
    runtime r = start_runtime();
    devbuf_buffer *block = NULL;
    spy_set_hook(refuse_to_record_or_wait);
    assert_fails(devbuf_queue_finish(r.queue, PATIENCE_NS), DEVBUF_ERR_DEVICE_LOST, "cannot wait for a stream");
    assert_fails(devbuf_pool_alloc(r.pool, SIZE, NULL, &block), DEVBUF_ERR_DEVICE_LOST, "");
    stop_runtime(&r);
}

static CUresult refuse_new_events(const char *function)
{
    return strcmp(function, "cuEventCreate") == 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static void blocks_come_back_on_a_gpu_too_full_for_another_event(void **state)
{
    (void)state;
    runtime r = start_runtime();
    spy_set_hook(refuse_new_events);
    for (int round = 0; round < 10; round++) {
        devbuf_buffer_release(take_block(r.pool, MIB, r.queue));
        await_no_pending_bytes(r.pool);
    }
    assert_ok(devbuf_queue_check(r.queue));

    /* A stream that comes too late for any event still gets blocks, and they come back safely. */
    devbuf_queue *late = NULL;
    assert_ok(devbuf_queue_adopt(r.device, NULL, &late));
    devbuf_buffer *block = take_block(r.pool, MIB, late);
    assert_cu(cuMemsetD8Async(address_of(block), 'l', MIB, NULL));
    devbuf_buffer_release(block);
    await_no_pending_bytes(r.pool);
    assert_cu(cuStreamQuery(NULL));
    devbuf_queue_release(late);
    stop_runtime(&r);
}

static void a_blocking_call_whose_wait_fails_leaves_no_copy_running(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *pinned = make_pinned(device, SIZE, 2);
    spy_fail("cuStreamSynchronize", 1, CUDA_ERROR_OPERATING_SYSTEM);
    assert_fails(devbuf_buffer_copy(pinned, 0, buffer, 0, SIZE), DEVBUF_ERR_DRIVER, "CUDA_ERROR_OPERATING_SYSTEM");
    assert_buffer_has_seed(pinned, 1);

    spy_set_hook(refuse_to_record_or_wait);
    assert_fails(devbuf_buffer_copy(pinned, 0, buffer, 0, SIZE), DEVBUF_ERR_DEVICE_LOST, "cannot wait for a stream");
    enter_runtime(0);
    assert_cu(cuCtxSynchronize());
    leave_runtime(0);
    devbuf_buffer_release(pinned);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void a_queue_keeps_working_on_a_gpu_too_full_for_any_event(void **state)
{
    (void)state;
    runtime r = start_runtime();
    devbuf_buffer *buffer = make_buffer(r.device, SIZE, 1), *copy = make_pinned(r.device, SIZE, 2);
    devbuf_queue *late = NULL;
    spy_set_hook(refuse_new_events);
    assert_ok(devbuf_queue_adopt(r.device, NULL, &late));
    for (unsigned char value = 1; value <= 20; value++) {
        devbuf_request filled;
        assert_ok(devbuf_queue_fill(late, buffer, 0, SIZE, &value, 1, &filled));
        assert_ok(devbuf_queue_after(r.queue, filled));
        assert_ok(devbuf_queue_copy(r.queue, copy, 0, buffer, 0, SIZE, NULL));
        assert_ok(devbuf_queue_finish(r.queue, PATIENCE_NS));
        assert_all_bytes(copy, value);
    }
    assert_ok(devbuf_queue_finish(late, PATIENCE_NS));
    devbuf_queue_release(late);
    devbuf_buffer_release(copy);
    devbuf_buffer_release(buffer);
    stop_runtime(&r);
}

static int refusals_left;

static CUresult refuse_to_tell_of_captures(const char *function)
{
    if (strcmp(function, "cuStreamIsCapturing") != 0 || refusals_left == 0)
        return CUDA_SUCCESS;
    refusals_left--;
    return CUDA_ERROR_OPERATING_SYSTEM;
}

static void a_queue_that_cannot_ask_about_captures_still_waits_when_it_is_released(void **state)
{
    (void)state;
    runtime r = start_runtime();
    devbuf_buffer *block = take_block(r.pool, SIZE, r.queue), *result = make_pinned(r.device, SIZE, 1);
    assert_ok(devbuf_buffer_fill(block, 0, SIZE, "A", 1));
    assert_cu(cuMemcpyDtoHAsync(devbuf_buffer_host_pointer(result), address_of(block), SIZE, r.stream));
    devbuf_buffer_release(block);
    refusals_left = 2;
    spy_set_hook(refuse_to_tell_of_captures);
    devbuf_queue_release(r.queue);
    r.queue = NULL;
    assert_int_equal(refusals_left, 0);
    assert_all_bytes(result, 'A');
    devbuf_buffer_release(result);
    stop_runtime(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(any_call_may_fail_with_no_leak_and_no_wrong_byte),
        cuda_test(the_context_may_be_lost_at_any_call),
        cuda_test(a_passing_error_leaves_the_device_usable),
        cuda_test(every_sticky_result_loses_the_device),
        cuda_test(a_failed_queue_still_keeps_blocks_from_the_runtimes_kernels),
        cuda_test(a_failure_is_reported_only_once_the_streams_work_has_ended),
        cuda_test(a_stream_that_cannot_even_be_waited_for_loses_the_device),
        cuda_test(blocks_come_back_on_a_gpu_too_full_for_another_event),
        cuda_test(a_blocking_call_whose_wait_fails_leaves_no_copy_running),
        cuda_test(a_queue_keeps_working_on_a_gpu_too_full_for_any_event),
        cuda_test(a_queue_that_cannot_ask_about_captures_still_waits_when_it_is_released),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
