/* Cases for pools on the device. */
#include "cases.h"
#include "mirror.h"

static devbuf_pool *make_pool(fixture *f, uint32_t flags, uint64_t limit)
{
    devbuf_pool *pool = NULL;
    devbuf_pool_options options = {.struct_size = sizeof options, .limit = limit, .flags = flags};
    MUST(devbuf_pool_create(f->device, &options, &pool));
    return fixture_hold(f, HELD_POOL, pool);
}

static devbuf_buffer *take(fixture *f, devbuf_pool *pool, uint64_t size, devbuf_queue *queue)
{
    devbuf_buffer *block = NULL;
    check_doing("allocating %" PRIu64 " bytes from a pool", size);
    fixture_check_allocation(f, devbuf_pool_alloc(pool, size, queue, &block), size);
    return fixture_hold(f, HELD_BUFFER, block);
}

static devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    MUST(devbuf_pool_get_stats(pool, &stats));
    return stats;
}

/* Blocks come and go while the pool grows and is trimmed; in the end it holds nothing. */
static void churn(fixture *f, uint32_t flags)
{
    enum { BLOCKS = 8 };
    devbuf_pool *pool = make_pool(f, flags, 0);
    uint64_t largest = fixture_fit(f, 3 * DVB_MIB, 2 * BLOCKS);
    mirror live[BLOCKS];
    for (size_t i = 0; i < 3 * BLOCKS; i++) {
        mirror *block = &live[i < BLOCKS ? i : fixture_random(f, BLOCKS)];
        if (i >= BLOCKS) {
            mirror_verify(f, *block);
            mirror_release(f, *block);
        }
        if (i % 5 == 4)
            MUST(devbuf_pool_trim(pool, 0));
        *block =
            mirror_of(f, take(f, pool, 1 + (i % BLOCKS == 3 ? largest : fixture_random(f, largest / 64 + 1)), NULL));
        strcpy(f->last_change, "allocating, writing and trimming other blocks of the pool");
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        mirror_verify(f, live[i]);
        mirror_release(f, live[i]);
    }
    MUST(devbuf_pool_trim(pool, 0));
    devbuf_device_counters counters = fixture_counters(f->device);
    uint64_t kept = stats_of(pool).reserved_bytes | counters.live_bytes | counters.host_bytes;
    EXPECT(kept == 0, "an empty pool still holds memory after a trim");
}

static void pool_keeps_blocks_apart(fixture *f)
{
    churn(f, 0);
}

static void pool_of_slabs_keeps_blocks_apart(fixture *f)
{
    churn(f, DEVBUF_POOL_SLABS);
}

static void pool_of_host_memory_keeps_blocks_apart(fixture *f)
{
    fixture_require_host_memory(f);
    churn(f, DEVBUF_POOL_HOST);
}

static void pool_obeys_its_limit(fixture *f)
{
    uint64_t limit = f->info.page_size > DVB_MIB ? 4 * f->info.page_size : 4 * DVB_MIB;
    devbuf_pool *pool = make_pool(f, 0, limit);
    devbuf_buffer *first = take(f, pool, limit / 2 + 1, NULL), *second = NULL;
    MUST_GIVE(DEVBUF_ERR_NO_MEMORY, devbuf_pool_alloc(pool, limit / 2, NULL, &second));
    fixture_release(f, first);
    take(f, pool, limit / 2, NULL);
    uint64_t peak = stats_of(pool).peak_reserved_bytes;
    EXPECT(peak <= limit, "a pool limited to %" PRIu64 " bytes held %" PRIu64, limit, peak);
}

static void pool_reuses_in_queue_order(fixture *f)
{
    devbuf_pool *pool = make_pool(f, 0, 0);
    mirror results = mirror_alloc(f, SMALL_SIZE);
    for (uint64_t offset = 0; offset + 1024 <= results.size; offset += 1024) {
        mirror block = {.buffer = take(f, pool, 1024, f->queue), .model = fixture_bytes(f, 1024), .size = 1024};
        mirror_fill(f, block, 0, block.size, 8);
        mirror_copy(f, results, offset, block, 0, block.size);
        mirror_release(f, block);
    }
    mirror_verify(f, results);
}

static void pool_spares_blocks_in_use(fixture *f)
{
    devbuf_pool *pool = make_pool(f, 0, 0);
    mirror source = mirror_of(f, take(f, pool, 4096, NULL)), destination = mirror_alloc(f, 4096);
    devbuf_condition *start = fixture_condition(f);
    MUST(devbuf_queue_after(f->queue, (devbuf_request){.condition = start, .value = 1}));
    mirror_copy(f, destination, 0, source, 0, 4096);
    mirror_release(f, source);

    devbuf_queue *other = fixture_queue(f, f->device);
    MUST(devbuf_pool_trim(pool, 0));
    MUST(devbuf_queue_fill(other, take(f, pool, 4096, other), 0, 4096, "x", 1, NULL));
    MUST(devbuf_queue_finish(other, DEVBUF_FOREVER));
    MUST(devbuf_condition_signal(start, 1));
    mirror_verify(f, destination);
}

const check_case pool_cases[] = {
    {CHECK_CASE(pool_keeps_blocks_apart), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(pool_of_slabs_keeps_blocks_apart), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(pool_of_host_memory_keeps_blocks_apart), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(pool_obeys_its_limit), .ways = WAY_BLOCKING},
    {CHECK_CASE(pool_reuses_in_queue_order), .ways = WAY_QUEUED},
    {CHECK_CASE(pool_spares_blocks_in_use), .ways = WAY_QUEUED},
    {0},
};
