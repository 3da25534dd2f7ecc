/* Which commands and barriers operations become. The validation layer reports any barrier that is missing. */
#include "fake.h"
#include "harness/fixture.h"

#include <string.h>

static devbuf_device *a_discrete_gpu(void)
{
    fake_reset(FAKE_DISCRETE);
    return a_device("vulkan");
}

TEST(fills_are_native_at_every_edge)
{
    enum { SIZE = 64 };
    devbuf_device *device = a_discrete_gpu();
    devbuf_buffer *owner = a_buffer(device, SIZE, 1), *wrapped = NULL;
    unsigned char *expected = some_bytes(SIZE, 1);
    /* A wrapped buffer may start anywhere, so its patterns are not aligned to the VkBuffer's words. */
    const devbuf_native native = native_of(a_view(owner, 1, SIZE - 1));
    assert_ok(devbuf_buffer_wrap(device, &native, SIZE - 1, NULL, NULL, &wrapped));
    keep(KEPT_BUFFER, wrapped);
    uint64_t seed = 1;
    for (uint64_t pattern_size = 1; pattern_size <= 8; pattern_size *= 2) {
        for (uint64_t i = 0; i < 32; i++) {
            const uint64_t shift = i % 2, offset = i / 2 % 4 * pattern_size, size = (1 + i / 8) * pattern_size;
            const uint64_t pattern = random_next(&seed), written = counters_of(device).bytes_written;
            if (shift + offset + size > SIZE)
                continue;
            assert_ok(devbuf_buffer_fill(shift ? wrapped : owner, offset, size, &pattern, pattern_size));
            assert_int_equal(counters_of(device).bytes_written, written);
            for (uint64_t at = 0; at < size; at += pattern_size)
                memcpy(expected + shift + offset + at, &pattern, pattern_size);
            assert_buffer_equals(owner, 0, expected, SIZE);
        }
    }
    assert_int_not_equal(fake.fill_commands, 0);
}

TEST(a_long_fill_of_eight_bytes_takes_few_barriers)
{
    const uint64_t size = 5 * MIB + 8;
    devbuf_buffer *buffer = a_buffer(a_discrete_gpu(), size + 16, 1);
    unsigned char *expected = some_bytes(size + 16, 1);
    for (uint64_t at = 8; at < size + 8; at += 8)
        memcpy(expected + at, (char[8]){1, 2, 3, 4, 5, 6, 7, 8}, 8);
    assert_ok(devbuf_buffer_fill(buffer, 8, size, expected + 8, 8));
    assert_int_equal(fake.inner_barriers, 9); /* eight doublings from 4 KiB to 1 MiB, and one before the tiles */
    assert_buffer_equals(buffer, 0, expected, size + 16);
}

TEST(rows_longer_than_a_staging_slot_keep_their_gaps)
{
    const devbuf_rows rows = {.width = MIB + 5, .count = 3, .dst_pitch = MIB + 9, .src_pitch = MIB + 6};
    devbuf_buffer *dst = a_buffer(a_discrete_gpu(), 4 * MIB, 1), *src = a_buffer(the.device, 4 * MIB, 2);
    unsigned char *expected = some_bytes(4 * MIB, 1), *source = some_bytes(4 * MIB, 2);
    for (uint64_t row = 0; row < rows.count; row++)
        memcpy(expected + 1 + row * rows.dst_pitch, source + 2 + row * rows.src_pitch, rows.width);
    assert_ok(devbuf_buffer_copy_rows(dst, 1, src, 2, &rows));
    assert_buffer_equals(dst, 0, expected, 4 * MIB);
}

TEST(a_batch_is_a_few_commands_with_no_barrier_between_them)
{
    enum { COUNT = 1000, SIZE = 100 };
    static devbuf_copy copies[COUNT];
    devbuf_device *device = a_discrete_gpu();
    devbuf_buffer *dst = a_blank_buffer(device, COUNT * SIZE), *src = a_host_buffer(device, COUNT * SIZE, 1);
    for (uint64_t i = 0; i < COUNT; i++) {
        const uint64_t offset = i * 7 % COUNT * SIZE;
        copies[i] = (devbuf_copy){.dst = dst, .dst_offset = offset, .src = src, .src_offset = offset, .size = SIZE};
    }
    devbuf_queue *queue = a_queue(device);
    assert_ok(devbuf_queue_copy_batch(queue, copies, COUNT, NULL));
    assert_finishes(queue);
    assert_in_range(fake.copy_commands, 1, 4);
    assert_int_equal(fake.inner_barriers, 0);
    assert_buffer_has_seed(dst, 1);
}

TEST(independent_small_copies_share_barriers)
{
    enum { COUNT = 1000, SIZE = 4000 };
    devbuf_device *device = a_discrete_gpu();
    devbuf_buffer *dst = a_blank_buffer(device, COUNT * SIZE), *src = a_buffer(device, COUNT * SIZE, 1);
    devbuf_queue *queue = a_queue(device);
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(devbuf_queue_copy(queue, dst, i * 7 % COUNT * SIZE, src, i * 7 % COUNT * SIZE, SIZE, NULL));
    assert_finishes(queue);
    assert_in_range(fake.inner_barriers, 0, COUNT / 20);
    assert_buffer_has_seed(dst, 1);
}

TEST(dependent_copies_keep_their_order)
{
    enum { SIZE = 1 << 20, COUNT = 3000 };
    devbuf_device *device = a_discrete_gpu();
    devbuf_buffer *buffer = a_buffer(device, SIZE, 1);
    devbuf_queue *queue = a_queue(device);
    unsigned char *expected = some_bytes(SIZE, 1);
    uint64_t seed = 2;
    for (int i = 0; i < COUNT; i++) {
        const uint64_t limit = UINT64_C(1) << random_next(&seed) % 18, size = 1 + random_next(&seed) % limit;
        const uint64_t to = random_next(&seed) % (SIZE - size), from = random_next(&seed) % (SIZE - size);
        if (to < from + size && from < to + size)
            continue;
        assert_ok(devbuf_queue_copy(queue, buffer, to, buffer, from, size, NULL));
        memcpy(expected + to, expected + from, size);
    }
    assert_finishes(queue);
    assert_buffer_equals(buffer, 0, expected, SIZE);

    /* No layer reports a missing barrier towards the host. */
    assert_int_equal(fake.host_barriers, fake.ended_command_buffers);
}
