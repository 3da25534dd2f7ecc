/* The pool with no queue, on the device under test. */
#include "fixture.h"

#include <unistd.h>

static const uint32_t layouts[] = {0, DEVBUF_POOL_SLABS, DEVBUF_POOL_HOST, DEVBUF_POOL_DEBUG};

static uint64_t held_from_backend(devbuf_device *device)
{
    return counters_of(device).live_bytes + counters_of(device).host_bytes;
}

static uint64_t address_of(devbuf_buffer *block)
{
    devbuf_native native = {sizeof native};
    if (devbuf_buffer_host_pointer(block))
        return (uintptr_t)devbuf_buffer_host_pointer(block);
    const bool has_address = info_of(devbuf_buffer_device(block)).abilities & DEVBUF_CAN_ADDRESS;
    return has_address && devbuf_buffer_native(block, &native) == DEVBUF_OK ? native.handle : 0;
}

static void blocks_keep_their_own_bytes_and_the_figures_match_the_device(void **state)
{
    enum { COUNT = 40 };
    for (size_t layout = 0; layout < sizeof layouts / sizeof *layouts; layout++) {
        devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.flags = layouts[layout]});
        assert_int_equal(stats_of(pool).reserved_bytes, 0);
        devbuf_buffer *blocks[COUNT];
        uint64_t seed = 1, asked = 0;
        for (int i = 0; i < COUNT; i++) {
            const uint64_t size = 1 + random_below(&seed, 200 * KIB);
            blocks[i] = take(pool, size, NULL);
            assert_int_equal(address_of(blocks[i]) % 256, 0);
            assert_ok(devbuf_buffer_fill(blocks[i], 0, size, &(unsigned char){(unsigned char)i}, 1));
            asked += size;
        }
        assert_int_equal(stats_of(pool).live_bytes, asked);
        assert_int_equal(stats_of(pool).live_blocks, COUNT);
        assert_int_equal(stats_of(pool).reserved_bytes, held_from_backend(*state));
        for (int i = 0; i < COUNT; i++) {
            assert_filled(blocks[i], (unsigned char)i);
            devbuf_buffer_release(blocks[i]);
        }
        assert_ok(devbuf_pool_trim(pool, 0));
        assert_int_equal(stats_of(pool).peak_live_bytes, asked);
        assert_int_equal(stats_of(pool).reserved_bytes + held_from_backend(*state), 0);
        devbuf_pool_release(pool);
    }
}

static void a_slab_is_whole_again_after_its_first_and_last_block(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.flags = DEVBUF_POOL_SLABS});
    devbuf_buffer *first = take(pool, 256, NULL);
    const uint64_t slab = stats_of(pool).largest_free_block + 256;
    devbuf_buffer *middle = take(pool, slab - 512, NULL), *last = take(pool, 256, NULL);
    assert_int_equal(stats_of(pool).largest_free_block, 0);
    devbuf_buffer_release(first);
    devbuf_buffer_release(last);
    assert_int_equal(stats_of(pool).largest_free_block, 256);
    devbuf_buffer_release(middle);
    devbuf_buffer_release(take(pool, slab, NULL));
    assert_int_equal(stats_of(pool).backend_allocations, 1);
    assert_int_equal(stats_of(pool).live_bytes, 0);
    devbuf_pool_release(pool);
}

static void a_wider_alignment_is_kept(void **state)
{
    for (size_t layout = 0; layout < sizeof layouts / sizeof *layouts; layout++) {
        devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.alignment = 128 * KIB, .flags = layouts[layout]});
        devbuf_buffer *first = take(pool, 100, NULL), *second = take(pool, 3 * MIB + 1, NULL);
        assert_int_equal(address_of(first) % (128 * KIB) + address_of(second) % (128 * KIB), 0);
        assert_ok(devbuf_buffer_fill(second, 0, 3 * MIB + 1, "x", 1));
        assert_int_equal(stats_of(pool).reserved_bytes, held_from_backend(*state));
        devbuf_buffer_release(first);
        devbuf_buffer_release(second);
        devbuf_pool_release(pool);
    }
}

static void pinned_memory_is_not_rounded_to_a_power_of_two(void **state)
{
    const uint64_t size = 129 * MIB + 512 * KIB;
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.flags = DEVBUF_POOL_HOST});
    devbuf_buffer *block = take(pool, size, NULL);
    assert_non_null(devbuf_buffer_host_pointer(block));
    assert_in_range(counters_of(*state).host_bytes, size, size + 4 * KIB);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
}

