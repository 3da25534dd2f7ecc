/* Handing blocks out and taking them back. */
#include "pool/pool.h"
#include "queue/queue.h"

/* After this long, a wait for memory looks again at whether it can still end. */
static const uint64_t PATIENCE = 10 * DVB_MILLISECOND;
static const uint64_t MOVE_NAP = 50 * DVB_MICROSECOND; /* between looks at another thread's call to the backend */

static inline dvb_block *cut_free(devbuf_pool *pool, dvb_block *block, uint64_t extent)
{
    dvb_bins_remove(&pool->free, block);
    if (block->extent > extent)
        dvb_pool_file_free(pool, dvb_block_split(pool, block, extent));
    return block;
}

/* In constant time, but for reclaiming, which meets each released block once. */
static inline dvb_block *take_quickly(devbuf_pool *pool, uint64_t extent, dvb_heritage heritage)
{
    if (pool->is_debug || !dvb_pool_has_spares(pool))
        return NULL;
    dvb_block *block = heritage.condition ? dvb_lanes_take(pool, heritage, extent) : NULL;
    if (block)
        return block;
    block = dvb_bins_find(&pool->free, extent, DVB_QUICK_TRIES);
    if (!block && pool->lanes != &pool->strays) {
        dvb_lanes_reclaim(pool, false);
        block = dvb_bins_find(&pool->free, extent, DVB_QUICK_TRIES);
    }
    if (!block)
        block = dvb_pool_top(pool);
    return block && block->extent >= extent ? cut_free(pool, block, extent) : NULL;
}

/* Looks everywhere, and then grows. OK with no block means that another thread got in between. */
static devbuf_status take_or_grow(devbuf_pool *pool, uint64_t extent, dvb_heritage heritage, bool is_frugal,
                                  dvb_block **out)
{
    if ((*out = take_quickly(pool, extent, heritage)))
        return DEVBUF_OK;
    dvb_block *block = pool->is_debug ? NULL : dvb_bins_find(&pool->free, extent, SIZE_MAX);
    if (!block && heritage.condition && (*out = dvb_lanes_gather(pool, heritage, extent)))
        return DEVBUF_OK;
    devbuf_status status = DEVBUF_OK;
    if (!block) {
        dvb_lanes_reclaim(pool, pool->is_debug);
        dvb_lanes_demand(pool);
        status = dvb_pool_grow(pool, extent, is_frugal, &block);
    }
    if (block && block->extent >= extent && dvb_pool_has_spares(pool))
        *out = cut_free(pool, block, extent);
    return status;
}

/* Brings in all memory that can be had at once. */
static void sweep(devbuf_pool *pool)
{
    dvb_spin_unlock(&pool->lock);
    dvb_executor_drain(pool->device->workers->reaper);
    dvb_spin_lock(&pool->lock);
    while (pool->moves) {
        dvb_spin_unlock(&pool->lock);
        dvb_park(&(dvb_parker){0}, dvb_deadline(MOVE_NAP));
        dvb_spin_lock(&pool->lock);
    }
    dvb_lanes_reclaim(pool, true);
}

/* False if no released block is sure to come back. */
static bool await_a_block(devbuf_pool *pool)
{
    const devbuf_request request = dvb_lanes_awaited(pool, true);
    if (!request.condition)
        return false;
    dvb_sleeper self = {.thread = pthread_self()};
    dvb_list_append(&pool->sleepers, &self.link);
    devbuf_condition_retain(request.condition);
    dvb_spin_unlock(&pool->lock);
    devbuf_request_wait(request, PATIENCE);
    devbuf_condition_release(request.condition);
    dvb_spin_lock(&pool->lock);
    dvb_list_remove(&pool->sleepers, &self.link);
    return true;
}

/* While this thread was at the backend, others may have freed memory, or begun to give some back. */
static bool others_made_room(const devbuf_pool *pool, uint64_t extent)
{
    return pool->leaving_bytes || (!pool->is_debug && dvb_pool_largest_free(pool) >= extent);
}

static bool ask_the_user(devbuf_pool *pool, uint64_t size)
{
    if (!pool->options.on_pressure)
        return false;
    dvb_spin_unlock(&pool->lock);
    const bool tries_again = pool->options.on_pressure(pool->options.user, pool, size);
    dvb_spin_lock(&pool->lock);
    return tries_again;
}

static devbuf_status fail_exhausted(const devbuf_pool *pool, uint64_t size, const dvb_error *cause)
{
    const devbuf_pool_stats *stats = &pool->stats;
    return dvb_device_refuse(pool->device, DEVBUF_ERR_NO_MEMORY,
                             "the pool is out of memory: %s asked, %s live, %s reserved, %s pending on queues, "
                             "largest free block %s (%s)",
                             devbuf_size_format(size).text, devbuf_size_format(stats->live_bytes).text,
                             devbuf_size_format(stats->reserved_bytes).text,
                             devbuf_size_format(stats->pending_bytes).text,
                             devbuf_size_format(dvb_pool_largest_free(pool)).text, cause->text);
}

