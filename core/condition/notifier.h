/* An environment's notifications: callbacks that wait for a request. See devbuf_request_notify. */
#ifndef CORE_CONDITION_NOTIFIER_H
#define CORE_CONDITION_NOTIFIER_H

#include <devbuf/condition.h>

typedef struct dvb_notifier dvb_notifier;

/* NULL if there is no memory. */
dvb_notifier *dvb_notifier_create(void);

/* First delivers CANCELLED to what is left. A callback may call this. */
void dvb_notifier_destroy(dvb_notifier *notifier);

devbuf_status dvb_notifier_add(dvb_notifier *notifier, devbuf_request request, devbuf_notify_fn *fn, void *user);
void dvb_notifier_cancel(dvb_notifier *notifier, devbuf_notify_fn *fn, void *user);

#endif
