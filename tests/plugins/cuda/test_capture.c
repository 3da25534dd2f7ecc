/* devbuf beside the runtime's graph captures. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { SIZE = 4096 };

typedef struct scene {
    devbuf_device *device;
    devbuf_buffer *buffer;
    CUstream stream;
    devbuf_queue *queue; /* adopts the stream */
} scene;

static scene make_scene(unsigned stream_flags)
{
    enter_runtime(0);
    scene s = {.device = open_cuda("cuda:0"), .stream = make_stream(stream_flags)};
    s.buffer = make_buffer(s.device, SIZE, 1);
    assert_ok(devbuf_queue_adopt(s.device, s.stream, &s.queue));
    return s;
}

/* Begins a graph with one node, which would overwrite the buffer if it ran. */
static void begin_capture(const scene *s)
{
    assert_cu(cuStreamBeginCapture(s->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_cu(cuMemsetD8Async(address_of(s->buffer), 'c', SIZE, s->stream));
}

static void end_scene(const scene *s)
{
    devbuf_queue_release(s->queue);
    devbuf_buffer_release(s->buffer);
    devbuf_device_release(s->device);
    assert_cu(cuStreamDestroy(s->stream));
    leave_runtime(0);
}

static void use_everything(void)
{
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_pool *pool = NULL;
    devbuf_buffer *buffer = make_buffer(device, 20 * MIB, 2), *pinned = make_pinned(device, SIZE, 3), *block = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    for (int round = 0; round < 3; round++) {
        assert_ok(devbuf_pool_alloc(pool, SIZE, round ? NULL : queue, &block));
        assert_ok(devbuf_queue_copy(queue, block, 0, pinned, 0, SIZE, NULL));
        devbuf_buffer_release(block);
    }
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_buffer_has_seed(buffer, 2);
    devbuf_pool_release(pool);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(pinned);
    devbuf_device_release(device);
}

static void a_capture_on_another_stream_survives_everything(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_DEFAULT);
    begin_capture(&s);
    use_everything();
    assert_int_equal(end_capture(s.stream), 1);
    end_scene(&s);
}

static void work_on_a_capturing_stream_is_refused_and_the_queue_lives_on(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_NON_BLOCKING);
    devbuf_request request;
    begin_capture(&s);
    assert_fails(devbuf_queue_fill(s.queue, s.buffer, 0, SIZE, "r", 1, NULL), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_fails(devbuf_queue_write(s.queue, s.buffer, 0, "r", 1, NULL), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_fails(devbuf_queue_mark(s.queue, &request), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_fails(devbuf_queue_check(s.queue), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_int_equal(end_capture(s.stream), 1);
    assert_buffer_has_seed(s.buffer, 1);
    assert_ok(devbuf_queue_fill(s.queue, s.buffer, 0, SIZE, "a", 1, NULL));
    assert_ok(devbuf_queue_finish(s.queue, PATIENCE_NS));
    assert_all_bytes(s.buffer, 'a');
    end_scene(&s);
}

static void the_legacy_stream_is_refused_while_a_blocking_stream_captures(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_DEFAULT);
    devbuf_queue *legacy = NULL;
    assert_ok(devbuf_queue_adopt(s.device, NULL, &legacy));
    begin_capture(&s);
    assert_fails(devbuf_queue_fill(legacy, s.buffer, 0, SIZE, "r", 1, NULL), DEVBUF_ERR_UNSUPPORTED, "capturing");
    assert_int_equal(end_capture(s.stream), 1);
    devbuf_queue_release(legacy);
    end_scene(&s);
}

static void work_from_before_a_capture_finishes_without_joining_it(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_NON_BLOCKING);
    devbuf_request request;
    assert_ok(devbuf_queue_fill(s.queue, s.buffer, 0, SIZE, "b", 1, &request));
    stream_of(s.queue);
    begin_capture(&s);
    devbuf_status early = devbuf_request_wait(request, 20000000);
    assert_true(early == DEVBUF_OK || early == DEVBUF_ERR_TIMEOUT);
    assert_int_equal(end_capture(s.stream), 1);
    assert_ok(devbuf_request_wait(request, PATIENCE_NS));
    assert_all_bytes(s.buffer, 'b');
    end_scene(&s);
}

static void assert_held_work_stays_out(const scene *s, devbuf_queue *queue, unsigned char value)
{
    devbuf_condition *go = make_condition(devbuf_device_env(s->device));
    devbuf_request request;
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = go, .value = 1}));
    assert_ok(devbuf_queue_fill(queue, s->buffer, 0, SIZE, &value, 1, &request));
    begin_capture(s);
    assert_ok(devbuf_condition_signal(go, 1));
    assert_fails(devbuf_request_wait(request, 50000000), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(end_capture(s->stream), 1);
    assert_ok(devbuf_request_wait(request, PATIENCE_NS));
    assert_all_bytes(s->buffer, value);
    devbuf_condition_release(go);
}

