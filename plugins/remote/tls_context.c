#include "tls_context.h"

#include "fork_lock.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

static const unsigned char identity[] = {'d', 'e', 'v', 'b', 'u', 'f'};

/* TLS 1.3 ties a pre-shared key to one hash function, so both suites use SHA-256. */
#define SUITES "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256"
static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};

/* AES-GCM is safe for 2^24.5 full records under one key, and OpenSSL does not count them. */
enum { RECORDS_PER_KEY = 1 << 22 };

static SSL_SESSION *session_of_key(SSL *ssl)
{
    const remote_tls_context *context = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, aes_128_gcm_sha256);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session && cipher && SSL_SESSION_set1_master_key(session, context->key.bytes, sizeof context->key.bytes) &&
        SSL_SESSION_set_cipher(session, cipher) && SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *hash, const unsigned char **id, size_t *id_size, SSL_SESSION **session)
{
    (void)hash;
    *id = identity;
    *id_size = sizeof identity;
    *session = session_of_key(ssl);
    return *session != NULL;
}

static int find_key(SSL *ssl, const unsigned char *id, size_t id_size, SSL_SESSION **session)
{
    bool is_ours = id_size == sizeof identity && memcmp(id, identity, id_size) == 0;
    *session = is_ours ? session_of_key(ssl) : NULL;
    return !is_ours || *session;
}

static bool configure(remote_tls_context *context)
{
    SSL_CTX *ssl = context->ssl;
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_clear_options(ssl, SSL_OP_ALLOW_NO_DHE_KEX);
    if (context->role == REMOTE_TLS_SERVER) {
        SSL_CTX_set_psk_find_session_callback(ssl, find_key);
    } else {
        SSL_CTX_set_psk_use_session_callback(ssl, offer_key);
        /* No authority is trusted, so a server that shows a certificate in place of the key is refused. */
        SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    }
    /* The protocol is defined on TLS 1.3 alone. The system's configuration gives only defaults for the versions, and
     * one that left this version out would make every handshake fail as if the peer were at fault. */
    SSL_CTX_clear_options(ssl, SSL_OP_NO_TLSv1_3);
    return SSL_CTX_set_app_data(ssl, context) && SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) &&
           SSL_CTX_set_max_proto_version(ssl, TLS1_3_VERSION) && SSL_CTX_set_ciphersuites(ssl, SUITES) &&
           SSL_CTX_set_num_tickets(ssl, 0);
}

static devbuf_status start_openssl(remote_tls_context *context, remote_error *error)
{
    remote_fork_lock();
    /* OpenSSL's atexit handler would free its state under threads that still use it. */
    if (OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL))
        context->ssl = SSL_CTX_new(TLS_method());
    bool is_ready = context->ssl && configure(context);
    remote_fork_unlock();
    if (!is_ready)
        return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "OpenSSL cannot set up TLS 1.3: %s",
                                remote_tls_take_reason());
    return DEVBUF_OK;
}

devbuf_status remote_tls_context_create(const char *key_file, remote_tls_role role, remote_tls_context **out,
                                        remote_error *error)
{
    remote_tls_context *context = malloc(sizeof *context);
    *out = NULL;
    if (!context)
        return remote_error_set(error, DEVBUF_ERR_NO_MEMORY, "no memory for TLS");
    *context = (remote_tls_context){.role = role, .records_per_key = RECORDS_PER_KEY};
    if (remote_key_read(key_file, &context->key, error) || start_openssl(context, error)) {
        remote_tls_context_destroy(context);
        return error->status;
    }
    *out = context;
    return DEVBUF_OK;
}

void remote_tls_context_destroy(remote_tls_context *context)
{
    if (!context)
        return;
    remote_fork_lock();
    SSL_CTX_free(context->ssl);
    remote_fork_unlock();
    OPENSSL_cleanse(&context->key, sizeof context->key);
    free(context);
}

SSL *remote_tls_context_new_ssl(const remote_tls_context *context)
{
    SSL *ssl = SSL_new(context->ssl);
    if (ssl && context->role == REMOTE_TLS_SERVER)
        SSL_set_accept_state(ssl);
    else if (ssl)
        SSL_set_connect_state(ssl);
    return ssl;
}

const char *remote_tls_take_reason(void)
{
    remote_fork_lock();
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    remote_fork_unlock();
    return reason ? reason : "the other end closed it";
}
