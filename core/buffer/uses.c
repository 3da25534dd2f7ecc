#include "buffer/uses.h"

#include "base/status.h"

#include <stdlib.h>

/* A use other than a buffer's first. Its timeline's lock comes before its buffer's. */
typedef struct other_use {
    dvb_timepoint until; /* holds its timeline */
    dvb_uses *owner;

    dvb_link in_buffer;
    bool is_closed; /* under the buffer's lock: the buffer is released, and has taken this use over */

    dvb_hash_link by_buffer;
    dvb_link in_timeline;
    bool is_indexed; /* under the timeline's lock */
} other_use;

/* False if the first use is another queue's, and has not passed. */
static bool add_as_first(dvb_uses *uses, dvb_timepoint until)
{
    dvb_timeline *replaced = NULL;
    bool is_added = true;
    dvb_spin_lock(&uses->lock);
    if (uses->first.timeline == until.timeline) {
        uses->first.sequence = dvb_max(uses->first.sequence, until.sequence);
        uses->first_is_call_local = false;
    } else if (dvb_timepoint_has_passed(uses->first)) {
        replaced = uses->first.timeline;
        uses->first = until;
        uses->first_is_call_local = false;
        dvb_timeline_retain(until.timeline);
    } else {
        is_added = false;
    }
    dvb_spin_unlock(&uses->lock);
    dvb_timeline_release(replaced);
    return is_added;
}

static bool add_as_other(dvb_uses *uses, dvb_timepoint until)
{
    dvb_timeline *timeline = until.timeline;
    dvb_hash_link *found = dvb_hash_find(&timeline->uses_by_buffer, (uintptr_t)uses);
    if (found) {
        uint64_t *sequence = &DVB_CONTAINER(found, other_use, by_buffer)->until.sequence;
        dvb_spin_lock(&uses->lock);
        *sequence = dvb_max(*sequence, until.sequence);
        dvb_spin_unlock(&uses->lock);
        return true;
    }
    other_use *use = malloc(sizeof *use);
    if (!use)
        return false;
    *use = (other_use){.until = until, .owner = uses, .is_indexed = true};
    dvb_timeline_retain(timeline);
    dvb_hash_grow(&timeline->uses_by_buffer);
    dvb_hash_insert(&timeline->uses_by_buffer, &use->by_buffer, (uintptr_t)uses);
    dvb_list_append(&timeline->uses, &use->in_timeline);
    dvb_spin_lock(&uses->lock);
    dvb_list_append(&uses->others, &use->in_buffer);
    uses->has_had_others = true;
    dvb_spin_unlock(&uses->lock);
    return true;
}

devbuf_status dvb_uses_add(dvb_uses *uses, dvb_timepoint until)
{
    if (add_as_first(uses, until))
        return DEVBUF_OK;
    pthread_mutex_lock(&until.timeline->lock);
    const bool is_added = add_as_other(uses, until);
    pthread_mutex_unlock(&until.timeline->lock);
    return is_added ? DEVBUF_OK : dvb_fail_memory("a buffer's list of queues");
}

bool dvb_uses_collect(dvb_uses *uses, dvb_timepoint_set *set)
{
    dvb_spin_lock(&uses->lock);
    bool has_room = dvb_timepoint_set_add(set, uses->first);
    DVB_LIST_FOR_EACH(use, &uses->others, other_use, in_buffer)
        has_room = has_room && dvb_timepoint_set_add(set, use->until);
    dvb_spin_unlock(&uses->lock);
    return has_room;
}

void dvb_uses_close_collected(dvb_timepoint_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        dvb_timepoint *use = &set->points[i];
        dvb_timeline *timeline = use->timeline;
        if (use->sequence == DVB_UNTIL_RELEASE)
            use->sequence = timeline->is_shared ? timeline->ops->reserve(timeline) : timeline->ops->last_step(timeline);
        dvb_timepoint_flush(*use);
    }
}

void dvb_uses_forget_timeline(dvb_timeline *timeline)
{
    pthread_mutex_lock(&timeline->lock);
    for (other_use *use; (use = DVB_ITEM(dvb_list_pop(&timeline->uses), other_use, in_timeline));) {
        /* The buffer is still there: its release cannot get past this use without the timeline's lock. */
        use->is_indexed = false;
        dvb_spin_lock(&use->owner->lock);
        const bool is_ours = !use->is_closed;
        if (is_ours)
            dvb_list_remove(&use->owner->others, &use->in_buffer);
        dvb_spin_unlock(&use->owner->lock);
        if (is_ours) {
            dvb_timeline_release(timeline);
            free(use);
        }
    }
    dvb_hash_deinit(&timeline->uses_by_buffer);
    pthread_mutex_unlock(&timeline->lock);
}

/* Takes one of the other uses away from its timeline. NULL if there is none. */
static other_use *take_over(dvb_uses *uses)
{
    dvb_spin_lock(&uses->lock);
    other_use *use = DVB_ITEM(dvb_list_pop(&uses->others), other_use, in_buffer);
    if (use)
        use->is_closed = true;
    dvb_spin_unlock(&uses->lock);
    if (!use)
        return NULL;
    dvb_timeline *timeline = use->until.timeline;
    pthread_mutex_lock(&timeline->lock);
    if (use->is_indexed) {
        dvb_hash_unlink(&timeline->uses_by_buffer, &use->by_buffer);
        dvb_list_remove(&timeline->uses, &use->in_timeline);
    }
    pthread_mutex_unlock(&timeline->lock);
    return use;
}

/* They are flushed now, because their turn to be awaited may come on a thread that must not do that. */
static __attribute__((noinline)) void close_others(dvb_uses *uses)
{
    dvb_list unfinished = {0};
    for (other_use *use; (use = take_over(uses));) {
        if (use->until.sequence == DVB_UNTIL_RELEASE)
            use->until.sequence = dvb_timeline_position(use->until.timeline);
        if (dvb_timepoint_has_passed(use->until)) {
            dvb_timeline_release(use->until.timeline);
            free(use);
        } else {
            dvb_timepoint_flush(use->until);
            dvb_list_append(&unfinished, &use->in_buffer);
        }
    }
    uses->others = unfinished;
    uses->has_had_others = false;
}

inline bool dvb_uses_advance(dvb_uses *uses)
{
    while (uses->first.timeline && dvb_timepoint_has_passed(uses->first)) {
        dvb_timeline_release(uses->first.timeline);
        uses->first = (dvb_timepoint){0};
        other_use *next = DVB_ITEM(dvb_list_pop(&uses->others), other_use, in_buffer);
        if (next) {
            uses->first = next->until;
            free(next);
        }
    }
    return uses->first.timeline;
}

bool dvb_uses_close(dvb_uses *uses)
{
    if (!uses->first.timeline)
        return false;
    uses->first = dvb_uses_first_as_closed(uses);
    if (uses->has_had_others)
        close_others(uses);
    return dvb_uses_advance(uses);
}
