/* A pool's life, trimming and statistics. */
#include "pool/pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static devbuf_status read_options(devbuf_pool_options *known, const devbuf_pool_options *options)
{
    const devbuf_status status = dvb_struct_import(known, sizeof *known, options, "devbuf_pool_options");
    if (status != DEVBUF_OK)
        return status;
    const uint32_t unknown = known->flags & ~(uint32_t)(DEVBUF_POOL_HOST | DEVBUF_POOL_SLABS | DEVBUF_POOL_DEBUG);
    if (unknown)
        return dvb_fail(DEVBUF_ERR_INVALID, "unknown flags 0x%x: a pool takes HOST, SLABS or DEBUG", unknown);
    if (known->alignment && (!dvb_is_power_of_two(known->alignment) || known->alignment > 2 * DVB_MIB))
        return dvb_fail(DEVBUF_ERR_INVALID, "a pool's alignment is a power of two up to 2 MiB, not %" PRIu64,
                        known->alignment);
    if (known->host_flags && !(known->flags & DEVBUF_POOL_HOST))
        return dvb_fail(DEVBUF_ERR_INVALID, "host_flags are for a pool with DEVBUF_POOL_HOST");
    known->limit = known->limit ? dvb_min(known->limit, DVB_MAX_SIZE) : DVB_MAX_SIZE;
    return dvb_memory_check_flags(DVB_MEMORY_HOST, known->host_flags);
}

devbuf_status devbuf_pool_create(devbuf_device *device, const devbuf_pool_options *options, devbuf_pool **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    devbuf_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return dvb_fail_memory("a pool");
    devbuf_status status = read_options(&pool->options, options);
    if (status == DEVBUF_OK)
        status = dvb_device_check(device);
    if (status == DEVBUF_OK && pool->options.trace_file)
        status = dvb_trace_open(pool, pool->options.trace_file);
    if (status != DEVBUF_OK) {
        free(pool);
        return status;
    }
    pool->refs = 1;
    pool->holds = 1;
    pool->device = devbuf_device_retain(device);
    pool->lanes = &pool->strays;
    pool->is_debug = pool->options.flags & DEVBUF_POOL_DEBUG;
    pool->granule = dvb_max(dvb_max(pool->options.alignment, device->info.alignment), DVB_MIN_BLOCK);
    if (dvb_device_can(device, DEVBUF_CAN_GROW) && !pool->options.flags)
        dvb_pool_reserve_range(pool);
    *out = pool;
    return DEVBUF_OK;
}

devbuf_pool *devbuf_pool_retain(devbuf_pool *pool)
{
    if (pool)
        dvb_refs_add(&pool->refs);
    return pool;
}

static void end_when_unused(dvb_task *deferred)
{
    devbuf_pool *pool = DVB_CONTAINER(deferred, devbuf_pool, deferred);
    devbuf_device *device = pool->device;
    dvb_spin_lock(&pool->lock);
    dvb_lanes_reclaim(pool, true);
    const devbuf_request awaited = dvb_lanes_awaited(pool, false);
    if (awaited.condition)
        dvb_pool_shrink(pool, 0);
    dvb_spin_unlock(&pool->lock);
    if (awaited.condition) {
        dvb_executor_defer(device->workers->reaper, awaited, deferred, end_when_unused);
        return;
    }
    dvb_pool_close_regions(pool);
    dvb_lanes_free(pool);
    dvb_pool_free_blocks(pool);
    if (pool->is_traced)
        close(pool->trace_fd);
    if (dvb_trace_check(pool) != DEVBUF_OK)
        devbuf_backend_log(device->env, DEVBUF_LOG_WARNING, "%s", devbuf_last_error());
    free(pool->index);
    free(pool);
    devbuf_device_release(device);
}

void dvb_pool_end(devbuf_pool *pool)
{
    end_when_unused(&pool->deferred);
}

void devbuf_pool_release(devbuf_pool *pool)
{
    if (!pool || dvb_device_is_inherited(pool->device) || !dvb_refs_drop(&pool->refs))
        return;
    dvb_spin_lock(&pool->lock);
    if (pool->stats.live_blocks)
        dvb_pool_shrink(pool, 0); /* nobody can allocate it any more */
    pool->holds--;
    dvb_pool_unlock_or_end(pool);
}

/* Takes the lock, unless a dead thread of the parent process may hold it. */
static devbuf_status lock_and_reclaim(devbuf_pool *pool)
{
    if (dvb_device_is_inherited(pool->device))
        return dvb_device_check(pool->device);
    dvb_spin_lock(&pool->lock);
    dvb_lanes_reclaim(pool, true);
    return DEVBUF_OK;
}

devbuf_status devbuf_pool_trim(devbuf_pool *pool, uint64_t keep_bytes)
{
    devbuf_status status = pool ? lock_and_reclaim(pool) : dvb_fail_null("pool");
    if (status != DEVBUF_OK)
        return status;
    status = dvb_pool_shrink(pool, keep_bytes);
    dvb_spin_unlock(&pool->lock);
    return status == DEVBUF_OK ? dvb_trace_check(pool) : status;
}

uint64_t dvb_pool_largest_free(const devbuf_pool *pool)
{
    const dvb_block *top = dvb_pool_top(pool);
    const unsigned bin = dvb_bins_below(&pool->free, DVB_NO_BIN);
    uint64_t largest = top ? top->extent : 0;
    for (const dvb_block *block = bin == DVB_NO_BIN ? NULL : pool->free.first[bin]; block; block = block->next)
        largest = dvb_max(largest, block->extent);
    return largest;
}

devbuf_status devbuf_pool_get_stats(devbuf_pool *pool, devbuf_pool_stats *out)
{
    const devbuf_status status = pool ? lock_and_reclaim(pool) : dvb_fail_null("pool");
    if (status != DEVBUF_OK)
        return status;
    devbuf_pool_stats stats = pool->stats;
    stats.largest_free_block = dvb_pool_largest_free(pool);
    dvb_spin_unlock(&pool->lock);
    return dvb_struct_export(out, &stats, sizeof stats, "devbuf_pool_stats");
}
