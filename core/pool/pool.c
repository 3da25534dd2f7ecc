#include "pool/pool.h"

#include "pool/blocks.h"
#include "pool/growth.h"
#include "pool/pending.h"
#include "pool/profiling.h"
#include "pool/sleep.h"
#include "pool/trace.h"

#include <inttypes.h>
#include <stdlib.h>

/* A pool with any of these flags never reserves a range. */
static const uint32_t SLAB_FLAGS = DEVBUF_POOL_HOST | DEVBUF_POOL_SLABS | DEVBUF_POOL_DEBUG;

static devbuf_status read_options(devbuf_pool_options *known, const devbuf_pool_options *options)
{
    const devbuf_status status = dvb_struct_import(known, sizeof *known, options, "devbuf_pool_options");
    if (status != DEVBUF_OK)
        return status;
    if (known->host_flags & DEVBUF_HOST_SHAREABLE)
        return dvb_fail(DEVBUF_ERR_INVALID, "a pool cannot be shareable: allocate one shareable buffer, and use views");
    const uint32_t unknown = known->flags & ~(uint32_t)(SLAB_FLAGS | DEVBUF_POOL_QUEUE_ORDERED | DEVBUF_POOL_KEEP);
    if (unknown)
        return dvb_fail(DEVBUF_ERR_INVALID,
                        "unknown flags 0x%x: a pool takes HOST, SLABS, DEBUG, QUEUE_ORDERED or KEEP", unknown);
    if (known->flags & DEVBUF_POOL_DEBUG && known->flags & DEVBUF_POOL_KEEP)
        return dvb_fail(DEVBUF_ERR_INVALID, "a pool cannot both free each block (DEBUG) and keep its memory (KEEP)");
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
    if (status == DEVBUF_OK)
        status = dvb_pool_name_counters(pool, device);
    if (status == DEVBUF_OK && pool->options.trace_file)
        status = dvb_trace_open(pool->options.trace_file, &pool->trace);
    if (status != DEVBUF_OK) {
        free(pool->counter_name);
        free(pool);
        return status;
    }
    pool->is_recorded = pool->trace || pool->counter_name;
    pool->refs = 1;
    pool->holds = 1;
    pool->device = devbuf_device_retain(device);
    pool->is_debug = pool->options.flags & DEVBUF_POOL_DEBUG;
    pool->granule = dvb_max(dvb_max(pool->options.alignment, device->info.alignment), DVB_MIN_BLOCK);
    if (dvb_device_can(device, DEVBUF_CAN_GROW) && !(pool->options.flags & SLAB_FLAGS)) {
        dvb_spin_lock(&pool->lock);
        dvb_pool_reserve_range(pool);
        dvb_spin_unlock(&pool->lock);
    }
    *out = pool;
    return DEVBUF_OK;
}

devbuf_pool *devbuf_pool_retain(devbuf_pool *pool)
{
    if (pool)
        dvb_refs_add(&pool->refs);
    return pool;
}

static void free_pool(dvb_task *task)
{
    devbuf_pool *pool = DVB_CONTAINER(task, devbuf_pool, task);
    devbuf_device *device = pool->device;
    /* Poisoning may take helper threads, which could not get into a backend that this thread has entered. */
    const bool enters_backend = !pool->is_debug;
    if (enters_backend && !dvb_device_enter_or_defer(device, task, free_pool))
        return;
    dvb_pool_close_regions(pool);
    if (enters_backend)
        dvb_backend_leave(device->backend, DEVBUF_OK);
    dvb_pool_free_blocks(pool);
    if (dvb_trace_check(pool->trace) != DEVBUF_OK)
        devbuf_backend_log(device->env, DEVBUF_LOG_WARNING, "%s", devbuf_last_error());
    dvb_trace_close(pool->trace);
    dvb_pool_end_counters(pool);
    dvb_hash_deinit(&pool->index);
    free(pool);
    devbuf_device_release(device);
}

