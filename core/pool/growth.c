#include "pool/growth.h"

#include "pool/blocks.h"
#include "transfer/run.h"

#include <stdlib.h>
#include <sys/resource.h>

/* A new slab is a small share of what is reserved, so that their number grows slowly and little lies unused. */
static const uint64_t MIN_SLAB = 2 * DVB_MIB;
enum { SLAB_SHARE = 32 };

static const uint64_t RANGE_IF_UNKNOWN = 256 * DVB_GIB;

/* Under an address-space limit, a range may take this fraction of it. A pool that would need more uses slabs. */
enum { ADDRESS_SPACE_SHARE = 16 };

enum { POISON_NEW = 0xFF, POISON_FREED = 0xFE };

static uint64_t page_of(const devbuf_pool *pool)
{
    return dvb_max(pool->device->info.page_size, pool->granule);
}

static uint64_t room_under_limit(const devbuf_pool *pool)
{
    return pool->options.limit - pool->stats.reserved_bytes - pool->growing_bytes;
}

devbuf_status dvb_pool_fail_limit(const devbuf_pool *pool)
{
    return dvb_fail(DEVBUF_ERR_NO_MEMORY, "its limit is %s", devbuf_size_format(pool->options.limit).text);
}

static void begin_growth(devbuf_pool *pool, uint64_t growing_bytes)
{
    pool->growing_bytes += growing_bytes;
    dvb_pool_begin_move(pool);
}

static void end_growth(devbuf_pool *pool, uint64_t growing_bytes, bool has_grown)
{
    dvb_pool_end_move(pool);
    pool->growing_bytes -= growing_bytes;
    if (!has_grown)
        return;
    pool->stats.backend_allocations++;
    pool->stats.reserved_bytes += growing_bytes;
    pool->stats.peak_reserved_bytes = dvb_max(pool->stats.peak_reserved_bytes, pool->stats.reserved_bytes);
}

static devbuf_status poison(dvb_memory *memory, uint8_t byte)
{
    return dvb_transfer_run(&(dvb_transfer){
        .dst = dvb_endpoint_at(memory, 0, 0), .width = memory->size, .rows = 1, .pattern_size = 1, .pattern = {byte}});
}

/* Called with no lock held. */
static devbuf_status open_region(devbuf_pool *pool, dvb_memory_kind kind, uint64_t size, dvb_region **out)
{
    dvb_region *region = malloc(sizeof *region);
    if (!region)
        return dvb_fail_memory("a pool's bookkeeping");
    *region = (dvb_region){
        .memory = {.device = pool->device, .kind = kind, .host_flags = pool->options.host_flags, .size = size},
        .pool = pool};
    devbuf_status status = dvb_memory_open(&region->memory);
    if (status == DEVBUF_OK && pool->is_debug && (status = poison(&region->memory, POISON_NEW)) != DEVBUF_OK)
        dvb_memory_close(&region->memory);
    if (status != DEVBUF_OK)
        free(region);
    else
        *out = region;
    return status;
}

/* Called with no lock held. */
static void close_region(dvb_region *region)
{
    if (region->pool->is_debug && dvb_device_is_usable(region->memory.device))
        poison(&region->memory, POISON_FREED);
    dvb_memory_close(&region->memory);
    free(region);
}

static dvb_block *add_region(devbuf_pool *pool, dvb_region *region, dvb_block *block, uint64_t extent)
{
    block->before = block->after = NULL;
    block->extent = extent;
    block->buffer.memory = &region->memory;
    block->buffer.offset = dvb_memory_padding(&region->memory, pool->granule);
    dvb_list_append(&pool->regions, &region->link);
    return region->first = block;
}

/* For a block that may have become the top, or ceased to be. */
static void refile(devbuf_pool *pool, dvb_block *block)
{
    if (!dvb_block_is(block, DVB_BLOCK_FREE))
        return;
    dvb_bins_remove(&pool->free, block);
    dvb_pool_file_free(pool, block);
}

