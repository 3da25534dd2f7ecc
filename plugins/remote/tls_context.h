/* OpenSSL, set up for TLS 1.3 with the pre-shared key and nothing else. */
#ifndef REMOTE_TLS_CONTEXT_H
#define REMOTE_TLS_CONTEXT_H

#include "key.h"

#include <openssl/ssl.h>

typedef enum remote_tls_role { REMOTE_TLS_CLIENT, REMOTE_TLS_SERVER } remote_tls_role;

typedef struct remote_tls_context {
    SSL_CTX *ssl;
    remote_tls_role role;
    remote_key key;
    uint64_t records_per_key; /* a stream updates its traffic keys after sending this many */
} remote_tls_context;

/* The context must outlive the handshakes of what is made from it. */
devbuf_status remote_tls_context_create(const char *key_file, remote_tls_role role, remote_tls_context **out,
                                        remote_error *error);
void remote_tls_context_destroy(remote_tls_context *context);

/* One end of a connection, in the context's role and with no BIO yet; NULL if memory runs out. */
SSL *remote_tls_context_new_ssl(const remote_tls_context *context);

/* Describes the thread's last OpenSSL error. Empties the error queue, so that the program does not find ours there. */
const char *remote_tls_take_reason(void);

#endif
