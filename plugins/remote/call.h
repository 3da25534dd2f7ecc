/* A call is one operation of the backend on its way to the server. A large transfer takes several requests. */
#ifndef REMOTE_CALL_H
#define REMOTE_CALL_H

#include "support/list.h"
#include "wire.h"

/* A request channel: calls that must run in order, such as those of one queue. Channels send one request each in
 * round-robin order, so that a long transfer does not hold up the others. Zeroed, it is empty. */
typedef struct remote_channel {
    dvb_list unsent; /* calls */
    dvb_link link;   /* in the pipeline's ready channels, while there are unsent calls */
} remote_channel;

/* A completion counter: how many calls of one channel have finished, and how. Zeroed, it has counted none. */
typedef struct remote_counter {
    /* Guarded by the connection's lock. */
    uint64_t posted, finished;
    uint64_t first_failed; /* the number of the first call that failed, counted from 1; 0 if none has */
    dvb_list waiters;

    /* Written by the pipeline before the call counts as finished. */
    uint64_t result;    /* the first field of the last reply that had one */
    remote_error error; /* of the first call that failed */
} remote_counter;

/* The part of a WRITE or READ that has not been requested yet. The call's request holds the offset on the device. */
typedef struct remote_transfer {
    unsigned char *host; /* the start of the current row; NULL if the call is no transfer */
    uint64_t width, rows, host_pitch, device_pitch;
    uint64_t column; /* the bytes of the current row that have been requested */
} remote_transfer;

typedef struct remote_call {
    dvb_link link; /* in one list at a time: held, unsent, finished or spare */
    remote_channel *channel;
    remote_counter *counter;
    bool failed;
    bool is_posted; /* the connection owns it; otherwise it is on a blocked caller's stack */
    unsigned char pattern[8];
    uint64_t device_bytes; /* that a fill, copy or free covers, as a measure of how long it takes */
    remote_transfer transfer;
    remote_frame request;
} remote_call;

/* Removes and returns the first call of a list, or NULL. */
static inline remote_call *remote_call_pop(dvb_list *calls)
{
    return DVB_ITEM(dvb_list_pop(calls), remote_call, link);
}

#endif
