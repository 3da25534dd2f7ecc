/* Wrapped memory, fills and rows. */
#include "fixture.h"

static void wrapped_memory_is_checked_and_never_freed(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = NULL;
    CUdeviceptr address = 0;
    char got[4] = "";
    assert_cu(cuMemAlloc(&address, 4096));
    assert_fails(wrap(device, (uintptr_t)got, 4, &buffer), DEVBUF_ERR_INVALID, "not device memory");
    assert_fails(wrap(device, address + 96, GIB, &buffer), DEVBUF_ERR_RANGE, "the allocation ends");
    assert_ok(wrap(device, address + 96, 4000, &buffer));
    assert_int_equal(address_of(buffer), address + 96);
    assert_ok(devbuf_buffer_write(buffer, 4, "abc", 4));
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_cu(cuMemcpyDtoH(got, address + 100, 4));
    assert_string_equal(got, "abc");
    assert_cu(cuMemFree(address));
    leave_runtime(0);
}

static void memory_of_another_gpu_cannot_be_wrapped(void **state)
{
    (void)state;
    need_two_gpus();
    devbuf_device *first = open_cuda("cuda:0"), *second = open_cuda("cuda:1");
    devbuf_buffer *theirs = make_buffer(second, 64, 0), *refused = NULL;
    assert_fails(wrap(first, address_of(theirs), 64, &refused), DEVBUF_ERR_INVALID, "memory of device 1");
    devbuf_buffer_release(theirs);
    devbuf_device_release(first);
    devbuf_device_release(second);
}

static void assert_fill(devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *pattern)
{
    uint64_t total = devbuf_buffer_size(buffer);
    size_t pattern_size = strlen(pattern);
    unsigned char *expected = make_bytes(total, 1);
    assert_ok(devbuf_buffer_write(buffer, 0, expected, total));
    for (uint64_t i = 0; i < size; i++)
        expected[offset + i] = (unsigned char)pattern[i % pattern_size];
    assert_ok(devbuf_buffer_fill(buffer, offset, size, pattern, pattern_size));
    assert_buffer_equals(buffer, 0, expected, total);
    free(expected);
}

static void fills_work_with_every_pattern_at_every_alignment(void **state)
{
    (void)state;
    static const char *const patterns[] = {"a", "ab", "abcd", "abcdabcd", "abcdefgh"};
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *small = make_buffer(device, 200, 0), *large = make_buffer(device, 2 * MIB, 0), *odd = NULL;
    assert_ok(wrap(device, address_of(small) + 1, 199, &odd));
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        for (uint64_t offset = 0; offset <= 8; offset++) {
            assert_fill(small, offset, 8, patterns[i]);
            assert_fill(small, offset, 168, patterns[i]);
            assert_fill(odd, offset, 168, patterns[i]);
        }
    }
    assert_fill(large, 8, 256 * KIB, "abcdefgh");
    assert_fill(large, 8, 256 * KIB + 8, "abcdefgh");
    assert_fill(large, 16, MIB + 300 * KIB + 8, "abcdefgh");
    devbuf_buffer_release(odd);
    devbuf_buffer_release(small);
    devbuf_buffer_release(large);
    devbuf_device_release(device);
}

static void assert_rows(devbuf_buffer *dst, devbuf_buffer *src, devbuf_rows rows, devbuf_queue *queue)
{
    uint64_t size = devbuf_buffer_size(dst);
    unsigned char *expected = make_bytes(size, 1), *source = make_bytes(size, 2);
    assert_ok(devbuf_buffer_write(dst, 0, expected, size));
    assert_ok(devbuf_buffer_write(src, 0, source, size));
    for (uint64_t i = 0; i < rows.count; i++)
        memcpy(expected + 3 + i * rows.dst_pitch, source + 5 + i * rows.src_pitch, rows.width);
    if (queue) {
        assert_ok(devbuf_queue_copy_rows(queue, dst, 3, src, 5, &rows, NULL));
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    } else {
        assert_ok(devbuf_buffer_copy_rows(dst, 3, src, 5, &rows));
    }
    assert_buffer_equals(dst, 0, expected, size);
    free(expected);
    free(source);
}

static void rows_are_copied_whatever_pitch_the_driver_takes(void **state)
{
    (void)state;
    const devbuf_rows shapes[] = {{.width = 100, .count = 9, .dst_pitch = 512, .src_pitch = 1024},
                                  {.width = 7, .count = 1500, .dst_pitch = 11, .src_pitch = 13},
                                  {.width = 64, .count = 2, .dst_pitch = 2 * MIB + 512, .src_pitch = 512}};
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    uint64_t size = 2 * MIB + KIB;
    devbuf_buffer *a = make_buffer(device, size, 0), *b = make_buffer(device, size, 0);
    devbuf_buffer *host = make_pinned(device, size, 0);
    for (size_t i = 0; i < 2 * sizeof shapes / sizeof *shapes; i++) {
        assert_rows(a, b, shapes[i / 2], i % 2 ? queue : NULL);
        assert_rows(a, host, shapes[i / 2], i % 2 ? queue : NULL);
        assert_rows(host, b, shapes[i / 2], i % 2 ? queue : NULL);
    }
    devbuf_buffer_release(a);
    devbuf_buffer_release(b);
    devbuf_buffer_release(host);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
}

static void managed_memory_can_be_wrapped(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = NULL;
    CUdeviceptr address = 0;
    assert_cu(cuMemAllocManaged(&address, 4096, CU_MEM_ATTACH_GLOBAL));
    assert_fails(wrap(device, address, GIB, &buffer), DEVBUF_ERR_RANGE, "the allocation ends");
    assert_ok(wrap(device, address, 4096, &buffer));
    assert_fill(buffer, 8, 4000, "abcd");
    assert_cu(cuCtxSynchronize());
    assert_memory_equal((const char *)(uintptr_t)address + 8, "abcdabcd", 8);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_cu(cuMemFree(address));
    leave_runtime(0);
}

static void a_fill_still_works_where_the_driver_refuses_a_strided_one(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = make_buffer(device, MIB, 0);
    for (unsigned nth = 1; nth <= 2; nth++) {
        spy_fail("cuMemsetD2D32Async", nth, CUDA_ERROR_INVALID_VALUE);
        assert_fill(buffer, 8, MIB - 16, "abcdefgh");
        assert_false(spy_fail("cuMemsetD2D32Async", nth, CUDA_ERROR_INVALID_VALUE));
        assert_ok(devbuf_queue_fill(queue, buffer, 0, MIB, "ijklmnop", 8, NULL));
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
        assert_false(spy_fail(NULL, 0, CUDA_SUCCESS));
        assert_buffer_equals(buffer, 0, "ijklmnop", 8);
        assert_buffer_equals(buffer, MIB - 8, "ijklmnop", 8);
    }
    devbuf_buffer_release(buffer);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(wrapped_memory_is_checked_and_never_freed),
        cuda_test(memory_of_another_gpu_cannot_be_wrapped),
        cuda_test(fills_work_with_every_pattern_at_every_alignment),
        cuda_test(rows_are_copied_whatever_pitch_the_driver_takes),
        cuda_test(managed_memory_can_be_wrapped),
        cuda_test(a_fill_still_works_where_the_driver_refuses_a_strided_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
