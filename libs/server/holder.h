/* The holder's side of the protocol in weights/hold_protocol.h. One thread serves all workers, and none of them can
 * make it wait: it reads a hello as its bytes arrive, sends the whole answer at once, and hangs up. */
#ifndef SERVER_HOLDER_H
#define SERVER_HOLDER_H

#include "listener.h"
#include "resident.h"

#include <poll.h>

enum { SERVER_HOLDER_MAX_WORKERS = 128 };

/* A connection whose hello is not whole yet. */
typedef struct server_worker {
    int fd;
    size_t received;
    dvb_hold_hello hello;
    uint64_t deadline;
} server_worker;

/* The caller sets the first two fields, and zeroes the rest. */
typedef struct server_holder {
    const server_listener *listener;
    void (*on_rejected)(const char *why); /* called at most a few times a second */

    server_worker workers[SERVER_HOLDER_MAX_WORKERS]; /* oldest first */
    size_t worker_count;
    uint64_t accept_at, report_at;
} server_holder;

/* Hands `resident` to workers until one of the caller's two descriptors is ready; their `revents` say which. With no
 * resident, workers wait in the socket's backlog. */
void server_holder_serve(server_holder *self, const server_resident *resident, struct pollfd until[2]);

/* Hangs up on the workers that are left. */
void server_holder_deinit(server_holder *self);

/* Reads what has arrived, and answers a hello that is whole or wrong. Gives TIMEOUT while more is to come, and after
 * any other result the connection is over. */
devbuf_status server_worker_advance(server_worker *worker, const server_resident *resident, remote_error *error);

#endif
