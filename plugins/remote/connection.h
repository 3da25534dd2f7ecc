/* One connection to a server, shared by any number of threads in the leader/followers pattern.
 *
 * One thread at a time is the leader, and runs the pipeline for everyone. A thread that waits for a call becomes the
 * leader if there is none, and otherwise sleeps. A background thread leads while there is work that nobody waits for.
 * So a blocking call on an idle connection involves no other thread, and the stream needs no lock. */
#ifndef REMOTE_CONNECTION_H
#define REMOTE_CONNECTION_H

#include "call.h"
#include "dial.h"

typedef struct remote_connection remote_connection;

devbuf_status remote_connection_open(const remote_dial_target *target, remote_connection **out,
                                     remote_dial_answer *answer, remote_error *error);

/* No thread may be waiting. Posted calls that have not finished are dropped. */
void remote_connection_close(remote_connection *self);

/* Blocks until the call has finished. The call needs a counter of its own, which then holds the outcome. */
devbuf_status remote_connection_run(remote_connection *self, remote_call *call);

/* Starts a copy of the call, and never waits for the server. False if there is no memory or thread for it. */
bool remote_connection_post(remote_connection *self, const remote_call *call);

/* Sends the calls that are held back for batching, and returns how many have been posted to the counter. */
uint64_t remote_connection_flush(remote_connection *self, const remote_counter *counter);

/* Sleeps until the counter's first `count` calls have finished, and returns the status of the first that failed, or
 * OK. TIMEOUT if the time runs out first. */
devbuf_status remote_connection_wait(remote_connection *self, remote_counter *counter, uint64_t count,
                                     uint64_t timeout_ns);

/* Frees the memory that is kept for posting more calls. */
void remote_connection_trim(remote_connection *self);

#endif
