#include "holder.h"

#include "remote/socket.h"
#include "support/clock.h"
#include "support/endian.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const uint64_t HELLO_TIMEOUT = 5 * DVB_SECOND;
static const uint64_t ACCEPT_PAUSE = 50 * DVB_MILLISECOND;
static const uint64_t REPORT_INTERVAL = 200 * DVB_MILLISECOND;

/* False if the worker has gone. `refusal` is NULL to accept it. */
static bool send_reply(int fd, const remote_error *refusal)
{
    dvb_hold_reply reply = {0};
    memcpy(reply.magic, DVB_HOLD_MAGIC, sizeof reply.magic);
    dvb_store_le(reply.version, sizeof reply.version, DVB_HOLD_VERSION);
    if (refusal) {
        dvb_store_le(reply.status, sizeof reply.status, refusal->status);
        snprintf(reply.reason, sizeof reply.reason, "%.*s", (int)sizeof reply.reason - 1, refusal->text);
    }
    return send(fd, &reply, sizeof reply, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof reply;
}

static devbuf_status send_model(int fd, const server_resident *resident, remote_error *error)
{
    if (!send_reply(fd, NULL))
        return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "it hung up");
    devbuf_status status = devbuf_shared_send(fd, &resident->catalog, 0);
    for (uint32_t i = 0; i < resident->block_count && status == DEVBUF_OK; i++)
        status = devbuf_shared_send(fd, &resident->blocks[i].exported, 0);
    if (status == DEVBUF_OK)
        return DEVBUF_OK;
    return remote_error_set(error, status == DEVBUF_ERR_TIMEOUT ? DEVBUF_ERR_IO : status, "%s", devbuf_last_error());
}

static devbuf_status check_hello(const server_worker *worker, remote_error *error)
{
    const dvb_hold_hello *hello = &worker->hello;
    if (memcmp(hello->magic, DVB_HOLD_MAGIC, dvb_min(worker->received, sizeof hello->magic)) != 0)
        return remote_error_set(error, DEVBUF_ERR_FORMAT, "this is `devbuf hold`; use devbuf_weights_connect");
    if (worker->received < sizeof *hello)
        return DEVBUF_ERR_TIMEOUT;
    const unsigned oldest = (unsigned)dvb_load_le(hello->oldest_version, sizeof hello->oldest_version);
    const unsigned newest = (unsigned)dvb_load_le(hello->newest_version, sizeof hello->newest_version);
    if (oldest > DVB_HOLD_VERSION || newest < DVB_HOLD_VERSION)
        return remote_error_set(error, DEVBUF_ERR_VERSION,
                                "the worker speaks versions %u to %u of the protocol, and the holder version %d",
                                oldest, newest, DVB_HOLD_VERSION);
    return DEVBUF_OK;
}

devbuf_status server_worker_advance(server_worker *worker, const server_resident *resident, remote_error *error)
{
    const ssize_t got = recv(worker->fd, (char *)&worker->hello + worker->received,
                             sizeof worker->hello - worker->received, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return DEVBUF_ERR_TIMEOUT;
    if (got <= 0)
        return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "it hung up");
    worker->received += (size_t)got;
    const devbuf_status status = check_hello(worker, error);
    if (status == DEVBUF_OK)
        return send_model(worker->fd, resident, error);
    if (status != DEVBUF_ERR_TIMEOUT)
        send_reply(worker->fd, error);
    return status;
}

/* A worker that hung up is not worth a line. */
static void report(server_holder *self, const remote_error *error)
{
    if (error->status == DEVBUF_ERR_UNAVAILABLE || dvb_time_left(self->report_at))
        return;
    self->report_at = dvb_deadline(REPORT_INTERVAL);
    self->on_rejected(error->text);
}

/* Returns true, having closed the connection, once it is over. */
static bool serve_worker(server_holder *self, server_worker *worker, const server_resident *resident)
{
    remote_error error;
    devbuf_status status = server_worker_advance(worker, resident, &error);
    if (status == DEVBUF_ERR_TIMEOUT) {
        if (dvb_time_left(worker->deadline))
            return false;
        status = remote_error_set(&error, DEVBUF_ERR_IO, "no hello arrived in time");
        send_reply(worker->fd, &error);
    }
    if (status != DEVBUF_OK)
        report(self, &error);
    close(worker->fd);
    return true;
}

static void accept_worker(server_holder *self, const server_resident *resident)
{
    server_worker worker = {.fd = accept4(self->listener->fd, NULL, NULL, SOCK_CLOEXEC),
                            .deadline = dvb_deadline(HELLO_TIMEOUT)};
    remote_error error;
    if (worker.fd < 0) {
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            remote_error_set_errno(&error, DEVBUF_ERR_IO, "cannot accept its connection yet");
            report(self, &error);
            self->accept_at = dvb_deadline(ACCEPT_PAUSE);
        }
    } else if (remote_socket_check_owner(worker.fd, &error)) {
        send_reply(worker.fd, &error);
        report(self, &error);
        close(worker.fd);
    } else if (!serve_worker(self, &worker, resident)) {
        self->workers[self->worker_count++] = worker;
        /* A real worker's hello is quick, so the oldest connection makes room for the next. */
        if (self->worker_count == SERVER_HOLDER_MAX_WORKERS)
            self->workers[0].deadline = 0;
    }
}

void server_holder_serve(server_holder *self, const server_resident *resident, struct pollfd until[2])
{
    enum { LISTENER = 2, FIRST_WORKER = 3 };
    do {
        const bool is_paused = dvb_time_left(self->accept_at) > 0;
        struct pollfd fds[FIRST_WORKER + SERVER_HOLDER_MAX_WORKERS] = {
            until[0], until[1], {.fd = resident && !is_paused ? self->listener->fd : -1, .events = POLLIN}};
        uint64_t wake_at = is_paused ? self->accept_at : DEVBUF_FOREVER;
        for (size_t i = 0; i < self->worker_count; i++) {
            fds[FIRST_WORKER + i] = (struct pollfd){.fd = self->workers[i].fd, .events = POLLIN};
            wake_at = dvb_min(wake_at, self->workers[i].deadline);
        }
        fds[0].revents = fds[1].revents = 0;
        const struct timespec timeout = dvb_timespec(dvb_time_left(wake_at));
        ppoll(fds, FIRST_WORKER + self->worker_count, wake_at == DEVBUF_FOREVER ? NULL : &timeout, NULL);

        size_t kept = 0;
        /* Workers are accepted only once there is a model. */
        for (size_t i = 0; resident && i < self->worker_count; i++) {
            server_worker *worker = &self->workers[i];
            const bool is_due = fds[FIRST_WORKER + i].revents || !dvb_time_left(worker->deadline);
            if (!is_due || !serve_worker(self, worker, resident))
                self->workers[kept++] = *worker;
        }
        self->worker_count = kept;
        if (resident && fds[LISTENER].revents)
            accept_worker(self, resident);
        until[0] = fds[0];
        until[1] = fds[1];
    } while (!until[0].revents && !until[1].revents);
}

void server_holder_deinit(server_holder *self)
{
    while (self->worker_count > 0)
        close(self->workers[--self->worker_count].fd);
}
