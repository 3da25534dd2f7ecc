/* The public calls: check the arguments, make a message, and hand it to the transport. */
#include "comm.h"
#include "message.h"
#include "support/sized.h"

#include <inttypes.h>

/* A send's or a receive's arguments. */
typedef struct call_args {
    dvb_message_kind kind;
    int32_t peer, tag;
    devbuf_buffer *buffer;
    uint64_t offset, size;
} call_args;

static devbuf_status fail_null(const char *what)
{
    devbuf_fail(DEVBUF_ERR_INVALID, "the %s is NULL", what);
    return DEVBUF_ERR_INVALID;
}

/* The status that a call fills is optional. */
static devbuf_status check_status_struct(const devbuf_message_status *out)
{
    return out ? dvb_struct_check_size(out->struct_size, "devbuf_message_status") : DEVBUF_OK;
}

static devbuf_status check_comm(const devbuf_comm *comm)
{
    if (!comm)
        return fail_null("communicator");
    if (!dvb_comm_is_inherited(comm))
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_DEVICE_LOST, "the communicator belongs to the parent of this forked process");
}

static devbuf_status check_message(const devbuf_message *message)
{
    return message ? check_comm(message->comm) : fail_null("message");
}

static devbuf_status check_address(const devbuf_comm *comm, int32_t rank, int32_t tag, bool wildcards)
{
    devbuf_status status = check_comm(comm);
    if (status != DEVBUF_OK)
        return status;
    if ((rank < 0 || rank >= comm->size) && !(wildcards && rank == DEVBUF_ANY_SOURCE))
        return devbuf_fail(DEVBUF_ERR_INVALID, "there is no rank %d: ranks run from 0 to %d", rank, comm->size - 1);
    if ((tag < 0 || tag > comm->max_tag) && !(wildcards && tag == DEVBUF_ANY_TAG))
        return devbuf_fail(DEVBUF_ERR_INVALID, "there is no tag %d: tags run from 0 to %d", tag, comm->max_tag);
    return DEVBUF_OK;
}

static devbuf_status check_bytes(const call_args *args)
{
    if (!args->buffer)
        return args->offset || args->size ? fail_null("buffer") : DEVBUF_OK;
    uint64_t whole = devbuf_buffer_size(args->buffer);
    if (args->offset > whole || args->size > whole - args->offset)
        return devbuf_fail(DEVBUF_ERR_RANGE,
                           "%" PRIu64 " bytes at offset %" PRIu64 " are not inside a buffer of %" PRIu64 " bytes",
                           args->size, args->offset, whole);
    if (args->kind == DVB_MESSAGE_RECEIVE && devbuf_buffer_flags(args->buffer) & DEVBUF_BUFFER_READ_ONLY)
        return devbuf_fail(DEVBUF_ERR_DENIED, "cannot receive into a read-only buffer");
    return DEVBUF_OK;
}

/* NULL also where there may be no memory behind the pointer. The bytes then go through devbuf's own transfers, which
 * give an error for such pages. */
static unsigned char *safe_host_pointer(const devbuf_buffer *buffer)
{
    const bool may_fault = devbuf_buffer_flags(buffer) & (DEVBUF_BUFFER_RESERVED | DEVBUF_BUFFER_ASLEEP);
    return may_fault ? NULL : devbuf_buffer_host_pointer(buffer);
}

static devbuf_status prepare(devbuf_comm *comm, const call_args *args, bool is_blocking, devbuf_message **out)
{
    devbuf_status status = check_address(comm, args->peer, args->tag, args->kind == DVB_MESSAGE_RECEIVE);
    if (status == DEVBUF_OK)
        status = check_bytes(args);
    if (status == DEVBUF_OK)
        status = dvb_message_create(comm, args->kind, is_blocking, out);
    if (status != DEVBUF_OK)
        return status;
    devbuf_message *message = *out;
    message->peer = args->peer;
    message->tag = args->tag;
    message->offset = args->offset;
    message->size = args->size;
    if (args->size) {
        unsigned char *host = safe_host_pointer(args->buffer);
        message->buffer = devbuf_buffer_retain(args->buffer);
        message->host = host ? host + args->offset : NULL;
    }
    return DEVBUF_OK;
}

/* `status` is the result of starting the message. On success this gives it to the caller, or releases the caller's
 * reference if `out` is NULL. On failure the transport never took its reference, so this frees the message. */
static devbuf_status hand_over(devbuf_message *message, devbuf_status status, devbuf_message **out)
{
    if (status != DEVBUF_OK) {
        message->status = status;
        dvb_message_drop_data(message);
        atomic_store(&message->references, 1);
    }
    if (status == DEVBUF_OK && out)
        *out = message;
    else
        dvb_message_release(message);
    return status;
}

static devbuf_status copy_to_pool_and_start(devbuf_message *send)
{
    devbuf_status status =
        send->size ? devbuf_buffer_read(send->host, send->buffer, send->offset, send->size) : DEVBUF_OK;
    if (status != DEVBUF_OK)
        return status;
    devbuf_buffer_release(send->buffer);
    send->buffer = NULL;
    status = send->comm->transport->start(send);
    if (status == DEVBUF_OK)
        dvb_message_settle(send, DEVBUF_OK, NULL);
    return status;
}

