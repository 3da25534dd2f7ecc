/* Turns calls into requests, keeps many in flight, and matches the replies to them. It never waits to send while it
 * could receive, or the other way round. It has no lock: one thread at a time may use it. */
#ifndef REMOTE_PIPELINE_H
#define REMOTE_PIPELINE_H

#include "call.h"
#include "dial.h"
#include "window.h"

/* A request that awaits its reply. */
typedef struct remote_pending {
    remote_call *call;
    unsigned char *next_byte; /* where a READ's data goes */
    uint32_t bytes_left;      /* of that data */
    bool ends_call;
    remote_window_entry entry;
} remote_pending;

enum { REMOTE_MAX_PENDING = 16384 };

typedef struct remote_pipeline {
    remote_framer framer;
    uint64_t frame_size, timeout_ns;
    remote_error lost; /* OK while the connection works */

    dvb_list ready_channels; /* those with unsent calls; the first sends next */
    size_t oldest_pending, pending_count;
    remote_window window;

    bool is_probing; /* no request but the probe is sent until its reply has come */
    remote_call probe;
    remote_counter probe_counter; /* takes the server's refusal of it */

    remote_frame reply; /* valid while `in_reply`; its data_size counts the bytes still to come */
    bool in_reply;
    uint64_t heard_at, stepped_at;
    dvb_list finished;                          /* calls, for the owner to take */
    remote_pending pending[REMOTE_MAX_PENDING]; /* a ring, in the order of sending */
} remote_pipeline;

/* The pipeline must be zeroed, apart from a framer that has been dialled. */
void remote_pipeline_start(remote_pipeline *self, const remote_dial_answer *answer, uint64_t timeout_ns);

/* Takes all calls out of the list, to be sent by later steps. */
void remote_pipeline_add(remote_pipeline *self, dvb_list *calls);

/* Sends what it can, sleeps until the stream or `wake_fd` is ready or the deadline comes, and receives what it can.
 * Calls that end move to `finished`, each channel's in order. Once the server is lost, all calls end.
 * Returns whether `wake_fd` is readable. */
bool remote_pipeline_step(remote_pipeline *self, int wake_fd, uint64_t deadline);

/* Gives the server a moment to free this client's memory, destroys the stream, and ends every call. */
void remote_pipeline_close(remote_pipeline *self);

#endif