static void make_hole(devbuf_pool *pool, dvb_block *block)
{
    if (dvb_block_is(block->after, DVB_BLOCK_HOLE)) {
        dvb_list_remove(&pool->holes, &block->after->link);
        dvb_block_absorb_next(pool, block);
    }
    if (dvb_block_is(block->before, DVB_BLOCK_HOLE)) {
        block = block->before;
        dvb_list_remove(&pool->holes, &block->link);
        dvb_block_absorb_next(pool, block);
    }
    block->state = DVB_BLOCK_HOLE;
    dvb_list_append(&pool->holes, &block->link);
    if (!block->after)
        pool->tail = block;
    refile(pool, block->before);
}

void dvb_pool_reserve_range(devbuf_pool *pool)
{
    /* Twice the memory that it can hold, as holes take addresses too. */
    const uint64_t total = pool->device->info.total_bytes, page = page_of(pool);
    const uint64_t size = 2 * dvb_round_up(dvb_min(pool->options.limit, total ? total : RANGE_IF_UNKNOWN), page);
    struct rlimit addresses = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &addresses);
    if (size > addresses.rlim_cur / ADDRESS_SPACE_SHARE || dvb_pool_ensure_spares(pool) != DEVBUF_OK)
        return;
    dvb_region *range = NULL;
    dvb_pool_begin_move(pool);
    if (open_region(pool, DVB_MEMORY_RANGE, size, &range) == DEVBUF_OK &&
        dvb_memory_position(&range->memory) % pool->granule) {
        close_region(range);
        range = NULL;
    }
    dvb_pool_end_move(pool);
    if (range)
        make_hole(pool, add_region(pool, range, dvb_pool_take_spare(pool), size));
}

void dvb_pool_close_regions(devbuf_pool *pool)
{
    for (dvb_link *link = pool->regions.first; link;) {
        dvb_region *region = DVB_CONTAINER(link, dvb_region, link);
        link = link->next;
        close_region(region);
    }
}

static uint64_t free_extent(const dvb_block *block)
{
    return dvb_block_is(block, DVB_BLOCK_FREE) ? block->extent : 0;
}

/* How much of the hole must get memory to make a free block of `extent` there; UINT64_MAX if that cannot be done. */
static uint64_t needed_of(const devbuf_pool *pool, const dvb_block *hole, uint64_t extent)
{
    const uint64_t missing = extent - dvb_min(extent, free_extent(hole->before));
    const uint64_t pages = dvb_round_up(dvb_max(missing, 1), page_of(pool));
    if (pages < hole->extent)
        return pages;
    return hole != pool->tail && missing <= hole->extent + free_extent(hole->after) ? hole->extent : UINT64_MAX;
}

static devbuf_status fill_hole(devbuf_pool *pool, dvb_block *block, uint64_t size, dvb_block **out)
{
    dvb_list_remove(&pool->holes, &block->link);
    block->state = DVB_BLOCK_MOVING;
    if (block->extent > size)
        make_hole(pool, dvb_block_split(pool, block, size));
    refile(pool, block->before);
    begin_growth(pool, size);
    const devbuf_status status = dvb_memory_commit(block->buffer.memory, dvb_block_pages(block));
    end_growth(pool, size, status == DEVBUF_OK);
    if (status == DEVBUF_OK)
        *out = dvb_pool_put_free(pool, block);
    else
        make_hole(pool, block);
    return status;
}

/* Models ask for the same sizes again and again, so a whole number of this one leaves no odd end. */
static uint64_t slab_extent(const devbuf_pool *pool, uint64_t extent, uint64_t max_extent)
{
    const uint64_t usual = dvb_max(MIN_SLAB, pool->stats.reserved_bytes / SLAB_SHARE);
    return dvb_max(dvb_min(usual, max_extent) / extent, 1) * extent;
}

