/* Taking memory from the backend and giving it back. */
#include "pool/pool.h"
#include "transfer/transfer.h"

#include <stdlib.h>

/* A new slab is a small share of what is reserved, so that their number grows slowly and little lies unused. */
static const uint64_t MIN_SLAB = 2 * DVB_MIB;
enum { SLAB_SHARE = 32 };

static const uint64_t RANGE_IF_UNKNOWN = 256 * DVB_GIB;

enum { POISON_NEW = 0xFF, POISON_FREED = 0xFE };

static uint64_t page_of(const devbuf_pool *pool)
{
    return dvb_max(pool->device->info.page_size, pool->granule);
}

static uint64_t room_under_limit(const devbuf_pool *pool)
{
    return pool->options.limit - pool->stats.reserved_bytes - pool->growing_bytes;
}

static void leave_for_backend(devbuf_pool *pool, uint64_t growing_bytes)
{
    pool->moves++;
    pool->growing_bytes += growing_bytes;
    dvb_spin_unlock(&pool->lock);
}

static void return_from_backend(devbuf_pool *pool, uint64_t growing_bytes, bool has_grown)
{
    dvb_spin_lock(&pool->lock);
    pool->moves--;
    pool->growing_bytes -= growing_bytes;
    if (!has_grown)
        return;
    pool->stats.backend_allocations++;
    pool->stats.reserved_bytes += growing_bytes;
    pool->stats.peak_reserved_bytes = dvb_max(pool->stats.peak_reserved_bytes, pool->stats.reserved_bytes);
}

static devbuf_status poison(dvb_memory *memory, uint8_t byte)
{
    return dvb_transfer_run(&(dvb_transfer){dvb_endpoint_at(memory, 0, 0), {0}, memory->size, 1, 1, {byte}});
}

/* With no lock. */
static devbuf_status open_region(devbuf_pool *pool, dvb_memory_kind kind, uint64_t size, dvb_region **out)
{
    dvb_region *region = malloc(sizeof *region);
    if (!region)
        return dvb_fail_memory("a pool's bookkeeping");
    *region = (dvb_region){{pool->device, kind, pool->options.host_flags, size}, pool};
    devbuf_status status = dvb_memory_open(&region->memory);
    if (status == DEVBUF_OK && pool->is_debug && (status = poison(&region->memory, POISON_NEW)) != DEVBUF_OK)
        dvb_memory_close(&region->memory);
    if (status != DEVBUF_OK)
        free(region);
    else
        *out = region;
    return status;
}

/* With no lock. */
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
    dvb_region *range = NULL;
    if (!dvb_pool_has_spares(pool) || open_region(pool, DVB_MEMORY_RANGE, size, &range) != DEVBUF_OK)
        return;
    if (dvb_memory_address(&range->memory) % pool->granule)
        close_region(range);
    else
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
    leave_for_backend(pool, size);
    const devbuf_status status = dvb_memory_commit(block->buffer.memory, block->buffer.offset, size);
    return_from_backend(pool, size, status == DEVBUF_OK);
    if (status == DEVBUF_OK)
        *out = dvb_pool_put_free(pool, block);
    else
        make_hole(pool, block);
    return status;
}

/* Models ask for the same sizes again and again, so a whole number of this one leaves no odd end. */
static uint64_t slab_extent(const devbuf_pool *pool, uint64_t extent, uint64_t most)
{
    const uint64_t usual = dvb_max(MIN_SLAB, pool->stats.reserved_bytes / SLAB_SHARE);
    return dvb_max(dvb_min(usual, most) / extent, 1) * extent;
}

static devbuf_status add_slab(devbuf_pool *pool, uint64_t extent, bool is_frugal, dvb_block **out)
{
    const dvb_memory_kind kind = pool->options.flags & DEVBUF_POOL_HOST ? DVB_MEMORY_HOST : DVB_MEMORY_DEVICE;
    const uint64_t slack = dvb_memory_slack(pool->device, kind, pool->granule), room = room_under_limit(pool);
    if (extent + slack > room)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY, "its limit is %s", devbuf_size_format(pool->options.limit).text);
    const uint64_t largest = pool->device->info.max_alloc_bytes;
    if (!is_frugal && !pool->is_debug)
        extent = slab_extent(pool, extent, (largest ? dvb_min(room, dvb_max(largest, slack)) : room) - slack);

    dvb_block *block = dvb_pool_take_spare(pool);
    dvb_region *slab = NULL;
    leave_for_backend(pool, extent + slack);
    const devbuf_status status = open_region(pool, kind, extent + slack, &slab);
    return_from_backend(pool, extent + slack, status == DEVBUF_OK);
    if (status == DEVBUF_OK)
        *out = dvb_pool_put_free(pool, add_region(pool, slab, block, extent));
    else
        dvb_pool_keep_spare(pool, block);
    return status;
}

