#include "pool/sleep.h"

#include "buffer/decommit.h"
#include "pool/blocks.h"
#include "pool/growth.h"
#include "pool/pending.h"
#include "pool/profiling.h"
#include "transfer/check.h"
#include "transfer/run.h"

static const uint64_t POLL_INTERVAL = 50 * DVB_MICROSECOND;

static dvb_memory *range_of(const devbuf_pool *pool)
{
    return pool->tail->buffer.memory;
}

static dvb_run all_pages(const dvb_memory *range)
{
    return dvb_memory_pages_touched(range, 0, range->size);
}

/* Unlocks meanwhile, so that another thread can finish what it is doing. */
static void pause_unlocked(devbuf_pool *pool)
{
    dvb_spin_unlock(&pool->lock);
    dvb_sleep(POLL_INTERVAL);
    dvb_spin_lock(&pool->lock);
}

/* Stops trims, and waits for one that is under way. Unlocks meanwhile. */
static void freeze_pages(devbuf_pool *pool)
{
    pool->sleep_state = DVB_POOL_FROZEN;
    while (pool->leaving_bytes)
        pause_unlocked(pool);
}

/* Gives back what is free by now. Unlocks meanwhile. */
static devbuf_status trim(devbuf_pool *pool)
{
    dvb_pending_reclaim_all(pool);
    return dvb_pool_shrink(pool, 0);
}

/* ---- The backup: the saved pages, one after another ---- */

typedef enum direction { SAVE, RESTORE } direction;

/* Called with no lock held. Only the backup's side is checked, since the range refuses everything while it sleeps. */
static devbuf_status copy_pages(const dvb_backup *backup, uint64_t place, dvb_memory *range, dvb_run pages,
                                direction way)
{
    const uint64_t page_size = range->device->info.page_size, size = (pages.end - pages.first) * page_size;
    const dvb_endpoint in_range = dvb_endpoint_at(range, pages.first * page_size, size);
    const dvb_endpoint in_backup =
        dvb_endpoint_at(backup->buffer->memory, backup->buffer->offset + place * page_size, size);
    dvb_transfer transfer = {.width = size, .rows = 1};
    *(way == SAVE ? &transfer.dst : &transfer.src) = in_backup;
    devbuf_status status = dvb_device_check(in_backup.memory->device);
    if (status == DEVBUF_OK)
        status = dvb_check_access(&transfer);
    *(way == SAVE ? &transfer.src : &transfer.dst) = in_range;
    return status == DEVBUF_OK ? dvb_transfer_run(&transfer) : status;
}

/* Called with no lock held. It leaves out saved pages that have been trimmed since. */
static devbuf_status copy_backup(const dvb_backup *backup, dvb_memory *range, direction way)
{
    devbuf_status status = DEVBUF_OK;
    uint64_t place = 0;
    for (dvb_run saved = {0}; backup->buffer && status == DEVBUF_OK &&
                              dvb_bitmap_next_run(&backup->pages, true, all_pages(range).end, &saved);
         place += saved.end - saved.first) {
        for (dvb_run kept = {.end = saved.first};
             status == DEVBUF_OK && dvb_bitmap_next_run(&range->backed_pages, true, saved.end, &kept);)
            status = copy_pages(backup, place + kept.first - saved.first, range, kept, way);
    }
    if (status != DEVBUF_OK)
        dvb_fail_context(status, way == SAVE ? "writing the backup" : "reading the backup");
    return status;
}

void dvb_pool_drop_backup(devbuf_pool *pool)
{
    if (pool->backup.buffer)
        pool->backup.buffer->is_backup = false;
    devbuf_buffer_release(pool->backup.buffer);
    pool->backup.buffer = NULL;
    dvb_bitmap_deinit(&pool->backup.pages);
}

/* ---- Falling asleep ---- */

static devbuf_status fail_asleep_already(void)
{
    return dvb_fail(DEVBUF_ERR_INVALID, "it is asleep already");
}

