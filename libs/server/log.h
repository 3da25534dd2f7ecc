/* A stdio stream that never blocks, for a server's log. A thread writes the text out. If the reader stalls, as a stuck
 * log collector or a paused terminal does, lines wait in a bounded buffer and further ones are dropped and counted. */
#ifndef REMOTE_SERVER_LOG_H
#define REMOTE_SERVER_LOG_H

#include <stdint.h>
#include <stdio.h>

typedef struct server_log server_log;

/* Starts a log that writes to `fd`, or gives NULL with errno set. It lasts until the process ends, since its thread
 * may be in a write that never returns. */
server_log *server_log_start(int fd);

FILE *server_log_stream(const server_log *self);

/* Waits until all text so far has been written, but not past the timeout. Gives the errno of a write that has failed,
 * or 0. */
int server_log_drain(server_log *self, uint64_t timeout_ns);

#endif
