#include "invariants.h"

#include "base/assert.h"
#include "pool/blocks.h"
#include "pool/pending.h"
#include "queue/queue.h"

typedef struct totals {
    uint64_t live_bytes, live_blocks, pending_bytes, reserved_bytes;
    size_t binned, holes, waiting;
} totals;

static bool is_moving(const devbuf_pool *pool)
{
    return pool->moves_begun != pool->moves_ended;
}

static const char *check_state(const devbuf_pool *pool, const dvb_block *block, totals *sum)
{
    const dvb_uses *uses = &block->buffer.uses;
    switch (block->state) {
    case DVB_BLOCK_FREE:
        DVB_REQUIRE(!dvb_block_is(block->after, DVB_BLOCK_FREE));
        DVB_REQUIRE(!uses->first.timeline && uses->first.sequence == 0 && !uses->others.first);
        DVB_REQUIRE((block->bin == DVB_NO_BIN) == (block == dvb_pool_top(pool)));
        DVB_REQUIRE(block->before || block->after || dvb_block_region(block)->is_maybe_empty);
        break;
    case DVB_BLOCK_LIVE:
        DVB_REQUIRE(block->bin == DVB_NO_BIN);
        DVB_REQUIRE(block->buffer.size <= block->extent && block->extent - block->buffer.size < pool->granule);
        sum->live_bytes += block->buffer.size;
        sum->live_blocks++;
        break;
    case DVB_BLOCK_REUSABLE:
    case DVB_BLOCK_PENDING:
        DVB_REQUIRE(uses->first.timeline == block->list->timeline && uses->first.sequence == block->by_sequence.key);
        DVB_REQUIRE((block->bin != DVB_NO_BIN) == (block->state == DVB_BLOCK_REUSABLE));
        DVB_REQUIRE(
            block->state == DVB_BLOCK_PENDING ||
            (!uses->others.first && (!block->buffer.memory->host || pool->options.flags & DEVBUF_POOL_QUEUE_ORDERED)));
        DVB_REQUIRE(block->by_sequence.key <= block->list->max_sequence);
        sum->pending_bytes += block->extent;
        sum->waiting++;
        break;
    case DVB_BLOCK_HOLE:
        DVB_REQUIRE(!dvb_block_is(block->after, DVB_BLOCK_HOLE));
        DVB_REQUIRE(block->buffer.offset % pool->device->info.page_size == 0);
        DVB_REQUIRE(!block->after == (block == pool->tail));
        sum->holes++;
        break;
    default:
        DVB_REQUIRE(is_moving(pool));
    }
    sum->binned += block->bin != DVB_NO_BIN;
    return NULL;
}

static const char *check_region(const devbuf_pool *pool, const dvb_region *region, totals *sum)
{
    const dvb_memory *memory = &region->memory;
    const dvb_block *before = NULL;
    for (const dvb_block *block = region->first; block; before = block, block = block->after) {
        DVB_REQUIRE(block->before == before && block->buffer.memory == memory);
        DVB_REQUIRE(!before || block->buffer.offset == before->buffer.offset + before->extent);
        DVB_REQUIRE(block->extent > 0 && block->extent % pool->granule == 0);
        DVB_REQUIRE((dvb_memory_position(memory) + block->buffer.offset) % pool->granule == 0);
        DVB_REQUIRE(devbuf_range_fits(block->buffer.offset, block->extent, memory->size));
        const char *violation = check_state(pool, block, sum);
        if (violation)
            return violation;
        if (memory->kind == DVB_MEMORY_RANGE && block->state != DVB_BLOCK_HOLE)
            sum->reserved_bytes += block->extent;
    }
    if (memory->kind != DVB_MEMORY_RANGE)
        sum->reserved_bytes += memory->size;
    return NULL;
}

/* Counts what it finds off `sum`. */
static const char *check_bins(const dvb_bins *bins, dvb_block_state state, totals *sum)
{
    for (unsigned bin = 0; bins && bin < DVB_BIN_GROUPS * DVB_BINS_PER_GROUP; bin++) {
        const unsigned group = bin / DVB_BINS_PER_GROUP;
        DVB_REQUIRE((bins->used_bins[group] >> bin % DVB_BINS_PER_GROUP & 1) == (bins->first[bin] != NULL));
        DVB_REQUIRE((bins->used_groups >> group & 1) == (bins->used_bins[group] != 0));
        for (const dvb_block *block = bins->first[bin]; block; block = block->next, sum->binned--)
            DVB_REQUIRE(block->state == state && block->bin == bin && dvb_bin_of(block->extent) == bin &&
                        *block->home == block);
    }
    return NULL;
}

/* Counts a heap's nodes, but not those whose key is below their parent's. */
static size_t count_ordered(const dvb_heap_node *node)
{
    size_t count = node != NULL;
    for (const dvb_heap_node *child = node ? node->child : NULL; child; child = child->next)
        count += child->key >= node->key ? count_ordered(child) : 0;
    return count;
}

static const char *check(const devbuf_pool *pool)
{
    totals sum = {0};
    const char *violation = NULL;
    for (dvb_link *link = pool->regions.first; link && !violation; link = link->next)
        violation = check_region(pool, DVB_CONTAINER(link, dvb_region, link), &sum);
    if (!violation)
        violation = check_bins(&pool->free, DVB_BLOCK_FREE, &sum);
    size_t busy_lists = 0;
    DVB_LIST_FOR_EACH(list, &pool->pending.all, dvb_pending_list, link) {
        if (!violation)
            violation = check_bins(list->reusable, DVB_BLOCK_REUSABLE, &sum);
        busy_lists += list->by_age.min != NULL;
        const size_t count = count_ordered(list->by_sequence.min);
        DVB_REQUIRE(count == count_ordered(list->by_age.min));
        sum.waiting -= count;
    }
    DVB_REQUIRE(busy_lists == pool->pending.busy_count);
    if (violation)
        return violation;
    for (dvb_link *link = pool->holes.first; link; link = link->next, sum.holes--)
        DVB_REQUIRE(dvb_block_at(link)->state == DVB_BLOCK_HOLE);
    DVB_REQUIRE(sum.binned == 0 && sum.holes == 0 && sum.waiting == 0);
    DVB_REQUIRE(sum.live_bytes == pool->stats.live_bytes && sum.live_blocks == pool->stats.live_blocks);
    DVB_REQUIRE(sum.pending_bytes == pool->stats.pending_bytes);
    DVB_REQUIRE(is_moving(pool) || sum.reserved_bytes == pool->stats.reserved_bytes);
    if (pool->tail && pool->regions.first == pool->regions.last && pool->sleep_state == DVB_POOL_AWAKE)
        DVB_REQUIRE(is_moving(pool) || pool->tail->buffer.memory->committed == pool->stats.reserved_bytes);
    DVB_REQUIRE(pool->stats.reserved_bytes + pool->growing_bytes <= pool->options.limit);
    return NULL;
}

const char *pool_violation(devbuf_pool *pool)
{
    dvb_spin_lock(&pool->lock);
    const char *violation = check(pool);
    dvb_spin_unlock(&pool->lock);
    return violation;
}

const char *queue_violation(devbuf_queue *queue)
{
    return dvb_queue_violation(queue);
}
