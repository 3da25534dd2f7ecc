/* It drives OpenSSL on the sockets themselves, and so is a peer that shares no record handling with devbuf. */
#include "relay.h"

#include "remote/socket.h"
#include "remote/tls_context.h"
#include "support/math.h"
#include "support/random.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

typedef struct side {
    int fd;
    remote_tls_context *context;
    SSL *ssl;
    uint64_t key_updates, bytes_since_update;
    size_t start, end; /* of what waits to be sent to this side */
    unsigned char waiting[16384];
} side;

struct relay {
    endpoint server;
    relay_options options;
    int listener;
    pthread_t thread;
    uint64_t seed;
    atomic_uint_fast64_t bytes;
    side to_client, to_server;
};

static void count_key_update(int is_sent, int version, int type, const void *message, size_t size, SSL *ssl, void *user)
{
    (void)version, (void)ssl;
    if (!is_sent && type == SSL3_RT_HANDSHAKE && size > 0 && *(const unsigned char *)message == SSL3_MT_KEY_UPDATE)
        ((side *)user)->key_updates++;
}

static void open_side(const relay *self, side *end, int fd, remote_tls_role role)
{
    remote_error error;
    insist(fd >= 0);
    end->fd = fd;
    remote_socket_tune(fd, self->server.over == OVER_UNIX);
    if (self->options.key_update_bytes) {
        insist(remote_tls_context_create(shared_key_file(), role, &end->context, &error) == DEVBUF_OK);
        end->ssl = remote_tls_context_new_ssl(end->context);
        insist(end->ssl && SSL_set_fd(end->ssl, fd) && SSL_do_handshake(end->ssl) == 1);
        SSL_set_msg_callback(end->ssl, count_key_update);
        SSL_set_msg_callback_arg(end->ssl, end);
    }
    insist(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
}

static void close_side(side *end)
{
    SSL_free(end->ssl);
    remote_tls_context_destroy(end->context);
    close(end->fd);
}

/* The bytes moved, 0 if none could be just now, or -1 once the side has left. */
static ssize_t outcome(const side *end, ssize_t result)
{
    if (result > 0)
        return result;
    bool would_block = end->ssl ? SSL_want_read(end->ssl) || SSL_want_write(end->ssl) : true;
    return result < 0 && errno == EAGAIN && would_block ? 0 : -1;
}

static ssize_t take(relay *self, side *from, side *to)
{
    size_t max_piece = self->options.max_piece;
    size_t size =
        max_piece ? dvb_min(1 + random_below(&self->seed, max_piece), sizeof to->waiting) : sizeof to->waiting;
    errno = EAGAIN;
    ssize_t got =
        outcome(from, from->ssl ? SSL_read(from->ssl, to->waiting, (int)size) : read(from->fd, to->waiting, size));
    if (got <= 0)
        return got;
    to->start = 0;
    to->end = (size_t)got;
    atomic_fetch_add(&self->bytes, (uint64_t)got);
    to->bytes_since_update += (uint64_t)got;
    if (to->ssl && to->bytes_since_update >= self->options.key_update_bytes) {
        insist(SSL_key_update(to->ssl, SSL_KEY_UPDATE_REQUESTED));
        to->bytes_since_update = 0;
    }
    if (to == &self->to_server && self->options.pause_us)
        usleep((useconds_t)self->options.pause_us);
    return got;
}

static ssize_t pass_on(relay *self, side *from, side *to)
{
    if (to->start == to->end)
        return take(self, from, to);
    const unsigned char *bytes = to->waiting + to->start;
    size_t size = to->end - to->start;
    ssize_t sent = outcome(to, to->ssl ? SSL_write(to->ssl, bytes, (int)size) : write(to->fd, bytes, size));
    to->start += sent > 0 ? (size_t)sent : 0;
    return sent;
}

static struct pollfd interest(const side *end, const side *other)
{
    return (struct pollfd){
        .fd = end->fd,
        .events = (short)((end->start < end->end ? POLLOUT : 0) | (other->start < other->end ? 0 : POLLIN))};
}

static void *run(void *argument)
{
    relay *self = argument;
    side *client = &self->to_client, *server = &self->to_server;
    /* For this thread alone, so that a SIGPIPE in the code under test still ends the test. */
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);

    open_side(self, client, accept4(self->listener, NULL, NULL, SOCK_CLOEXEC), REMOTE_TLS_SERVER);
    open_side(self, server, connect_to_endpoint(self->server), REMOTE_TLS_CLIENT);
    for (ssize_t up = 0, down = 0; up >= 0 && down >= 0;) {
        up = pass_on(self, client, server);
        down = pass_on(self, server, client);
        /* The timeout covers what OpenSSL holds, which poll cannot see. */
        if (up == 0 && down == 0)
            poll((struct pollfd[]){interest(client, server), interest(server, client)}, 2, 10);
    }
    close_side(client);
    close_side(server);
    return NULL;
}

relay *relay_start(endpoint server, relay_options options, endpoint *out)
{
    relay *self = calloc(1, sizeof *self);
    insist(self != NULL);
    self->server = server;
    self->options = options;
    self->listener = listen_as_endpoint(server.over, out);
    insist(pthread_create(&self->thread, NULL, run, self) == 0);
    return self;
}

uint64_t relay_bytes(relay *self)
{
    return atomic_load(&self->bytes);
}

relay_counts relay_finish(relay *self)
{
    pthread_join(self->thread, NULL);
    relay_counts counts = {.bytes = relay_bytes(self),
                           .key_updates_of_client = self->to_client.key_updates,
                           .key_updates_of_server = self->to_server.key_updates};
    close(self->listener);
    free(self);
    return counts;
}