/* Checks all that can be checked before anything changes. */
static devbuf_status check_sleep(devbuf_pool *pool, const devbuf_buffer *backup)
{
    dvb_spin_lock(&pool->lock);
    const dvb_memory *range = pool->tail ? range_of(pool) : NULL;
    const uint64_t reserved_bytes = pool->stats.reserved_bytes;
    const bool is_awake = pool->sleep_state == DVB_POOL_AWAKE;
    dvb_spin_unlock(&pool->lock);
    if (!is_awake)
        return fail_asleep_already();
    if (dvb_thread_is_a_worker())
        return dvb_fail(DEVBUF_ERR_INVALID, "this is a queued call, and a sleep has to wait for queues");
    if (!range)
        return dvb_fail(DEVBUF_ERR_UNSUPPORTED, "it is made of slabs, whose addresses cannot be kept without memory");
    if (!backup)
        return DEVBUF_OK;
    if (backup->memory == range)
        return dvb_fail(DEVBUF_ERR_INVALID, "the backup is one of the pool's own blocks");
    if (backup->size < reserved_bytes)
        return dvb_fail(DEVBUF_ERR_RANGE, "the backup has %s, and needs the pool's reserved_bytes of %s",
                        devbuf_size_format(backup->size).text, devbuf_size_format(reserved_bytes).text);
    return dvb_check_destination(backup, 0, backup->size);
}

typedef enum collected { COLLECTED, NEEDS_ROOM, IN_FLUX } collected;

/* A reusable block is left to its list, because merging can move its use into a chunk that has been visited. */
static collected collect_from_chunk(dvb_block_chunk *chunk, dvb_timepoint_set *uses)
{
    for (dvb_block *block = chunk->blocks; block < chunk->blocks + DVB_BLOCKS_PER_CHUNK; block++) {
        if (block->state == DVB_BLOCK_MOVING || block->is_closing_uses)
            return IN_FLUX;
        if ((block->state == DVB_BLOCK_LIVE || block->state == DVB_BLOCK_PENDING) &&
            !dvb_uses_collect(&block->buffer.uses, uses))
            return NEEDS_ROOM;
    }
    return COLLECTED;
}

static collected collect_from_lists(const devbuf_pool *pool, dvb_timepoint_set *uses)
{
    DVB_LIST_FOR_EACH(list, &pool->pending.all, dvb_pending_list, link)
        if (list->bytes &&
            !dvb_timepoint_set_add(uses, (dvb_timepoint){.timeline = list->timeline, .sequence = list->max_sequence}))
            return NEEDS_ROOM;
    return COLLECTED;
}

/* Finds the last use of any block on each queue. It takes the lock for one chunk of blocks at a time. */
static devbuf_status collect_uses(devbuf_pool *pool, dvb_block_chunk *chunk, dvb_timepoint_set *uses)
{
    devbuf_status status = DEVBUF_OK;
    while (status == DEVBUF_OK) {
        dvb_spin_lock(&pool->lock);
        const collected result = chunk ? collect_from_chunk(chunk, uses) : collect_from_lists(pool, uses);
        dvb_spin_unlock(&pool->lock);
        if (result == NEEDS_ROOM)
            status = dvb_timepoint_set_make_room(uses);
        else if (result == IN_FLUX)
            dvb_sleep(POLL_INTERVAL);
        else if (chunk)
            chunk = chunk->next;
        else
            break;
    }
    return status;
}

/* Waits for the allocations that began before the sleep, and then for all queued uses and for the backup's prior use.
 * Unlocks meanwhile. */
static devbuf_status drain(devbuf_pool *pool, const devbuf_buffer *backup, uint64_t deadline)
{
    while (pool->slow_allocations && dvb_time_left(deadline))
        pause_unlocked(pool);
    const bool is_allocating = pool->slow_allocations;
    dvb_block_chunk *chunks = pool->chunks;
    dvb_spin_unlock(&pool->lock);
    dvb_timepoint_set uses = {0};
    devbuf_status status = is_allocating ? dvb_fail(DEVBUF_ERR_TIMEOUT, "timed out waiting for an allocation")
                                         : collect_uses(pool, chunks, &uses);
    while (status == DEVBUF_OK && !dvb_timepoint_set_add(&uses, dvb_buffer_prior_use(backup)))
        status = dvb_timepoint_set_make_room(&uses);
    if (status == DEVBUF_OK) {
        dvb_uses_close_collected(&uses);
        status = dvb_timepoint_set_await(&uses, deadline);
    }
    dvb_timepoint_set_deinit(&uses);
    dvb_spin_lock(&pool->lock);
    return status;
}

