#include "socket.h"

#include "support/clock.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* The kernel sizes TCP's buffers itself. A Unix socket's default is too small to keep both ends busy. */
    UNIX_SEND_BUFFER = 1 << 20,
    /* A machine that loses power or its network does not close its connections. These detect that in a minute. */
    KEEPALIVE_IDLE_SECONDS = 30,
    KEEPALIVE_INTERVAL_SECONDS = 10,
    KEEPALIVE_PROBES = 3
};

typedef struct fd_stream {
    remote_stream base;
    int fd;
} fd_stream;

static int fd_of(const remote_stream *self)
{
    return ((const fd_stream *)self)->fd;
}

/* Turns the result of send or recv into a count of bytes. False if the connection broke. */
static bool check_result(remote_stream *self, ssize_t result, size_t *moved)
{
    *moved = result > 0 ? (size_t)result : 0;
    if (result >= 0 || errno == EAGAIN || errno == EINTR)
        return true;
    remote_error_set_errno(&self->error, DEVBUF_ERR_UNAVAILABLE, "the connection broke");
    return false;
}

static bool send_parts(remote_stream *self, const struct iovec *parts, size_t count, bool block, size_t *taken)
{
    int flags = MSG_NOSIGNAL | (block ? 0 : MSG_DONTWAIT);
    if (count == 1)
        return check_result(self, send(fd_of(self), parts->iov_base, parts->iov_len, flags), taken);
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return check_result(self, sendmsg(fd_of(self), &message, flags), taken);
}

static bool receive(remote_stream *self, void *out, size_t size, bool block, size_t *received)
{
    ssize_t result = recv(fd_of(self), out, size, block ? 0 : MSG_DONTWAIT);
    if (result == 0)
        remote_error_set(&self->error, DEVBUF_ERR_UNAVAILABLE, "the other end closed the connection");
    return check_result(self, result, received) && result != 0;
}

static unsigned wait_until_ready(remote_stream *self, bool to_send, int wake_fd, uint64_t timeout_ns)
{
    struct pollfd fds[] = {{.fd = fd_of(self), .events = to_send ? POLLIN | POLLOUT : POLLIN},
                           {.fd = wake_fd, .events = POLLIN}};
    struct timespec timeout = dvb_timespec(timeout_ns);
    if (ppoll(fds, 2, &timeout, NULL) <= 0)
        return 0;
    return (fds[0].revents & ~POLLOUT ? STREAM_READABLE : 0) | (fds[1].revents ? STREAM_WOKEN : 0);
}

static void end_output(remote_stream *self)
{
    shutdown(fd_of(self), SHUT_WR);
}

static void destroy(remote_stream *self)
{
    close(fd_of(self));
    free(self);
}

remote_stream *remote_socket_stream(int fd)
{
    static const remote_stream_ops ops = {
        .send = send_parts, .receive = receive, .wait = wait_until_ready, .end_output = end_output, .destroy = destroy};
    fd_stream *self = malloc(sizeof *self);
    if (!self) {
        close(fd);
        return NULL;
    }
    *self = (fd_stream){.base.ops = &ops, .fd = fd};
    return &self->base;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

void remote_socket_tune(int fd, bool is_unix)
{
    if (is_unix) {
        set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER);
        return;
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

int remote_socket_discard(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* 0 means no limit. */
static void set_send_timeout(int fd, uint64_t ns)
{
    struct timespec time = dvb_timespec(ns);
    struct timeval limit = {.tv_sec = time.tv_sec, .tv_usec = time.tv_nsec / 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

/* The send timeout also limits a blocking connect. A non-blocking one would not do: on a Unix socket whose backlog is
 * full, it fails at once and cannot be polled. */
static int connect_to(const struct addrinfo *candidate, void *user)
{
    uint64_t left = dvb_time_left(*(const uint64_t *)user);
    /* An address that never answers must leave time for the next one. */
    uint64_t deadline = dvb_now() + (candidate->ai_next ? left / 2 : left);
    int fd = socket(candidate->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), result;
    if (fd < 0)
        return -1;
    do {
        set_send_timeout(fd, dvb_time_left(deadline) + DVB_MILLISECOND);
        result = connect(fd, candidate->ai_addr, candidate->ai_addrlen);
    } while (result < 0 && errno == EINTR && dvb_time_left(deadline));
    if (result == 0) {
        set_send_timeout(fd, 0);
        return fd;
    }
    if (errno == EINPROGRESS || errno == EALREADY || errno == EAGAIN || errno == EINTR)
        errno = ETIMEDOUT;
    return remote_socket_discard(fd);
}

devbuf_status remote_socket_connect(const remote_address *address, uint64_t deadline, int *fd, remote_error *error)
{
    devbuf_status status = remote_address_try(address, connect_to, &deadline, "connect to", fd, error);
    if (status == DEVBUF_OK)
        remote_socket_tune(*fd, address->is_unix);
    return status;
}

devbuf_status remote_socket_check_owner(int fd, remote_error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return remote_error_set_errno(error, DEVBUF_ERR_DENIED, "cannot tell whose the other end of the socket is");
    if (peer.uid != geteuid())
        return remote_error_set(
            error, DEVBUF_ERR_DENIED,
            "a Unix socket is for its owner only: its other end is user %u, and this one is user %u",
            (unsigned)peer.uid, (unsigned)geteuid());
    return DEVBUF_OK;
}