static devbuf_status launch_send(devbuf_message *send, devbuf_request after)
{
    bool buffered = send->mode == DEVBUF_SEND_BUFFERED;
    if (buffered) {
        send->host = NULL;
        devbuf_status status = dvb_message_reserve(send);
        if (status != DEVBUF_OK)
            return status;
    }
    /* A request that has already failed defers the send too, so that the failure reaches the receiver. */
    bool met = !after.condition;
    if (!met && (devbuf_request_test(after, &met) != DEVBUF_OK || !met))
        return dvb_deferred_send_start(send, after);
    return buffered ? copy_to_pool_and_start(send) : send->comm->transport->start(send);
}

static devbuf_status start_send(devbuf_comm *comm, const call_args *args, const devbuf_send_options *given,
                                bool is_blocking, devbuf_message **out)
{
    devbuf_send_options options;
    devbuf_status status = dvb_struct_import(&options, sizeof options, given, "devbuf_send_options");
    if (status == DEVBUF_OK && options.mode > DEVBUF_SEND_BUFFERED)
        status = devbuf_fail(DEVBUF_ERR_INVALID, "there is no send mode %" PRIu32, options.mode);
    devbuf_message *send = NULL;
    /* A buffered send outlives even a blocking call, so the transport must treat it as non-blocking. */
    if (status == DEVBUF_OK)
        status = prepare(comm, args, is_blocking && options.mode != DEVBUF_SEND_BUFFERED, &send);
    if (status != DEVBUF_OK)
        return status;
    send->mode = options.mode;
    send->envelope = (dvb_envelope){.source = comm->rank, .tag = args->tag, .size = args->size};
    send->has_envelope = true;
    return hand_over(send, launch_send(send, options.after), out);
}

static devbuf_status start(devbuf_comm *comm, const call_args *args, bool is_blocking, devbuf_message **out)
{
    devbuf_message *message = NULL;
    devbuf_status status = prepare(comm, args, is_blocking, &message);
    return status == DEVBUF_OK ? hand_over(message, comm->transport->start(message), out) : status;
}

static void export_status(devbuf_message_status *out, dvb_envelope envelope)
{
    devbuf_message_status known = {.source = envelope.source, .tag = envelope.tag, .size = envelope.size};
    if (out)
        dvb_struct_export(out, &known, sizeof known, "devbuf_message_status");
}

static devbuf_status wait_for(devbuf_message *message, uint64_t timeout_ns, devbuf_message_status *out)
{
    devbuf_comm *comm = message->comm;
    /* A message is marked as settled just before its request changes, so the wait below is then short. */
    if (comm->transport->progress && !atomic_load(&message->is_settled))
        timeout_ns = comm->transport->progress(comm, message, timeout_ns) ? DEVBUF_FOREVER : 0;
    devbuf_status status = devbuf_request_wait(message->request, timeout_ns);
    if (out && status != DEVBUF_ERR_TIMEOUT && message->has_envelope)
        export_status(out, message->envelope);
    return status;
}

static devbuf_status wait_and_release(devbuf_message *message, devbuf_message_status *out)
{
    devbuf_status status = wait_for(message, DEVBUF_FOREVER, out);
    dvb_message_release(message);
    return status;
}

devbuf_comm *devbuf_comm_retain(devbuf_comm *comm)
{
    if (comm)
        atomic_fetch_add_explicit(&comm->references, 1, memory_order_relaxed);
    return comm;
}

void devbuf_comm_release(devbuf_comm *comm)
{
    if (!comm || dvb_comm_is_inherited(comm) ||
        atomic_fetch_sub_explicit(&comm->references, 1, memory_order_acq_rel) != 1)
        return;
    dvb_deferred_sends_close(&comm->deferred);
    comm->transport->leave(comm);
    dvb_comm_drop(comm);
}

int32_t devbuf_comm_rank(const devbuf_comm *comm)
{
    return comm ? comm->rank : -1;
}

int32_t devbuf_comm_size(const devbuf_comm *comm)
{
    return comm ? comm->size : 0;
}

devbuf_status devbuf_comm_get_info(devbuf_comm *comm, devbuf_comm_info *out)
{
    devbuf_status status = check_comm(comm);
    if (status != DEVBUF_OK)
        return status;
    if (comm->transport->progress)
        comm->transport->progress(comm, NULL, 0);
    devbuf_comm_info known = {.buffered_limit = comm->buffered_limit,
                              .buffered_bytes = atomic_load(&comm->buffered_bytes),
                              .max_tag = comm->max_tag};
    return dvb_struct_export(out, &known, sizeof known, "devbuf_comm_info");
}

