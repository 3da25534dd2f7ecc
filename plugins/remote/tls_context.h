/* OpenSSL, set up for TLS 1.3 with the pre-shared key and nothing else. */
#ifndef REMOTE_TLS_CONTEXT_H
#define REMOTE_TLS_CONTEXT_H

#include "key.h"

#include <openssl/ssl.h>

typedef enum tls_role { TLS_CLIENT, TLS_SERVER } tls_role;

typedef struct tls_context {
    SSL_CTX *ssl;
    tls_role role;
    remote_key key;
    uint64_t records_per_key; /* a stream updates its traffic keys after sending this many */
} tls_context;

/* The context must outlive the handshakes of what is made from it. */
devbuf_status tls_context_create(const char *key_file, tls_role role, tls_context **out, remote_error *error);
void tls_context_destroy(tls_context *context);

/* One end of a connection, in the context's role and with no BIO yet; NULL if memory runs out. */
SSL *tls_context_new_ssl(const tls_context *context);

/* The words for the thread's last OpenSSL error. Empties its queue, which the program may be using too. */
const char *tls_take_reason(void);

#endif
