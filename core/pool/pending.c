#include "pool/pending.h"

#include "pool/blocks.h"

#include <stdlib.h>

enum {
    RECLAIM_BATCH = 64,   /* blocks that are freed under one hold of the lock */
    RECLAIMS_PER_LIST = 4 /* each new list pays for clearing away the lists of ended queues */
};

static dvb_pending_list *find_list(devbuf_pool *pool, const dvb_timeline *timeline)
{
    dvb_hash_link *link = dvb_hash_find(&pool->pending.by_timeline, (uintptr_t)timeline);
    return link ? DVB_CONTAINER(link, dvb_pending_list, by_timeline) : NULL;
}

static void note_moved(dvb_subscription *subscription)
{
    dvb_pending_list *list = DVB_CONTAINER(subscription, dvb_pending_list, subscription);
    dvb_pending *pending = &list->pool->pending;
    dvb_pending_list *first = pending->moved;
    do
        list->next_moved = first;
    while (!atomic_compare_exchange_weak(&pending->moved, &first, list));
}

/* Makes the timeline's list, unless another thread does so first. Unlocks meanwhile. False if there is no
 * memory. */
static bool make_list(devbuf_pool *pool, dvb_timeline *timeline)
{
    dvb_spin_unlock(&pool->lock);
    dvb_pending_list *list = malloc(sizeof *list);
    dvb_spin_lock(&pool->lock);
    if (!list)
        return false;
    if (find_list(pool, timeline)) {
        dvb_pool_free_unlocked(pool, list);
        return true;
    }
    *list = (dvb_pending_list){
        .timeline = dvb_timeline_retain(timeline), .pool = pool, .subscription = {.callback = note_moved}};
    dvb_hash_insert(&pool->pending.by_timeline, &list->by_timeline, (uintptr_t)timeline);
    dvb_list_append(&pool->pending.all, &list->link);
    note_moved(&list->subscription); /* Reclaiming will subscribe it. */
    dvb_pool_grow_table(pool, &pool->pending.by_timeline);
    return true;
}

/* The same for the list's bins. */
static bool make_bins(devbuf_pool *pool, const dvb_timeline *timeline)
{
    dvb_spin_unlock(&pool->lock);
    dvb_bins *bins = calloc(1, sizeof *bins);
    dvb_spin_lock(&pool->lock);
    dvb_pending_list *list = find_list(pool, timeline);
    if (list && !list->reusable)
        list->reusable = bins;
    else
        dvb_pool_free_unlocked(pool, bins);
    return bins;
}

/* Unlocks meanwhile. */
static void drop_list(devbuf_pool *pool, dvb_pending_list *list)
{
    dvb_hash_unlink(&pool->pending.by_timeline, &list->by_timeline);
    dvb_list_remove(&pool->pending.all, &list->link);
    if (list->is_unflushed)
        dvb_list_remove(&pool->pending.unflushed, &list->unflushed_link);
    dvb_spin_unlock(&pool->lock);
    dvb_timeline_release(list->timeline);
    free(list->reusable);
    free(list);
    dvb_spin_lock(&pool->lock);
}

static void mark_unflushed(devbuf_pool *pool, dvb_pending_list *list)
{
    if (!list->is_unflushed)
        dvb_list_append(&pool->pending.unflushed, &list->unflushed_link);
    list->is_unflushed = true;
}

static void enter(devbuf_pool *pool, dvb_pending_list *list, dvb_block *block, dvb_block_state state)
{
    const uint64_t sequence = block->buffer.uses.first.sequence;
    if (!list->by_age.min) {
        dvb_list_append(&pool->pending.busy, &list->busy.link);
        pool->pending.busy_count++;
    }
    dvb_heap_insert(&list->by_age, &block->by_age, block->by_age.key);
    dvb_heap_insert(&list->by_sequence, &block->by_sequence, sequence);
    if (state == DVB_BLOCK_REUSABLE)
        dvb_bins_insert(list->reusable, block);
    block->state = state;
    block->list = list;
    if (sequence > list->max_sequence) {
        list->max_sequence = sequence;
        mark_unflushed(pool, list);
    }
    list->bytes += block->extent;
    pool->stats.pending_bytes += block->extent;
}

static void leave(devbuf_pool *pool, dvb_block *block)
{
    dvb_pending_list *list = block->list;
    dvb_heap_remove(&list->by_age, &block->by_age);
    dvb_heap_remove(&list->by_sequence, &block->by_sequence);
    dvb_bins_remove(list->reusable, block);
    if (!list->by_age.min) {
        dvb_list_remove(&pool->pending.busy, &list->busy.link);
        pool->pending.busy_count--;
    }
    list->bytes -= block->extent;
    pool->stats.pending_bytes -= block->extent;
}

