/* The cpu plugin's devices, and its table called directly. */
#include "harness/fixture.h"

TEST(any_number_is_a_device)
{
    uint32_t count = 0;
    assert_ok(devbuf_device_count(the.env, "cpu", &count));
    assert_true(count >= 1);
    devbuf_device_info info = info_of(a_device("cpu:4000"));
    assert_string_equal(info.spec, "cpu:4000");
    assert_int_equal(info.index, 4000);
    assert_int_equal(info.alignment, 256);
    assert_true(info.total_bytes > 0);

    devbuf_device *device = NULL;
    assert_fails(devbuf_device_open(the.env, "cpu:first", &device), DEVBUF_ERR_NOT_FOUND, "first");
}

TEST(a_plain_device_does_all_but_streams_natively)
{
    devbuf_device_info info = info_of(a_device("cpu"));
    assert_int_equal(info.abilities, (DEVBUF_CAN_EXPORT << 1) - 1 - DEVBUF_CAN_STREAM);
    assert_int_equal(info.native_kind, DEVBUF_NATIVE_POINTER);
}

TEST(an_object_is_filled_and_freed_again_and_again)
{
    const devbuf_callbacks *cpu = devbuf_find_callbacks(the.env, "cpu");
    devbuf_device *device = a_device("cpu?capacity=4MiB");
    void *obj = cpu->create(the.env);
    assert_ok(cpu->free(obj));
    const uint64_t sizes[] = {4 * MIB, 1, 4 * MIB, 5000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        unsigned char *sent = some_bytes(sizes[i], i), *got = some_bytes(sizes[i], 99);
        assert_fails(cpu->malloc(obj, device, 4 * MIB + 1), DEVBUF_ERR_NO_MEMORY, "");
        assert_ok(cpu->malloc(obj, device, sizes[i]));
        assert_ok(cpu->memcpy_cpu_to_device(obj, sent, 0, sizes[i]));
        assert_ok(cpu->memcpy_device_to_cpu(obj, got + 1, 1, sizes[i] - 1));
        assert_true(memcmp(got + 1, sent + 1, sizes[i] - 1) == 0);
        assert_ok(cpu->free(obj));
        assert_ok(cpu->free(obj));
    }
    assert_ok(cpu->destroy(the.env, obj));
}

TEST(a_range_outside_the_object_is_refused)
{
    const devbuf_callbacks *cpu = devbuf_find_callbacks(the.env, "cpu");
    char bytes[9] = "12345678";
    void *obj = cpu->create(the.env);
    assert_int_equal(cpu->memcpy_cpu_to_device(obj, bytes, 0, 1), DEVBUF_ERR_RANGE);
    assert_ok(cpu->memcpy_device_to_cpu(obj, bytes, 0, 0));
    assert_ok(cpu->malloc(obj, the.device, 8));
    assert_ok(cpu->memcpy_cpu_to_device(obj, "abcdefgh", 0, 8));
    const uint64_t ranges[][2] = {{0, 9}, {8, 1}, {9, 0}, {1, UINT64_MAX}, {UINT64_MAX, 2}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        assert_int_equal(cpu->memcpy_cpu_to_device(obj, bytes, ranges[i][0], ranges[i][1]), DEVBUF_ERR_RANGE);
        assert_int_equal(cpu->memcpy_device_to_cpu(obj, bytes, ranges[i][0], ranges[i][1]), DEVBUF_ERR_RANGE);
    }
    assert_string_equal(bytes, "12345678");
    assert_ok(cpu->memcpy_device_to_cpu(obj, bytes, 0, 8));
    assert_string_equal(bytes, "abcdefgh");
    assert_ok(cpu->free(obj));
    assert_int_equal(cpu->memcpy_device_to_cpu(obj, bytes, 0, 1), DEVBUF_ERR_RANGE);
    assert_ok(cpu->destroy(the.env, obj));
}

TEST(direct_calls_meet_the_options)
{
    const devbuf_callbacks *cpu = devbuf_find_callbacks(the.env, "cpu");
    devbuf_device *device = a_device("cpu?fail_alloc=1&fail_copy=1&lose_after=3");
    char byte = 0;
    void *obj = cpu->create(the.env);
    assert_fails(cpu->malloc(obj, device, 8), DEVBUF_ERR_NO_MEMORY, "fail_alloc");
    assert_ok(cpu->malloc(obj, device, 8));
    assert_fails(cpu->memcpy_cpu_to_device(obj, &byte, 0, 1), DEVBUF_ERR_DRIVER, "fail_copy");
    assert_ok(cpu->memcpy_cpu_to_device(obj, &byte, 0, 1));
    for (int attempt = 0; attempt < 2; attempt++)
        assert_fails(cpu->memcpy_device_to_cpu(obj, &byte, 0, 1), DEVBUF_ERR_DEVICE_LOST, "lose_after");
    assert_ok(cpu->free(obj));
    assert_fails(cpu->malloc(obj, device, 8), DEVBUF_ERR_DEVICE_LOST, "");
    assert_ok(cpu->destroy(the.env, obj));
}

TEST(a_range_takes_capacity_only_for_its_committed_pages)
{
    const devbuf_callbacks *cpu = devbuf_find_callbacks(the.env, "cpu");
    uint64_t page = info_of(the.device).page_size;
    devbuf_device *device = a_device(some_text("cpu?capacity=%llu", 3 * (unsigned long long)page));
    char bytes[5] = "";
    void *obj = cpu->create(the.env);
    assert_ok(cpu->ranges->reserve(obj, device, 100 * page));
    assert_ok(cpu->ranges->commit(obj, 10 * page, page));
    assert_ok(cpu->ranges->commit(obj, 11 * page, page));
    assert_fails(cpu->ranges->commit(obj, 50 * page, 2 * page), DEVBUF_ERR_NO_MEMORY, "");
    assert_ok(cpu->memcpy_cpu_to_device(obj, "span", 11 * page - 2, 4));
    assert_ok(cpu->memcpy_device_to_cpu(obj, bytes, 11 * page - 2, 4));
    assert_string_equal(bytes, "span");

    assert_ok(cpu->ranges->decommit(obj, 10 * page, page));
    assert_ok(cpu->ranges->commit(obj, 50 * page, 2 * page));
    assert_ok(cpu->free(obj));
    assert_ok(cpu->destroy(the.env, obj));
    a_blank_buffer(device, 3 * page);
    devbuf_buffer *extra = NULL;
    assert_fails(devbuf_buffer_alloc(device, 1, NULL, &extra), DEVBUF_ERR_NO_MEMORY, "0 B free");
}
