#include "invariants.h"

#include "pool/pool.h"

#define HOLDS(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return #condition;                                                                                         \
    } while (0)

typedef struct totals {
    uint64_t live_bytes, live_blocks, pending_bytes, reserved_bytes;
    size_t binned, holes, waiting;
} totals;

static const char *check_state(const devbuf_pool *pool, const dvb_block *block, totals *sum)
{
    const dvb_uses *uses = &block->buffer.uses;
    switch (block->state) {
    case DVB_BLOCK_FREE:
        HOLDS(!dvb_block_is(block->after, DVB_BLOCK_FREE));
        HOLDS(!dvb_uses_any(uses) && uses->until.value == 0);
        HOLDS((block->bin == DVB_NO_BIN) == (block == dvb_pool_top(pool)));
        break;
    case DVB_BLOCK_LIVE:
        HOLDS(block->bin == DVB_NO_BIN);
        HOLDS(block->buffer.size <= block->extent && block->extent - block->buffer.size < pool->granule);
        sum->live_bytes += block->buffer.size;
        sum->live_blocks++;
        break;
    case DVB_BLOCK_REUSABLE:
    case DVB_BLOCK_PARKED:
        HOLDS(uses->until.condition && uses->until.condition == block->lane->timeline);
        HOLDS((block->bin != DVB_NO_BIN) == (block->state == DVB_BLOCK_REUSABLE));
        HOLDS(block->state == DVB_BLOCK_PARKED || (!uses->next && !block->buffer.memory->host));
        sum->pending_bytes += block->extent;
        sum->waiting++;
        break;
    case DVB_BLOCK_HOLE:
        HOLDS(!dvb_block_is(block->after, DVB_BLOCK_HOLE));
        HOLDS(block->buffer.offset % pool->device->info.page_size == 0);
        HOLDS(!block->after == (block == pool->tail));
        sum->holes++;
        break;
    default:
        HOLDS(pool->moves > 0);
    }
    sum->binned += block->bin != DVB_NO_BIN;
    return NULL;
}

static const char *check_region(const devbuf_pool *pool, const dvb_region *region, totals *sum)
{
    const dvb_memory *memory = &region->memory;
    const dvb_block *before = NULL;
    for (const dvb_block *block = region->first; block; before = block, block = block->after) {
        HOLDS(block->before == before && block->buffer.memory == memory);
        HOLDS(!before || block->buffer.offset == before->buffer.offset + before->extent);
        HOLDS(block->extent > 0 && block->extent % pool->granule == 0);
        HOLDS((dvb_memory_address(memory) + block->buffer.offset) % pool->granule == 0);
        HOLDS(devbuf_range_fits(block->buffer.offset, block->extent, memory->size));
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
        HOLDS((bins->used_bins[group] >> bin % DVB_BINS_PER_GROUP & 1) == (bins->first[bin] != NULL));
        HOLDS((bins->used_groups >> group & 1) == (bins->used_bins[group] != 0));
        for (const dvb_block *block = bins->first[bin]; block; block = block->next, sum->binned--)
            HOLDS(block->state == state && block->bin == bin && dvb_bin_of(block->extent) == bin &&
                  *block->home == block);
    }
    return NULL;
}

static const char *check(const devbuf_pool *pool)
{
    totals sum = {0};
    const char *violation = NULL;
    for (dvb_link *link = pool->regions.first; link && !violation; link = link->next)
        violation = check_region(pool, DVB_CONTAINER(link, dvb_region, link), &sum);
    if (!violation)
        violation = check_bins(&pool->free, DVB_BLOCK_FREE, &sum);
    for (const dvb_lane *lane = pool->lanes; lane && !violation; lane = lane->next) {
        violation = check_bins(lane->reusable, DVB_BLOCK_REUSABLE, &sum);
        for (dvb_link *link = lane->waiting.first; link; link = link->next, sum.waiting--)
            HOLDS(dvb_block_at(link)->lane == lane);
    }
    if (violation)
        return violation;
    for (dvb_link *link = pool->holes.first; link; link = link->next, sum.holes--)
        HOLDS(dvb_block_at(link)->state == DVB_BLOCK_HOLE);
    HOLDS(sum.binned == 0 && sum.holes == 0 && sum.waiting == 0);
    HOLDS(sum.live_bytes == pool->stats.live_bytes && sum.live_blocks == pool->stats.live_blocks);
    HOLDS(sum.pending_bytes == pool->stats.pending_bytes);
    HOLDS(pool->moves > 0 || sum.reserved_bytes == pool->stats.reserved_bytes);
    HOLDS(pool->stats.reserved_bytes + pool->growing_bytes <= pool->options.limit);
    return NULL;
}

const char *pool_violation(devbuf_pool *pool)
{
    dvb_spin_lock(&pool->lock);
    const char *violation = check(pool);
    dvb_spin_unlock(&pool->lock);
    return violation;
}