/* Merges the following block into this one. Both are in no list, and have one use on the same timeline or none. That
 * timeline's list holds it too, so releasing it here frees nothing. */
static void absorb_with_use(devbuf_pool *pool, dvb_block *block)
{
    dvb_timepoint *use = &block->buffer.uses.first, *other = &block->after->buffer.uses.first;
    if (other->timeline && (!use->timeline || block->after->by_age.key > block->by_age.key))
        block->by_age.key = block->after->by_age.key;
    if (use->timeline)
        dvb_timeline_release(other->timeline);
    else
        use->timeline = other->timeline;
    use->sequence = dvb_max(use->sequence, other->sequence);
    *other = (dvb_timepoint){0};
    dvb_block_absorb_next(pool, block);
}

/* A merged block is pending for as long as its later part. So a block that has passed, or that an allocation may be
 * waiting for, is left as it is. */
static bool may_merge_with(const devbuf_pool *pool, const dvb_block *neighbour, const dvb_pending_list *list)
{
    return dvb_block_is(neighbour, DVB_BLOCK_REUSABLE) && neighbour->list == list && !pool->waiters.first &&
           !dvb_timepoint_has_passed(neighbour->buffer.uses.first);
}

static void enter_reusable(devbuf_pool *pool, dvb_pending_list *list, dvb_block *block)
{
    if (may_merge_with(pool, block->after, list)) {
        leave(pool, block->after);
        absorb_with_use(pool, block);
    }
    if (may_merge_with(pool, block->before, list)) {
        block = block->before;
        leave(pool, block);
        absorb_with_use(pool, block);
    }
    enter(pool, list, block, DVB_BLOCK_REUSABLE);
}

/* Puts a block that is in no list where its uses say. Each turn of the loop but the last has unlocked. */
static void place(devbuf_pool *pool, dvb_block *block, bool is_reusable)
{
    dvb_uses *uses = &block->buffer.uses;
    block->state = DVB_BLOCK_MOVING;
    pool->moves_begun++;
    for (;;) {
        if (!uses->first.timeline) {
            dvb_pool_put_free(pool, block);
            break;
        }
        dvb_pending_list *list = find_list(pool, uses->first.timeline);
        if (dvb_timepoint_has_passed(uses->first)) {
            dvb_spin_unlock(&pool->lock);
            dvb_uses_advance(uses);
            dvb_spin_lock(&pool->lock);
        } else if (!list) {
            if (make_list(pool, uses->first.timeline))
                continue;
            block->state = DVB_BLOCK_PENDING;
            block->list = NULL;
            dvb_list_append(&pool->pending.strays, &block->link);
            pool->stats.pending_bytes += block->extent;
            break;
        } else if (is_reusable && !list->reusable) {
            is_reusable = make_bins(pool, uses->first.timeline);
        } else {
            if (is_reusable)
                enter_reusable(pool, list, block);
            else
                enter(pool, list, block, DVB_BLOCK_PENDING);
            break;
        }
    }
    pool->moves_ended++;
}

void dvb_pending_add(devbuf_pool *pool, dvb_block *block, bool is_reusable)
{
    const size_t lists_before = pool->pending.by_timeline.count;
    block->by_age.key = pool->pending.release_count++;
    place(pool, block, is_reusable);
    if (pool->pending.by_timeline.count > lists_before)
        for (int i = 0; i < RECLAIMS_PER_LIST; i++)
            dvb_pending_reclaim_some(pool);
}

/* ---- Reuse in queue order ---- */

/* Cuts a block that has left the list down to `extent`. The rest goes back. */
static dvb_block *cut_to(devbuf_pool *pool, dvb_pending_list *list, dvb_block *block, uint64_t extent)
{
    if (block->extent > extent) {
        dvb_block *rest = dvb_block_split(pool, block, extent);
        rest->buffer.uses.first = block->buffer.uses.first;
        rest->by_age.key = block->by_age.key;
        dvb_timeline_retain(list->timeline);
        enter(pool, list, rest, DVB_BLOCK_REUSABLE);
    }
    return block;
}

dvb_block *dvb_pending_take(devbuf_pool *pool, dvb_timepoint limit, uint64_t extent)
{
    dvb_pending_list *list = find_list(pool, limit.timeline);
    dvb_block *block = list && list->reusable ? dvb_bins_find(list->reusable, extent, DVB_QUICK_TRIES) : NULL;
    if (!block || block->buffer.uses.first.sequence > limit.sequence)
        return NULL;
    leave(pool, block);
    return cut_to(pool, list, block, extent);
}

