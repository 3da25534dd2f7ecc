/* Turns calls into requests, keeps many in flight, and matches the replies. It never waits for one direction while
 * the other could move. It has no lock: one thread at a time drives it. */
#ifndef REMOTE_PIPELINE_H
#define REMOTE_PIPELINE_H

#include "channel.h"

typedef struct call call;

typedef struct call_list {
    call *first, *last;
} call_list;

/* Calls that run in order. Lanes take turns frame by frame, so a long transfer holds up no other lane for long. */
typedef struct lane {
    call_list calls;
    struct lane *next;
} lane;

/* How some calls of one lane came out. The pipeline writes `result`, and `error` once; the rest is its owner's. */
typedef struct tally {
    uint64_t posted, finished;
    uint64_t first_failed; /* counted from 1; 0 if none has */
    uint64_t result;       /* the first field of the last reply that had one */
    remote_error error;
} tally;

/* A WRITE or READ takes as many frames as it needs. This says what is left of it; its request has the offset. */
typedef struct transfer {
    unsigned char *host;
    uint64_t width, rows, host_pitch, device_pitch;
    uint64_t column;
} transfer;

struct call {
    call *next;
    lane *lane;
    tally *tally;
    bool failed;
    bool is_posted; /* nobody has it on a stack */
    unsigned char pattern[8];
    transfer transfer;
    wire_frame request;
};

/* A request that awaits its reply. */
typedef struct flight {
    call *call;
    unsigned char *next_byte; /* where a READ's data goes */
    uint32_t bytes_left;
    bool ends_call;
} flight;

enum { MOST_FLIGHTS = 16384 };

typedef struct pipeline {
    channel line;
    uint64_t frame_size, timeout_ns;
    remote_error lost;

    lane *first_lane, *last_lane; /* those with calls to send */
    size_t oldest_flight, flight_count;
    uint64_t bytes_awaited;

    wire_frame reply; /* while `in_reply`, with data_size counting down */
    bool in_reply;
    uint64_t heard_at, stepped_at;
    call_list finished;
    flight flights[MOST_FLIGHTS];
} pipeline;

static inline void call_list_append(call_list *list, call *added)
{
    added->next = NULL;
    *(list->first ? &list->last->next : &list->first) = added;
    list->last = added;
}

static inline call *call_list_pop(call_list *list)
{
    call *first = list->first;
    if (first)
        list->first = first->next;
    return first;
}

/* For a zeroed pipeline whose line is open. */
void pipeline_start(pipeline *self, uint64_t frame_limit, uint64_t timeout_ns);
void pipeline_add(pipeline *self, call *added);

/* Sends, sleeps until something happens or the deadline comes, and receives, each once. Calls that end go to
 * `finished`, in their lanes' order; once the server is lost, all do. True if `wake_fd` is readable.
 * With -1 for that, it may sleep in the receive itself, which saves a system call but ends only after a moment. */
bool pipeline_step(pipeline *self, int wake_fd, uint64_t deadline);

/* Destroys the stream, after giving the server a moment to free this client's memory. Every call then ends. */
void pipeline_close(pipeline *self);

#endif
