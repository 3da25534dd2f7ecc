/* Buffers and views. */
#include "harness/fixture.h"

TEST(bytes_come_back_from_any_offset)
{
    const uint64_t total = 300 * KIB, sizes[] = {1, 3, 64, 255, 4097, 65537, 256 * KIB + 1};
    devbuf_buffer *buffer = a_buffer(the.device, total, 1);
    unsigned char *expected = some_bytes(total, 1);
    assert_int_equal(devbuf_buffer_size(buffer), total);
    assert_ptr_equal(devbuf_buffer_device(buffer), the.device);
    assert_int_equal(devbuf_buffer_host_flags(buffer), 0);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        uint64_t size = sizes[i / 2], offset = i % 2 ? total - size : i;
        random_fill(expected + offset, size, 2 + i);
        assert_ok(devbuf_buffer_write(buffer, offset, expected + offset, size));
        assert_buffer_equals(buffer, offset, expected + offset, size);
        assert_buffer_equals(buffer, 0, expected, total);
    }
}

TEST(an_empty_buffer_is_valid_and_takes_nothing)
{
    devbuf_buffer *empty = a_blank_buffer(the.device, 0), *host = a_host_buffer(the.device, 0, 0);
    assert_int_equal(devbuf_buffer_size(empty), 0);
    assert_ok(devbuf_buffer_write(empty, 0, NULL, 0));
    assert_ok(devbuf_buffer_read(NULL, empty, 0, 0));
    assert_ok(devbuf_buffer_fill(empty, 0, 0, "abcd", 4));
    assert_ok(devbuf_buffer_copy(empty, 0, host, 0, 0));
    assert_ok(devbuf_buffer_copy(empty, 0, a_view(empty, 0, 0), 0, 0));
    assert_ok(devbuf_buffer_copy_rows(empty, 0, host, 0, &(devbuf_rows){8, 0, 8, 8}));
    assert_ok(devbuf_buffer_copy_rows(empty, 0, host, 0, &(devbuf_rows){0, 8, 0, 0}));
    assert_fails(devbuf_buffer_write(empty, 0, "a", 1), DEVBUF_ERR_RANGE, "");
    assert_fails(devbuf_buffer_write(empty, 1, "a", 0), DEVBUF_ERR_RANGE, "");
    assert_int_equal(counters_of(the.device).allocations, 0);
}

TEST(an_impossible_size_is_no_memory_and_harms_nothing)
{
    const uint64_t sizes[] = {UINT64_C(1) << 50, UINT64_C(1) << 63, UINT64_MAX - 255, UINT64_MAX};
    const devbuf_buffer_options aligned = {sizeof aligned, MIB};
    devbuf_buffer *earlier = a_buffer(the.device, 256, 1);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        devbuf_buffer *buffer = earlier;
        assert_fails(devbuf_buffer_alloc(the.device, sizes[i / 2], i % 2 ? &aligned : NULL, &buffer),
                     DEVBUF_ERR_NO_MEMORY, info_of(the.device).spec);
        assert_null(buffer);
        assert_fails(devbuf_buffer_alloc_host(the.device, sizes[i / 2], 0, &buffer), DEVBUF_ERR_NO_MEMORY, "");
    }
    assert_int_equal(counters_of(the.device).live_bytes, 256);
    assert_int_equal(counters_of(the.device).host_bytes, 0);
    assert_buffer_has_seed(earlier, 1);
}

TEST(an_allocation_has_the_alignment_asked_for)
{
    uint64_t least = info_of(the.device).alignment;
    for (uint64_t alignment = 1; alignment <= 4 * MIB; alignment *= 4) {
        devbuf_buffer *buffer = NULL;
        devbuf_buffer_options options = {sizeof options, alignment};
        assert_ok(devbuf_buffer_alloc(the.device, 1001, &options, &buffer));
        keep(KEPT_BUFFER, buffer);
        assert_int_equal(devbuf_buffer_size(buffer), 1001);
        assert_ok(devbuf_buffer_write(buffer, 0, some_bytes(1001, 1), 1001));
        assert_buffer_has_seed(buffer, 1);

        uint64_t expected = alignment > least ? alignment : least;
        if (info_of(the.device).abilities & DEVBUF_CAN_SUBALLOCATE)
            assert_int_equal(native_of(buffer).offset % expected, 0);
        else
            assert_int_equal((uintptr_t)devbuf_buffer_host_pointer(buffer) % expected, 0);
        uint32_t kind = info_of(the.device).native_kind;
        if (kind == DEVBUF_NATIVE_POINTER || kind == DEVBUF_NATIVE_CUDA)
            assert_int_equal(native_of(buffer).handle % expected, 0);
    }
}

TEST(a_bad_alignment_is_refused)
{
    const uint64_t alignments[] = {3, 768, 2 * GIB, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(alignments); i++) {
        devbuf_buffer *buffer = NULL;
        devbuf_buffer_options options = {sizeof options, alignments[i]};
        assert_fails(devbuf_buffer_alloc(the.device, 8, &options, &buffer), DEVBUF_ERR_INVALID, "alignment");
    }
}