devbuf_status dvb_pool_grow(devbuf_pool *pool, uint64_t extent, bool is_frugal, dvb_block **out)
{
    dvb_block *best = NULL;
    uint64_t least = UINT64_MAX;
    for (dvb_link *link = pool->holes.first; link; link = link->next) {
        const uint64_t needed = needed_of(pool, dvb_block_at(link), extent);
        if (needed < least || (best && needed == least && best == pool->tail)) {
            best = dvb_block_at(link);
            least = needed;
        }
    }
    devbuf_status status = DEVBUF_OK;
    if (best && least <= room_under_limit(pool)) {
        status = fill_hole(pool, best, least, out);
        if (status != DEVBUF_ERR_NO_MEMORY || !is_frugal)
            return status;
    }
    /* Empty slabs are too small, or this would not be happening; their memory is better spent on the new one. Beside
     * a range, a slab is for the last bytes, where whole pages no longer fit. */
    status = pool->tail ? DEVBUF_OK : dvb_pool_shrink(pool, 0);
    if (status == DEVBUF_OK && !dvb_pool_has_spares(pool))
        status = dvb_fail_memory("a pool's bookkeeping");
    return status == DEVBUF_OK ? add_slab(pool, extent, is_frugal, out) : status;
}

/* Sets aside what can be given back of a free block, up to about `excess`, and tells how much that is. */
static uint64_t set_aside(devbuf_pool *pool, dvb_block *block, uint64_t excess, dvb_list *leaving)
{
    uint64_t size = block->buffer.memory->size;
    if (block->buffer.memory->kind == DVB_MEMORY_RANGE) {
        const uint64_t page = page_of(pool), start = block->buffer.offset;
        const uint64_t first = dvb_round_up(start, page), end = dvb_round_down(start + block->extent, page);
        if (first >= end || !dvb_pool_has_spares(pool))
            return 0;
        size = dvb_min(end - first, dvb_round_up(excess, page));
        dvb_bins_remove(&pool->free, block);
        if (end < start + block->extent)
            dvb_pool_file_free(pool, dvb_block_split(pool, block, end - start));
        if (end - size > start) {
            block = dvb_block_split(pool, block, end - size - start);
            dvb_pool_file_free(pool, block->before);
        }
    } else if (block->before || block->after) {
        return 0;
    } else {
        dvb_bins_remove(&pool->free, block);
        dvb_list_remove(&pool->regions, &dvb_block_region(block)->link);
    }
    block->state = DVB_BLOCK_MOVING;
    dvb_list_append(leaving, &block->link);
    pool->leaving_bytes += size;
    return size;
}

static devbuf_status give_back(devbuf_pool *pool, dvb_block *block)
{
    dvb_memory *memory = block->buffer.memory;
    const bool is_range = memory->kind == DVB_MEMORY_RANGE;
    const uint64_t size = is_range ? block->extent : memory->size;
    devbuf_status status = DEVBUF_OK;
    leave_for_backend(pool, 0);
    if (is_range)
        status = dvb_memory_decommit(memory, block->buffer.offset, size);
    else
        close_region(dvb_block_region(block));
    return_from_backend(pool, 0, false);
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
    dvb_list leaving = {0};
    uint64_t left = pool->stats.reserved_bytes - pool->leaving_bytes;
    if (left > keep_bytes && dvb_pool_top(pool))
        left -= set_aside(pool, dvb_pool_top(pool), left - keep_bytes, &leaving);
    for (unsigned bin = DVB_NO_BIN; left > keep_bytes && (bin = dvb_bins_below(&pool->free, bin)) != DVB_NO_BIN;) {
        for (dvb_block *block = pool->free.first[bin], *next; block && left > keep_bytes; block = next) {
            next = block->next;
            left -= set_aside(pool, block, left - keep_bytes, &leaving);
        }
    }
    devbuf_status status = DEVBUF_OK;
    while (leaving.first) {
        dvb_block *block = dvb_block_at(leaving.first);
        dvb_list_remove(&leaving, leaving.first);
        const devbuf_status outcome = give_back(pool, block);
        status = outcome != DEVBUF_OK ? outcome : status;
    }
    return status;
}