static bool is_available(const dvb_block *block, dvb_timepoint limit)
{
    if (!dvb_block_is(block, DVB_BLOCK_REUSABLE))
        return dvb_block_is(block, DVB_BLOCK_FREE);
    return block->list->timeline == limit.timeline && block->buffer.uses.first.sequence <= limit.sequence;
}

/* The start of a run of available blocks that has this one in it and is long enough, or NULL. Each block that it looks
 * at uses up one of the tries. */
static dvb_block *find_run(dvb_block *block, dvb_timepoint limit, uint64_t extent, size_t *tries)
{
    uint64_t length = 0;
    while (*tries && length + block->extent < extent && is_available(block->before, limit)) {
        length += block->extent;
        block = block->before;
        --*tries;
    }
    length = 0;
    for (const dvb_block *next = block; length < extent && is_available(next, limit) && *tries; next = next->after) {
        length += next->extent;
        --*tries;
    }
    return length >= extent ? block : NULL;
}

/* Takes a block out of its bin or list, but of a free one no more than `max_extent`. */
static void withdraw(devbuf_pool *pool, dvb_block *block, uint64_t max_extent)
{
    if (block->state == DVB_BLOCK_REUSABLE)
        leave(pool, block);
    else
        dvb_pool_cut_free(pool, block, max_extent);
}

dvb_block *dvb_pending_join(devbuf_pool *pool, dvb_timepoint limit, uint64_t extent)
{
    dvb_pending_list *list = find_list(pool, limit.timeline);
    dvb_block *block = NULL;
    size_t tries = 16 * (size_t)DVB_CAREFUL_TRIES;
    for (unsigned bin = DVB_NO_BIN;
         list && list->reusable && tries && !block && (bin = dvb_bins_below(list->reusable, bin)) != DVB_NO_BIN;)
        for (dvb_block *next = list->reusable->first[bin]; next && !block && tries && --tries; next = next->next)
            if (is_available(next, limit))
                block = find_run(next, limit, extent, &tries);
    if (!block)
        return NULL;
    withdraw(pool, block, extent);
    while (block->extent < extent) {
        withdraw(pool, block->after, extent - block->extent);
        absorb_with_use(pool, block);
    }
    return cut_to(pool, list, block, extent);
}

/* ---- Reclaiming ---- */

static dvb_block *next_to_pass(const dvb_pending_list *list)
{
    return list->by_sequence.min ? DVB_CONTAINER(list->by_sequence.min, dvb_block, by_sequence) : NULL;
}

void dvb_pending_reclaim_some(devbuf_pool *pool)
{
    dvb_pending *pending = &pool->pending;
    if (!pending->to_reclaim)
        pending->to_reclaim = atomic_exchange(&pending->moved, NULL);
    dvb_pending_list *list = pending->to_reclaim;
    if (!list)
        return;
    const uint64_t retired = list->timeline->retired.value;
    dvb_block *block = NULL;
    for (int i = 0; i < RECLAIM_BATCH && (block = next_to_pass(list)) && block->by_sequence.key <= retired; i++) {
        leave(pool, block);
        if (block->buffer.uses.others.first) {
            place(pool, block, false);
            return; /* It has unlocked, so the list may be gone. */
        }
        dvb_uses_advance(&block->buffer.uses); /* The list holds the timeline too, so this frees nothing. */
        dvb_pool_put_free(pool, block);
    }
    if (!(block = next_to_pass(list)) || block->by_sequence.key > retired) {
        pending->to_reclaim = list->next_moved;
        if (!block && (retired == UINT64_MAX || pending->is_ending))
            drop_list(pool, list);
        else
            dvb_timeline_subscribe(list->timeline, &list->subscription, retired);
    }
    dvb_spin_unlock(&pool->lock); /* Others get their turn between batches. */
    dvb_spin_lock(&pool->lock);
}

void dvb_pending_reclaim_all(devbuf_pool *pool)
{
    dvb_pending *pending = &pool->pending;
    for (const dvb_link *last = pending->strays.last, *link = NULL; link != last && pending->strays.first;) {
        dvb_block *block = dvb_block_at(dvb_list_pop(&pending->strays));
        link = &block->link;
        pool->stats.pending_bytes -= block->extent;
        place(pool, block, false);
    }
    /* Busy queues keep moving, so this takes the stack of moved lists only once. */
    while (pending->to_reclaim)
        dvb_pending_reclaim_some(pool);
    do
        dvb_pending_reclaim_some(pool);
    while (pending->to_reclaim);
}

