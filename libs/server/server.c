#include "server.h"

#include "remote/socket.h"
#include "remote/tls.h"
#include "requests.h"
#include "support/clock.h"
#include "support/list.h"
#include "support/thread.h"

#include <errno.h>
#include <openssl/rand.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* Handshakes are counted apart from clients, so that peers with no key cannot fill the server. */
    MAX_HANDSHAKES = 256,
    ACCEPT_PAUSE_MS = 50,
    MAX_REPORTS_PER_SECOND = 10
};

typedef struct server server;

/* One connection. The server's thread closes its socket, after joining its thread. */
typedef struct connection {
    dvb_link link;
    const server *server;
    int fd;
    remote_stream *stream;
    pthread_t thread;
    char host[64];     /* the peer's address, for the log */
    uint64_t deadline; /* of the handshake */
    bool was_shut_down;
    atomic_bool is_established, has_ended;
    server_session session;
} connection;

struct server {
    server_setup setup;
    int event_fd;         /* signalled when a connection has finished its handshake, or has ended */
    dvb_list connections; /* oldest first */
    uint64_t heartbeat_at, accept_at;
    uint64_t report_second, reports;
};

bool server_random(void *out, size_t size)
{
    return RAND_bytes(out, (int)size) == 1;
}

static bool authenticate(connection *peer)
{
    if (!peer->server->setup.tls)
        return remote_socket_check_owner(peer->fd, &peer->session.end_reason) == DEVBUF_OK;
    if (remote_tls_handshake(peer->stream, peer->deadline))
        return true;
    peer->session.end_reason = peer->stream->error;
    return false;
}

static void *serve_session(void *argument)
{
    connection *peer = argument;
    server_session_attach(&peer->session);
    if (authenticate(peer) && server_requests_handshake(&peer->session)) {
        atomic_store(&peer->is_established, true);
        eventfd_write(peer->server->event_fd, 1);
        server_requests_serve(&peer->session);
    }
    server_session_detach(&peer->session);
    atomic_store(&peer->has_ended, true);
    eventfd_write(peer->server->event_fd, 1);
    return NULL;
}

static void destroy_connection(connection *peer)
{
    peer->stream->ops->destroy(peer->stream);
    server_session_deinit(&peer->session);
    free(peer);
}

/* Takes over the socket. False if there is no memory or thread for it. */
static bool start_connection(server *self, int fd, const struct sockaddr *address, socklen_t address_size)
{
    const server_setup *setup = &self->setup;
    remote_socket_tune(fd, !setup->tls);
    remote_stream *stream =
        setup->tls ? remote_tls_stream(remote_socket_stream(fd), setup->tls) : remote_socket_stream(fd);
    connection *peer = stream ? calloc(1, sizeof *peer) : NULL;
    if (!peer) {
        if (stream)
            stream->ops->destroy(stream);
        return false;
    }
    peer->server = self;
    peer->fd = fd;
    peer->stream = stream;
    peer->deadline = dvb_now() + setup->handshake_ns;
    getnameinfo(address, address_size, peer->host, sizeof peer->host, NULL, 0, NI_NUMERICHOST);
    server_session_init(&peer->session, setup->service, stream);
    if (dvb_thread_start(&peer->thread, "devbuf-session", serve_session, peer) != 0) {
        destroy_connection(peer);
        return false;
    }
    dvb_list_append(&self->connections, &peer->link);
    return true;
}

/* Makes any send or receive on the connection's thread fail, which ends that thread. */
static void shut_down(connection *peer)
{
    shutdown(peer->fd, SHUT_RDWR);
    peer->was_shut_down = true;
}

/* If too many connections are in their handshake, ends the oldest, since a real client's is quick, and gives false. */
static bool make_room_for_handshake(server *self)
{
    connection *oldest = NULL;
    size_t count = 0;
    DVB_LIST_FOR_EACH(peer, &self->connections, connection, link) {
        if (!atomic_load(&peer->is_established)) {
            oldest = oldest ? oldest : peer;
            count++;
        }
    }
    if (count < MAX_HANDSHAKES || count < self->setup.service->limits.clients)
        return true;
    shut_down(oldest);
    return false;
}

