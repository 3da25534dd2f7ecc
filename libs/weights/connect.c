#include "connect.h"

#include "catalog.h"
#include "remote/socket.h"
#include "support/endian.h"
#include "support/poll.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static devbuf_status receive_reply(int socket, uint64_t deadline, dvb_hold_reply *reply)
{
    for (size_t done = 0; done < sizeof *reply;) {
        const ssize_t got = recv(socket, (char *)reply + done, sizeof *reply - done, MSG_DONTWAIT);
        done += got > 0 ? (size_t)got : 0;
        if (memcmp(reply->magic, DVB_HOLD_MAGIC, dvb_min(done, sizeof reply->magic)) != 0)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "what listens there is not `devbuf hold`");
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "the connection was closed with no answer: the holder has "
                                                       "ended, or what listens there is not `devbuf hold`");
        if (got < 0 && !dvb_await_descriptor(socket, POLLIN, deadline))
            return DEVBUF_ERR_TIMEOUT;
    }
    return DEVBUF_OK;
}

static devbuf_status greet(int socket, uint64_t deadline)
{
    dvb_hold_hello hello;
    memcpy(hello.magic, DVB_HOLD_MAGIC, sizeof hello.magic);
    dvb_store_le(hello.oldest_version, sizeof hello.oldest_version, DVB_HOLD_VERSION);
    dvb_store_le(hello.newest_version, sizeof hello.newest_version, DVB_HOLD_VERSION);
    /* If this fails, the holder has hung up, and its reply or the lack of one says why. */
    (void)send(socket, &hello, sizeof hello, MSG_DONTWAIT | MSG_NOSIGNAL);

    dvb_hold_reply reply = {0};
    const devbuf_status status = receive_reply(socket, deadline, &reply);
    if (status != DEVBUF_OK)
        return status;
    const unsigned version = (unsigned)dvb_load_le(reply.version, sizeof reply.version);
    const uint64_t refusal = dvb_load_le(reply.status, sizeof reply.status);
    if (version != DVB_HOLD_VERSION)
        return devbuf_fail(DEVBUF_ERR_VERSION,
                           "the holder speaks version %u of the protocol, and this release version %d", version,
                           DVB_HOLD_VERSION);
    if (refusal == DEVBUF_OK)
        return DEVBUF_OK;
    const bool is_known = refusal == DEVBUF_ERR_DENIED || refusal == DEVBUF_ERR_VERSION || refusal == DEVBUF_ERR_FORMAT;
    return devbuf_fail(is_known ? (devbuf_status)refusal : DEVBUF_ERR_UNAVAILABLE, "the holder refuses: %.*s",
                       (int)sizeof reply.reason, reply.reason);
}

static devbuf_status receive_descriptors(int socket, uint64_t deadline, devbuf_weights *model)
{
    dvb_held *held = model->held = dvb_held_create();
    if (!held)
        return dvb_fail_host_memory();
    uint32_t block_count = 0;
    devbuf_shared catalog = {.struct_size = sizeof catalog};
    devbuf_status status = devbuf_shared_receive(socket, dvb_time_left(deadline), &catalog);
    if (status == DEVBUF_OK)
        status = dvb_in_file(dvb_read_catalog(model, &catalog, &block_count), "the holder's catalog");
    while (status == DEVBUF_OK && held->block_count < block_count) {
        devbuf_shared *block = &held->blocks[held->block_count];
        block->struct_size = sizeof *block;
        status = devbuf_shared_receive(socket, dvb_time_left(deadline), block);
        held->block_count += status == DEVBUF_OK;
    }
    return status;
}

devbuf_status dvb_receive_model(int socket, uint64_t deadline, devbuf_weights **out)
{
    devbuf_weights *model = NULL;
    devbuf_status status = greet(socket, deadline);
    if (status == DEVBUF_OK)
        status = dvb_model_create(&model);
    if (status == DEVBUF_OK)
        status = receive_descriptors(socket, deadline, model);
    if (status == DEVBUF_OK)
        *out = model;
    else
        devbuf_weights_release(model);
    if (status == DEVBUF_ERR_TIMEOUT)
        return devbuf_fail(status, "the holder did not answer in time: it is stopped, or still loading its model");
    return status;
}

static devbuf_status open_socket(const char *path, uint64_t deadline, int *fd)
{
    remote_address address;
    remote_error error;
    if (remote_address_of_path(path, &address, &error))
        return devbuf_fail(error.status, "%s", error.text);
    /* Connecting waits only while the holder's backlog is full. It needs a finite deadline. */
    const uint64_t connect_by = dvb_min(deadline, dvb_deadline(365 * (86400 * DVB_SECOND)));
    if (remote_socket_connect(&address, connect_by, fd, &error)) {
        if (error.status != DEVBUF_ERR_UNAVAILABLE)
            return devbuf_fail(error.status, "%s", error.text);
        if (errno == EMFILE || errno == ENFILE)
            return devbuf_fail(DEVBUF_ERR_IO, "%s; close some descriptors or raise `ulimit -n`", error.text);
        return devbuf_fail(errno == ETIMEDOUT ? DEVBUF_ERR_TIMEOUT : error.status,
                           "%s; is `devbuf hold` running there?", error.text);
    }
    if (remote_socket_check_owner(*fd, &error) == DEVBUF_OK)
        return DEVBUF_OK;
    close(*fd);
    return devbuf_fail(error.status, "%s: %s", address.text, error.text);
}

devbuf_status devbuf_weights_connect(const char *socket, uint64_t timeout_ns, devbuf_weights **out)
{
    if (out)
        *out = NULL;
    if (!socket || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "connecting to a holder: the socket's path or the output is NULL");
    static const char prefix[] = "unix:";
    const char *path = strncasecmp(socket, prefix, strlen(prefix)) == 0 ? socket + strlen(prefix) : socket;
    const uint64_t deadline = dvb_deadline(timeout_ns);
    int fd = -1;
    devbuf_status status = open_socket(path, deadline, &fd);
    if (status != DEVBUF_OK)
        return status;
    status = dvb_in_file(dvb_receive_model(fd, deadline, out), socket);
    close(fd);
    return status;
}
