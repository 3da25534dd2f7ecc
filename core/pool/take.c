#include "pool/take.h"

#include "condition/request.h"
#include "pool/growth.h"

/* The last resort, for what looks like work and is not, such as a kernel that spins until this thread sets a flag. An
 * allocation gives up when the queues that it waits for have finished no step for this long. */
static const uint64_t MAX_STEP = 120 * DVB_SECOND;

/* While another thread is at the backend, or has priority. */
static const uint64_t POLL_INTERVAL = 50 * DVB_MICROSECOND;

enum {
    MAX_RETRIES = 64,     /* after losing a race for memory, so that other threads' traffic cannot keep it trying */
    SUGGEST_FLAG_FROM = 4 /* times the size asked for, pending on the allocation's own queue */
};

typedef struct waiter {
    dvb_link link;
    dvb_allocation wanted;
    dvb_block *block; /* live; while the waiter is in dvb_pool.waiters, any thread may set it */

    uint64_t released_before; /* it waits only for blocks released before release_count reached this */
    uint64_t stall_deadline, reaper_deadline;
    bool has_priority; /* later allocations wait until it has ended */
    size_t tries;      /* how many blocks a search may look at */
    dvb_error cause;   /* of the latest failure to grow */
} waiter;

/* Memory that comes back goes to the allocations that have waited for it, before any newcomer can take it. */
static void serve_waiters(devbuf_pool *pool)
{
    DVB_LIST_FOR_EACH(next, &pool->waiters, waiter, link) {
        if (!next->block && !pool->is_debug && dvb_pool_has_spares(pool))
            next->block = dvb_pool_take_cached(pool, next->wanted, true);
        if (!next->block && next->has_priority)
            return;
    }
}

/* True if an earlier allocation has priority. A worker or the reaper never gives way, since that one may be waiting for
 * it. */
static bool must_give_way(const devbuf_pool *pool, const waiter *self)
{
    DVB_LIST_FOR_EACH(earlier, &pool->waiters, waiter, link) {
        if (earlier == self)
            break;
        if (earlier->has_priority && !earlier->block)
            return !dvb_thread_is_a_worker() && !dvb_executor_is_current(pool->device->workers->reaper);
    }
    return false;
}

/* From now on it waits for the blocks that are pending at this moment, and for no later ones. */
static void begin_round(const devbuf_pool *pool, waiter *self)
{
    self->released_before = pool->pending.release_count;
    self->stall_deadline = dvb_deadline(MAX_STEP);
    self->reaper_deadline = dvb_deadline(DVB_MAX_STALL);
}

/* Unlocks meanwhile. */
static void await_turn(devbuf_pool *pool, waiter *self)
{
    for (const uint64_t since = dvb_now(); !self->block && must_give_way(pool, self); begin_round(pool, self)) {
        dvb_spin_unlock(&pool->lock);
        dvb_sleep(POLL_INTERVAL + dvb_poll_interval(dvb_now() - since, DVB_RECHECK_INTERVAL));
        dvb_spin_lock(&pool->lock);
    }
}

static void take_cached(devbuf_pool *pool, waiter *self, bool may_use_top)
{
    serve_waiters(pool);
    if (!self->block && !pool->is_debug && dvb_pool_has_spares(pool))
        self->block = dvb_pool_take_cached(pool, self->wanted, may_use_top);
}

static void take_free(devbuf_pool *pool, waiter *self, dvb_block *block)
{
    if (!self->block && block && block->extent >= self->wanted.extent && dvb_pool_has_spares(pool))
        self->block = dvb_pool_make_live(pool, dvb_pool_cut_free(pool, block, self->wanted.extent), self->wanted.size);
}

