/* Batches of copies. */
#include "fixture.h"

enum { PIECE = 4096 };

/* Uploads, copies and downloads in one batch, whose sources are written just before it on the same stream. */
static void run_batch(void)
{
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *a = make_buffer(device, 300, 0), *b = make_buffer(device, 200, 0);
    devbuf_buffer *up = make_pinned(device, 100, 0), *down = make_pinned(device, 100, 0);
    assert_ok(devbuf_queue_fill(queue, a, 0, 300, "n", 1, NULL));
    assert_ok(devbuf_queue_copy(queue, up, 0, a, 0, 100, NULL));
    devbuf_copy copies[] = {{.dst = b, .src = up, .size = 100},
                            {.dst = b, .dst_offset = 100, .src = a, .src_offset = 100, .size = 100},
                            {.dst = down, .src = a, .src_offset = 200, .size = 100}};
    assert_ok(devbuf_queue_copy_batch(queue, copies, 3, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_all_bytes(b, 'n');
    assert_all_bytes(down, 'n');
    devbuf_queue_release(queue);
    devbuf_buffer_release(a);
    devbuf_buffer_release(b);
    devbuf_buffer_release(up);
    devbuf_buffer_release(down);
    devbuf_device_release(device);
}

static bool driver_has_batches(void)
{
    int version = 0;
    assert_cu(cuDriverGetVersion(&version));
    return version >= 12080;
}

static void a_batch_is_one_call_or_else_single_copies(void **state)
{
    (void)state;
    run_batch();
    assert_int_equal(spy_calls("cuMemcpyBatchAsync"), driver_has_batches());
    spy_fail("cuMemcpyBatchAsync", 1, CUDA_ERROR_NOT_SUPPORTED);
    run_batch();
}

static void a_batch_uses_the_form_that_its_driver_has(void **state)
{
    (void)state;
    simulate(driver_version, 12000);
    run_batch();
    assert_int_equal(fake_cuda_calls("cuMemcpyBatchAsync"), 0);
    simulate(driver_version, 12080);
    run_batch();
    assert_int_equal(fake_cuda_calls("cuMemcpyBatchAsync_v12080"), 1);
    simulate(driver_version, 13000);
    run_batch();
    assert_int_equal(fake_cuda_calls("cuMemcpyBatchAsync_v13000"), 1);
    simulate(missing_function, "cuMemcpyBatchAsync");
    run_batch();
}

/* Enqueues copies of all the pieces of `src` into `dst` in reverse order, so that no two can be merged. */
static void enqueue_reversal(devbuf_queue *queue, devbuf_buffer *dst, devbuf_buffer *src)
{
    const size_t count = devbuf_buffer_size(src) / PIECE;
    devbuf_copy *copies = calloc(count, sizeof *copies);
    for (size_t i = 0; i < count; i++)
        copies[i] = (devbuf_copy){
            .dst = dst, .dst_offset = (count - 1 - i) * PIECE, .src = src, .src_offset = i * PIECE, .size = PIECE};
    assert_ok(devbuf_queue_copy_batch(queue, copies, count, NULL));
    free(copies);
}

static void assert_is_reversal_of_seed(devbuf_buffer *buffer, uint64_t seed)
{
    const uint64_t size = devbuf_buffer_size(buffer);
    unsigned char *original = make_bytes(size, seed), *expected = malloc(size);
    for (uint64_t at = 0; at < size; at += PIECE)
        memcpy(expected + at, original + size - PIECE - at, PIECE);
    assert_buffer_equals(buffer, 0, expected, size);
    free(original);
    free(expected);
}

/* Reverses the host buffer into device memory and back, and releases it. */
static void assert_batches_reach(devbuf_device *device, devbuf_buffer *host)
{
    const uint64_t size = devbuf_buffer_size(host);
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, size, 0);
    random_fill(devbuf_buffer_host_pointer(host), size, 5);
    spy_reset();
    enqueue_reversal(queue, buffer, host);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    memset(devbuf_buffer_host_pointer(host), 0, size);
    enqueue_reversal(queue, host, buffer);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_int_equal(spy_calls("cuMemcpyBatchAsync"), driver_has_batches() ? 2 : 0);
    assert_is_reversal_of_seed(buffer, 5);
    assert_buffer_has_seed(host, 5);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(host);
}

/* The device may know each of these kinds of memory under an address that is not the host's. */
static void a_batch_uses_the_devices_address_for_pinned_memory(void **state)
{
    (void)state;
    enum { SIZE = 4 * PIECE };
    devbuf_device *device = open_cuda("cuda:0"), *other = open_device(devbuf_device_env(device), "cuda:0");
    unsigned char *memory = aligned_alloc(PIECE, SIZE + PIECE);
    devbuf_buffer *host = NULL, *view = NULL;
    assert_ok(devbuf_buffer_register_host(device, memory, SIZE + PIECE, 0, NULL, NULL, &host));
    assert_ok(devbuf_buffer_view(host, PIECE, SIZE, &view));
    devbuf_buffer_release(host);
    assert_batches_reach(device, view);

    assert_ok(devbuf_buffer_alloc_host(device, SIZE, DEVBUF_HOST_WRITE_COMBINED, &host));
    assert_batches_reach(device, host);

    /* The plugin has to ask the driver about memory that the queue's device did not pin. */
    assert_ok(devbuf_buffer_register_host(other, memory + 64, SIZE, 0, NULL, NULL, &host));
    assert_batches_reach(device, host);
    devbuf_device_release(other);
    devbuf_device_release(device);
    free(memory);
}

static void pinned_memory_that_the_device_cannot_address_goes_in_single_copies(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, 4 * PIECE, 0);
    spy_fail("cuMemHostGetDevicePointer", 1, CUDA_ERROR_INVALID_VALUE);
    devbuf_buffer *host = make_pinned(device, 4 * PIECE, 6);
    enqueue_reversal(queue, buffer, host);
    devbuf_queue_release(queue);
    assert_int_equal(spy_calls("cuMemcpyBatchAsync"), 0);
    assert_is_reversal_of_seed(buffer, 6);
    devbuf_buffer_release(host);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

/* The held kernel shows that the stream is not drained: a drain would have to wait for it. */
static void ten_thousand_copies_take_few_calls_no_query_and_no_drain(void **state)
{
    (void)state;
    enum { COPIES = 10000 };
    if (!driver_has_batches())
        skip();
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *host = make_pinned(device, (uint64_t)COPIES * PIECE, 7), *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, (uint64_t)COPIES * PIECE, NULL, &buffer));
    hold_stream(stream_of(queue));
    spy_reset();
    enqueue_reversal(queue, buffer, host);
    void *stream = NULL;
    devbuf_status reached = devbuf_queue_native(queue, 10 * UINT64_C(1000000000), &stream);
    const uint64_t batches_behind_kernel = spy_calls("cuMemcpyBatchAsync");
    resume_streams();
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    print_message("%d batch calls behind the kernel, %d in all; %d pointer queries; %d events\n",
                  (int)batches_behind_kernel, (int)spy_calls("cuMemcpyBatchAsync"),
                  (int)spy_calls("cuPointerGetAttributes"), (int)spy_calls("cuEventRecord"));
    assert_in_range(spy_calls("cuMemcpyBatchAsync"), 1, 10);
    assert_int_equal(spy_calls("cuMemcpyHtoDAsync"), 0);
    assert_int_equal(spy_calls("cuPointerGetAttributes"), 0);
    assert_int_equal(spy_calls("cuStreamSynchronize"), 0);
    assert_is_reversal_of_seed(buffer, 7);
    devbuf_queue_release(queue);
    devbuf_buffer_release(host);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_int_equal(reached, DEVBUF_OK);
}