/* Called with no lock held. */
static devbuf_status save_live_blocks(devbuf_pool *pool, dvb_memory *range, dvb_block_chunk *chunks,
                                      devbuf_buffer *buffer)
{
    dvb_backup *backup = &pool->backup;
    if (!dvb_bitmap_init(&backup->pages, all_pages(range).end))
        return dvb_fail_memory("a list of the saved pages");
    if (atomic_exchange(&buffer->is_backup, true))
        return dvb_fail(DEVBUF_ERR_INVALID, "the backup holds another sleeping pool; give each a view of its own");
    backup->buffer = devbuf_buffer_retain(buffer);
    uint64_t page_count = 0;
    for (dvb_block_chunk *chunk = chunks; chunk; chunk = chunk->next) {
        dvb_run live[DVB_BLOCKS_PER_CHUNK];
        size_t count = 0;
        dvb_spin_lock(&pool->lock);
        for (const dvb_block *block = chunk->blocks; block < chunk->blocks + DVB_BLOCKS_PER_CHUNK; block++)
            if (block->state == DVB_BLOCK_LIVE)
                live[count++] = dvb_block_pages(block);
        dvb_spin_unlock(&pool->lock);
        for (size_t i = 0; i < count; i++)
            dvb_bitmap_set(&backup->pages, live[i], true);
    }
    /* Another thread's allocation may have grown the pool since the backup's size was checked. */
    for (dvb_run run = {0}; dvb_bitmap_next_run(&backup->pages, true, all_pages(range).end, &run);)
        page_count += run.end - run.first;
    const devbuf_status status =
        dvb_buffer_check_range(buffer, 0, page_count * pool->device->info.page_size, "the backup");
    return status == DEVBUF_OK ? copy_backup(backup, range, SAVE) : status;
}

/* Called with no lock held. Once some pages are gone, the pool cannot be left whole. So the sleep then succeeds, and
 * the pages that the backend has not taken back stay counted. */
static devbuf_status give_all_back(dvb_memory *range)
{
    const uint64_t committed_before = range->committed;
    const devbuf_status status = dvb_memory_decommit(range, all_pages(range));
    if (status == DEVBUF_OK || status == DEVBUF_ERR_DEVICE_LOST || range->committed == committed_before)
        return status;
    devbuf_backend_log(range->device->env, DEVBUF_LOG_WARNING, "%s", devbuf_last_error());
    return DEVBUF_OK;
}

/* Unlocks meanwhile. */
static devbuf_status fall_asleep(devbuf_pool *pool, devbuf_buffer *backup, uint64_t deadline)
{
    devbuf_status status = drain(pool, backup, deadline);
    if (status == DEVBUF_OK)
        status = trim(pool);
    if (status != DEVBUF_OK)
        return status;
    freeze_pages(pool);
    const bool has_slabs = pool->regions.first != pool->regions.last;
    dvb_memory *range = range_of(pool);
    dvb_block_chunk *chunks = pool->chunks;
    dvb_spin_unlock(&pool->lock);

    if (has_slabs)
        status = dvb_fail(DEVBUF_ERR_UNSUPPORTED,
                          "a block lies in a slab, which the pool took when a whole page of %s no longer fitted under "
                          "its limit or in the device",
                          devbuf_size_format(pool->device->info.page_size).text);
    if (status == DEVBUF_OK && backup)
        status = save_live_blocks(pool, range, chunks, backup);
    if (status == DEVBUF_OK)
        status = give_all_back(range);
    if (status != DEVBUF_OK)
        dvb_pool_drop_backup(pool);
    dvb_spin_lock(&pool->lock);
    return status;
}

static void set_state(devbuf_pool *pool, dvb_pool_sleep_state state)
{
    pool->sleep_state = state;
    dvb_memory_set_asleep(range_of(pool), state != DVB_POOL_AWAKE);
}

