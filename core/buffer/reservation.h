/* The state of each page of a reserved buffer. A page is in one of three:
 *
 *     empty      It has no memory, and operations on it are refused.
 *     committed  It has memory, and operations may use it.
 *     leaving    A decommit has withdrawn it. New operations are refused, but it keeps its memory for earlier work.
 *
 * A leaving page carries the ticket of its decommit. So if the page is committed and decommitted again, the first
 * decommit does not take it away from the work that the second waits for. */
#ifndef CORE_BUFFER_RESERVATION_H
#define CORE_BUFFER_RESERVATION_H

#include "device/memory.h"

typedef struct dvb_reservation {
    const devbuf_buffer *owner; /* not held, but it lasts as long as the memory */

    /* Held across the backend's calls. It guards which pages have memory, and comes before `lock`. */
    pthread_mutex_t mapping_lock;

    pthread_mutex_t lock; /* guards changes to the fields below; never held for long */
    dvb_page_set committed;
    uint32_t *tickets; /* for each page; 0 for an empty one, and meaningless for a committed one */
    uint32_t last_ticket;
} dvb_reservation;

/* The pages that one decommit has withdrawn: those in the run that are not committed and still have its ticket. */
typedef struct dvb_withdrawal {
    dvb_memory *memory;
    dvb_run pages;
    uint32_t ticket;
} dvb_withdrawal;

/* NULL if there is no memory. */
dvb_reservation *dvb_reservation_create(uint64_t page_count);
void dvb_reservation_free(dvb_reservation *reservation);

static inline dvb_reservation *dvb_reservation_of(const dvb_memory *memory)
{
    return DVB_CONTAINER(memory->usable_pages, dvb_reservation, committed);
}

/* Makes all of these pages committed, or changes nothing. */
devbuf_status dvb_reservation_commit(dvb_memory *memory, dvb_run pages);

/* Makes the committed ones among these pages leaving. The result's run is empty if there were none. */
dvb_withdrawal dvb_reservation_withdraw(dvb_memory *memory, dvb_run pages);

/* False once all its pages have been given back or committed again. */
bool dvb_withdrawal_has_pages(const dvb_withdrawal *withdrawal);

/* Makes its pages committed again. */
void dvb_withdrawal_undo(const dvb_withdrawal *withdrawal);

/* Makes its pages empty. The caller holds `mapping_lock`. */
void dvb_withdrawal_give_back(const dvb_withdrawal *withdrawal);

#endif
