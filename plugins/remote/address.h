/* Where a server listens. */
#ifndef REMOTE_ADDRESS_H
#define REMOTE_ADDRESS_H

#include "error.h"

#include <netdb.h>
#include <sys/un.h>

#define ADDRESS_DEFAULT_HOST "127.0.0.1"
#define ADDRESS_DEFAULT_PORT "7070"

typedef struct remote_address {
    bool is_unix;
    struct sockaddr_un local;
    char host[256], port[6];
    char text[272]; /* as "host:7070", "[::1]:7070" or "unix:PATH" */
} remote_address;

/* Reads `length` characters as HOST:PORT, [IPV6]:PORT, either without its port, or a port alone.
 * The second function takes a Unix socket's path, and expands a leading "~". */
devbuf_status remote_address_parse(const char *text, size_t length, remote_address *out, remote_error *error);
devbuf_status remote_address_of_path(const char *typed_path, remote_address *out, remote_error *error);
void remote_address_set_port(remote_address *address, unsigned port);

/* Gives a socket, or -1 with errno set. */
typedef int remote_address_attempt_fn(const struct addrinfo *candidate, void *user);

/* Calls `attempt` for each result of resolving the address, until one gives a socket. `verb` goes into the error. */
devbuf_status remote_address_try(const remote_address *address, remote_address_attempt_fn *attempt, void *user,
                                 const char *verb, int *fd, remote_error *error);

#endif
