/* Memory types, suballocation and limits, on the fake driver. */
#include "fake.h"
#include "harness/fixture.h"

#include <string.h>
#include <unistd.h>

static devbuf_device *a_gpu(fake_gpu gpu, const char *spec)
{
    fake_reset(gpu);
    return a_device(spec);
}

static uint64_t free_bytes_of(devbuf_device *device)
{
    uint64_t bytes = 0;
    assert_ok(devbuf_device_free_bytes(device, &bytes));
    return bytes;
}

static devbuf_buffer *host_memory(devbuf_device *device, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc_host(device, size, flags, &buffer));
    return keep(KEPT_BUFFER, buffer);
}

TEST(a_discrete_gpu_uses_its_large_heap_and_shows_no_pointer)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan");
    const devbuf_device_info info = info_of(device);
    assert_int_equal(info.type, DEVBUF_DEVICE_DISCRETE);
    assert_int_equal(info.total_bytes, FAKE_HEAP_SIZE);
    assert_int_equal(info.alignment, 256);
    assert_memory_not_equal(info.uuid, (uint8_t[16]){0}, 16);

    devbuf_buffer *buffer = a_buffer(device, 3 * MIB + 1, 1);
    assert_buffer_has_seed(buffer, 1);
    assert_null(devbuf_buffer_host_pointer(buffer));
    assert_int_equal(fake.allocations_of_type[FAKE_TYPE_LOCAL], 1);
    assert_int_equal(fake.allocations_of_type[FAKE_TYPE_WINDOW] + fake.allocations_of_type[FAKE_TYPE_PLAIN_HOST], 0);
    assert_int_equal(fake.flushes + fake.invalidations + fake.exclusive_buffers, 0);

    devbuf_device_info described = {.struct_size = sizeof described};
    assert_ok(devbuf_device_describe(the.env, "vulkan", 0, &described));
    assert_int_equal(described.abilities, info.abilities);
    assert_memory_equal(described.uuid, info.uuid, sizeof info.uuid);
}

TEST(the_mappable_window_can_be_asked_for)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, some_text("vulkan?memory_type=%d", FAKE_TYPE_WINDOW));
    assert_int_equal(info_of(device).total_bytes, 256 * MIB);
    assert_int_equal(info_of(device).get_threshold, 0);
    assert_memory_equal(devbuf_buffer_host_pointer(a_buffer(device, 100, 1)), some_bytes(100, 1), 100);
}

TEST(a_mobile_gpu_is_written_in_place_and_read_through_cached_memory)
{
    devbuf_device *device = a_gpu(FAKE_MOBILE, "vulkan");
    assert_int_equal(info_of(device).type, DEVBUF_DEVICE_INTEGRATED);
    devbuf_buffer *buffer = a_buffer(device, 3 * MIB + 1, 1);
    assert_non_null(devbuf_buffer_host_pointer(buffer));
    assert_int_equal(fake.submissions[FAKE_MAIN_FAMILY], 0);
    assert_buffer_has_seed(buffer, 1);
    assert_int_equal(fake.allocations_of_type[FAKE_MOBILE_CACHED], 1);
    assert_int_equal(fake.invalidations, 4);
    assert_int_equal(fake.allocations_of_type[FAKE_MOBILE_LAZY], 0);
}

TEST(non_coherent_memory_is_flushed_and_never_handed_out)
{
    devbuf_device *device = a_gpu(FAKE_MOBILE, some_text("vulkan?memory_type=%d", FAKE_MOBILE_CACHED));
    devbuf_buffer *buffer = a_buffer(device, 2 * MIB + 3, 1);
    assert_null(devbuf_buffer_host_pointer(buffer));
    assert_buffer_has_seed(buffer, 1);
    assert_int_equal(fake.flushes, 3);
    assert_int_equal(devbuf_buffer_host_flags(host_memory(device, 100, 0)), 0);
    assert_int_equal(devbuf_buffer_host_flags(a_registration(device, some_bytes(4096, 1), 4096, 0)), 0);
}

TEST(an_option_forces_the_non_coherent_path)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan?coherent=off");
    assert_buffer_has_seed(a_buffer(device, 100, 1), 1);
    assert_int_equal(fake.flushes, 1);
    assert_int_equal(fake.invalidations, 1);
    assert_false(can(device, DEVBUF_CAN_ALLOC_HOST));
}