static void trim_gives_back_what_lies_between_live_blocks(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    devbuf_buffer *low = take(pool, 4 * MIB, NULL), *gap = take(pool, 32 * MIB, NULL),
                  *high = take(pool, 4 * MIB, NULL);
    assert_ok(devbuf_buffer_fill(low, 0, 4 * MIB, "l", 1));
    assert_ok(devbuf_buffer_fill(high, 0, 4 * MIB, "h", 1));
    devbuf_buffer_release(gap);
    assert_ok(devbuf_pool_trim(pool, 64 * MIB));
    assert_true(stats_of(pool).reserved_bytes >= 40 * MIB);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_in_range(held_from_backend(*state), 8 * MIB, 8 * MIB + 4 * KIB);

    gap = take(pool, 30 * MIB, NULL);
    assert_ok(devbuf_buffer_fill(gap, 0, 30 * MIB, "g", 1));
    assert_in_range(stats_of(pool).reserved_bytes, 38 * MIB, 38 * MIB + 4 * KIB);
    assert_filled(low, 'l');
    assert_filled(high, 'h');
    devbuf_pool_release(pool); /* its blocks keep it */
    devbuf_buffer_release(low);
    devbuf_buffer_release(gap);
    devbuf_buffer_release(high);
}

static void the_limit_is_hard_and_its_error_has_the_figures(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.limit = 8 * MIB + 4 * KIB});
    devbuf_buffer *held = take(pool, 6 * MIB, NULL), *refused = held;
    assert_fails(devbuf_pool_alloc(pool, 3 * MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "3.0 MiB asked, 6.0 MiB live");
    assert_non_null(strstr(devbuf_last_error(), "largest free block"));
    assert_null(refused);
    assert_fails(devbuf_pool_alloc(pool, UINT64_MAX, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "");
    devbuf_buffer_release(held);
    devbuf_buffer_release(take(pool, 8 * MIB, NULL));
    assert_true(stats_of(pool).peak_reserved_bytes <= 8 * MIB + 4 * KIB);
    devbuf_pool_release(pool);
}

static void a_limit_below_a_page_still_serves(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.limit = 10000});
    devbuf_buffer *first = take(pool, 4000, NULL), *second = take(pool, 4000, NULL);
    assert_true(stats_of(pool).reserved_bytes <= 10000);
    devbuf_buffer_release(first);
    devbuf_buffer_release(second);
    devbuf_pool_release(pool);
}

typedef struct cache {
    devbuf_buffer *block;
    int calls;
} cache;

static bool drop_cache(void *user, devbuf_pool *pool, uint64_t size)
{
    cache *spare = user;
    assert_int_equal(size, 5 * MIB);
    assert_int_equal(stats_of(pool).largest_free_block, 0); /* it has trimmed, and holds no lock */
    const bool has_one = spare->block != NULL;
    devbuf_buffer_release(spare->block);
    spare->block = NULL;
    spare->calls++;
    return has_one;
}

static void the_pressure_callback_can_make_room(void **state)
{
    cache spare = {0};
    devbuf_pool *pool = make_pool(
        *state, (devbuf_pool_options){.limit = 9 * MIB, .flags = DEVBUF_POOL_SLABS, .on_pressure = drop_cache, &spare});
    spare.block = take(pool, 6 * MIB, NULL);
    devbuf_buffer *block = take(pool, 5 * MIB, NULL), *rest = take(pool, MIB, NULL), *refused = NULL;
    assert_int_equal(spare.calls, 1);
    assert_fails(devbuf_pool_alloc(pool, 5 * MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "its limit is 9.0 MiB");
    assert_int_equal(spare.calls, 2);
    devbuf_buffer_release(block);
    devbuf_buffer_release(rest);
    devbuf_pool_release(pool);
}

static void live_blocks_are_found_by_address(void **state)
{
    enum { COUNT = 2000 };
    static devbuf_buffer *blocks[COUNT];
    const uint32_t kind = info_of(*state).native_kind;
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    devbuf_buffer *found = NULL;
    if (kind != DEVBUF_NATIVE_POINTER && kind != DEVBUF_NATIVE_CUDA) {
        assert_fails(devbuf_pool_find(pool, 4096, &found), DEVBUF_ERR_UNSUPPORTED, "no addresses");
        devbuf_pool_release(pool);
        pool = make_pool(*state, (devbuf_pool_options){.flags = DEVBUF_POOL_HOST});
    }
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = take(pool, 300 + i, NULL);
        if (i == 10) /* some are older than the index, and it grows several times */
            assert_fails(devbuf_pool_find(pool, address_of(blocks[0]) + 1, &found), DEVBUF_ERR_NOT_FOUND,
                         "no live block");
    }
    for (size_t i = 0; i < COUNT; i++) {
        const uint64_t address = address_of(blocks[i]);
        assert_ok(devbuf_pool_find(pool, address, &found));
        assert_ptr_equal(found, blocks[i]);
        devbuf_buffer_release(found);
        assert_fails(devbuf_pool_find(pool, address, &found), DEVBUF_ERR_NOT_FOUND, "");
    }
    devbuf_pool_release(pool);
}

