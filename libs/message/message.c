#include "message.h"

#include "comm.h"

#include <devbuf/size.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each buffered send takes at least this much of the pool, which therefore also limits the number of tiny ones. */
enum { MIN_BUFFERED_SIZE = 256 };

static devbuf_status allocate(devbuf_comm *comm, devbuf_message **out)
{
    devbuf_message *message = malloc(comm->transport->message_size);
    if (!message) {
        devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no memory for a message", comm->rank);
        return DEVBUF_ERR_NO_MEMORY;
    }
    message->request.value = 0;
    devbuf_status status = devbuf_condition_create(comm->env, 0, &message->request.condition);
    if (status == DEVBUF_OK)
        *out = message;
    else
        free(message);
    return status;
}

devbuf_status dvb_message_create(devbuf_comm *comm, dvb_message_kind kind, bool is_blocking, devbuf_message **out)
{
    devbuf_message *message = is_blocking ? atomic_exchange(&comm->spare, NULL) : NULL;
    devbuf_status status = message ? DEVBUF_OK : allocate(comm, &message);
    if (status != DEVBUF_OK)
        return status;
    devbuf_request request = {.condition = message->request.condition, .value = message->request.value + 1};
    memset(message, 0, comm->transport->zeroed_size);
    message->comm = comm;
    message->request = request;
    message->kind = kind;
    message->is_blocking = is_blocking;
    atomic_init(&message->references, 2);
    atomic_init(&message->data_users, 1);
    dvb_comm_hold(comm);
    *out = message;
    return DEVBUF_OK;
}

void dvb_message_free(devbuf_message *message)
{
    devbuf_condition_release(message->request.condition);
    free(message->error);
    free(message);
}

void dvb_message_release(devbuf_message *message)
{
    if (atomic_fetch_sub_explicit(&message->references, 1, memory_order_acq_rel) != 1)
        return;
    devbuf_comm *comm = message->comm;
    devbuf_message *none = NULL;
    bool reusable = message->is_blocking && message->status == DEVBUF_OK;
    if (!reusable || !atomic_compare_exchange_strong(&comm->spare, &none, message))
        dvb_message_free(message);
    dvb_comm_drop(comm);
}

static uint64_t pool_room(const devbuf_message *send)
{
    return dvb_max(send->size, MIN_BUFFERED_SIZE);
}

static bool take_room(devbuf_comm *comm, uint64_t room, uint64_t *taken)
{
    *taken = atomic_load(&comm->buffered_bytes);
    while (room <= comm->buffered_limit - *taken) {
        if (atomic_compare_exchange_weak(&comm->buffered_bytes, taken, *taken + room))
            return true;
    }
    return false;
}

devbuf_status dvb_message_reserve(devbuf_message *send)
{
    devbuf_comm *comm = send->comm;
    uint64_t room = pool_room(send), taken = 0;
    bool fits = take_room(comm, room, &taken);
    if (!fits && comm->transport->progress) {
        /* Replies that have arrived unread may free some room. */
        comm->transport->progress(comm, NULL, 0);
        fits = take_room(comm, room, &taken);
    }
    if (!fits)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY,
                           "rank %d: the pool for buffered sends has no room for %s: messages not yet received take "
                           "%s of its %s; raise buffered_limit or use a standard send",
                           comm->rank, devbuf_size_format(room).text, devbuf_size_format(taken).text,
                           devbuf_size_format(comm->buffered_limit).text);
    send->host = malloc(room);
    if (send->host)
        return DEVBUF_OK;
    atomic_fetch_sub(&comm->buffered_bytes, room);
    return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no host memory for a buffered send of %s", comm->rank,
                       devbuf_size_format(room).text);
}

void dvb_message_fail(devbuf_message *message, devbuf_status status, const char *format, ...)
{
    if (status == DEVBUF_OK || message->status != DEVBUF_OK)
        return;
    message->status = status;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message->error, format, arguments) < 0)
        message->error = NULL;
    va_end(arguments);
}

void dvb_message_check(devbuf_message *message, devbuf_status status, const char *context)
{
    if (status != DEVBUF_OK)
        dvb_message_fail(message, status, "rank %d: %s: %s", message->comm->rank, context, devbuf_last_error());
}

void dvb_message_fail_left(devbuf_message *message, int32_t rank_that_left)
{
    dvb_message_fail(message, DEVBUF_ERR_UNAVAILABLE, "rank %d has left the communicator", rank_that_left);
}

void dvb_message_fail_cancelled(devbuf_message *receive)
{
    dvb_message_fail(receive, DEVBUF_ERR_CANCELLED, "rank %d: the receive was cancelled", receive->comm->rank);
}

const char *dvb_message_error(const devbuf_message *message)
{
    return message->error ? message->error : devbuf_status_string(message->status);
}

uint64_t dvb_message_match(devbuf_message *receive, dvb_envelope envelope)
{
    receive->envelope = envelope;
    receive->has_envelope = true;
    return dvb_min(envelope.size, receive->size);
}

void dvb_message_settle(devbuf_message *message, devbuf_status status, const char *error)
{
    if (atomic_exchange(&message->is_settled, true))
        return;
    if (status == DEVBUF_OK)
        devbuf_condition_set(message->request.condition, message->request.value);
    else
        devbuf_condition_fail_with(message->request.condition, status, error);
}

void dvb_message_drop_data(devbuf_message *message)
{
    if (atomic_fetch_sub_explicit(&message->data_users, 1, memory_order_acq_rel) != 1)
        return;
    if (message->mode == DEVBUF_SEND_BUFFERED && message->host) {
        free(message->host);
        atomic_fetch_sub(&message->comm->buffered_bytes, pool_room(message));
    }
    devbuf_buffer_release(message->buffer);
}

void dvb_message_finish(devbuf_message *message)
{
    const dvb_envelope *envelope = &message->envelope;
    if (envelope->size > message->size)
        dvb_message_fail(message, DEVBUF_ERR_TRUNCATED,
                         "rank %d: the message from rank %d with tag %d has %" PRIu64
                         " bytes, and the receive has room for %" PRIu64,
                         message->comm->rank, envelope->source, envelope->tag, envelope->size, message->size);
    dvb_message_drop_data(message);
    dvb_message_settle(message, message->status, message->status ? dvb_message_error(message) : NULL);
    if (message->status != DEVBUF_OK && message->after.condition)
        dvb_deferred_send_abandon(message);
    dvb_message_release(message);
}
