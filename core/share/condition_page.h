/* The memory that an exported condition shares with its importers. docs/maintainers/formats.md gives its layout, which
 * other releases read. Any process may die at any moment, so it has no lock and no count of its users. */
#ifndef CORE_SHARE_CONDITION_PAGE_H
#define CORE_SHARE_CONDITION_PAGE_H

#include <devbuf/status.h>
#include <linux/futex.h>
#include <stdatomic.h>

enum { DVB_PAGE_TEXT_SIZE = 1024 };

typedef struct dvb_condition_page {
    _Atomic uint64_t value;
    _Atomic uint32_t failure; /* once it is set, nothing else that the exporter writes changes */

    /* A robust futex: the id of a thread of the exporter. The kernel marks it when that thread dies. Importers only
     * read it, so the id need not mean anything in their PID namespace. */
    _Atomic uint32_t owner;

    /* The futex that importers sleep on. Its lowest bit says that one may be asleep, and the others count wake-ups. */
    _Atomic uint32_t wakeups;

    _Atomic int32_t signaller_core;
    uint8_t unused[40];
    char failure_text[DVB_PAGE_TEXT_SIZE];
} dvb_condition_page;

/* The kernel's record of what a thread owns. It must outlive that thread. */
typedef struct dvb_page_ownership {
    struct robust_list_head head;
    struct robust_list entry;
} dvb_page_ownership;

/* Makes the calling thread the page's owner until it ends. It can use no robust pthread mutex afterwards. */
devbuf_status dvb_page_own(dvb_condition_page *page, dvb_page_ownership *ownership);

/* For the exporter, one call at a time. `detail` may be NULL. */
void dvb_page_set_value(dvb_condition_page *page, uint64_t value);
void dvb_page_set_failure(dvb_condition_page *page, devbuf_status why, const char *detail);

/* True if the condition has failed or its owner has died. The value read after that is final. */
static inline bool dvb_page_has_ended(const dvb_condition_page *page)
{
    return page->failure || page->owner & FUTEX_OWNER_DIED;
}

/* For a page that has ended: the status for its waiters, and its text, which may be empty. */
devbuf_status dvb_page_get_failure(const dvb_condition_page *page, char text[DVB_PAGE_TEXT_SIZE]);

/* To sleep without missing a change: take a ticket, look at the page once more, and then sleep with the ticket. A sleep
 * may end early, and always ends soon enough for the caller to notice the owner's death. */
uint32_t dvb_page_take_ticket(dvb_condition_page *page);
void dvb_page_sleep(dvb_condition_page *page, uint32_t ticket, uint64_t deadline);

/* Ends the sleeps of all who hold a ticket, in every process. */
void dvb_page_wake(dvb_condition_page *page);

#endif
