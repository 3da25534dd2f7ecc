/* Accepts connections and gives each a thread, so that a silent or stalled one costs the others nothing. The calling
 * thread runs the timers: it ends handshakes that take too long, and sends heartbeats during device calls. */
#ifndef REMOTE_SERVER_SERVER_H
#define REMOTE_SERVER_SERVER_H

#include "listener.h"
#include "remote/tls_context.h"
#include "service.h"
#include "support/units.h"

#define SERVER_DEFAULT_HANDSHAKE_NS (5 * DVB_SECOND)

typedef struct server_setup {
    server_service *service;
    const server_listener *listener;
    const remote_tls_context *tls; /* NULL on a Unix socket */
    uint64_t handshake_ns;
    int stop_fd;
    void (*on_rejected)(const char *peer, const char *why); /* called a few times a second at most */
} server_setup;

/* Serves until `stop_fd` is readable, then ends every session. */
devbuf_status server_run(const server_setup *setup, remote_error *error);

/* A server_random_fn that uses OpenSSL. */
bool server_random(void *out, size_t size);

#endif
