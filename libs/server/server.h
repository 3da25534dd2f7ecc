/* Accepts connections and gives each a thread, so that a silent or stalled one costs the others nothing. The calling
 * thread keeps the time: it ends handshakes that take too long, and sends beats for sessions that are at the device. */
#ifndef REMOTE_SERVER_SERVER_H
#define REMOTE_SERVER_SERVER_H

#include "listener.h"
#include "remote/tls_context.h"
#include "service.h"

#define SERVER_DEFAULT_HANDSHAKE_NS (5 * NS_PER_SECOND)

typedef struct server_setup {
    service *service;
    const listener *listener;
    const tls_context *tls; /* NULL on a Unix socket */
    uint64_t handshake_ns;
    int stop_fd;
    void (*on_dismissed)(const char *peer, const char *why); /* called a few times a second at most */
} server_setup;

/* Serves until `stop_fd` is readable, then ends every session. */
devbuf_status server_run(const server_setup *setup, remote_error *error);

/* A service_random_fn. */
bool server_random(void *out, size_t size);

#endif