TEST(a_view_of_a_view_shares_exactly_its_bytes)
{
    devbuf_buffer *buffer = a_buffer(the.device, 1000, 1);
    devbuf_buffer *inner = a_view(a_view(buffer, 101, 500), 7, 33);
    unsigned char *expected = some_bytes(1000, 1);
    assert_int_equal(devbuf_buffer_size(inner), 33);
    assert_ptr_equal(devbuf_buffer_device(inner), the.device);
    assert_buffer_equals(inner, 0, expected + 108, 33);

    random_fill(expected + 110, 31, 2);
    assert_ok(devbuf_buffer_write(inner, 2, expected + 110, 31));
    assert_fails(devbuf_buffer_write(inner, 3, expected, 31), DEVBUF_ERR_RANGE, "");
    assert_buffer_equals(buffer, 0, expected, 1000);
    assert_int_equal(counters_of(the.device).allocations, 1);
}

TEST(a_view_must_lie_inside_its_parent)
{
    devbuf_buffer *parent = a_view(a_blank_buffer(the.device, 1000), 100, 100);
    const uint64_t ranges[][2] = {{0, 101}, {100, 1}, {101, 0}, {1, UINT64_MAX}, {UINT64_MAX, 2}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        devbuf_buffer *view = parent;
        assert_fails(devbuf_buffer_view(parent, ranges[i][0], ranges[i][1], &view), DEVBUF_ERR_RANGE, "100");
        assert_null(view);
    }
    assert_int_equal(devbuf_buffer_size(a_view(parent, 100, 0)), 0);
}

TEST(a_long_chain_of_views_is_released_without_recursion)
{
    enum { DEPTH = 200000 };
    devbuf_buffer *last = make_buffer(the.device, DEPTH + 8, 1);
    for (uint64_t depth = 1; depth <= DEPTH; depth++) {
        devbuf_buffer *parent = last;
        assert_ok(devbuf_buffer_view(parent, 1, DEPTH + 8 - depth, &last));
        devbuf_buffer_release(parent);
    }
    assert_buffer_equals(last, 0, some_bytes(DEPTH + 8, 1) + DEPTH, 8);
    devbuf_buffer_release(last);
    assert_int_equal(counters_of(the.device).live_bytes, 0);
}

TEST(handles_are_released_in_any_order)
{
    enum { ENV, DEVICE, BUFFER, VIEW, QUEUE, CONDITION, HANDLES };
    uint64_t seed = 1;
    for (int survivor = 0; survivor < 2 * HANDLES; survivor++) {
        void *handles[HANDLES];
        handles[ENV] = keep(KEPT_ENV, make_env());
        assert_ok(mock_install(a_mock(), handles[ENV], "mock"));
        const char *spec = strncmp(device_under_test(), "mock", 4) == 0 ? "mock" : device_under_test();
        handles[DEVICE] = keep(KEPT_DEVICE, open_device(handles[ENV], spec));
        handles[BUFFER] = a_buffer(handles[DEVICE], 256, 1);
        handles[VIEW] = a_view(handles[BUFFER], 0, 256);
        handles[QUEUE] = a_queue(handles[DEVICE]);
        handles[CONDITION] = keep(KEPT_CONDITION, make_condition(handles[ENV]));
        assert_ok(devbuf_queue_read(handles[QUEUE], some_bytes(256, 0), handles[VIEW], 0, 256, NULL));
        assert_ok(devbuf_queue_signal(handles[QUEUE], handles[CONDITION], 1));

        for (int left = HANDLES; left > 0; left--) {
            uint64_t chosen = random_below(&seed, HANDLES);
            while (!handles[chosen] || (left > 1 && chosen == (uint64_t)survivor % HANDLES))
                chosen = (chosen + 1) % HANDLES;
            release_now(handles[chosen]);
            handles[chosen] = NULL;
            if (handles[VIEW])
                assert_buffer_has_seed(handles[VIEW], 1);
            if (handles[QUEUE])
                assert_finishes(handles[QUEUE]);
        }
    }
}

TEST(counters_follow_memory_and_traffic)
{
    devbuf_buffer *first = a_buffer(the.device, 4096, 1), *second = a_blank_buffer(the.device, 8192);
    devbuf_buffer *host = a_host_buffer(the.device, 1024, 2);
    unsigned char bytes[16];
    assert_ok(devbuf_buffer_read(bytes, first, 0, sizeof bytes));
    assert_ok(devbuf_buffer_copy(second, 0, host, 0, 1024));
    assert_ok(devbuf_buffer_read(bytes, host, 0, sizeof bytes));
    release_now(second);

    devbuf_device_counters counters = counters_of(the.device);
    assert_int_equal(counters.live_bytes, 4096);
    assert_int_equal(counters.peak_live_bytes, 4096 + 8192);
    assert_int_equal(counters.host_bytes, 1024);
    assert_int_equal(counters.bytes_written, 4096 + 1024);
    assert_int_equal(counters.bytes_read, 16);
    release_now(host);
    assert_int_equal(counters_of(the.device).host_bytes, 0);
}
