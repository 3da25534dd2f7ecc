/* Released blocks that queues still use. Each queue has a lane of its own, so a stalled one holds up no other. */
#include "pool/pool.h"
#include "queue/queue.h"

#include <stdlib.h>

static dvb_lane *find_lane(const devbuf_pool *pool, const devbuf_condition *timeline)
{
    dvb_lane *lane = pool->lanes;
    while (lane && lane->timeline != timeline)
        lane = lane->next;
    return lane;
}

static dvb_lane *lane_for(devbuf_pool *pool, devbuf_condition *timeline)
{
    dvb_lane *lane = find_lane(pool, timeline);
    if (lane)
        return lane;
    lane = malloc(sizeof *lane);
    if (!lane)
        return &pool->strays;
    *lane = (dvb_lane){pool->lanes, devbuf_condition_retain(timeline)};
    return pool->lanes = lane;
}

static void enter(devbuf_pool *pool, dvb_lane *lane, dvb_link *previous, dvb_block *block, dvb_block_state state)
{
    block->state = state;
    block->lane = lane;
    dvb_list_insert_after(&lane->waiting, previous, &block->link);
    if (state == DVB_BLOCK_REUSABLE)
        dvb_bins_insert(lane->reusable, block);
    pool->stats.pending_bytes += block->extent;
}

static void leave(devbuf_pool *pool, dvb_block *block)
{
    dvb_list_remove(&block->lane->waiting, &block->link);
    dvb_bins_remove(block->lane->reusable, block);
    pool->stats.pending_bytes -= block->extent;
}

static bool is_reusable_in(const dvb_block *block, const dvb_lane *lane)
{
    return dvb_block_is(block, DVB_BLOCK_REUSABLE) && block->lane == lane;
}

/* Of two blocks in no list, each with one use on the same queue or with none. */
static void absorb_with_use(devbuf_pool *pool, dvb_block *block)
{
    devbuf_request *until = &block->buffer.uses.until, *other = &block->after->buffer.uses.until;
    if (until->condition)
        devbuf_condition_release(other->condition);
    else
        until->condition = other->condition;
    until->value = dvb_max(until->value, other->value);
    *other = (devbuf_request){0};
    dvb_block_absorb_next(pool, block);
}

void dvb_lanes_put(devbuf_pool *pool, dvb_block *block, bool is_reusable)
{
    dvb_lane *lane = lane_for(pool, block->buffer.uses.until.condition);
    if (is_reusable && lane->timeline && !lane->reusable)
        lane->reusable = calloc(1, sizeof *lane->reusable);
    is_reusable = is_reusable && lane->reusable;
    if (is_reusable && is_reusable_in(block->after, lane)) {
        leave(pool, block->after);
        absorb_with_use(pool, block);
    }
    if (is_reusable && is_reusable_in(block->before, lane)) {
        block = block->before;
        leave(pool, block);
        absorb_with_use(pool, block);
    }
    enter(pool, lane, lane->waiting.last, block, is_reusable ? DVB_BLOCK_REUSABLE : DVB_BLOCK_PARKED);
}

/* What is not needed of a block that has left its lane goes back there, after `previous`. */
static dvb_block *cut_to(devbuf_pool *pool, dvb_lane *lane, dvb_link *previous, dvb_block *block, uint64_t extent)
{
    if (block->extent > extent) {
        dvb_block *rest = dvb_block_split(pool, block, extent);
        rest->buffer.uses.until = block->buffer.uses.until;
        devbuf_condition_retain(lane->timeline);
        enter(pool, lane, previous, rest, DVB_BLOCK_REUSABLE);
    }
    return block;
}

dvb_block *dvb_lanes_take(devbuf_pool *pool, dvb_heritage heritage, uint64_t extent)
{
    dvb_lane *lane = find_lane(pool, heritage.condition);
    dvb_block *block = lane && lane->reusable ? dvb_bins_find(lane->reusable, extent, DVB_QUICK_TRIES) : NULL;
    if (!block || block->buffer.uses.until.value > heritage.value)
        return NULL;
    dvb_link *previous = block->link.previous;
    leave(pool, block);
    return cut_to(pool, lane, previous, block, extent);
}

static bool is_open_to(const dvb_block *block, dvb_heritage heritage)
{
    if (!dvb_block_is(block, DVB_BLOCK_REUSABLE))
        return dvb_block_is(block, DVB_BLOCK_FREE);
    return block->lane->timeline == heritage.condition && block->buffer.uses.until.value <= heritage.value;
}

