/* OpenSSL sees only a pair of memory buffers, and never the socket. So it cannot block or raise SIGPIPE, many records
 * share a system call, and a read that makes it write (an alert, a KeyUpdate) needs no special case. */
#include "tls.h"

#include "fork_lock.h"
#include "support/clock.h"

#include <openssl/err.h>
#include <stdlib.h>

enum {
    RECORD_SIZE = SSL3_RT_MAX_PLAIN_LENGTH,
    RECORD_ROOM = RECORD_SIZE + 1024, /* with its overhead and a KeyUpdate, so that SSL_write never has to retry */
    OUTPUT_SIZE = 8 * RECORD_ROOM,
    INPUT_SIZE = 2 * RECORD_SIZE /* larger reads cost more in the kernel's copy than they save in calls */
};

typedef struct tls {
    remote_stream base;
    remote_stream *below;
    SSL *ssl;
    BIO *network; /* our end of the pair; `ssl` has the other */
    uint64_t records, records_per_key;
} tls;

static bool fail_as_below(tls *self)
{
    self->base.error = self->below->error;
    return false;
}

static bool fail_as_openssl(tls *self)
{
    remote_error_set(&self->base.error, DEVBUF_ERR_UNAVAILABLE, "TLS failed: %s", remote_tls_take_reason());
    return false;
}

/* Sends records that OpenSSL has made. */
static bool push(tls *self, bool block)
{
    size_t left = BIO_ctrl_pending(self->network), sent = 1;
    for (; left > 0 && sent > 0; left -= sent) {
        char *bytes = NULL;
        struct iovec part = {.iov_len = (size_t)BIO_nread0(self->network, &bytes)};
        part.iov_base = bytes;
        if (!self->below->ops->send(self->below, &part, 1, block, &sent))
            return fail_as_below(self);
        if (sent > 0)
            BIO_nread(self->network, &bytes, (int)sent);
    }
    self->base.holds_output = left > 0;
    return true;
}

/* Receives more records for OpenSSL. Call it only once OpenSSL has read the earlier ones. */
static bool pull(tls *self, bool block, size_t *received)
{
    char *room = NULL;
    int size = BIO_nwrite0(self->network, &room);
    if (size <= 0)
        return fail_as_openssl(self);
    if (!self->below->ops->receive(self->below, room, (size_t)size, block, received))
        return fail_as_below(self);
    if (*received > 0)
        BIO_nwrite(self->network, &room, (int)*received);
    return true;
}

static bool seal(tls *self, const void *bytes, size_t size)
{
    bool needs_new_key = ++self->records % self->records_per_key == 0;
    remote_fork_lock();
    bool is_sealed = (!needs_new_key || SSL_key_update(self->ssl, SSL_KEY_UPDATE_NOT_REQUESTED)) &&
                     SSL_write(self->ssl, bytes, (int)size) == (int)size;
    remote_fork_unlock();
    return is_sealed || fail_as_openssl(self);
}

static bool send_parts(remote_stream *base, const struct iovec *parts, size_t count, bool block, size_t *taken)
{
    tls *self = (tls *)base;
    *taken = 0;
    if (base->holds_output && !push(self, block))
        return false;
    if (base->holds_output)
        return true;

    size_t room = BIO_ctrl_get_write_guarantee(SSL_get_wbio(self->ssl));
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < parts[i].iov_len && room >= RECORD_ROOM; room -= RECORD_ROOM) {
            size_t size = dvb_min(parts[i].iov_len - done, RECORD_SIZE);
            if (!seal(self, (const char *)parts[i].iov_base + done, size))
                return false;
            done += size;
            *taken += size;
        }
    }
    return push(self, block);
}

/* Whether the last call failed only because it needs more input. SSL_get_error is not used, because it is misled by
 * errors that the program left in this thread's queue. */
static bool only_lacks_input(const tls *self)
{
    return SSL_want_read(self->ssl) && BIO_should_read(SSL_get_rbio(self->ssl));
}

static bool holds_input(const tls *self)
{
    return SSL_pending(self->ssl) > 0 || BIO_ctrl_wpending(self->network) > 0;
}

