/* Cases that differ from a usual one in a single detail. */
#include "harness/fixture.h"

#include <fcntl.h>

enum { SIZE = 4096 };

TEST(a_fraction_alone_can_push_a_size_past_64_bits)
{
    uint64_t bytes = 0;
    assert_ok(devbuf_size_parse("18446744.073709551615TB", &bytes));
    assert_int_equal(bytes, UINT64_MAX);
    assert_fails(devbuf_size_parse("18446744.073709551616TB", &bytes), DEVBUF_ERR_INVALID, "64 bits");
}

TEST(a_plugin_cannot_install_one_name_twice)
{
    devbuf_env *env = an_empty_env();
    assert_fails(devbuf_env_load_plugin(env, MODULE_DIR "/twice.so"), DEVBUF_ERR_EXISTS, "taken");
    assert_int_equal(devbuf_env_backend_count(env), 0);
}

static int a_file_of_seed(const char *name, uint64_t seed)
{
    return a_descriptor(a_file(name, some_bytes(SIZE, seed), SIZE), O_RDONLY);
}

TEST(staging_memory_that_failed_once_is_asked_for_again)
{
    mock *m = a_mock();
    const devbuf_file_range range = {a_blank_buffer(a_device_of(m, ""), SIZE), 0, a_file_of_seed("file", 1), 0, SIZE};
    mock_fail(m, MOCK_ALLOC_HOST, 1, DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_load(&range, 1, NULL), DEVBUF_ERR_DRIVER, "staging");
    assert_ok(devbuf_load(&range, 1, NULL));
    assert_buffer_has_seed(range.dst, 1);
}

TEST(ranges_of_two_files_stay_apart_though_their_offsets_follow_on)
{
    const uint64_t half = SIZE / 2;
    devbuf_buffer *buffer = a_blank_buffer(the.device, SIZE);
    const devbuf_file_range ranges[] = {{buffer, 0, a_file_of_seed("first", 1), 0, half},
                                        {buffer, half, a_file_of_seed("second", 2), half, half}};
    assert_ok(devbuf_load(ranges, COUNT_OF(ranges), NULL));
    assert_buffer_equals(buffer, 0, some_bytes(SIZE, 1), half);
    assert_buffer_equals(buffer, half, some_bytes(SIZE, 2) + half, half);
}

TEST(a_queue_refuses_a_source_of_another_environment)
{
    devbuf_device *foreign_device = keep(KEPT_DEVICE, open_device(keep(KEPT_ENV, make_env()), "cpu"));
    devbuf_buffer *foreign = a_buffer(foreign_device, SIZE, 1), *own = a_buffer(the.device, SIZE, 2);
    devbuf_queue *queue = a_queue(the.device);
    assert_fails(devbuf_queue_copy(queue, own, 0, foreign, 0, SIZE, NULL), DEVBUF_ERR_INVALID, "another environment");
    assert_fails(devbuf_queue_read(queue, some_bytes(SIZE, 3), foreign, 0, SIZE, NULL), DEVBUF_ERR_INVALID,
                 "another environment");
    assert_finishes(queue);
    assert_buffer_has_seed(own, 2);
}

TEST(a_queued_transfer_does_not_end_the_runtimes_use_of_a_buffer)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, SIZE);
    void *stream = NULL;
    assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &stream));
    assert_ok(devbuf_queue_uses(queue, buffer));
    assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "f", 1, NULL));
    assert_finishes(queue);

    mock_hold(m, MOCK_WORK);
    mock_launch_memset(stream, native_of(buffer).handle, 'k', SIZE);
    release_now(buffer);
    assert_int_equal(counters_of(device).live_bytes, SIZE);
    mock_resume(m, MOCK_WORK);
    release_now(queue);
    assert_int_equal(counters_of(device).live_bytes, 0);
}

static devbuf_buffer *a_block(devbuf_pool *pool, uint64_t size)
{
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, size, NULL, &block));
    return keep(KEPT_BUFFER, block);
}

static devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    return stats;
}

static devbuf_status refuse_to_decommit(void *obj, uint64_t offset, uint64_t size)
{
    (void)obj, (void)offset, (void)size;
    return DEVBUF_ERR_DRIVER;
}

TEST(pages_that_cannot_be_given_back_serve_the_pool_again)
{
    mock *m = a_mock();
    m->ranges.decommit = refuse_to_decommit;
    devbuf_pool *pool = a_pool(a_device_of(m, ""));
    release_now(a_block(pool, MIB));
    const uint64_t reserved = stats_of(pool).reserved_bytes;
    assert_fails(devbuf_pool_trim(pool, 0), DEVBUF_ERR_DRIVER, "cannot give back");
    assert_int_equal(stats_of(pool).largest_free_block, reserved);
    assert_ok(devbuf_buffer_fill(a_block(pool, MIB), 0, MIB, "f", 1));
    assert_int_equal(stats_of(pool).reserved_bytes, reserved);
}

enum { LARGEST_ALLOCATION = 16 * SIZE };

static devbuf_device_ops plain_devices;

static devbuf_status open_with_small_allocations(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    info->max_alloc_bytes = LARGEST_ALLOCATION;
    return plain_devices.open(device, info, state);
}

TEST(a_slab_is_as_large_as_the_device_allows)
{
    mock *m = a_mock();
    m->lacks = DEVBUF_CAN_GROW;
    plain_devices = m->devices;
    m->devices.open = open_with_small_allocations;
    devbuf_pool *pool = a_pool(a_device_of(m, ""));
    for (int i = 0; i < LARGEST_ALLOCATION / SIZE; i++)
        a_block(pool, SIZE);
    assert_int_equal(stats_of(pool).backend_allocations, 1);
}