TEST(pinned_memory_is_aligned_although_its_mapping_is_not)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan");
    for (uint64_t size = 1; size < 100000; size *= 7) {
        devbuf_buffer *plain = host_memory(device, size, 0);
        devbuf_buffer *combined = host_memory(device, size, DEVBUF_HOST_WRITE_COMBINED);
        assert_int_equal(devbuf_buffer_host_flags(plain), DEVBUF_HOST_PINNED);
        assert_int_equal(devbuf_buffer_host_flags(combined), DEVBUF_HOST_PINNED | DEVBUF_HOST_WRITE_COMBINED);
        assert_int_equal((uintptr_t)devbuf_buffer_host_pointer(plain) % 256, 0);
        assert_ok(devbuf_buffer_copy(plain, 0, a_buffer(device, size, size), 0, size));
        assert_buffer_has_seed(plain, size);
    }
}

TEST(whole_pages_are_imported_and_other_ranges_stay_ordinary)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan");
    unsigned char *bytes = some_bytes(16384, 1);
    assert_int_equal(devbuf_buffer_host_flags(a_registration(device, bytes, 8192, DEVBUF_HOST_MAPPED)),
                     DEVBUF_HOST_PINNED | DEVBUF_HOST_MAPPED);
    assert_int_equal(devbuf_buffer_host_flags(a_registration(device, bytes + 8200, 4096, 0)), 0);

    /* A bare pointer into the imported pages needs no staging memory. One that runs past them does. */
    devbuf_buffer *buffer = a_blank_buffer(device, 9000);
    const int64_t allocations = fake.live_allocations;
    assert_ok(devbuf_buffer_write(buffer, 0, bytes + 1, 8191));
    assert_int_equal(fake.live_allocations, allocations);
    assert_ok(devbuf_buffer_write(buffer, 8191, bytes + 8191, 2));
    assert_int_equal(fake.live_allocations, allocations + 1);
    assert_buffer_equals(buffer, 0, bytes + 1, 8191);
    assert_buffer_equals(buffer, 8191, bytes + 8191, 2);
}

TEST(a_registration_may_end_while_a_queued_write_uses_its_bytes_by_pointer)
{
    enum { SIZE = 8192 };
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, SIZE);
    for (uint64_t seed = 1; seed <= 20; seed++) {
        unsigned char *bytes = some_bytes(SIZE, seed);
        devbuf_buffer *registered = NULL;
        assert_ok(devbuf_buffer_register_host(device, bytes, SIZE, 0, NULL, NULL, &registered));
        assert_int_equal(devbuf_buffer_host_flags(registered), DEVBUF_HOST_PINNED);
        assert_ok(devbuf_queue_write(queue, buffer, 0, bytes, SIZE, NULL));
        /* Later rounds give the queue's thread time to start the write. */
        usleep((useconds_t)(seed - 1) * 50);
        devbuf_buffer_release(registered);
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
        assert_buffer_has_seed(buffer, seed);
    }
}

TEST(buffers_outnumber_the_drivers_allocations)
{
    enum { COUNT = 10000 };
    static devbuf_buffer *buffers[COUNT];
    devbuf_device *device = a_gpu(FAKE_MOBILE, "vulkan");
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_ok(devbuf_buffer_alloc(device, 4096, NULL, &buffers[i]));
        assert_ok(devbuf_buffer_write(buffers[i], 4092, &i, 4));
    }
    assert_in_range(fake.live_allocations, 2, 8);
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_memory_equal((char *)devbuf_buffer_host_pointer(buffers[i]) + 4092, &i, 4);
        devbuf_buffer_release(buffers[i]);
    }
    assert_int_equal(fake.live_allocations, 2); /* the byte table and one spare block */
    assert_int_equal(free_bytes_of(device), FAKE_HEAP_SIZE - 256);
}

TEST(random_allocations_never_overlap_and_merge_again)
{
    enum { SLOTS = 200, STEPS = 5000 };
    devbuf_buffer *buffers[SLOTS] = {0};
    devbuf_device *device = a_gpu(FAKE_MOBILE, "vulkan?budget=32MiB");
    uint64_t seed = 1;
    for (int step = 0; step < STEPS + SLOTS; step++) {
        const size_t slot = step < STEPS ? random_next(&seed) % SLOTS : (size_t)step - STEPS;
        if (buffers[slot]) {
            const unsigned char *bytes = devbuf_buffer_host_pointer(buffers[slot]);
            assert_int_equal(bytes[0], slot);
            assert_int_equal(memcmp(bytes, bytes + 1, devbuf_buffer_size(buffers[slot]) - 1), 0);
            devbuf_buffer_release(buffers[slot]);
            buffers[slot] = NULL;
        } else if (step < STEPS) {
            const uint64_t limit = UINT64_C(1) << random_next(&seed) % 19, size = 1 + random_next(&seed) % limit;
            assert_ok(devbuf_buffer_alloc(device, size, NULL, &buffers[slot]));
            memset(devbuf_buffer_host_pointer(buffers[slot]), (int)slot, size);
        }
    }
    a_blank_buffer(device, 32 * MIB);
}

