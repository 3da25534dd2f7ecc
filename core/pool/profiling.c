#include "pool/profiling.h"

#include "buffer/profiling.h"

#include <stdio.h>

devbuf_status dvb_pool_name_counters(devbuf_pool *pool, const devbuf_device *device)
{
    dvb_profile *profile = device->workers->profile;
    const char *kind = pool->options.flags & DEVBUF_POOL_HOST ? "host pool" : "pool";
    if (!profile ||
        asprintf(&pool->counter_name, "%s %u on %s", kind, dvb_profile_number_pool(profile), device->info.spec) >= 0)
        return DEVBUF_OK;
    pool->counter_name = NULL;
    return dvb_fail_memory("a pool");
}

void dvb_pool_profile_counters(devbuf_pool *pool)
{
    if (!pool->counter_name)
        return;
    dvb_profile *profile = pool->device->workers->profile;
    dvb_moment now = {.track = dvb_profile_thread_track(profile)};
    dvb_spin_lock(&pool->lock);
    devbuf_pool_stats stats = pool->stats;
    dvb_pool_adjust_stats_for_sleep(pool, &stats);
    now.time = dvb_now(); /* under the lock, so that the values are in the order of their times */
    dvb_spin_unlock(&pool->lock);
    const dvb_memory_counters counters = {
        .live = stats.live_bytes, .reserved = stats.reserved_bytes, .pending = stats.pending_bytes};
    dvb_profile_memory_counters(profile, pool->counter_name, now, counters);
}

void dvb_pool_end_counters(devbuf_pool *pool)
{
    dvb_profile *profile = pool->device->workers->profile;
    if (pool->counter_name)
        dvb_profile_memory_counters(profile, pool->counter_name, dvb_profile_now(profile), (dvb_memory_counters){0});
    free(pool->counter_name);
}
