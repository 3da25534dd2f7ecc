/* Deferred sends: those whose `after` request was not met when they were started. The transport gets such a send at
 * once, so that it takes its place in the matching order, but reads its bytes only when it is resumed from here.
 *
 * Nothing polls: each send asks for a notification of its request. A notification's callback must not block, and
 * resuming may copy bytes or run a release callback, so the callback hands the send to a worker thread. */
#ifndef MESSAGE_DEFERRED_H
#define MESSAGE_DEFERRED_H

#include "support/list.h"
#include "worker.h"

typedef struct dvb_deferred_sends {
    pthread_mutex_t lock;
    dvb_list waiting;   /* sends whose request is still pending */
    dvb_list abandoned; /* sends whose request is pending too, but whose notification is about to be cancelled */
    dvb_list ready;     /* sends that the worker is to resume */
    dvb_comm_worker worker;
} dvb_deferred_sends;

void dvb_deferred_sends_init(dvb_deferred_sends *sends, devbuf_comm *comm);
void dvb_deferred_sends_deinit(dvb_deferred_sends *sends);

/* Starts `send` in its transport, and resumes it once `after` is met or has failed. A failure here starts nothing. */
devbuf_status dvb_deferred_send_start(devbuf_message *send, devbuf_request after);

/* Stops waiting for the request of a send that has failed in its transport, so that its buffer is released even if the
 * request is never met. Never blocks. */
void dvb_deferred_send_abandon(devbuf_message *send);

/* Resumes every send now, for a rank that is leaving. Those whose request is still pending fail with CANCELLED. */
void dvb_deferred_sends_close(dvb_deferred_sends *sends);

#endif