static void search(devbuf_pool *pool, waiter *self)
{
    take_cached(pool, self, true);
    if (self->block || pool->is_debug || !dvb_pool_has_spares(pool))
        return;
    const dvb_allocation wanted = self->wanted;
    take_free(pool, self, dvb_bins_find(&pool->free, wanted.extent, self->tries));
    dvb_block *joined =
        !self->block && wanted.reuse_limit.timeline ? dvb_pending_join(pool, wanted.reuse_limit, wanted.extent) : NULL;
    if (joined)
        self->block = dvb_pool_make_live(pool, joined, wanted.size);
}

/* Reclaims only until the allocation fits, so that it does not pay for everything that has finished. */
static void reclaim_until_it_fits(devbuf_pool *pool, waiter *self)
{
    take_cached(pool, self, false);
    for (int rounds = 0; !self->block && dvb_pending_has_news(pool);) {
        if (!pool->pending.to_reclaim && rounds++)
            break;
        dvb_pending_reclaim_some(pool);
        take_cached(pool, self, false);
    }
}

/* Unlocks meanwhile. */
static void suggest_queue_order(devbuf_pool *pool, const waiter *self)
{
    const uint32_t silencing_flags = DEVBUF_POOL_QUEUE_ORDERED | DEVBUF_POOL_HOST | DEVBUF_POOL_DEBUG;
    const dvb_timeline *timeline = self->wanted.reuse_limit.timeline;
    if (pool->has_suggested_flag || !timeline || pool->options.flags & silencing_flags ||
        !dvb_device_can(pool->device, DEVBUF_CAN_HOST_POINTER))
        return;
    const uint64_t pending_bytes = dvb_pending_bytes(pool, timeline);
    if (pending_bytes / SUGGEST_FLAG_FROM < self->wanted.extent)
        return;
    pool->has_suggested_flag = true;
    dvb_spin_unlock(&pool->lock);
    devbuf_backend_log(pool->device->env, DEVBUF_LOG_WARNING,
                       "%s: a pool grows although %s are pending on the allocation's own queue, because the CPU can "
                       "reach them; DEVBUF_POOL_QUEUE_ORDERED would reuse them at once",
                       pool->device->info.spec, devbuf_size_format(pending_bytes).text);
    dvb_spin_lock(&pool->lock);
}

/* OK with a block, or a failure, which is also kept as the cause. Unlocks meanwhile. */
static devbuf_status take_or_grow(devbuf_pool *pool, waiter *self, bool is_frugal)
{
    devbuf_status status = DEVBUF_OK;
    while (status == DEVBUF_OK && !self->block && (status = dvb_pool_ensure_spares(pool)) == DEVBUF_OK) {
        reclaim_until_it_fits(pool, self);
        search(pool, self);
        if (self->block || !dvb_pool_has_spares(pool))
            continue;
        dvb_block *grown = NULL;
        status = dvb_pool_grow(pool, self->wanted.extent, is_frugal, self->tries, &grown);
        take_free(pool, self, grown);
        if (status != DEVBUF_OK) {
            self->cause.status = DEVBUF_OK;
            dvb_error_keep(&self->cause, status);
        }
        dvb_pending_flush(pool); /* So that the pool need not grow the next time. */
        suggest_queue_order(pool, self);
    }
    if (status != DEVBUF_OK)
        dvb_error_keep(&self->cause, status);
    return self->block ? DEVBUF_OK : dvb_error_raise(&self->cause);
}

/* Brings in all memory that can be had without waiting for a queue. Unlocks meanwhile. */
static void collect(devbuf_pool *pool, uint64_t reaper_deadline)
{
    dvb_spin_unlock(&pool->lock);
    dvb_executor_drain(pool->device->workers->reaper, reaper_deadline);
    dvb_spin_lock(&pool->lock);
    for (const uint64_t begun = pool->moves_begun; pool->moves_ended < begun;) {
        dvb_spin_unlock(&pool->lock);
        dvb_sleep(POLL_INTERVAL);
        dvb_spin_lock(&pool->lock);
    }
    dvb_pending_reclaim_all(pool);
}

