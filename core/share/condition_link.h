/* What an exported and an imported condition have in common: the mapped page, and one thread. */
#ifndef CORE_SHARE_CONDITION_LINK_H
#define CORE_SHARE_CONDITION_LINK_H

#include "base/thread.h"
#include "condition/condition.h"
#include "share/condition_page.h"
#include "share/description.h"

typedef struct dvb_condition_link {
    dvb_shared_condition base;
    devbuf_condition *condition; /* owns the link */
    dvb_shared_memory memory;
    dvb_condition_page *page;

    dvb_thread thread;
    dvb_parker parker; /* the thread sleeps here while it has nothing to do */
    _Atomic bool is_stopping;
} dvb_condition_link;

/* Maps the page that `described` stands for, or a new one if that is NULL. The link is zeroed, and needs deinit even
 * after a failure. */
devbuf_status dvb_condition_link_init(dvb_condition_link *link, devbuf_condition *condition,
                                      const dvb_shared_condition_ops *ops, const dvb_shared_memory *described);

/* Also stops the thread, and waits for it. */
void dvb_condition_link_deinit(dvb_condition_link *link);

#endif
