/* The benchmarks' baseline: a process that stores and returns bytes over a bare socket or a bare SSL, with blocking
 * calls straight to and from the memory. It has devbuf's socket options and cipher, and OpenSSL's read-ahead. */
#ifndef TESTS_REMOTE_RAW_H
#define TESTS_REMOTE_RAW_H

#include "plugins/remote/served.h"
#include "remote/tls_context.h"

typedef struct raw_end {
    pid_t peer;
    int fd;
    remote_tls_context *context;
    SSL *ssl;
} raw_end;

/* Starts this program again as the peer, with the arguments for raw_serve. */
raw_end raw_start(transport over);
void raw_stop(raw_end *self);

/* The peer's main. Its standard input is a listening socket, and `key_file` is "" on a Unix socket. */
int raw_serve(const char *key_file, size_t capacity);

/* Each is a request of 8 bytes and one answer: a byte once the data is stored, or the data. */
void raw_write(raw_end *self, const void *bytes, size_t size);
void raw_read(raw_end *self, void *bytes, size_t size);

#endif
