/* Handing blocks out and taking them back. Unless it says so, nothing here is called with the pool's lock held. */
#include "buffer/profiling.h"
#include "pool/growth.h"
#include "pool/pool.h"
#include "pool/profiling.h"
#include "pool/take.h"
#include "pool/trace.h"
#include "queue/queue.h"

/* A queue's later work comes after the block's uses by itself. The CPU's does not, unless the user has promised so. */
static bool is_reusable(const devbuf_pool *pool, const devbuf_buffer *buffer, dvb_timepoint use)
{
    const bool is_queue_ordered = pool->options.flags & DEVBUF_POOL_QUEUE_ORDERED;
    if (buffer->uses.others.first || (buffer->memory->host && !is_queue_ordered) || pool->is_debug)
        return false;
    if (dvb_timeline_is_in_call(use.timeline))
        return use.sequence <= use.timeline->call_position;
    /* The next owner's work from elsewhere would wait for the signal, which that work may be meant to give. */
    return is_queue_ordered || !dvb_timepoint_needs_a_signal(use);
}

/* A sleep reads the uses of live blocks under the pool's lock. So a release changes them only under that lock or, if
 * there are several, after marking the block. Returns the first use that is left. */
static __attribute__((noinline)) dvb_timepoint close_several_uses(devbuf_pool *pool, dvb_block *block)
{
    dvb_spin_lock(&pool->lock);
    block->is_closing_uses = true;
    dvb_spin_unlock(&pool->lock);
    dvb_uses_close(&block->buffer.uses);
    return block->buffer.uses.first;
}

/* Called with the lock held. True if the pool has ended with that. */
static inline __attribute__((always_inline)) bool take_back(devbuf_pool *pool, dvb_block *block, bool is_in_use,
                                                            bool may_reuse)
{
    if (block->is_indexed)
        dvb_index_remove(pool, block);
    pool->stats.live_blocks--;
    pool->stats.live_bytes -= block->buffer.size;
    if (!is_in_use && !pool->is_debug) {
        dvb_pool_put_free(pool, block);
    } else {
        pool->holds++;
        dvb_pending_add(pool, block, may_reuse);
        if (pool->is_debug)
            dvb_pool_shrink(pool, 0);
        pool->holds--;
    }
    return dvb_pool_is_unused(pool);
}

/* For a block that has met a queue. */
static inline void dispose_used(devbuf_pool *pool, dvb_block *block)
{
    devbuf_buffer *buffer = &block->buffer;
    if (buffer->prior_use.timeline) {
        dvb_timeline_release(buffer->prior_use.timeline);
        buffer->prior_use = (dvb_timepoint){0};
    }
    const dvb_timepoint use =
        buffer->uses.has_had_others ? close_several_uses(pool, block) : dvb_uses_first_as_closed(&buffer->uses);
    const bool is_in_use = buffer->uses.others.first || !dvb_timepoint_has_passed(use);
    const bool may_reuse = is_in_use && is_reusable(pool, buffer, use);

    dvb_spin_lock(&pool->lock);
    buffer->uses.first = is_in_use ? use : (dvb_timepoint){0};
    block->is_closing_uses = false;
    const bool has_ended = take_back(pool, block, is_in_use, may_reuse);
    dvb_spin_unlock(&pool->lock);
    if (!is_in_use)
        dvb_timeline_release(use.timeline);
    if (has_ended)
        dvb_pool_end(pool);
}

static void dispose(devbuf_buffer *buffer)
{
    dvb_block *block = DVB_CONTAINER(buffer, dvb_block, buffer);
    devbuf_pool *pool = dvb_block_region(block)->pool;
    if (buffer->uses.first.timeline) { /* A block with a prior use has this too. */
        dispose_used(pool, block);
        return;
    }
    dvb_spin_lock(&pool->lock);
    const bool has_ended = take_back(pool, block, false, false);
    dvb_spin_unlock(&pool->lock);
    if (has_ended)
        dvb_pool_end(pool);
}

/* Takes the place of `dispose` in a pool that has a trace or a profile. */
static void record_and_dispose(devbuf_buffer *buffer)
{
    dvb_block *block = DVB_CONTAINER(buffer, dvb_block, buffer);
    devbuf_pool *pool = dvb_block_region(block)->pool;
    if (pool->trace)
        dvb_trace_release(pool->trace, block->trace_id);
    if (!pool->counter_name) {
        dispose(buffer);
        return;
    }
    dvb_buffer_profile_release(buffer);
    dvb_spin_lock(&pool->lock);
    pool->holds++;
    dvb_spin_unlock(&pool->lock);
    dispose(buffer);
    dvb_pool_profile_counters(pool);
    dvb_pool_drop_hold(pool);
}

static __attribute__((noinline)) void record_alloc(devbuf_pool *pool, dvb_block *block)
{
    block->buffer.dispose = record_and_dispose;
    if (pool->trace)
        block->trace_id = dvb_trace_alloc(pool->trace, block->buffer.size);
    if (pool->counter_name)
        dvb_buffer_profile_alloc(&block->buffer);
    dvb_pool_profile_counters(pool);
}

/* An empty buffer needs no pool, and the plain allocator has the right errors for a huge size or an unusable device. */
static __attribute__((noinline)) devbuf_status alloc_without_pool(devbuf_pool *pool, uint64_t size, devbuf_buffer **out)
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
    dvb_timeline *timeline = queue ? dvb_queue_timeline(queue) : NULL;
    if (timeline && timeline->env != pool->device->env)
        return dvb_device_refuse(pool->device, DEVBUF_ERR_INVALID, "%s", "the queue belongs to another environment");
    if (size == 0 || size > DVB_MAX_SIZE || !dvb_device_is_usable(pool->device))
        return alloc_without_pool(pool, size, out);

    /* Inside a queued call, the queue's newer blocks belong to steps that come after it. */
    const bool is_in_call = timeline && dvb_timeline_is_in_call(timeline);
    const dvb_allocation wanted = {
        .size = size,
        .extent = dvb_round_up(size, pool->granule),
        .reuse_limit = {.timeline = timeline, .sequence = is_in_call ? timeline->call_position : UINT64_MAX}};
    dvb_spin_lock(&pool->lock);
    dvb_block *block = dvb_pool_take_quickly(pool, wanted);
    if (!block) {
        dvb_block *found = NULL;
        const devbuf_status status = dvb_pool_take_slowly(pool, wanted, &found);
        if (status != DEVBUF_OK) {
            dvb_spin_unlock(&pool->lock);
            return status;
        }
        block = found;
    }
    devbuf_buffer *buffer = &block->buffer;
    if (timeline) {
        buffer->prior_use = buffer->uses.first;
        buffer->uses.first = (dvb_timepoint){.timeline = dvb_timeline_retain(timeline), .sequence = DVB_UNTIL_RELEASE};
        buffer->uses.first_is_call_local = is_in_call;
    }
    if (pool->is_indexed && dvb_hash_is_crowded(&pool->index))
        dvb_pool_grow_table(pool, &pool->index);
    dvb_spin_unlock(&pool->lock);

    atomic_store_explicit(&buffer->refs, 1, memory_order_relaxed);
    buffer->dispose = dispose;
    if (pool->is_recorded)
        record_alloc(pool, block);
    *out = buffer;
    return DEVBUF_OK;
}