devbuf_status devbuf_pool_sleep(devbuf_pool *pool, devbuf_buffer *backup, uint64_t timeout_ns)
{
    if (!pool)
        return dvb_fail_null("pool");
    devbuf_status status = dvb_device_check(pool->device);
    if (status != DEVBUF_OK)
        return status;
    status = check_sleep(pool, backup);
    if (status == DEVBUF_OK) {
        dvb_spin_lock(&pool->lock);
        const bool was_awake = pool->sleep_state == DVB_POOL_AWAKE;
        if (was_awake) {
            set_state(pool, DVB_POOL_DRAINING);
            status = fall_asleep(pool, backup, dvb_deadline(timeout_ns));
            set_state(pool, status == DEVBUF_OK ? DVB_POOL_ASLEEP : DVB_POOL_AWAKE);
        }
        dvb_spin_unlock(&pool->lock);
        dvb_pool_profile_counters(pool);
        if (!was_awake)
            status = fail_asleep_already();
    }
    if (status != DEVBUF_OK)
        dvb_fail_context(status, "%s: the pool cannot sleep", pool->device->info.spec);
    return status;
}

/* ---- Waking ---- */

typedef struct wake {
    dvb_memory *range;
    dvb_bitmap holes;
} wake;

/* After a failure. It keeps that failure as the last error. */
static void undo_commits(dvb_memory *range, devbuf_status status)
{
    dvb_error cause = {0};
    dvb_error_keep(&cause, status);
    dvb_memory_decommit(range, all_pages(range));
    dvb_error_raise(&cause);
}

static devbuf_status commit_all_but_holes(void *user)
{
    const wake *job = user;
    devbuf_status status = DEVBUF_OK;
    for (dvb_run run = {0};
         status == DEVBUF_OK && dvb_bitmap_next_run(&job->holes, false, all_pages(job->range).end, &run);)
        status = dvb_memory_commit(job->range, run);
    if (status != DEVBUF_OK)
        undo_commits(job->range, status);
    return status;
}

/* Called with no lock held. The list of holes does not change while the pages are frozen. */
static devbuf_status restore(devbuf_pool *pool, dvb_memory *range)
{
    wake job = {.range = range};
    if (!dvb_bitmap_init(&job.holes, all_pages(range).end))
        return dvb_fail_memory("a list of the pool's holes");
    DVB_LIST_FOR_EACH(hole, &pool->holes, dvb_block, link)
        dvb_bitmap_set(&job.holes, dvb_block_pages(hole), true);
    devbuf_status status = dvb_decommits_retry(pool->device, commit_all_but_holes, &job);
    dvb_bitmap_deinit(&job.holes);
    if (status != DEVBUF_OK)
        return status;
    status = copy_backup(&pool->backup, range, RESTORE);
    if (status == DEVBUF_OK)
        dvb_pool_drop_backup(pool);
    else
        undo_commits(range, status);
    return status;
}

devbuf_status devbuf_pool_wake(devbuf_pool *pool)
{
    if (!pool)
        return dvb_fail_null("pool");
    devbuf_status status = dvb_device_check(pool->device);
    if (status != DEVBUF_OK)
        return status;
    dvb_spin_lock(&pool->lock);
    if (pool->sleep_state == DVB_POOL_ASLEEP)
        status = trim(pool); /* Blocks that were released meanwhile need no memory. */
    const dvb_pool_sleep_state found = pool->sleep_state;
    if (status == DEVBUF_OK && found == DVB_POOL_ASLEEP) {
        freeze_pages(pool);
        dvb_memory *range = range_of(pool);
        dvb_spin_unlock(&pool->lock);
        status = restore(pool, range);
        dvb_spin_lock(&pool->lock);
        set_state(pool, status == DEVBUF_OK ? DVB_POOL_AWAKE : DVB_POOL_ASLEEP);
    }
    dvb_spin_unlock(&pool->lock);
    dvb_pool_profile_counters(pool);
    if (found == DVB_POOL_DRAINING || found == DVB_POOL_FROZEN)
        status = dvb_fail(DEVBUF_ERR_UNAVAILABLE, "another thread is putting it to sleep or waking it");
    if (status != DEVBUF_OK)
        dvb_fail_context(status, "%s: the pool cannot wake", pool->device->info.spec);
    return status;
}
