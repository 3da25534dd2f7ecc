#include "buffer/reservation.h"

#include "base/assert.h"
#include "buffer/profiling.h"
#include "device/device.h"

#include <stdlib.h>

dvb_reservation *dvb_reservation_create(uint64_t page_count)
{
    dvb_reservation *reservation = malloc(sizeof *reservation);
    if (!reservation)
        return NULL;
    *reservation = (dvb_reservation){.mapping_lock = PTHREAD_MUTEX_INITIALIZER,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .tickets = calloc(dvb_max(page_count, 1), sizeof *reservation->tickets)};
    if (reservation->tickets && dvb_page_set_init(&reservation->committed, page_count))
        return reservation;
    dvb_reservation_free(reservation);
    return NULL;
}

void dvb_reservation_free(dvb_reservation *reservation)
{
    pthread_mutex_destroy(&reservation->mapping_lock);
    pthread_mutex_destroy(&reservation->lock);
    dvb_page_set_deinit(&reservation->committed);
    free(reservation->tickets);
    free(reservation);
}

devbuf_status dvb_reservation_commit(dvb_memory *memory, dvb_run pages)
{
    dvb_reservation *reservation = dvb_reservation_of(memory);
    pthread_mutex_lock(&reservation->mapping_lock);
    const uint64_t committed_before = memory->committed;
    const devbuf_status status = dvb_memory_commit(memory, pages);
    if (dvb_buffer_profile(reservation->owner))
        dvb_buffer_profile_pages(reservation->owner, committed_before);
    if (status == DEVBUF_OK) {
        pthread_mutex_lock(&reservation->lock);
        dvb_page_set_add(&reservation->committed, pages);
        pthread_mutex_unlock(&reservation->lock);
    }
    pthread_mutex_unlock(&reservation->mapping_lock);
    return status;
}

static void set_tickets(dvb_reservation *reservation, dvb_run pages, uint32_t ticket)
{
    for (uint64_t page = pages.first; page < pages.end; page++)
        reservation->tickets[page] = ticket;
}

dvb_withdrawal dvb_reservation_withdraw(dvb_memory *memory, dvb_run pages)
{
    dvb_reservation *reservation = dvb_reservation_of(memory);
    const dvb_bitmap *committed = dvb_page_set_bits(&reservation->committed);
    pthread_mutex_lock(&reservation->lock);
    reservation->last_ticket = reservation->last_ticket % UINT32_MAX + 1;
    const uint64_t first = dvb_bitmap_find(committed, pages, true);
    dvb_withdrawal withdrawal = {
        .memory = memory, .pages = {.first = first, .end = first}, .ticket = reservation->last_ticket};
    for (dvb_run run = {.end = first}; dvb_bitmap_next_run(committed, true, pages.end, &run);) {
        dvb_page_set_remove(&reservation->committed, run);
        set_tickets(reservation, run, withdrawal.ticket);
        withdrawal.pages.end = run.end;
    }
    pthread_mutex_unlock(&reservation->lock);
    return withdrawal;
}

/* As dvb_bitmap_next_run, for the withdrawal's pages. Only pages with memory are looked at, so a run that is mostly
 * empty is passed quickly. */
static bool next_leaving_run(const dvb_withdrawal *withdrawal, dvb_run *run)
{
    dvb_reservation *reservation = dvb_reservation_of(withdrawal->memory);
    DVB_ASSERT_LOCKED(&reservation->lock);
    const uint64_t limit = withdrawal->pages.end;
    for (uint64_t page = run->end; page < limit; page = run->end + 1) {
        page = dvb_bitmap_find(&withdrawal->memory->backed_pages, (dvb_run){.first = page, .end = limit}, true);
        *run = (dvb_run){.first = page, .end = page};
        while (run->end < limit && reservation->tickets[run->end] == withdrawal->ticket &&
               !dvb_page_set_has_all(&reservation->committed, (dvb_run){.first = run->end, .end = run->end + 1}))
            run->end++;
        if (run->first < run->end)
            return true;
    }
    return false;
}

bool dvb_withdrawal_has_pages(const dvb_withdrawal *withdrawal)
{
    dvb_reservation *reservation = dvb_reservation_of(withdrawal->memory);
    pthread_mutex_lock(&reservation->lock);
    const bool has_pages = next_leaving_run(withdrawal, &(dvb_run){.end = withdrawal->pages.first});
    pthread_mutex_unlock(&reservation->lock);
    return has_pages;
}

void dvb_withdrawal_undo(const dvb_withdrawal *withdrawal)
{
    dvb_reservation *reservation = dvb_reservation_of(withdrawal->memory);
    pthread_mutex_lock(&reservation->lock);
    for (dvb_run run = {.end = withdrawal->pages.first}; next_leaving_run(withdrawal, &run);)
        dvb_page_set_add(&reservation->committed, run);
    pthread_mutex_unlock(&reservation->lock);
}

void dvb_withdrawal_give_back(const dvb_withdrawal *withdrawal)
{
    dvb_memory *memory = withdrawal->memory;
    dvb_reservation *reservation = dvb_reservation_of(memory);
    DVB_ASSERT_LOCKED(&reservation->mapping_lock);
    const uint64_t committed_before = memory->committed;
    pthread_mutex_lock(&reservation->lock);
    for (dvb_run run = {.end = withdrawal->pages.first}; next_leaving_run(withdrawal, &run);) {
        set_tickets(reservation, run, 0);
        pthread_mutex_unlock(&reservation->lock);
        /* Memory that the backend does not take back stays counted, and a later commit uses it again. */
        if (dvb_memory_decommit(memory, run) != DEVBUF_OK)
            devbuf_backend_log(memory->device->env, DEVBUF_LOG_WARNING, "%s", devbuf_last_error());
        pthread_mutex_lock(&reservation->lock);
    }
    pthread_mutex_unlock(&reservation->lock);
    if (dvb_buffer_profile(reservation->owner))
        dvb_buffer_profile_pages(reservation->owner, committed_before);
}