/* False if accepting should pause, for a moment or until a connection has ended. */
static bool accept_one(server *self)
{
    if (!make_room_for_handshake(self))
        return false;
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    int fd = accept4(self->setup.listener->fd, (struct sockaddr *)&address, &size, SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EAGAIN || errno == EINTR || errno == ECONNABORTED;
    return start_connection(self, fd, (struct sockaddr *)&address, size);
}

static void report(server *self, const connection *peer)
{
    const char *why = peer->session.end_reason.text;
    uint64_t now = dvb_now(), second = now / DVB_SECOND;
    if (peer->session.end_reason.status == DEVBUF_ERR_UNAVAILABLE &&
        peer->stream->error.status == DEVBUF_ERR_UNAVAILABLE) {
        if (atomic_load(&peer->is_established) || now < peer->deadline)
            return; /* the client closed the connection, which is not worth a line */
        why = "it did not open a device in time (--handshake-timeout)";
    }
    if (second != self->report_second)
        self->reports = 0;
    self->report_second = second;
    if (self->reports++ < MAX_REPORTS_PER_SECOND)
        self->setup.on_rejected(peer->host, why);
}

/* Waits for the connection's thread, and frees the connection. */
static void reap(server *self, connection *peer)
{
    dvb_list_remove(&self->connections, &peer->link);
    pthread_join(peer->thread, NULL);
    report(self, peer);
    destroy_connection(peer);
    self->accept_at = 0;
}

/* Reaps ended connections, sends heartbeats and ends late handshakes. Returns when it must run again. */
static uint64_t run_timers(server *self)
{
    uint64_t now = dvb_now(), next_deadline = DEVBUF_FOREVER;
    bool is_heartbeat_due = now >= self->heartbeat_at;
    if (is_heartbeat_due)
        self->heartbeat_at = DEVBUF_FOREVER;
    for (dvb_link *next = self->connections.first; next;) {
        connection *peer = DVB_CONTAINER(next, connection, link);
        next = next->next;
        if (atomic_load(&peer->has_ended)) {
            reap(self, peer);
        } else if (atomic_load(&peer->is_established)) {
            if (is_heartbeat_due)
                server_session_heartbeat(&peer->session);
            self->heartbeat_at = dvb_min(self->heartbeat_at, now + peer->session.heartbeat_ns);
        } else if (now < peer->deadline) {
            next_deadline = dvb_min(next_deadline, peer->deadline);
        } else if (!peer->was_shut_down) {
            shut_down(peer);
        }
    }
    return dvb_min(next_deadline, self->heartbeat_at);
}

/* False once it is time to stop. */
static bool run_event_loop_once(server *self)
{
    uint64_t wake_at = run_timers(self);
    bool is_paused = dvb_time_left(self->accept_at) > 0;
    if (is_paused)
        wake_at = dvb_min(wake_at, self->accept_at);
    struct pollfd fds[] = {{.fd = self->setup.stop_fd, .events = POLLIN},
                           {.fd = self->event_fd, .events = POLLIN},
                           {.fd = is_paused ? -1 : self->setup.listener->fd, .events = POLLIN}};
    struct timespec timeout = dvb_timespec(dvb_time_left(wake_at));
    ppoll(fds, 3, wake_at == DEVBUF_FOREVER ? NULL : &timeout, NULL);

    eventfd_t events;
    if (fds[1].revents)
        eventfd_read(self->event_fd, &events);
    if (fds[2].revents && !accept_one(self))
        self->accept_at = dvb_now() + ACCEPT_PAUSE_MS * DVB_MILLISECOND;
    return !fds[0].revents;
}

devbuf_status server_run(const server_setup *setup, remote_error *error)
{
    server self = {.setup = *setup, .event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .heartbeat_at = DEVBUF_FOREVER};
    if (self.event_fd < 0)
        return remote_error_set_errno(error, DEVBUF_ERR_IO, "cannot make an eventfd");
    while (run_event_loop_once(&self))
        continue;
    DVB_LIST_FOR_EACH(peer, &self.connections, connection, link)
        shut_down(peer);
    while (self.connections.first)
        reap(&self, DVB_CONTAINER(self.connections.first, connection, link));
    close(self.event_fd);
    return DEVBUF_OK;
}