/* Takes a block out of its list, but of a free one no more than `most`. */
static void withdraw(devbuf_pool *pool, dvb_block *block, uint64_t most)
{
    if (block->state == DVB_BLOCK_REUSABLE) {
        leave(pool, block);
        return;
    }
    dvb_bins_remove(&pool->free, block);
    if (block->extent > most)
        dvb_pool_file_free(pool, dvb_block_split(pool, block, most));
}

/* The start of the run of open blocks that has this one as its first reusable block, if that run is long enough. */
static dvb_block *run_from(dvb_block *block, dvb_heritage heritage, uint64_t extent)
{
    dvb_block *start = dvb_block_is(block->before, DVB_BLOCK_FREE) ? block->before : block;
    if (is_open_to(start->before, heritage))
        return NULL;
    uint64_t length = 0;
    for (block = start; length < extent && is_open_to(block, heritage); block = block->after)
        length += block->extent;
    return length >= extent ? start : NULL;
}

dvb_block *dvb_lanes_gather(devbuf_pool *pool, dvb_heritage heritage, uint64_t extent)
{
    dvb_lane *lane = find_lane(pool, heritage.condition);
    dvb_block *block = NULL;
    for (dvb_link *link = lane && lane->reusable ? lane->waiting.first : NULL; link && !block; link = link->next)
        if (is_open_to(dvb_block_at(link), heritage))
            block = run_from(dvb_block_at(link), heritage, extent);
    if (!block)
        return NULL;
    withdraw(pool, block, extent);
    while (block->extent < extent) {
        withdraw(pool, block->after, extent - block->extent);
        absorb_with_use(pool, block);
    }
    return cut_to(pool, lane, lane->waiting.last, block, extent);
}

static void reclaim_lane(devbuf_pool *pool, dvb_lane *lane, bool is_thorough)
{
    for (dvb_link *link = lane->waiting.first; link;) {
        dvb_block *block = dvb_block_at(link);
        link = link->next;
        if (!dvb_request_is_over(block->buffer.uses.until)) {
            if (!is_thorough)
                return;
            dvb_request_demand(block->buffer.uses.until);
            continue;
        }
        leave(pool, block);
        if (dvb_uses_settle(&block->buffer.uses))
            dvb_lanes_put(pool, block, false);
        else
            dvb_pool_put_free(pool, block);
    }
}

/* Drops the empty lanes of queues that have ended, or every lane. */
static void drop_lanes(devbuf_pool *pool, bool drops_all)
{
    for (dvb_lane **place = &pool->lanes; *place != &pool->strays;) {
        dvb_lane *lane = *place;
        if (!drops_all && (lane->waiting.first || lane->timeline->failure == DEVBUF_OK)) {
            place = &lane->next;
            continue;
        }
        *place = lane->next;
        devbuf_condition_release(lane->timeline);
        free(lane->reusable);
        free(lane);
    }
}

void dvb_lanes_reclaim(devbuf_pool *pool, bool is_thorough)
{
    for (dvb_lane *lane = pool->lanes; lane; lane = lane->next)
        reclaim_lane(pool, lane, is_thorough);
    drop_lanes(pool, false);
}

void dvb_lanes_demand(const devbuf_pool *pool)
{
    for (const dvb_lane *lane = pool->lanes; lane; lane = lane->next)
        if (lane->waiting.last)
            dvb_request_demand(dvb_block_at(lane->waiting.last)->buffer.uses.until);
}

/* A queue whose call is waiting for memory itself may be waiting for ours. */
static bool waits_for_memory(const devbuf_pool *pool, const devbuf_queue *queue)
{
    for (dvb_link *link = queue->runner.started ? pool->sleepers.first : NULL; link; link = link->next)
        if (pthread_equal(DVB_CONTAINER(link, dvb_sleeper, link)->thread, queue->runner.id))
            return true;
    return false;
}

static bool comes_by_itself(const devbuf_pool *pool, const dvb_uses *uses)
{
    for (; uses; uses = uses->next) {
        devbuf_condition *timeline = uses->until.condition;
        if (dvb_request_is_over(uses->until))
            continue;
        if (!timeline->timeline->will_reach(timeline, uses->until.value) ||
            waits_for_memory(pool, dvb_queue_of(timeline)))
            return false;
    }
    return true;
}

devbuf_request dvb_lanes_awaited(const devbuf_pool *pool, bool must_come_by_itself)
{
    for (const dvb_lane *lane = pool->lanes; lane; lane = lane->next)
        for (dvb_link *link = lane->waiting.first; link; link = link->next)
            if (!must_come_by_itself || comes_by_itself(pool, &dvb_block_at(link)->buffer.uses))
                return dvb_block_at(link)->buffer.uses.until;
    return (devbuf_request){0};
}

void dvb_lanes_free(devbuf_pool *pool)
{
    drop_lanes(pool, true);
}
