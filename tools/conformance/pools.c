/* Cases for pools on the device. */
#include "mirror.h"

static devbuf_pool *make_pool(rig *r, uint32_t flags, uint64_t limit)
{
    devbuf_pool *pool = NULL;
    devbuf_pool_options options = {sizeof options, .limit = limit, .flags = flags};
    MUST(devbuf_pool_create(r->device, &options, &pool));
    return rig_hold(r, HELD_POOL, pool);
}

static devbuf_buffer *take(rig *r, devbuf_pool *pool, uint64_t size, devbuf_queue *queue)
{
    devbuf_buffer *block = NULL;
    check_doing("allocating %" PRIu64 " bytes from a pool", size);
    rig_allocated(r, devbuf_pool_alloc(pool, size, queue, &block), size);
    return rig_hold(r, HELD_BUFFER, block);
}

static devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {sizeof stats};
    MUST(devbuf_pool_get_stats(pool, &stats));
    return stats;
}

/* Blocks come and go while the pool grows and is trimmed; in the end it holds nothing. */
static void churn(rig *r, uint32_t flags)
{
    enum { BLOCKS = 8 };
    devbuf_pool *pool = make_pool(r, flags, 0);
    uint64_t largest = rig_fit(r, 3 * MIB, 2 * BLOCKS);
    mirror live[BLOCKS];
    for (size_t i = 0; i < 3 * BLOCKS; i++) {
        mirror *block = &live[i < BLOCKS ? i : rig_random(r, BLOCKS)];
        if (i >= BLOCKS) {
            mirror_verify(r, *block);
            mirror_release(r, *block);
        }
        if (i % 5 == 4)
            MUST(devbuf_pool_trim(pool, 0));
        *block = mirror_of(r, take(r, pool, 1 + (i % BLOCKS == 3 ? largest : rig_random(r, largest / 64 + 1)), NULL));
        strcpy(r->last_change, "allocating, writing and trimming other blocks of the pool");
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        mirror_verify(r, live[i]);
        mirror_release(r, live[i]);
    }
    MUST(devbuf_pool_trim(pool, 0));
    devbuf_device_counters counters = rig_counters(r->device);
    uint64_t kept = stats_of(pool).reserved_bytes | counters.live_bytes | counters.host_bytes;
    EXPECT(kept == 0, "an empty pool still holds memory after a trim");
}

static void pool_keeps_blocks_apart(rig *r)
{
    churn(r, 0);
}

static void pool_of_slabs_keeps_blocks_apart(rig *r)
{
    churn(r, DEVBUF_POOL_SLABS);
}

static void pool_of_host_memory_keeps_blocks_apart(rig *r)
{
    churn(r, DEVBUF_POOL_HOST);
}

static void pool_obeys_its_limit(rig *r)
{
    uint64_t limit = r->info.page_size > MIB ? 4 * r->info.page_size : 4 * MIB;
    devbuf_pool *pool = make_pool(r, 0, limit);
    devbuf_buffer *first = take(r, pool, limit / 2 + 1, NULL), *second = NULL;
    MUST_GIVE(DEVBUF_ERR_NO_MEMORY, devbuf_pool_alloc(pool, limit / 2, NULL, &second));
    rig_release(r, first);
    take(r, pool, limit / 2, NULL);
    uint64_t peak = stats_of(pool).peak_reserved_bytes;
    EXPECT(peak <= limit, "a pool limited to %" PRIu64 " bytes held %" PRIu64, limit, peak);
}

static void pool_reuses_in_queue_order(rig *r)
{
    devbuf_pool *pool = make_pool(r, 0, 0);
    mirror results = mirror_alloc(r, SMALL_SIZE);
    for (uint64_t offset = 0; offset + 1024 <= results.size; offset += 1024) {
        mirror block = {take(r, pool, 1024, r->queue), NULL, rig_bytes(r, 1024), 1024};
        mirror_fill(r, block, 0, block.size, 8);
        mirror_copy(r, results, offset, block, 0, block.size);
        mirror_release(r, block);
    }
    mirror_verify(r, results);
}

static void pool_spares_blocks_in_use(rig *r)
{
    devbuf_pool *pool = make_pool(r, 0, 0);
    mirror source = mirror_of(r, take(r, pool, 4096, NULL)), destination = mirror_alloc(r, 4096);
    devbuf_condition *gate = rig_condition(r);
    MUST(devbuf_queue_after(r->queue, (devbuf_request){gate, 1}));
    mirror_copy(r, destination, 0, source, 0, 4096);
    mirror_release(r, source);

    devbuf_queue *other = rig_queue(r, r->device);
    MUST(devbuf_pool_trim(pool, 0));
    MUST(devbuf_queue_fill(other, take(r, pool, 4096, other), 0, 4096, "x", 1, NULL));
    MUST(devbuf_queue_finish(other, DEVBUF_FOREVER));
    MUST(devbuf_condition_signal(gate, 1));
    mirror_verify(r, destination);
}

const check_case pool_cases[] = {
    {"pool_keeps_blocks_apart", pool_keeps_blocks_apart, WAY_THRESHOLDS_0},
    {"pool_of_slabs_keeps_blocks_apart", pool_of_slabs_keeps_blocks_apart, WAY_THRESHOLDS_0},
    {"pool_of_host_memory_keeps_blocks_apart", pool_of_host_memory_keeps_blocks_apart, WAY_THRESHOLDS_0},
    {"pool_obeys_its_limit", pool_obeys_its_limit, WAY_BLOCKING},
    {"pool_reuses_in_queue_order", pool_reuses_in_queue_order, WAY_QUEUED},
    {"pool_spares_blocks_in_use", pool_spares_blocks_in_use, WAY_QUEUED},
    {0},
};
