/* What the pool's tests share. */
#ifndef TESTS_POOL_FIXTURE_H
#define TESTS_POOL_FIXTURE_H

#include "invariants.h"
#include "support/support.h"

static inline int open_fixture(void **state)
{
    devbuf_env *env = make_env();
    *state = open_device(env, device_under_test());
    devbuf_env_release(env);
    return 0;
}

/* Every test must leave the device as it found it. */
static inline int close_fixture(void **state)
{
    const devbuf_device_counters counters = counters_of(*state);
    devbuf_device_release(*state);
    return counters.live_bytes || counters.host_bytes ? -1 : 0;
}

#define pool_test(name) cmocka_unit_test_setup_teardown(name, open_fixture, close_fixture)

static inline devbuf_pool *make_pool(devbuf_device *device, devbuf_pool_options options)
{
    devbuf_pool *pool = NULL;
    options.struct_size = sizeof options;
    assert_ok(devbuf_pool_create(device, &options, &pool));
    return pool;
}

static inline devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    const char *violation = pool_violation(pool);
    if (violation)
        fail_msg("the pool breaks %s", violation);
    return stats;
}

static inline devbuf_buffer *take(devbuf_pool *pool, uint64_t size, devbuf_queue *queue)
{
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, size, queue, &block));
    assert_int_equal(devbuf_buffer_size(block), size);
    return block;
}

static inline void assert_filled(devbuf_buffer *buffer, unsigned char byte)
{
    const uint64_t size = devbuf_buffer_size(buffer);
    unsigned char *expected = make_bytes(size, 0);
    assert_buffer_equals(buffer, 0, memset(expected, byte, size), size);
    free(expected);
}

#endif