static devbuf_status add_slab(devbuf_pool *pool, uint64_t extent, bool is_frugal, dvb_block **out)
{
    const dvb_memory_kind kind = pool->options.flags & DEVBUF_POOL_HOST ? DVB_MEMORY_HOST : DVB_MEMORY_DEVICE;
    const uint64_t slack = dvb_memory_slack(pool->device, kind, pool->granule), room = room_under_limit(pool);
    if (extent + slack > room)
        return dvb_pool_fail_limit(pool);
    const uint64_t largest = pool->device->info.max_alloc_bytes;
    if (!is_frugal && !pool->is_debug)
        extent = slab_extent(pool, extent, (largest ? dvb_min(room, dvb_max(largest, slack)) : room) - slack);

    dvb_block *block = dvb_pool_take_spare(pool);
    dvb_region *slab = NULL;
    begin_growth(pool, extent + slack);
    const devbuf_status status = open_region(pool, kind, extent + slack, &slab);
    end_growth(pool, extent + slack, status == DEVBUF_OK);
    if (status == DEVBUF_OK)
        *out = dvb_pool_put_free(pool, add_region(pool, slab, block, extent));
    else
        dvb_pool_keep_spare(pool, block);
    return status;
}

/* The hole that needs the least memory to give a free block of `extent`, or NULL. The tail loses a tie. */
static dvb_block *best_hole(const devbuf_pool *pool, uint64_t extent, size_t tries)
{
    uint64_t min_needed = pool->tail ? needed_of(pool, pool->tail, extent) : UINT64_MAX;
    dvb_block *best = min_needed == UINT64_MAX ? NULL : pool->tail;
    for (dvb_block *hole = dvb_block_at(pool->holes.first); hole && tries;
         hole = dvb_block_at(hole->link.next), tries--) {
        const uint64_t needed = needed_of(pool, hole, extent);
        if (needed < min_needed || (best && needed == min_needed && best == pool->tail)) {
            best = hole;
            min_needed = needed;
        }
    }
    return best;
}

devbuf_status dvb_pool_grow(devbuf_pool *pool, uint64_t extent, bool is_frugal, size_t tries, dvb_block **out)
{
    dvb_block *hole = best_hole(pool, extent, tries);
    if (!hole)
        hole = best_hole(pool, extent, SIZE_MAX);
    const uint64_t needed = hole ? needed_of(pool, hole, extent) : UINT64_MAX;
    devbuf_status status = DEVBUF_OK;
    if (needed <= room_under_limit(pool)) {
        status = fill_hole(pool, hole, needed, out);
        if (status != DEVBUF_ERR_NO_MEMORY || !is_frugal)
            return status;
    }
    /* Any empty slabs are too small for this allocation, so their memory is better spent on the new one. A pool with a
     * range takes a slab only for the last bytes under its limit, where a whole page no longer fits. */
    status = pool->tail ? DEVBUF_OK : dvb_pool_shrink(pool, 0);
    if (status == DEVBUF_OK)
        status = dvb_pool_ensure_spares(pool);
    return status == DEVBUF_OK ? add_slab(pool, extent, is_frugal, out) : status;
}

static void set_aside(devbuf_pool *pool, dvb_block *block, uint64_t size, dvb_list *leaving)
{
    block->state = DVB_BLOCK_MOVING;
    dvb_list_append(leaving, &block->link);
    pool->leaving_bytes += size;
}

static uint64_t excess_over(const devbuf_pool *pool, uint64_t keep_bytes)
{
    const uint64_t staying = pool->stats.reserved_bytes - pool->leaving_bytes;
    return staying - dvb_min(staying, keep_bytes);
}

/* Sets aside the last whole pages of a free block of the range, up to about `excess`. False if it has none. */
static bool set_pages_aside(devbuf_pool *pool, dvb_block *block, uint64_t excess, dvb_list *leaving)
{
    const uint64_t page = page_of(pool), start = block->buffer.offset;
    const uint64_t first = dvb_round_up(start, page), end = dvb_round_down(start + block->extent, page);
    if (block->buffer.memory->kind != DVB_MEMORY_RANGE || first >= end || !excess || !dvb_pool_has_spares(pool))
        return false;
    const uint64_t size = dvb_min(end - first, dvb_round_up(excess, page));
    dvb_bins_remove(&pool->free, block);
    if (end < start + block->extent)
        dvb_pool_file_free(pool, dvb_block_split(pool, block, end - start));
    if (end - size > start) {
        block = dvb_block_split(pool, block, end - size - start);
        dvb_pool_file_free(pool, block->before);
    }
    set_aside(pool, block, size, leaving);
    return true;
}

