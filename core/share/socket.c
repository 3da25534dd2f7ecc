/* devbuf_shared_send and devbuf_shared_receive. A message is the description, with the descriptor as SCM_RIGHTS. */
#include "base/memfd.h"
#include "base/status.h"
#include "share/description.h"
#include "support/poll.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Enough for a few stray descriptors, and for the credentials that the socket's options may add. */
typedef union control_buffer {
    struct cmsghdr header;
    char bytes[256];
} control_buffer;

/* Other sockets would take the message and silently drop its descriptor. */
static devbuf_status check_socket(int socket)
{
    int domain = 0;
    socklen_t size = sizeof domain;
    if (getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &size) < 0 || domain != AF_UNIX)
        return dvb_fail(DEVBUF_ERR_INVALID, "descriptor %d is not a Unix socket", socket);
    return DEVBUF_OK;
}

static devbuf_status fail_with_errno(const char *action)
{
    if (errno == EPIPE || errno == ECONNRESET || errno == ECONNREFUSED)
        return dvb_fail(DEVBUF_ERR_UNAVAILABLE, "cannot %s: the other end has closed the socket", action);
    if (errno == ENOTCONN || errno == EINVAL)
        return dvb_fail(DEVBUF_ERR_INVALID, "cannot %s: the socket is not connected", action);
    if (errno == ETOOMANYREFS)
        return dvb_fail(DEVBUF_ERR_IO, "cannot %s: more are on their way than `ulimit -n` allows", action);
    return dvb_descriptor_fail(action);
}

devbuf_status devbuf_shared_send(int socket, const devbuf_shared *shared, uint64_t timeout_ns)
{
    devbuf_status status = dvb_shared_check(shared);
    if (status == DEVBUF_OK)
        status = check_socket(socket);
    if (status != DEVBUF_OK)
        return status;
    control_buffer control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof shared->fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.bytes + CMSG_LEN(0), &shared->fd, sizeof shared->fd);
    struct iovec part = {.iov_base = (void *)shared->description, .iov_len = sizeof shared->description};
    const struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_SPACE(sizeof shared->fd)};

    /* A Unix socket takes a message this small whole, or not at all. */
    const uint64_t deadline = dvb_deadline(timeout_ns);
    while (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return fail_with_errno("send a descriptor");
        if (!dvb_await_descriptor(socket, POLLOUT, deadline))
            return dvb_fail(DEVBUF_ERR_TIMEOUT, "timed out sending a descriptor: the other end is not reading");
    }
    return DEVBUF_OK;
}

/* The kernel would consume the message and drop a descriptor for which there is no room. */
static devbuf_status check_room(int socket)
{
    const int spare = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (spare < 0)
        return dvb_descriptor_fail("receive a descriptor");
    close(spare);
    return DEVBUF_OK;
}

/* Returns how many descriptors arrived. The first is kept in `*first`, and the others are closed. */
static size_t take_descriptors(struct msghdr *message, int *first)
{
    size_t count = 0;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header; header = CMSG_NXTHDR(message, header)) {
        if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = CMSG_LEN(0); at + sizeof(int) <= header->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            memcpy(&fd, (const char *)header + at, sizeof fd);
            if (count++ == 0)
                *first = fd;
            else
                close(fd);
        }
    }
    return count;
}

static devbuf_status accept_message(struct msghdr *message, size_t size, devbuf_shared *out)
{
    int fd = -1;
    const size_t count = take_descriptors(message, &fd);
    if (count == 1 && size == sizeof out->description && !(message->msg_flags & MSG_TRUNC)) {
        out->fd = fd;
        return DEVBUF_OK;
    }
    if (count)
        close(fd);
    if (size == 0) {
        errno = EPIPE;
        return fail_with_errno("receive a descriptor");
    }
    if (count == 0 && message->msg_flags & MSG_CTRUNC)
        return dvb_fail(DEVBUF_ERR_IO, "a descriptor was lost on arrival: too many open files, or a security policy");
    return dvb_fail(DEVBUF_ERR_FORMAT,
                    "received %s%zu bytes with %zu descriptors, where devbuf_shared_send sends %zu bytes with one",
                    message->msg_flags & MSG_TRUNC ? "over " : "", size, count, sizeof out->description);
}

devbuf_status devbuf_shared_receive(int socket, uint64_t timeout_ns, devbuf_shared *out)
{
    devbuf_status status = dvb_shared_reset(out);
    if (status == DEVBUF_OK)
        status = check_socket(socket);
    const uint64_t deadline = dvb_deadline(timeout_ns);
    while (status == DEVBUF_OK && (status = check_room(socket)) == DEVBUF_OK) {
        control_buffer control;
        struct iovec part = {.iov_base = out->description, .iov_len = sizeof out->description};
        struct msghdr message = {
            .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (size >= 0)
            return accept_message(&message, (size_t)size, out);
        /* A packet socket reports a reset once, ahead of the messages that it still holds. */
        if (errno == ECONNRESET)
            continue;
        if (errno != EAGAIN && errno != EINTR)
            return fail_with_errno("receive a descriptor");
        if (!dvb_await_descriptor(socket, POLLIN, deadline))
            return dvb_fail(DEVBUF_ERR_TIMEOUT, "timed out waiting for a descriptor");
    }
    return status;
}
