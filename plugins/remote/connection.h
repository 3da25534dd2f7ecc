/* One connection, shared by any number of threads.
 *
 * A thread that waits for a call drives the pipeline itself, for everyone, unless another already does. A helper
 * thread drives it while there is work that nobody waits for. So a lone blocking call involves no other thread, and
 * the stream, with its SSL, is never in two hands. */
#ifndef REMOTE_CONNECTION_H
#define REMOTE_CONNECTION_H

#include "dial.h"
#include "pipeline.h"

typedef struct connection connection;

devbuf_status connection_open(const dial_target *target, connection **out, dial_answer *answer, remote_error *error);

/* Nobody may be waiting. Posted calls that have not finished are dropped. */
void connection_close(connection *self);

/* Returns once the call has finished. It must be the only one of its tally, which then has the outcome. */
devbuf_status connection_run(connection *self, call *blocking);

/* Starts a copy of the call, and never waits. False if there is no memory or thread for it. */
bool connection_post(connection *self, const call *posted);

/* Sends held calls without further delay, and gives the number posted to the tally. */
uint64_t connection_flush(connection *self, const tally *calls);

/* OK once the tally's first `count` calls have finished, their first failure, or TIMEOUT. */
devbuf_status connection_wait(connection *self, const tally *calls, uint64_t count, uint64_t timeout_ns);

#endif
