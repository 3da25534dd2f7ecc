/* Deferred sends: those whose `after` request was not met when they were started. The transport gets such a send at
 * once, so that it takes its place in the matching order, but reads its bytes only when it is resumed from here. */
#ifndef MESSAGE_DEFERRED_H
#define MESSAGE_DEFERRED_H

#include "support/list.h"
#include "worker.h"

typedef struct dvb_deferred_sends {
    pthread_mutex_t lock;
    dvb_list waiting; /* sends whose request is still pending */
    dvb_list ready;   /* sends that the worker is to resume */
    dvb_comm_worker worker;
} dvb_deferred_sends;

void dvb_deferred_sends_init(dvb_deferred_sends *sends, devbuf_comm *comm);
void dvb_deferred_sends_deinit(dvb_deferred_sends *sends);

/* Starts `send` in its transport, and resumes it once `after` is met or has failed. A failure here starts nothing. */
devbuf_status dvb_deferred_send_start(devbuf_message *send, devbuf_request after);

/* Resumes every send now, for a rank that is leaving. Those whose request is still pending fail with CANCELLED. */
void dvb_deferred_sends_close(dvb_deferred_sends *sends);

#endif