/* Each shortage is met with the cheapest remedy that has not been tried since memory last came back. */
static __attribute__((noinline)) devbuf_status take_slowly(devbuf_pool *pool, uint64_t size, uint64_t extent,
                                                           dvb_heritage heritage, dvb_block **out)
{
    enum { NOTHING, SWEPT, TRIMMED } tried = NOTHING;
    for (;;) {
        if (!dvb_pool_has_spares(pool))
            return dvb_fail_memory("a pool's bookkeeping");
        devbuf_status status = take_or_grow(pool, extent, heritage, tried == TRIMMED, out);
        if (status == DEVBUF_OK && !*out)
            continue;
        if (status != DEVBUF_ERR_NO_MEMORY)
            return status;
        dvb_error cause = {DEVBUF_OK};
        dvb_error_keep(&cause, status);
        if (tried == SWEPT) {
            if ((status = dvb_pool_shrink(pool, 0)) != DEVBUF_OK)
                return status;
            tried = TRIMMED;
        } else if (tried == NOTHING || others_made_room(pool, extent) || await_a_block(pool) ||
                   ask_the_user(pool, size)) {
            sweep(pool);
            tried = SWEPT;
        } else {
            return fail_exhausted(pool, size, &cause);
        }
    }
}

static __attribute__((noinline)) devbuf_status alloc_unusual(devbuf_pool *pool, uint64_t size, devbuf_buffer **out)
{
    if (pool->options.flags & DEVBUF_POOL_HOST)
        return devbuf_buffer_alloc_host(pool->device, size, pool->options.host_flags, out);
    return devbuf_buffer_alloc(pool->device, size, NULL, out);
}

devbuf_status devbuf_pool_alloc(devbuf_pool *pool, uint64_t size, devbuf_queue *queue, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!pool || !out)
        return dvb_fail_null(pool ? "out" : "pool");
    if (queue && queue->device->env != pool->device->env)
        return dvb_device_refuse(pool->device, DEVBUF_ERR_INVALID, "%s", "the queue belongs to another environment");
    /* An empty buffer needs no pool, and the others are refused there. */
    if (size == 0 || size > DVB_MAX_SIZE || !dvb_device_is_usable(pool->device))
        return alloc_unusual(pool, size, out);

    /* Inside a queued call, the queue's newer blocks belong to steps that come after it. */
    const bool is_in_call = queue && dvb_queue_current_call(queue);
    const dvb_heritage heritage = {queue ? &queue->progress : NULL,
                                   is_in_call ? dvb_queue_call_position(queue) : UINT64_MAX};
    const uint64_t extent = dvb_round_up(size, pool->granule);
    dvb_spin_lock(&pool->lock);
    dvb_block *block = take_quickly(pool, extent, heritage);
    if (!block) {
        dvb_block *found = NULL;
        const devbuf_status status = take_slowly(pool, size, extent, heritage, &found);
        if (status != DEVBUF_OK) {
            dvb_spin_unlock(&pool->lock);
            return status;
        }
        block = found;
    }
    devbuf_buffer *buffer = &block->buffer;
    block->state = DVB_BLOCK_LIVE;
    atomic_store_explicit(&buffer->refs, 1, memory_order_relaxed);
    buffer->size = size;
    buffer->inherited = buffer->uses.until.value;
    pool->stats.live_blocks++;
    pool->stats.live_bytes += size;
    pool->stats.peak_live_bytes = dvb_max(pool->stats.peak_live_bytes, pool->stats.live_bytes);
    if (pool->index)
        dvb_index_add(pool, block);
    dvb_spin_unlock(&pool->lock);

    if (queue) /* it takes the first entry, and so cannot fail */
        dvb_uses_add(&buffer->uses,
                     (devbuf_request){&queue->progress, is_in_call ? DVB_UNTIL_RELEASE_IN_CALL : DVB_UNTIL_RELEASE});
    if (pool->is_traced)
        dvb_trace_alloc(pool, block);
    *out = buffer;
    return DEVBUF_OK;
}

/* The queue's later work comes after these uses by itself; the CPU's does not. */
static bool is_reusable(const devbuf_pool *pool, const devbuf_buffer *buffer)
{
    const devbuf_request until = buffer->uses.until;
    const devbuf_queue *queue = dvb_queue_of(until.condition);
    if (buffer->uses.next || buffer->memory->host || pool->is_debug)
        return false;
    if (dvb_queue_current_call(queue))
        return until.value <= dvb_queue_call_position(queue);
    return until.condition->timeline->will_reach(until.condition, until.value);
}

void dvb_pool_dispose(devbuf_buffer *buffer)
{
    dvb_block *block = DVB_CONTAINER(buffer, dvb_block, buffer);
    devbuf_pool *pool = dvb_block_region(block)->pool;
    if (pool->is_traced)
        dvb_trace_release(pool, block);
    const bool is_in_use = dvb_uses_any(&buffer->uses) && dvb_uses_settle(&buffer->uses);
    const bool may_reuse = is_in_use && is_reusable(pool, buffer);

    dvb_spin_lock(&pool->lock);
    if (pool->index)
        dvb_chain_remove(block);
    pool->stats.live_blocks--;
    pool->stats.live_bytes -= buffer->size;
    if (is_in_use)
        dvb_lanes_put(pool, block, may_reuse);
    else
        dvb_pool_put_free(pool, block);
    if (pool->is_debug && !is_in_use) {
        pool->holds++;
        dvb_pool_shrink(pool, 0);
        pool->holds--;
    }
    dvb_pool_unlock_or_end(pool);
}
