/* The stream of a TCP or Unix socket. */
#ifndef REMOTE_SOCKET_H
#define REMOTE_SOCKET_H

#include "address.h"
#include "stream.h"

/* Connects by the deadline, and tunes the socket. */
devbuf_status socket_connect(const remote_address *address, uint64_t deadline, int *fd, remote_error *error);

/* Sets the options that both ends of a connection use. */
void socket_tune(int fd, bool is_unix);

/* Sets SO_SNDTIMEO or SO_RCVTIMEO; 0 means no limit. */
void socket_limit_sleep(int fd, int option, uint64_t ns);

/* DENIED unless the other end of a Unix socket belongs to this user. */
devbuf_status socket_check_owner(int fd, remote_error *error);

/* Takes over a blocking socket. If memory runs out, closes it and gives NULL. */
stream *socket_stream(int fd);

/* Closes, and leaves errno alone. Returns -1. */
int socket_abandon(int fd);

#endif
