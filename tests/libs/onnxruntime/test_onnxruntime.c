/* The allocator, called as ONNX Runtime calls it. tests/interop runs it under the real one. */
#include "../../../libs/onnxruntime/ort_abi.h"
#include "support/support.h"

static const struct OrtMemoryInfo *const memory_info = (const struct OrtMemoryInfo *)"opaque";

static devbuf_pool *make_pool(const char *spec, uint32_t flags, uint64_t limit)
{
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, spec);
    devbuf_pool_options options = {.struct_size = sizeof options, .limit = limit, .flags = flags};
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_pool_create(device, &options, &pool));
    devbuf_device_release(device);
    devbuf_env_release(env);
    return pool;
}

static uint64_t live_bytes(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    return stats.live_bytes;
}

static void blocks_come_from_the_pool_until_it_is_full_and_then_from_the_heap(void **state)
{
    (void)state;
    for (int host = 0; host < 2; host++) {
        devbuf_pool *pool = make_pool(host ? "six" : "cpu", host ? DEVBUF_POOL_HOST : 0, 4 * MIB);
        struct OrtAllocator *allocator = NULL;
        assert_ok(devbuf_ort_allocator_create(pool, memory_info, &allocator));
        const dvb_ort_table *table = (dvb_ort_table *)allocator;
        assert_ptr_equal(table->info(allocator), memory_info);

        void *pooled = memset(table->alloc(allocator, 1001), 1, 1001);
        assert_int_equal(devbuf_ort_allocator_spills(allocator), 0);
        void *spilled = memset(table->alloc(allocator, 5 * MIB), 2, 5 * MIB);
        assert_int_equal(devbuf_ort_allocator_spills(allocator), 1);
        assert_int_equal(((uintptr_t)pooled | (uintptr_t)spilled) % 64, 0);
        table->free(allocator, spilled);
        table->free(allocator, table->alloc(allocator, 0));
        assert_int_equal(live_bytes(pool), 1001);
        table->free(allocator, pooled);
        assert_int_equal(live_bytes(pool), 0);
        devbuf_pool_release(pool);
        devbuf_ort_allocator_destroy(allocator);
    }
}

static void a_pool_that_the_cpu_cannot_reach_is_refused(void **state)
{
    (void)state;
    devbuf_pool *pool = make_pool("cpu?strict=on", 0, 0);
    struct OrtAllocator *allocator = NULL;
    assert_fails(devbuf_ort_allocator_create(pool, memory_info, &allocator), DEVBUF_ERR_UNSUPPORTED,
                 "DEVBUF_POOL_HOST");
    assert_int_equal(live_bytes(pool), 0);
    devbuf_pool_release(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_come_from_the_pool_until_it_is_full_and_then_from_the_heap),
        cmocka_unit_test(a_pool_that_the_cpu_cannot_reach_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