static bool receive(remote_stream *base, void *out, size_t size, bool block, size_t *received)
{
    tls *self = (tls *)base;
    for (*received = 0; *received < size;) {
        size_t more = 0;
        if (!holds_input(self)) {
            if (*received > 0)
                break;
            if (!pull(self, block, &more))
                return false;
            if (more == 0)
                break;
        }
        remote_fork_lock();
        bool is_read = SSL_read_ex(self->ssl, (char *)out + *received, size - *received, &more);
        remote_fork_unlock();
        if (is_read)
            *received += more;
        else if (!only_lacks_input(self))
            return fail_as_openssl(self);
    }
    return true;
}

static unsigned wait_until_ready(remote_stream *base, bool to_send, int wake_fd, uint64_t timeout_ns)
{
    tls *self = (tls *)base;
    return holds_input(self) ? STREAM_READABLE : self->below->ops->wait(self->below, to_send, wake_fd, timeout_ns);
}

/* Frames say where they end, so truncation is noticed without TLS's own closing alert. */
static void end_output(remote_stream *base)
{
    remote_stream *below = ((tls *)base)->below;
    below->ops->end_output(below);
}

static void destroy(remote_stream *base)
{
    tls *self = (tls *)base;
    remote_fork_lock();
    SSL_free(self->ssl);
    BIO_free(self->network);
    remote_fork_unlock();
    self->below->ops->destroy(self->below);
    free(self);
}

remote_stream *remote_tls_stream(remote_stream *below, const remote_tls_context *context)
{
    static const remote_stream_ops ops = {
        .send = send_parts, .receive = receive, .wait = wait_until_ready, .end_output = end_output, .destroy = destroy};
    if (!below)
        return NULL;
    tls *self = malloc(sizeof *self);
    if (!self) {
        below->ops->destroy(below);
        return NULL;
    }
    remote_fork_lock();
    *self = (tls){.base.ops = &ops,
                  .below = below,
                  .ssl = remote_tls_context_new_ssl(context),
                  .records_per_key = context->records_per_key};
    BIO *inner = NULL;
    bool is_made = self->ssl && BIO_new_bio_pair(&inner, OUTPUT_SIZE, &self->network, INPUT_SIZE);
    remote_fork_unlock();
    if (!is_made) {
        remote_tls_take_reason();
        destroy(&self->base);
        return NULL;
    }
    SSL_set_bio(self->ssl, inner, inner);
    return &self->base;
}

static bool fail_handshake(tls *self)
{
    int code = ERR_GET_REASON(ERR_peek_last_error());
    const char *reason = remote_tls_take_reason();
    /* A server answers a wrong key with the first of these alerts before OpenSSL 3.2, and the second since. */
    bool wrong_key = code == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER || code == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
                     code == SSL_R_BINDER_DOES_NOT_VERIFY || code == SSL_R_CERTIFICATE_VERIFY_FAILED;
    push(self, false);
    if (wrong_key)
        remote_error_set(&self->base.error, DEVBUF_ERR_DENIED, "the two ends do not have the same key (%s)", reason);
    else
        remote_error_set(&self->base.error, DEVBUF_ERR_FORMAT, "the other end does not speak devbuf's TLS 1.3 (%s)",
                         reason);
    return false;
}

bool remote_tls_handshake(remote_stream *base, uint64_t deadline)
{
    tls *self = (tls *)base;
    for (;;) {
        size_t received = 0;
        remote_fork_lock();
        bool is_done = SSL_do_handshake(self->ssl) == 1;
        remote_fork_unlock();
        if (!is_done && !only_lacks_input(self))
            return fail_handshake(self);
        if (is_done && !SSL_session_reused(self->ssl)) {
            remote_error_set(&base->error, DEVBUF_ERR_DENIED, "the other end did not use the key");
            return false;
        }
        if (!push(self, false))
            return false;
        if (is_done)
            return true;
        if (!dvb_time_left(deadline)) {
            remote_error_set(&base->error, DEVBUF_ERR_UNAVAILABLE, "the TLS handshake got no answer in time");
            return false;
        }
        self->below->ops->wait(self->below, base->holds_output, -1, dvb_time_left(deadline));
        if (!pull(self, false, &received))
            return false;
    }
}