/* Trimming slows every other user of the pool down, so it is not done while it cannot make enough room. */
static bool trimming_may_help(const devbuf_pool *pool, uint64_t extent)
{
    return pool->stats.live_bytes + pool->stats.pending_bytes + extent <= pool->options.limit;
}

static devbuf_status try_everything(devbuf_pool *pool, waiter *self, bool is_last_try)
{
    await_turn(pool, self);
    self->tries = is_last_try ? SIZE_MAX : DVB_CAREFUL_TRIES;
    collect(pool, self->reaper_deadline);
    devbuf_status status = take_or_grow(pool, self, false);
    if (status != DEVBUF_ERR_NO_MEMORY)
        return status;
    if ((is_last_try || trimming_may_help(pool, self->wanted.extent)) &&
        (status = dvb_pool_shrink(pool, 0)) != DEVBUF_OK)
        return status;
    return take_or_grow(pool, self, true);
}

/* Sleeps until a queue has moved on. False if no block that it may wait for is sure to come back. Unlocks meanwhile. */
static bool await_a_block(devbuf_pool *pool, waiter *self)
{
    dvb_timepoint points[DVB_MAX_AWAITED];
    const size_t count = dvb_pending_find_awaitable(pool, self->released_before, points, DVB_MAX_AWAITED);
    if (count == 0)
        return false;
    const bool is_served = self->block;
    dvb_spin_unlock(&pool->lock);
    devbuf_request requests[DVB_MAX_AWAITED];
    uint64_t retired[DVB_MAX_AWAITED];
    for (size_t i = 0; i < count; i++) {
        requests[i] = dvb_timepoint_request(points[i]);
        retired[i] = points[i].timeline->retired.value;
    }
    if (!is_served)
        dvb_requests_await(requests, count, &(dvb_parker){0}, dvb_deadline(DVB_RECHECK_INTERVAL));
    for (size_t i = 0; i < count; i++) {
        if (points[i].timeline->retired.value != retired[i] || dvb_timepoint_has_passed(points[i]))
            self->stall_deadline = dvb_deadline(MAX_STEP);
        if (dvb_timepoint_has_passed(points[i]))
            dvb_timeline_notify_all(points[i].timeline); /* This thread may have woken before the queue got to that. */
        dvb_timeline_release(points[i].timeline);
    }
    dvb_spin_lock(&pool->lock);
    return dvb_time_left(self->stall_deadline);
}

/* While this thread was unlocked, others may have freed memory, or be about to. */
static bool others_made_room(const devbuf_pool *pool, uint64_t extent)
{
    return pool->leaving_bytes || pool->moves_begun != pool->moves_ended ||
           (!pool->is_debug && dvb_pool_largest_free(pool) >= extent);
}

static devbuf_status wait_one_round(devbuf_pool *pool, waiter *self)
{
    begin_round(pool, self);
    devbuf_status status = try_everything(pool, self, false);
    for (int retries = 0; status == DEVBUF_ERR_NO_MEMORY;) {
        const bool is_last_try =
            !await_a_block(pool, self) && !(others_made_room(pool, self->wanted.extent) && retries++ < MAX_RETRIES);
        status = try_everything(pool, self, is_last_try);
        if (is_last_try)
            break;
    }
    return status;
}

/* True if it would fit, but for blocks that other threads have taken and released again while it waited. */
static bool was_overtaken(const devbuf_pool *pool, const waiter *self)
{
    const uint64_t total = pool->device->info.total_bytes;
    const uint64_t capacity = total ? dvb_min(total, pool->options.limit) : pool->options.limit;
    return pool->pending.release_count > self->released_before && pool->stats.pending_bytes &&
           pool->stats.live_bytes + self->wanted.extent <= capacity && dvb_time_left(self->stall_deadline);
}

