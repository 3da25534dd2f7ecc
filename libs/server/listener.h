/* A listening socket. */
#ifndef REMOTE_SERVER_LISTENER_H
#define REMOTE_SERVER_LISTENER_H

#include "remote/address.h"

#include <sys/stat.h>

typedef struct server_listener {
    int fd;                 /* non-blocking */
    remote_address address; /* with the port that was picked, if 0 was asked for */
    struct stat file;       /* identifies a Unix socket's file */
} server_listener;

/* A Unix socket gets mode 0600. It takes the place of one that nobody listens on, and of no other file. */
devbuf_status server_listener_open(const remote_address *address, server_listener *out, remote_error *error);

/* Also removes a Unix socket's file, unless another has taken its name. */
void server_listener_close(const server_listener *self);

#endif
