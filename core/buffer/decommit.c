#include "buffer/decommit.h"

#include "buffer/alloc.h"
#include "buffer/reservation.h"

#include <stdlib.h>

typedef struct decommit {
    devbuf_buffer *owner; /* its memory is held, but the buffer may be released */
    dvb_withdrawal withdrawal;
    dvb_timepoint_set uses;
    dvb_task task;

    /* Under the lock of the device's list. It stays listed while its task or a waiting commit holds it. */
    dvb_link link;
    uint64_t number;
    size_t holds;
} decommit;

static devbuf_device *device_of(const decommit *pending)
{
    return pending->withdrawal.memory->device;
}

static void list_on_device(decommit *pending)
{
    devbuf_device *device = device_of(pending);
    dvb_buffer_hold_memory(pending->owner);
    dvb_spin_lock(&device->decommits.lock);
    pending->holds = 1;
    pending->number = device->decommits.started++;
    dvb_list_append(&device->decommits.pending, &pending->link);
    dvb_spin_unlock(&device->decommits.lock);
}

/* Accepts NULL. */
static void drop(decommit *pending)
{
    if (!pending)
        return;
    devbuf_device *device = device_of(pending);
    dvb_spin_lock(&device->decommits.lock);
    const bool is_last = --pending->holds == 0;
    if (is_last)
        dvb_list_remove(&device->decommits.pending, &pending->link);
    dvb_spin_unlock(&device->decommits.lock);
    if (!is_last)
        return;
    devbuf_buffer *owner = pending->owner;
    dvb_timepoint_set_deinit(&pending->uses);
    free(pending);
    dvb_buffer_drop_memory(owner);
}

static void finish_when_unused(dvb_task *task)
{
    decommit *pending = DVB_CONTAINER(task, decommit, task);
    devbuf_device *device = device_of(pending);
    for (size_t i = 0; i < pending->uses.count; i++) {
        if (!dvb_timepoint_has_passed(pending->uses.points[i])) {
            const devbuf_request request = dvb_timepoint_request(pending->uses.points[i]);
            dvb_executor_defer(device->workers->reaper, request, task, finish_when_unused);
            return;
        }
    }
    /* The program's thread must not wait for another thread's commit or copy, so the reaper takes over then. */
    pthread_mutex_t *mapping_lock = &dvb_reservation_of(pending->withdrawal.memory)->mapping_lock;
    if (pthread_mutex_trylock(mapping_lock) != 0) {
        if (dvb_device_leave_to_reaper(device, task, finish_when_unused))
            return;
        pthread_mutex_lock(mapping_lock);
    }
    const bool has_entered = dvb_device_enter_or_defer(device, task, finish_when_unused);
    if (has_entered) {
        dvb_withdrawal_give_back(&pending->withdrawal);
        dvb_backend_leave(device->backend, DEVBUF_OK);
    }
    pthread_mutex_unlock(mapping_lock);
    if (has_entered)
        drop(pending);
}

devbuf_status dvb_decommit_start(devbuf_buffer *owner, dvb_run pages)
{
    decommit *pending = malloc(sizeof *pending);
    if (!pending)
        return dvb_fail_memory("a decommit");
    /* The pages are withdrawn before the uses are read, and a queue notes a use before it checks the pages for the last
     * time. So work that another thread enqueues meanwhile is either refused or waited for. */
    *pending = (decommit){.owner = owner, .withdrawal = dvb_reservation_withdraw(owner->memory, pages)};
    const bool has_pages = pending->withdrawal.pages.first < pending->withdrawal.pages.end;
    devbuf_status status = DEVBUF_OK;
    while (has_pages && status == DEVBUF_OK && !dvb_uses_collect(&owner->uses, &pending->uses))
        status = dvb_timepoint_set_make_room(&pending->uses);
    if (status != DEVBUF_OK || !has_pages) {
        dvb_withdrawal_undo(&pending->withdrawal);
        dvb_timepoint_set_deinit(&pending->uses);
        free(pending);
        return status;
    }
    dvb_uses_close_collected(&pending->uses);
    list_on_device(pending);
    finish_when_unused(&pending->task);
    return DEVBUF_OK;
}

/* Holds and returns the decommit after `previous`, or the first, if its number is below `limit`. Drops `previous`. */
static decommit *hold_next(devbuf_device *device, decommit *previous, uint64_t limit)
{
    dvb_spin_lock(&device->decommits.lock);
    decommit *next = DVB_ITEM(previous ? previous->link.next : device->decommits.pending.first, decommit, link);
    if (next && next->number < limit)
        next->holds++;
    else
        next = NULL;
    dvb_spin_unlock(&device->decommits.lock);
    drop(previous);
    return next;
}

/* If the decommit has no pages left, this still waits for a thread that is giving the last of them back. */
static void finish_if_unaided(const decommit *pending)
{
    if (dvb_withdrawal_has_pages(&pending->withdrawal) && !dvb_timepoint_set_await_unaided(&pending->uses))
        return;
    pthread_mutex_t *mapping_lock = &dvb_reservation_of(pending->withdrawal.memory)->mapping_lock;
    pthread_mutex_lock(mapping_lock);
    dvb_withdrawal_give_back(&pending->withdrawal);
    pthread_mutex_unlock(mapping_lock);
}

typedef struct attempt {
    devbuf_device *device;
    devbuf_status (*take_memory)(void *user);
    void *user;
    uint64_t live_bytes; /* the device's, just before the latest call */
    dvb_error error;     /* of the latest call; waiting may overwrite this thread's last error */
} attempt;

static void call(attempt *latest)
{
    latest->live_bytes = latest->device->live_bytes;
    const devbuf_status status = latest->take_memory(latest->user);
    latest->error.status = DEVBUF_OK;
    if (status != DEVBUF_OK)
        dvb_error_keep(&latest->error, status);
}

/* True if memory is still short after that. */
static bool call_again_if_memory_came_back(attempt *latest)
{
    if (latest->device->live_bytes < latest->live_bytes)
        call(latest);
    return latest->error.status == DEVBUF_ERR_NO_MEMORY;
}

devbuf_status dvb_decommits_retry(devbuf_device *device, devbuf_status (*take_memory)(void *user), void *user)
{
    const uint64_t limit = device->decommits.started;
    attempt latest = {.device = device, .take_memory = take_memory, .user = user};
    call(&latest);
    if (latest.error.status == DEVBUF_ERR_NO_MEMORY) {
        dvb_executor_drain(device->workers->reaper, dvb_deadline(DVB_MAX_STALL));
        decommit *awaited = NULL;
        while (call_again_if_memory_came_back(&latest) && (awaited = hold_next(device, awaited, limit)))
            finish_if_unaided(awaited);
        /* A decommit that left the list just before its turn has made room too. */
        if (latest.error.status == DEVBUF_ERR_NO_MEMORY)
            call_again_if_memory_came_back(&latest);
        drop(awaited);
    }
    return dvb_error_raise(&latest.error);
}
