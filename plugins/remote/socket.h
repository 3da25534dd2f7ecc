/* The stream of a TCP or Unix socket. */
#ifndef REMOTE_SOCKET_H
#define REMOTE_SOCKET_H

#include "address.h"
#include "stream.h"

/* Connects by the deadline, and tunes the socket. */
devbuf_status remote_socket_connect(const remote_address *address, uint64_t deadline, int *fd, remote_error *error);

/* Sets the options that both ends of a connection use. */
void remote_socket_tune(int fd, bool is_unix);

/* DENIED unless the other end of a Unix socket belongs to this user. */
devbuf_status remote_socket_check_owner(int fd, remote_error *error);

/* Takes over a blocking socket. If memory runs out, closes it and gives NULL. */
remote_stream *remote_socket_stream(int fd);

/* For error paths: closes the socket without changing errno, and returns -1. */
int remote_socket_discard(int fd);

#endif