void dvb_pending_flush(devbuf_pool *pool)
{
    dvb_pending *pending = &pool->pending;
    for (size_t left = pending->by_timeline.count; left && pending->unflushed.first; left--) {
        dvb_pending_list *list = DVB_ITEM(dvb_list_pop(&pending->unflushed), dvb_pending_list, unflushed_link);
        list->is_unflushed = false;
        const bool is_last = !pending->unflushed.first;
        const dvb_timepoint newest = {.timeline = dvb_timeline_retain(list->timeline), .sequence = list->max_sequence};
        dvb_spin_unlock(&pool->lock);
        const bool is_flushed = dvb_timepoint_flush(newest) == DEVBUF_OK;
        dvb_spin_lock(&pool->lock);
        if (!is_flushed && (list = find_list(pool, newest.timeline)))
            mark_unflushed(pool, list);
        dvb_spin_unlock(&pool->lock);
        dvb_timeline_release(newest.timeline);
        dvb_spin_lock(&pool->lock);
        if (is_last)
            break;
    }
}

uint64_t dvb_pending_bytes(devbuf_pool *pool, const dvb_timeline *timeline)
{
    const dvb_pending_list *list = find_list(pool, timeline);
    return list ? list->bytes : 0;
}

/* Moves the cursor past the next list and returns that, or NULL at the end. */
static dvb_pending_list *step_cursor(dvb_list *busy, dvb_busy_link *cursor)
{
    dvb_link *next = cursor->link.next;
    while (next && DVB_CONTAINER(next, dvb_busy_link, link)->is_cursor)
        next = next->next;
    if (!next)
        return NULL;
    dvb_list_remove(busy, &cursor->link);
    dvb_list_insert_after(busy, next, &cursor->link);
    return DVB_CONTAINER(next, dvb_pending_list, busy.link);
}

size_t dvb_pending_find_awaitable(devbuf_pool *pool, uint64_t before, dvb_timepoint *out, size_t max_count)
{
    dvb_pending *pending = &pool->pending;
    dvb_busy_link cursor = {.is_cursor = true};
    dvb_list_insert_after(&pending->busy, NULL, &cursor.link);
    size_t count = 0;
    dvb_pending_list *list = NULL;
    for (size_t left = pending->busy_count; left && count < max_count && (list = step_cursor(&pending->busy, &cursor));
         left--) {
        /* The next block to pass may be a newer one, but the old one cannot pass before it. */
        const bool has_old_block = list->by_age.min->key < before;
        const dvb_timepoint next = {.timeline = dvb_timeline_retain(list->timeline),
                                    .sequence = list->by_sequence.min->key};
        dvb_spin_unlock(&pool->lock);
        if (has_old_block && dvb_timepoint_passes_unaided(next))
            out[count++] = next;
        else
            dvb_timeline_release(next.timeline);
        dvb_spin_lock(&pool->lock);
    }
    dvb_list_remove(&pending->busy, &cursor.link);
    return count;
}

dvb_timepoint dvb_pending_wind_down(devbuf_pool *pool)
{
    dvb_pending *pending = &pool->pending;
    pending->is_ending = true;
    for (dvb_pending_reclaim_all(pool); pending->all.first || pending->strays.first; dvb_pending_reclaim_all(pool)) {
        const dvb_pending_list *busy = DVB_ITEM(pending->busy.first, dvb_pending_list, busy.link);
        const dvb_block *block = busy ? next_to_pass(busy) : dvb_block_at(pending->strays.first);
        if (block && !dvb_timepoint_has_passed(block->buffer.uses.first))
            return block->buffer.uses.first;

        /* A list can be freed only after its subscription has run, so that is made to happen now. If nothing comes of
         * it, another thread is just running it. No other thread changes the lists any more. */
        dvb_spin_unlock(&pool->lock);
        if (busy)
            dvb_timeline_notify_all(busy->timeline);
        else
            DVB_LIST_FOR_EACH(list, &pending->all, dvb_pending_list, link)
                dvb_timeline_notify_all(list->timeline);
        if (!dvb_pending_has_news(pool))
            dvb_sleep(10 * DVB_MICROSECOND);
        dvb_spin_lock(&pool->lock);
    }
    dvb_spin_unlock(&pool->lock);
    dvb_hash_deinit(&pending->by_timeline);
    dvb_spin_lock(&pool->lock);
    return (dvb_timepoint){0};
}