devbuf_status devbuf_comm_send(devbuf_comm *comm, int32_t destination, int32_t tag, devbuf_buffer *src, uint64_t offset,
                               uint64_t size, const devbuf_send_options *options)
{
    const call_args args = {
        .kind = DVB_MESSAGE_SEND, .peer = destination, .tag = tag, .buffer = src, .offset = offset, .size = size};
    devbuf_message *send = NULL;
    devbuf_status status = start_send(comm, &args, options, true, &send);
    return status == DEVBUF_OK ? wait_and_release(send, NULL) : status;
}

devbuf_status devbuf_comm_receive(devbuf_comm *comm, devbuf_buffer *dst, uint64_t offset, uint64_t capacity,
                                  int32_t source, int32_t tag, devbuf_message_status *out)
{
    const call_args args = {
        .kind = DVB_MESSAGE_RECEIVE, .peer = source, .tag = tag, .buffer = dst, .offset = offset, .size = capacity};
    devbuf_message *receive = NULL;
    devbuf_status status = check_status_struct(out);
    if (status == DEVBUF_OK)
        status = start(comm, &args, true, &receive);
    return status == DEVBUF_OK ? wait_and_release(receive, out) : status;
}

devbuf_status devbuf_comm_barrier(devbuf_comm *comm)
{
    devbuf_message *barrier = NULL;
    devbuf_status status = start(comm, &(call_args){.kind = DVB_MESSAGE_BARRIER}, true, &barrier);
    return status == DEVBUF_OK ? wait_and_release(barrier, NULL) : status;
}

devbuf_status devbuf_comm_start_send(devbuf_comm *comm, int32_t destination, int32_t tag, devbuf_buffer *src,
                                     uint64_t offset, uint64_t size, const devbuf_send_options *options,
                                     devbuf_message **out)
{
    if (out)
        *out = NULL;
    const call_args args = {
        .kind = DVB_MESSAGE_SEND, .peer = destination, .tag = tag, .buffer = src, .offset = offset, .size = size};
    return start_send(comm, &args, options, false, out);
}

devbuf_status devbuf_comm_start_receive(devbuf_comm *comm, devbuf_buffer *dst, uint64_t offset, uint64_t capacity,
                                        int32_t source, int32_t tag, devbuf_message **out)
{
    if (out)
        *out = NULL;
    const call_args args = {
        .kind = DVB_MESSAGE_RECEIVE, .peer = source, .tag = tag, .buffer = dst, .offset = offset, .size = capacity};
    return start(comm, &args, false, out);
}

devbuf_status devbuf_comm_start_barrier(devbuf_comm *comm, devbuf_message **out)
{
    if (out)
        *out = NULL;
    return start(comm, &(call_args){.kind = DVB_MESSAGE_BARRIER}, false, out);
}

static devbuf_status probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns,
                           devbuf_message_status *out)
{
    dvb_envelope envelope;
    devbuf_status status = check_address(comm, source, tag, true);
    if (status == DEVBUF_OK)
        status = check_status_struct(out);
    if (status == DEVBUF_OK)
        status = comm->transport->probe(comm, source, tag, timeout_ns, &envelope);
    if (status == DEVBUF_OK)
        export_status(out, envelope);
    return status;
}

devbuf_status devbuf_comm_probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns,
                                devbuf_message_status *out)
{
    devbuf_status status = probe(comm, source, tag, timeout_ns, out);
    return status == DEVBUF_ERR_TIMEOUT ? devbuf_fail(status, "rank %d: no matching message came in time", comm->rank)
                                        : status;
}

devbuf_status devbuf_comm_try_probe(devbuf_comm *comm, int32_t source, int32_t tag, bool *found,
                                    devbuf_message_status *out)
{
    if (!found)
        return fail_null("flag to set");
    devbuf_status status = probe(comm, source, tag, 0, out);
    *found = status == DEVBUF_OK;
    return status == DEVBUF_ERR_TIMEOUT ? DEVBUF_OK : status;
}

devbuf_message *devbuf_message_retain(devbuf_message *message)
{
    if (message)
        atomic_fetch_add_explicit(&message->references, 1, memory_order_relaxed);
    return message;
}

void devbuf_message_release(devbuf_message *message)
{
    if (message && !dvb_comm_is_inherited(message->comm))
        dvb_message_release(message);
}

devbuf_request devbuf_message_request(const devbuf_message *message)
{
    return message ? message->request : (devbuf_request){0};
}

devbuf_status devbuf_message_wait(devbuf_message *message, uint64_t timeout_ns, devbuf_message_status *out)
{
    devbuf_status status = check_message(message);
    if (status == DEVBUF_OK)
        status = check_status_struct(out);
    return status == DEVBUF_OK ? wait_for(message, timeout_ns, out) : status;
}

devbuf_status devbuf_message_cancel(devbuf_message *message)
{
    devbuf_status status = check_message(message);
    if (status != DEVBUF_OK)
        return status;
    if (message->kind != DVB_MESSAGE_RECEIVE)
        return devbuf_fail(DEVBUF_ERR_INVALID, "only a receive can be cancelled");
    message->comm->transport->cancel(message);
    return DEVBUF_OK;
}
