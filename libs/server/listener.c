#include "listener.h"

#include "remote/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

static int make_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* A server that was killed leaves its socket's file behind. */
static void remove_if_stale(const struct sockaddr_un *local)
{
    struct stat file;
    if (lstat(local->sun_path, &file) < 0 || !S_ISSOCK(file.st_mode) || file.st_uid != geteuid())
        return;
    int probe = make_socket(AF_UNIX);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)local, sizeof *local) < 0 && errno == ECONNREFUSED)
        unlink(local->sun_path);
    close(probe);
}

static int listen_on(const struct addrinfo *candidate, void *user)
{
    (void)user;
    int fd = make_socket(candidate->ai_family), on = 1;
    if (fd < 0)
        return -1;
    /* The file takes its mode from the socket, so there is no moment at which others could connect. */
    int result =
        candidate->ai_family == AF_UNIX ? fchmod(fd, 0600) : setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (result < 0 || bind(fd, candidate->ai_addr, candidate->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return remote_socket_discard(fd);
    return fd;
}

static unsigned port_of(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } bound = {.ipv6 = {0}};
    socklen_t size = sizeof bound;
    getsockname(fd, &bound.any, &size);
    return ntohs(bound.any.sa_family == AF_INET6 ? bound.ipv6.sin6_port : bound.ipv4.sin_port);
}

devbuf_status server_listener_open(const remote_address *address, server_listener *out, remote_error *error)
{
    *out = (server_listener){.address = *address};
    if (address->is_unix)
        remove_if_stale(&address->local);
    if (remote_address_try(address, listen_on, NULL, "listen on", &out->fd, error))
        return error->status;
    if (address->is_unix)
        lstat(address->local.sun_path, &out->file);
    else
        remote_address_set_port(&out->address, port_of(out->fd));
    return DEVBUF_OK;
}

void server_listener_close(const server_listener *self)
{
    struct stat now;
    const char *path = self->address.local.sun_path;
    if (self->address.is_unix && lstat(path, &now) == 0 && now.st_dev == self->file.st_dev &&
        now.st_ino == self->file.st_ino)
        unlink(path);
    close(self->fd);
}
