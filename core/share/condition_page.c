#include "share/condition_page.h"

#include "base/status.h"
#include "support/clock.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(dvb_condition_page) == 1088 && offsetof(dvb_condition_page, failure_text) == 64,
               "the layout is frozen");

enum { HAS_SLEEPERS = 1 };

/* A dying owner can wake only one process, which may itself be stopped, so each sleeper looks for itself. */
static const uint64_t OWNER_CHECK_INTERVAL = 100 * DVB_MILLISECOND;

/* A pthread_mutex_t would do the same, but its layout belongs to one C library, and it keeps pointers in the page. */
devbuf_status dvb_page_own(dvb_condition_page *page, dvb_page_ownership *ownership)
{
    ownership->entry.next = &ownership->head.list;
    ownership->head = (struct robust_list_head){
        .list.next = &ownership->entry, .futex_offset = (long)((uintptr_t)&page->owner - (uintptr_t)&ownership->entry)};
    page->owner = (uint32_t)syscall(SYS_gettid);
    if (syscall(SYS_set_robust_list, &ownership->head, sizeof ownership->head) < 0)
        return dvb_fail(DEVBUF_ERR_UNSUPPORTED, "this system has no robust futexes: %s", strerror(errno));
    return DEVBUF_OK;
}

void dvb_page_wake(dvb_condition_page *page)
{
    /* Adding one to an odd number clears the bit, and counts a wake-up. */
    uint32_t seen = page->wakeups;
    while (seen & HAS_SLEEPERS && !atomic_compare_exchange_weak(&page->wakeups, &seen, seen + 1))
        continue;
    if (seen & HAS_SLEEPERS)
        syscall(SYS_futex, &page->wakeups, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void dvb_page_set_value(dvb_condition_page *page, uint64_t value)
{
    atomic_store_explicit(&page->signaller_core, sched_getcpu(), memory_order_relaxed);
    page->value = value;
    dvb_page_wake(page);
}

void dvb_page_set_failure(dvb_condition_page *page, devbuf_status why, const char *detail)
{
    snprintf(page->failure_text, sizeof page->failure_text, "%s", detail ? detail : "");
    page->failure = (uint32_t)why;
    dvb_page_wake(page);
}

devbuf_status dvb_page_get_failure(const dvb_condition_page *page, char text[DVB_PAGE_TEXT_SIZE])
{
    const uint32_t failure = page->failure;
    if (!failure) {
        snprintf(text, DVB_PAGE_TEXT_SIZE, "the process that exported the condition has exited or died");
        return DEVBUF_ERR_UNAVAILABLE;
    }
    memcpy(text, page->failure_text, DVB_PAGE_TEXT_SIZE - 1);
    text[DVB_PAGE_TEXT_SIZE - 1] = '\0';
    return (devbuf_status)failure;
}

uint32_t dvb_page_take_ticket(dvb_condition_page *page)
{
    return atomic_fetch_or(&page->wakeups, HAS_SLEEPERS) | HAS_SLEEPERS;
}

void dvb_page_sleep(dvb_condition_page *page, uint32_t ticket, uint64_t deadline)
{
    const struct timespec timeout = dvb_timespec(dvb_min(dvb_time_left(deadline), OWNER_CHECK_INTERVAL));
    syscall(SYS_futex, &page->wakeups, FUTEX_WAIT, ticket, &timeout, NULL, 0);
}