/* Gives back what nobody can allocate any more, unless that would mean waiting for the backend. Takes the lock. */
static void shrink_released_pool(devbuf_pool *pool)
{
    dvb_backend *backend = pool->device->backend;
    const bool enters_backend = !pool->is_debug;
    if (enters_backend && !dvb_backend_try_enter(backend))
        return;
    dvb_spin_lock(&pool->lock);
    dvb_pool_shrink(pool, 0);
    dvb_spin_unlock(&pool->lock);
    if (enters_backend)
        dvb_backend_leave(backend, DEVBUF_OK);
}

static void free_when_unused(dvb_task *task)
{
    devbuf_pool *pool = DVB_CONTAINER(task, devbuf_pool, task);
    dvb_spin_lock(&pool->lock);
    const dvb_timepoint awaited = dvb_pending_wind_down(pool);
    dvb_spin_unlock(&pool->lock);
    if (!awaited.timeline) {
        free_pool(task);
        return;
    }
    shrink_released_pool(pool);
    dvb_executor_defer(pool->device->workers->reaper, dvb_timepoint_request(awaited), task, free_when_unused);
}

void dvb_pool_end(devbuf_pool *pool)
{
    dvb_spin_lock(&pool->lock);
    dvb_pending_flush(pool);
    dvb_spin_unlock(&pool->lock);
    free_when_unused(&pool->task);
}

void dvb_pool_drop_hold(devbuf_pool *pool)
{
    dvb_spin_lock(&pool->lock);
    pool->holds--;
    const bool has_ended = dvb_pool_is_unused(pool);
    dvb_spin_unlock(&pool->lock);
    if (has_ended)
        dvb_pool_end(pool);
}

void devbuf_pool_release(devbuf_pool *pool)
{
    if (!pool || dvb_device_is_inherited(pool->device) || !dvb_refs_drop(&pool->refs))
        return;
    dvb_pool_drop_backup(pool);
    dvb_spin_lock(&pool->lock);
    const bool has_live_blocks = pool->stats.live_blocks;
    dvb_spin_unlock(&pool->lock);
    if (has_live_blocks)
        shrink_released_pool(pool);
    dvb_pool_drop_hold(pool);
}

/* In a forked child, a thread of the parent's may hold the pool's lock for ever. */
static devbuf_status check_pool(const devbuf_pool *pool, const char *function)
{
    if (!pool)
        return dvb_fail(DEVBUF_ERR_INVALID, "%s: pool is NULL", function);
    return dvb_device_is_inherited(pool->device) ? dvb_device_check(pool->device) : DEVBUF_OK;
}

static void update_pending(devbuf_pool *pool)
{
    dvb_pending_flush(pool);
    dvb_pending_reclaim_all(pool);
}

devbuf_status devbuf_pool_trim(devbuf_pool *pool, uint64_t keep_bytes)
{
    devbuf_status status = check_pool(pool, __func__);
    if (status != DEVBUF_OK)
        return status;
    dvb_spin_lock(&pool->lock);
    update_pending(pool);
    status = dvb_pool_shrink(pool, keep_bytes);
    dvb_spin_unlock(&pool->lock);
    dvb_pool_profile_counters(pool);
    return status == DEVBUF_OK ? dvb_trace_check(pool->trace) : status;
}

devbuf_status devbuf_pool_get_stats(devbuf_pool *pool, devbuf_pool_stats *out)
{
    const devbuf_status status = check_pool(pool, __func__);
    if (status != DEVBUF_OK)
        return status;
    dvb_spin_lock(&pool->lock);
    update_pending(pool);
    devbuf_pool_stats stats = pool->stats;
    stats.largest_free_block = dvb_pool_largest_free(pool);
    dvb_pool_adjust_stats_for_sleep(pool, &stats);
    dvb_spin_unlock(&pool->lock);
    dvb_pool_profile_counters(pool);
    return dvb_struct_export(out, &stats, sizeof stats, "devbuf_pool_stats");
}