static void assert_offsets_are_aligned(devbuf_device *device)
{
    for (uint64_t alignment = 512; alignment <= MIB; alignment *= 8) {
        devbuf_buffer *buffer = NULL;
        a_blank_buffer(device, 1);
        const devbuf_buffer_options options = {.struct_size = sizeof options, .alignment = alignment};
        assert_ok(devbuf_buffer_alloc(device, 10, &options, &buffer));
        assert_int_equal(native_of(keep(KEPT_BUFFER, buffer)).offset % alignment, 0);
    }
}

TEST(a_larger_alignment_applies_to_the_offset)
{
    assert_offsets_are_aligned(a_gpu(FAKE_DISCRETE, "vulkan"));
}

TEST(offsets_are_aligned_although_their_mapping_is_not)
{
    devbuf_device *device = a_gpu(FAKE_MOBILE, "vulkan");
    assert_non_null(devbuf_buffer_host_pointer(a_blank_buffer(device, 1)));
    assert_offsets_are_aligned(device);
}

TEST(the_budget_is_kept_and_a_full_device_can_still_be_read)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan?budget=8MiB");
    devbuf_buffer *refused = NULL, *large = a_blank_buffer(device, 6 * MIB);
    assert_int_equal(free_bytes_of(device), 2 * MIB);
    assert_fails(devbuf_buffer_alloc(device, 3 * MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY,
                 "2.0 MiB free of 8.0 MiB (the budget)");
    for (int i = 0; i < 8; i++)
        a_blank_buffer(device, MIB / 4);
    assert_int_equal(free_bytes_of(device), 0);
    assert_ok(devbuf_buffer_fill(large, 0, 6 * MIB, "f", 1));
    assert_buffer_is_all(large, 'f');
}

TEST(memory_that_other_programs_hold_is_not_taken)
{
    devbuf_device *device = a_gpu(FAKE_DISCRETE, "vulkan");
    devbuf_buffer *refused = NULL;
    fake.heap_budget = 3 * MIB;
    assert_int_equal(free_bytes_of(device), 3 * MIB);
    assert_fails(devbuf_buffer_alloc(device, 4 * MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "the driver's budget");
    a_blank_buffer(device, 3 * MIB);
}

TEST(the_number_of_allocations_is_kept)
{
    fake_reset(FAKE_DISCRETE);
    fake.max_allocations = 12;
    devbuf_device *device = a_device("vulkan?budget=8MiB");
    devbuf_buffer *refused = NULL, *last = NULL;
    for (int i = 0; i < 3; i++)
        last = a_blank_buffer(device, MIB);
    assert_fails(devbuf_buffer_alloc(device, MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "only 12 allocations");
    assert_ok(devbuf_buffer_write(last, 0, some_bytes(MIB, 1), MIB));
    assert_buffer_has_seed(last, 1);
}

TEST(bad_specs_name_their_mistake)
{
    devbuf_device *device = NULL;
    fake_reset(FAKE_DISCRETE);
    assert_fails(devbuf_device_open(the.env, "vulkan:1", &device), DEVBUF_ERR_NOT_FOUND, "");
    assert_fails(devbuf_device_open(the.env, "vulkan?memory_type=5", &device), DEVBUF_ERR_INVALID, "no memory type 5");
    assert_fails(devbuf_device_open(the.env, "vulkan?memory_type=-1", &device), DEVBUF_ERR_INVALID, "'-1'");
    assert_fails(devbuf_device_open(the.env, "vulkan?memory_type=", &device), DEVBUF_ERR_INVALID, "memory_type");
    assert_fails(devbuf_device_open(the.env, "vulkan?budget=0", &device), DEVBUF_ERR_INVALID, "budget is 0");
    assert_fails(devbuf_device_open(the.env, "vulkan?coherent=maybe", &device), DEVBUF_ERR_INVALID, "coherent");
}
