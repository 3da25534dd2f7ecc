/* Wrapped memory, fills, rows, peer copies, and pools that grow in place. */
#include "rig.h"

static devbuf_status wrap(devbuf_device *device, CUdeviceptr address, uint64_t size, devbuf_buffer **out)
{
    devbuf_native native = {sizeof native, DEVBUF_NATIVE_CUDA, address};
    return devbuf_buffer_wrap(device, &native, size, NULL, NULL, out);
}

/* Only the simulator tells whether bytes went through the host. */
static uint64_t downloads(void)
{
    return is_simulated() ? fake_cuda_calls("cuMemcpyDtoHAsync") : 0;
}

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
    const devbuf_rows shapes[] = {{100, 9, 512, 1024}, {7, 1500, 11, 13}, {64, 2, 2 * MIB + 512, 512}};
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

/* Copies both ways, blocking and on the queue of each side. Says whether the driver did it without the host. */
static bool copy_between(const char *first_spec, const char *second_spec)
{
    devbuf_env *env = make_env();
    devbuf_device *devices[] = {open_device(env, first_spec), open_device(env, second_spec)};
    bool direct = true;
    for (int way = 0; way < 6; way++) {
        devbuf_buffer *dst = make_buffer(devices[way % 2], 70001, 0), *src = make_buffer(devices[!(way % 2)], 70001, 9);
        uint64_t before = downloads();
        if (way < 4) {
            devbuf_queue *queue = make_queue(devices[way / 2]);
            assert_ok(devbuf_queue_copy(queue, dst, 0, src, 0, 70001, NULL));
            devbuf_queue_release(queue);
        } else {
            assert_ok(devbuf_buffer_copy(dst, 0, src, 0, 70001));
        }
        direct = direct && downloads() == before;
        assert_buffer_has_seed(dst, 9);
        devbuf_buffer_release(dst);
        devbuf_buffer_release(src);
    }
    devbuf_device_release(devices[0]);
    devbuf_device_release(devices[1]);
    devbuf_env_release(env);
    return direct;
}

static void two_opens_of_one_gpu_copy_directly(void **state)
{
    (void)state;
    assert_true(copy_between("cuda:0", "cuda:0"));
}

static void peers_copy_directly_and_enable_access_once(void **state)
{
    (void)state;
    need_two_gpus();
    assert_true(copy_between("cuda:0", "cuda:1"));
    need_simulator();
    assert_int_equal(fake_cuda_calls("cuMemcpyPeerAsync"), 6);
    assert_in_range(fake_cuda_calls("cuCtxEnablePeerAccess"), 2, 4);
}

static void without_peer_access_the_copy_goes_through_the_host(void **state)
{
    (void)state;
    simulate(no_peer_access, true);
    assert_false(copy_between("cuda:0", "cuda:1"));

    simulate(no_peer_access, false);
    assert_false(copy_between("cuda:0?peer=off", "cuda:1"));
    assert_int_equal(fake_cuda_calls("cuCtxEnablePeerAccess"), 0);

    fake_cuda_fail("cuCtxEnablePeerAccess", 1, CUDA_ERROR_TOO_MANY_PEERS);
    assert_false(copy_between("cuda:0", "cuda:1"));
}

static devbuf_buffer *take_block(devbuf_pool *pool, uint64_t size, uint64_t seed)
{
    devbuf_buffer *block = NULL;
    unsigned char *bytes = make_bytes(size, seed);
    assert_ok(devbuf_pool_alloc(pool, size, NULL, &block));
    assert_ok(devbuf_buffer_write(block, 0, bytes, size));
    free(bytes);
    return block;
}

static uint64_t reserved_bytes(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    if (is_simulated())
        assert_int_equal(stats.reserved_bytes, fake_cuda_count().device_bytes);
    return stats.reserved_bytes;
}

static void a_pool_grows_in_place_and_trims_pages_from_its_middle(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    devbuf_buffer *first = take_block(pool, 3 * MIB, 1), *middle = take_block(pool, 10 * MIB, 2);
    devbuf_buffer *last = take_block(pool, 3 * MIB, 3);
    assert_int_equal(address_of(middle), address_of(first) + 3 * MIB);
    assert_int_equal(address_of(last), address_of(middle) + 10 * MIB);
    assert_int_equal(reserved_bytes(pool), 16 * MIB);

    /* A runtime's own growing pool is like this one: its blocks span mappings in a range as large as the GPU. */
    devbuf_buffer *wrapped = NULL;
    assert_ok(wrap(device, address_of(middle), 10 * MIB, &wrapped));
    assert_buffer_has_seed(wrapped, 2);
    devbuf_buffer_release(wrapped);

    devbuf_buffer_release(middle);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(reserved_bytes(pool), 8 * MIB);
    middle = take_block(pool, 10 * MIB, 4);
    assert_buffer_has_seed(first, 1);
    assert_buffer_has_seed(middle, 4);
    assert_buffer_has_seed(last, 3);
    devbuf_buffer_release(first);
    devbuf_buffer_release(middle);
    devbuf_buffer_release(last);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(reserved_bytes(pool), 0);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static void a_pool_uses_slabs_on_a_gpu_without_virtual_memory(void **state)
{
    (void)state;
    simulate(no_virtual_memory, true);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = NULL;
    assert_false(info_of(device).abilities & DEVBUF_CAN_GROW);
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    devbuf_buffer *block = take_block(pool, 3 * MIB, 1);
    assert_buffer_has_seed(block, 1);
    assert_true(reserved_bytes(pool) >= 3 * MIB);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static void growth_that_runs_out_half_way_keeps_no_page(void **state)
{
    (void)state;
    simulate(total_bytes, 32 * MIB);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = NULL;
    devbuf_buffer *other = NULL, *block = NULL;
    assert_ok(devbuf_buffer_alloc(device, 20 * MIB, NULL, &other));
    assert_fails(devbuf_buffer_alloc(device, 20 * MIB, NULL, &block), DEVBUF_ERR_NO_MEMORY,
                 "12.0 MiB free of 32.0 MiB (CUDA_ERROR_OUT_OF_MEMORY)");
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    assert_fails(devbuf_pool_alloc(pool, 20 * MIB, NULL, &block), DEVBUF_ERR_NO_MEMORY, "");
    assert_int_equal(fake_cuda_count().device_bytes, 20 * MIB);
    devbuf_buffer_release(other);
    devbuf_buffer_release(take_block(pool, 20 * MIB, 1));
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(wrapped_memory_is_checked_and_never_freed),
        cuda_test(memory_of_another_gpu_cannot_be_wrapped),
        cuda_test(fills_work_with_every_pattern_at_every_alignment),
        cuda_test(rows_are_copied_whatever_pitch_the_driver_takes),
        cuda_test(two_opens_of_one_gpu_copy_directly),
        cuda_test(peers_copy_directly_and_enable_access_once),
        cuda_test(without_peer_access_the_copy_goes_through_the_host),
        cuda_test(a_pool_grows_in_place_and_trims_pages_from_its_middle),
        cuda_test(a_pool_uses_slabs_on_a_gpu_without_virtual_memory),
        cuda_test(growth_that_runs_out_half_way_keeps_no_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