static void held_work_that_comes_due_in_a_capture_stays_out_of_the_graph(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_DEFAULT);
    devbuf_queue *legacy = NULL;
    assert_ok(devbuf_queue_adopt(s.device, NULL, &legacy));
    assert_held_work_stays_out(&s, s.queue, 'h');
    assert_held_work_stays_out(&s, legacy, 'l');
    devbuf_queue_release(legacy);
    end_scene(&s);
}

static void a_block_freed_on_a_capturing_stream_is_not_handed_to_others(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_NON_BLOCKING);
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_create(s.device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, 2 * MIB, s.queue, &block));
    CUdeviceptr busy = address_of(block);
    hold_stream(s.stream);
    assert_cu(cuMemsetD8Async(busy, 'k', 2 * MIB, s.stream));
    begin_capture(&s);
    devbuf_buffer_release(block);
    assert_ok(devbuf_pool_alloc(pool, 2 * MIB, NULL, &block));
    assert_int_not_equal(address_of(block), busy);
    resume_streams();
    devbuf_buffer_release(block);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(end_capture(s.stream), 1);
    assert_ok(devbuf_queue_finish(s.queue, PATIENCE_NS));
    devbuf_pool_release(pool);
    end_scene(&s);
}

static void a_full_pool_does_not_wait_for_the_end_of_a_capture(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_NON_BLOCKING);
    devbuf_pool_options options = {.struct_size = sizeof options, .limit = 2 * MIB};
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_create(s.device, &options, &pool));
    assert_ok(devbuf_pool_alloc(pool, 2 * MIB, s.queue, &block));
    begin_capture(&s);
    devbuf_buffer_release(block);
    assert_fails(devbuf_pool_alloc(pool, 2 * MIB, NULL, &block), DEVBUF_ERR_NO_MEMORY, "");
    assert_int_equal(end_capture(s.stream), 1);
    assert_ok(devbuf_pool_alloc(pool, 2 * MIB, NULL, &block));
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    end_scene(&s);
}

static pthread_t test_thread;
static atomic_uint foreign_records;

static CUresult count_foreign_records(const char *function)
{
    foreign_records += strcmp(function, "cuEventRecord") == 0 && !pthread_equal(pthread_self(), test_thread);
    return CUDA_SUCCESS;
}

/* Such a thread could not know that the runtime is just beginning a capture. */
static void no_background_thread_records_on_the_runtimes_stream(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_NON_BLOCKING);
    devbuf_pool *pool = make_pool(s.device, 0);
    test_thread = pthread_self();
    spy_set_hook(count_foreign_records);
    for (int round = 0; round < 30; round++) {
        devbuf_buffer *unpooled = make_buffer(s.device, SIZE, 0);
        assert_ok(devbuf_queue_fill(s.queue, unpooled, 0, SIZE, "f", 1, NULL));
        assert_ok(devbuf_queue_uses(s.queue, unpooled));
        devbuf_buffer *block = take_block(pool, MIB, s.queue);
        if (round % 2)
            begin_capture(&s);
        devbuf_buffer_release(unpooled);
        devbuf_buffer_release(block);
        assert_ok(devbuf_pool_trim(pool, 0));
        if (round % 2)
            assert_int_equal(end_capture(s.stream), 1);
        usleep(2000); /* time for a background thread to do what it must not */
        await_no_pending_bytes(pool);
    }
    assert_true(spy_calls("cuEventRecord") >= 30);
    assert_int_equal(foreign_records, 0);
    devbuf_pool_release(pool);
    end_scene(&s);
}

/* Plays another thread of the runtime, which begins a capture just before the plugin records an event. */
static struct {
    CUstream stream;
    bool ends_at_once; /* it also ends the capture, before the plugin's next call */
    enum { RIVAL_WAITS, RIVAL_CAPTURES, RIVAL_IS_DONE } stage;
} rival;