static void debug_mode_poisons_and_never_reuses(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.flags = DEVBUF_POOL_DEBUG});
    for (uint64_t round = 1; round <= 3; round++) {
        devbuf_buffer *block = take(pool, 1000, NULL);
        assert_filled(block, 0xFF);
        assert_ok(devbuf_buffer_fill(block, 0, 1000, "", 1));
        devbuf_buffer_release(block);
        assert_int_equal(stats_of(pool).backend_allocations, round);
        assert_int_equal(held_from_backend(*state), 0);
    }
    devbuf_pool_release(pool);
}

static void a_view_keeps_its_block(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    devbuf_buffer *block = take(pool, 4096, NULL), *view = NULL;
    assert_ok(devbuf_buffer_view(block, 100, 10, &view));
    devbuf_buffer_release(block);
    assert_int_equal(stats_of(pool).live_bytes, 4096);
    devbuf_buffer_release(view);
    devbuf_buffer_release(take(pool, 0, NULL));
    assert_int_equal(stats_of(pool).live_blocks, 0);
    devbuf_pool_release(pool);
}

static void a_trace_has_every_event(void **state)
{
    char path[] = "/tmp/devbuf-trace-XXXXXX", text[128] = "";
    const int fd = mkstemp(path);
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.trace_file = path});
    devbuf_buffer *first = take(pool, 100, NULL), *second = take(pool, 7000, NULL);
    devbuf_buffer_release(first);
    devbuf_pool_release(pool);
    devbuf_buffer_release(second);
    assert_true(read(fd, text, sizeof text - 1) > 0);
    assert_string_equal(text, "# devbuf trace 1\na 0 100\na 1 7000\nf 0\nf 1\n");
    close(fd);
    unlink(path);

    pool = make_pool(*state, (devbuf_pool_options){.trace_file = "/dev/full"});
    assert_fails(devbuf_pool_trim(pool, 0), DEVBUF_ERR_IO, "trace is incomplete");
    devbuf_pool_release(pool);
}

static void bad_options_are_named(void **state)
{
    const struct {
        devbuf_pool_options options;
        devbuf_status status;
        const char *text;
    } cases[] = {
        {{.flags = 64}, DEVBUF_ERR_INVALID, "unknown flags"},
        {{.alignment = 384}, DEVBUF_ERR_INVALID, "power of two"},
        {{.alignment = 4 * MIB}, DEVBUF_ERR_INVALID, "2 MiB"},
        {{.host_flags = DEVBUF_HOST_MAPPED}, DEVBUF_ERR_INVALID, "DEVBUF_POOL_HOST"},
        {{.flags = DEVBUF_POOL_HOST, .host_flags = DEVBUF_HOST_READ_ONLY}, DEVBUF_ERR_INVALID, "unknown flags"},
        {{.trace_file = "/no/such/folder/trace"}, DEVBUF_ERR_IO, "/no/such/folder/trace"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        devbuf_pool_options options = cases[i].options;
        options.struct_size = sizeof options;
        devbuf_pool *pool = NULL;
        assert_fails(devbuf_pool_create(*state, &options, &pool), cases[i].status, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        pool_test(blocks_keep_their_own_bytes_and_the_figures_match_the_device),
        pool_test(a_slab_is_whole_again_after_its_first_and_last_block),
        pool_test(a_wider_alignment_is_kept),
        pool_test(pinned_memory_is_not_rounded_to_a_power_of_two),
        pool_test(trim_gives_back_what_lies_between_live_blocks),
        pool_test(the_limit_is_hard_and_its_error_has_the_figures),
        pool_test(a_limit_below_a_page_still_serves),
        pool_test(the_pressure_callback_can_make_room),
        pool_test(live_blocks_are_found_by_address),
        pool_test(debug_mode_poisons_and_never_reuses),
        pool_test(a_view_keeps_its_block),
        pool_test(a_trace_has_every_event),
        pool_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