/* Small allocations can take each block that comes back before enough is free for a large one. Such an allocation gets
 * a second round, in which they wait. So they are held up only where that is needed, and the wait still has an end. */
static devbuf_status take_when_short(devbuf_pool *pool, waiter *self)
{
    dvb_list_append(&pool->waiters, &self->link);
    devbuf_status status = wait_one_round(pool, self);
    self->has_priority = status == DEVBUF_ERR_NO_MEMORY && !self->block && was_overtaken(pool, self);
    if (self->has_priority)
        status = wait_one_round(pool, self);
    self->has_priority = false;
    dvb_list_remove(&pool->waiters, &self->link);
    return status;
}

static bool ask_the_user(devbuf_pool *pool, uint64_t size)
{
    if (!pool->options.on_pressure)
        return false;
    pool->slow_allocations--; /* The callback may put the pool to sleep. */
    dvb_spin_unlock(&pool->lock);
    const bool tries_again = pool->options.on_pressure(pool->options.user, pool, size);
    dvb_spin_lock(&pool->lock);
    pool->slow_allocations++;
    return tries_again;
}

static devbuf_status fail_exhausted(devbuf_pool *pool, const waiter *self)
{
    const devbuf_pool_stats stats = pool->stats;
    const uint64_t largest_free = dvb_pool_largest_free(pool);
    dvb_spin_unlock(&pool->lock);
    const devbuf_status status = dvb_device_refuse(
        pool->device, DEVBUF_ERR_NO_MEMORY,
        "the pool is out of memory: %s asked, %s live, %s reserved, %s pending on queues, "
        "largest free block %s (%s)%s",
        devbuf_size_format(self->wanted.size).text, devbuf_size_format(stats.live_bytes).text,
        devbuf_size_format(stats.reserved_bytes).text, devbuf_size_format(stats.pending_bytes).text,
        devbuf_size_format(largest_free).text, self->cause.text,
        stats.pending_bytes && self->wanted.extent <= pool->options.limit
            ? "; the pending blocks are behind an unmet wait, a capture or a stalled call, or were released too late"
            : "");
    dvb_spin_lock(&pool->lock);
    return status;
}

static devbuf_status fail_asleep(devbuf_pool *pool)
{
    dvb_spin_unlock(&pool->lock);
    const devbuf_status status = dvb_device_refuse(pool->device, DEVBUF_ERR_UNAVAILABLE, "%s",
                                                   "the pool is asleep; call devbuf_pool_wake first");
    dvb_spin_lock(&pool->lock);
    return status;
}

static devbuf_status take_or_fail(devbuf_pool *pool, dvb_allocation wanted, dvb_block **out)
{
    waiter self = {.wanted = wanted, .tries = DVB_CAREFUL_TRIES};
    if (wanted.extent > pool->options.limit) {
        dvb_error_keep(&self.cause, dvb_pool_fail_limit(pool));
        return fail_exhausted(pool, &self);
    }
    devbuf_status status = must_give_way(pool, &self) ? DEVBUF_ERR_NO_MEMORY : take_or_grow(pool, &self, false);
    while (status == DEVBUF_ERR_NO_MEMORY) {
        status = take_when_short(pool, &self);
        if (self.block || status != DEVBUF_ERR_NO_MEMORY)
            break;
        if (!ask_the_user(pool, wanted.size))
            return fail_exhausted(pool, &self);
        if (pool->sleep_state != DVB_POOL_AWAKE)
            return fail_asleep(pool);
    }
    *out = self.block;
    return self.block ? DEVBUF_OK : status;
}

devbuf_status dvb_pool_take_slowly(devbuf_pool *pool, dvb_allocation wanted, dvb_block **out)
{
    if (pool->sleep_state != DVB_POOL_AWAKE)
        return fail_asleep(pool);
    pool->slow_allocations++;
    const devbuf_status status = take_or_fail(pool, wanted, out);
    pool->slow_allocations--;
    return status;
}