static void a_large_batch_of_pageable_memory_takes_a_few_calls_a_copy(void **state)
{
    (void)state;
    enum { COPIES = 600 };
    spy_hide_attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    unsigned char *memory = make_bytes((uint64_t)COPIES * PIECE, 8);
    devbuf_buffer *buffer = make_buffer(device, (uint64_t)COPIES * PIECE, 0), *host = NULL;
    assert_ok(devbuf_buffer_register_host(device, memory, (uint64_t)COPIES * PIECE, 0, NULL, NULL, &host));
    spy_reset();
    enqueue_reversal(queue, buffer, host);
    devbuf_queue_release(queue);
    assert_in_range(spy_calls("cuPointerGetAttributes"), 0, 3 * COPIES);
    assert_is_reversal_of_seed(buffer, 8);
    devbuf_buffer_release(host);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    free(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(a_batch_is_one_call_or_else_single_copies),
        cuda_test(a_batch_uses_the_form_that_its_driver_has),
        cuda_test(a_batch_uses_the_devices_address_for_pinned_memory),
        cuda_test(pinned_memory_that_the_device_cannot_address_goes_in_single_copies),
        cuda_test(ten_thousand_copies_take_few_calls_no_query_and_no_drain),
        cuda_test(a_large_batch_of_pageable_memory_takes_a_few_calls_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