/* Sets aside one batch of the range's free pages, from the largest blocks down. */
static void set_range_aside(devbuf_pool *pool, uint64_t keep_bytes, dvb_list *leaving)
{
    if (dvb_pool_top(pool))
        set_pages_aside(pool, dvb_pool_top(pool), excess_over(pool, keep_bytes), leaving);
    /* The next batch passes the same unusable blocks again, so each of those makes this batch larger. */
    size_t room = DVB_CAREFUL_TRIES;
    const unsigned min_bin = dvb_bin_of(page_of(pool));
    for (unsigned bin = DVB_NO_BIN; (bin = dvb_bins_below(&pool->free, bin)) != DVB_NO_BIN && bin >= min_bin;) {
        for (dvb_block *block = pool->free.first[bin], *next; block; block = next) {
            if (!room || !excess_over(pool, keep_bytes) || !dvb_pool_has_spares(pool))
                return;
            next = block->next;
            room = set_pages_aside(pool, block, excess_over(pool, keep_bytes), leaving) ? room - 1 : room + 1;
        }
    }
}

/* Sets aside one empty slab, if there is any. */
static void set_slab_aside(devbuf_pool *pool, dvb_list *leaving)
{
    for (dvb_region *slab; (slab = DVB_ITEM(dvb_list_pop(&pool->maybe_empty), dvb_region, maybe_empty_link));) {
        slab->is_maybe_empty = false;
        if (slab->first->state == DVB_BLOCK_FREE && !slab->first->after) {
            dvb_bins_remove(&pool->free, slab->first);
            dvb_list_remove(&pool->regions, &slab->link);
            set_aside(pool, slab->first, slab->memory.size, leaving);
            return;
        }
    }
}

static devbuf_status give_back(devbuf_pool *pool, dvb_block *block)
{
    dvb_memory *memory = block->buffer.memory;
    const bool is_range = memory->kind == DVB_MEMORY_RANGE;
    const uint64_t size = is_range ? block->extent : memory->size;
    devbuf_status status = DEVBUF_OK;
    dvb_pool_begin_move(pool);
    if (is_range)
        status = dvb_memory_decommit(memory, dvb_block_pages(block));
    else
        close_region(dvb_block_region(block));
    dvb_pool_end_move(pool);
    pool->leaving_bytes -= size;

    if (status != DEVBUF_OK) {
        dvb_pool_put_free(pool, block);
        return status;
    }
    pool->stats.reserved_bytes -= size;
    if (is_range)
        make_hole(pool, block);
    else
        dvb_pool_keep_spare(pool, block);
    return DEVBUF_OK;
}

devbuf_status dvb_pool_shrink(devbuf_pool *pool, uint64_t keep_bytes)
{
    if (pool->options.flags & DEVBUF_POOL_KEEP)
        return DEVBUF_OK;
    /* Other threads may keep freeing memory, so this gives back no more than there is now. */
    devbuf_status status = DEVBUF_OK;
    for (uint64_t left = excess_over(pool, keep_bytes); left && excess_over(pool, keep_bytes) && status == DEVBUF_OK;) {
        if (pool->tail && (status = dvb_pool_ensure_spares(pool)) != DEVBUF_OK)
            break;
        if (pool->sleep_state == DVB_POOL_FROZEN)
            break;
        dvb_list leaving = {0};
        const uint64_t leaving_before = pool->leaving_bytes;
        set_slab_aside(pool, &leaving);
        if (pool->tail)
            set_range_aside(pool, keep_bytes, &leaving);
        left = leaving.first ? left - dvb_min(left, pool->leaving_bytes - leaving_before) : 0;
        for (dvb_block *block; (block = dvb_block_at(dvb_list_pop(&leaving)));) {
            const devbuf_status outcome = give_back(pool, block);
            status = outcome != DEVBUF_OK ? outcome : status;
        }
    }
    return status;
}
