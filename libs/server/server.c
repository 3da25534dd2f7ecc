#include "server.h"

#include "remote/socket.h"
#include "remote/tls.h"
#include "requests.h"

#include <errno.h>
#include <openssl/rand.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* Connections in their handshake are counted apart from clients, so that strangers cannot use up the places. */
    MOST_STRANGERS = 256,
    ACCEPT_PAUSE_MS = 50,
    MOST_REPORTS_PER_SECOND = 10
};

typedef struct server server;

/* One connection. The server's thread closes its socket, after joining its thread. */
typedef struct visitor {
    struct visitor *next;
    const server *server;
    int fd;
    stream *stream;
    pthread_t thread;
    char peer[64];
    uint64_t deadline; /* of the handshake */
    bool was_cut;
    atomic_bool is_greeted, has_ended;
    session session;
} visitor;

struct server {
    server_setup setup;
    int news_fd;       /* a visitor was greeted, or has ended */
    visitor *visitors; /* newest first */
    uint64_t beat_at, accept_at;
    uint64_t report_second, reports;
};

bool server_random(void *out, size_t size)
{
    return RAND_bytes(out, (int)size) == 1;
}

static bool authenticate(visitor *guest)
{
    if (!guest->server->setup.tls)
        return socket_check_owner(guest->fd, &guest->session.ending) == DEVBUF_OK;
    if (tls_handshake(guest->stream, guest->deadline))
        return true;
    guest->session.ending = guest->stream->error;
    return false;
}

static void *attend(void *argument)
{
    visitor *guest = argument;
    session_begin(&guest->session);
    if (authenticate(guest) && requests_greet(&guest->session)) {
        atomic_store(&guest->is_greeted, true);
        eventfd_write(guest->server->news_fd, 1);
        requests_serve(&guest->session);
    }
    session_end(&guest->session);
    atomic_store(&guest->has_ended, true);
    eventfd_write(guest->server->news_fd, 1);
    return NULL;
}

static void destroy_visitor(visitor *guest)
{
    guest->stream->ops->destroy(guest->stream);
    session_destroy(&guest->session);
    free(guest);
}

/* Takes over the socket. False if there is no memory or thread for it. */
static bool admit(server *self, int fd, const struct sockaddr *peer, socklen_t peer_size)
{
    const server_setup *setup = &self->setup;
    socket_tune(fd, !setup->tls);
    stream *over = setup->tls ? tls_stream(socket_stream(fd), setup->tls) : socket_stream(fd);
    visitor *guest = over ? calloc(1, sizeof *guest) : NULL;
    if (!guest) {
        if (over)
            over->ops->destroy(over);
        return false;
    }
    guest->server = self;
    guest->fd = fd;
    guest->stream = over;
    guest->deadline = clock_now() + setup->handshake_ns;
    getnameinfo(peer, peer_size, guest->peer, sizeof guest->peer, NULL, 0, NI_NUMERICHOST);
    session_init(&guest->session, setup->service, over);
    if (pthread_create(&guest->thread, NULL, attend, guest) != 0) {
        destroy_visitor(guest);
        return false;
    }
    guest->next = self->visitors;
    self->visitors = guest;
    return true;
}

/* Wakes the visitor's thread from any send or receive, to find the connection gone. */
static void cut(visitor *guest)
{
    shutdown(guest->fd, SHUT_RDWR);
    guest->was_cut = true;
}

/* With too many strangers, sends the oldest away, since an honest handshake is quick. */
static bool has_room_for_stranger(server *self)
{
    visitor *oldest = NULL;
    size_t count = 0;
    for (visitor *guest = self->visitors; guest; guest = guest->next) {
        if (!atomic_load(&guest->is_greeted)) {
            oldest = guest;
            count++;
        }
    }
    if (count < MOST_STRANGERS || count < self->setup.service->limits.clients)
        return true;
    cut(oldest);
    return false;
}

/* False if accepting should rest until a connection has ended, or for a moment. */
static bool accept_one(server *self)
{
    if (!has_room_for_stranger(self))
        return false;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    int fd = accept4(self->setup.listener->fd, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EAGAIN || errno == EINTR || errno == ECONNABORTED;
    return admit(self, fd, (struct sockaddr *)&peer, size);
}

static void report(server *self, const visitor *guest)
{
    const char *why = guest->session.ending.text;
    uint64_t now = clock_now(), second = now / NS_PER_SECOND;
    if (guest->session.ending.status == DEVBUF_ERR_UNAVAILABLE &&
        guest->stream->error.status == DEVBUF_ERR_UNAVAILABLE) {
        if (atomic_load(&guest->is_greeted) || now < guest->deadline)
            return; /* it only left */
        why = "it did not open a device in time (--handshake-timeout)";
    }
    if (second != self->report_second)
        self->reports = 0;
    self->report_second = second;
    if (self->reports++ < MOST_REPORTS_PER_SECOND)
        self->setup.on_dismissed(guest->peer, why);
}

/* Waits for the visitor's thread, and takes it off the list. */
static void see_off(server *self, visitor **link)
{
    visitor *guest = *link;
    *link = guest->next;
    pthread_join(guest->thread, NULL);
    report(self, guest);
    destroy_visitor(guest);
    self->accept_at = 0;
}

/* Does what is due for each visitor, and gives the time at which more will be. */
static uint64_t make_rounds(server *self)
{
    uint64_t now = clock_now(), next_deadline = DEVBUF_FOREVER;
    bool is_time_to_beat = now >= self->beat_at;
    if (is_time_to_beat)
        self->beat_at = DEVBUF_FOREVER;
    for (visitor **link = &self->visitors, *guest; (guest = *link);) {
        if (atomic_load(&guest->has_ended)) {
            see_off(self, link);
            continue;
        }
        if (atomic_load(&guest->is_greeted)) {
            if (is_time_to_beat)
                session_beat(&guest->session);
            self->beat_at = least(self->beat_at, now + guest->session.beat_ns);
        } else if (now < guest->deadline) {
            next_deadline = least(next_deadline, guest->deadline);
        } else if (!guest->was_cut) {
            cut(guest);
        }
        link = &guest->next;
    }
    return least(next_deadline, self->beat_at);
}

/* False once it is time to stop. */
static bool serve_a_while(server *self)
{
    uint64_t wake_at = make_rounds(self);
    bool is_resting = clock_until(self->accept_at) > 0;
    if (is_resting)
        wake_at = least(wake_at, self->accept_at);
    struct pollfd fds[] = {
        {self->setup.stop_fd, POLLIN}, {self->news_fd, POLLIN}, {is_resting ? -1 : self->setup.listener->fd, POLLIN}};
    struct timespec timeout = clock_timespec(clock_until(wake_at));
    ppoll(fds, 3, wake_at == DEVBUF_FOREVER ? NULL : &timeout, NULL);

    eventfd_t news;
    if (fds[1].revents)
        eventfd_read(self->news_fd, &news);
    if (fds[2].revents && !accept_one(self))
        self->accept_at = clock_now() + ACCEPT_PAUSE_MS * NS_PER_MS;
    return !fds[0].revents;
}

devbuf_status server_run(const server_setup *setup, remote_error *error)
{
    server self = {*setup, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .beat_at = DEVBUF_FOREVER};
    if (self.news_fd < 0)
        return error_set_errno(error, DEVBUF_ERR_IO, "cannot make an eventfd");
    while (serve_a_while(&self))
        continue;
    for (visitor *guest = self.visitors; guest; guest = guest->next)
        cut(guest);
    while (self.visitors)
        see_off(&self, &self.visitors);
    close(self.news_fd);
    return DEVBUF_OK;
}