static CUresult capture_around_record(const char *function)
{
    if (!pthread_equal(pthread_self(), test_thread))
        return CUDA_SUCCESS;
    if (rival.stage == RIVAL_WAITS && strcmp(function, "cuEventRecord") == 0) {
        assert_cu(cuStreamBeginCapture(rival.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
        rival.stage = RIVAL_CAPTURES;
    } else if (rival.stage == RIVAL_CAPTURES && rival.ends_at_once) {
        assert_int_equal(end_capture(rival.stream), 0);
        rival.stage = RIVAL_IS_DONE;
    }
    return CUDA_SUCCESS;
}

static void an_event_that_lands_in_a_capture_is_not_taken_for_a_real_one(void **state)
{
    (void)state;
    for (int ends_at_once = 0; ends_at_once < 2; ends_at_once++) {
        scene s = make_scene(CU_STREAM_NON_BLOCKING);
        devbuf_pool *pool = make_pool(s.device, 0);
        devbuf_buffer_release(take_block(pool, MIB, s.queue));
        hold_stream(s.stream);
        test_thread = pthread_self();
        rival.stream = s.stream;
        rival.ends_at_once = ends_at_once;
        rival.stage = RIVAL_WAITS;
        spy_set_hook(capture_around_record);

        assert_int_equal(stats_of(pool).pending_bytes, MIB);
        assert_int_equal(rival.stage, ends_at_once ? RIVAL_IS_DONE : RIVAL_CAPTURES);
        usleep(5000); /* time for the queue's thread to query the event, if it was given one */
        if (!ends_at_once)
            assert_int_equal(end_capture(s.stream), 0);
        assert_int_equal(stats_of(pool).pending_bytes, MIB);
        resume_streams();
        await_no_pending_bytes(pool);
        assert_ok(devbuf_queue_finish(s.queue, PATIENCE_NS));
        spy_set_hook(NULL);
        devbuf_pool_release(pool);
        end_scene(&s);
    }
}

static void a_failure_that_shows_during_a_capture_is_reported_after_it(void **state)
{
    (void)state;
    scene s = make_scene(CU_STREAM_NON_BLOCKING);
    devbuf_request request;
    hold_stream(s.stream);
    assert_ok(devbuf_queue_fill(s.queue, s.buffer, 0, SIZE, "b", 1, &request));
    begin_capture(&s);
    spy_fail("cuEventQuery", 1, CUDA_ERROR_OPERATING_SYSTEM);
    while (!spy_has_failed())
        assert_fails(devbuf_request_wait(request, 1000000), DEVBUF_ERR_TIMEOUT, "");
    assert_fails(devbuf_request_wait(request, 10000000), DEVBUF_ERR_TIMEOUT, "");
    assert_int_equal(end_capture(s.stream), 1);
    resume_streams();
    assert_fails(devbuf_request_wait(request, PATIENCE_NS), DEVBUF_ERR_DRIVER, "CUDA_ERROR_OPERATING_SYSTEM");
    end_scene(&s);
}

static void a_graphs_own_pool_reuses_blocks_during_the_capture_and_keeps_them(void **state)
{
    (void)state;
    enum { TEMPORARIES = 100 };
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = NULL;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    devbuf_pool *pool = make_pool(device, DEVBUF_POOL_KEEP);
    assert_ok(devbuf_queue_adopt(device, stream, &queue));
    CUdeviceptr address = 0;
    for (int i = 0; i < TEMPORARIES; i++) {
        devbuf_buffer *temporary = take_block(pool, 64 * MIB, queue);
        address = address_of(temporary);
        assert_cu(cuMemsetD8Async(address, 't', 64 * MIB, stream));
        devbuf_buffer_release(temporary);
    }
    assert_int_equal(end_capture(stream), TEMPORARIES);
    assert_int_equal(stats_of(pool).peak_reserved_bytes, 64 * MIB);

    /* A replay would write there, however long ago the block was released. */
    await_no_pending_bytes(pool);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(stats_of(pool).reserved_bytes, 64 * MIB);
    assert_cu(cuMemsetD8Async(address + 63 * MIB, 'r', MIB, stream));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));

    devbuf_queue_release(queue);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
    assert_cu(cuStreamDestroy(stream));
    leave_runtime(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(a_capture_on_another_stream_survives_everything),
        cuda_test(work_on_a_capturing_stream_is_refused_and_the_queue_lives_on),
        cuda_test(the_legacy_stream_is_refused_while_a_blocking_stream_captures),
        cuda_test(work_from_before_a_capture_finishes_without_joining_it),
        cuda_test(held_work_that_comes_due_in_a_capture_stays_out_of_the_graph),
        cuda_test(a_block_freed_on_a_capturing_stream_is_not_handed_to_others),
        cuda_test(a_full_pool_does_not_wait_for_the_end_of_a_capture),
        cuda_test(no_background_thread_records_on_the_runtimes_stream),
        cuda_test(an_event_that_lands_in_a_capture_is_not_taken_for_a_real_one),
        cuda_test(a_failure_that_shows_during_a_capture_is_reported_after_it),
        cuda_test(a_graphs_own_pool_reuses_blocks_during_the_capture_and_keeps_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
