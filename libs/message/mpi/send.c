/* A send's stages, from the last to the first. */
#include "engine.h"

#include <stdio.h>
#include <string.h>

enum { ENVELOPE_SLOT, REPLY_SLOT, NOTICE_SLOT };

static void post_notice(operation *send, int tag)
{
    wire_notice *notice = &send->wire.notice;
    *notice = (wire_notice){(int32_t)send->base.status};
    snprintf(notice->text, sizeof notice->text, "%s", dvm_message_error(&send->base));
    dvm_mpi_post_send(send, NOTICE_SLOT, notice, sizeof *notice, send->base.peer, tag, comm_of(send)->payloads);
}

static step explain_failure(operation *send)
{
    if (send->pending)
        return STEP_WAIT;
    post_notice(send, wire_tag_to(send->reply.id));
    return go_to(send, dvm_mpi_await_requests);
}

static step send_pieces(operation *send)
{
    piece_stream *stream = &send->stream;
    uint64_t piece = stream->posted;
    if (piece == dvm_mpi_piece_count(send))
        return go_to(send, stream->spoiled ? explain_failure : dvm_mpi_await_requests);
    int slot = (int)(piece % SLOTS);
    if (send->pending & 1U << slot)
        return STEP_WAIT;
    dvm_mpi_stage_piece(send, piece);
    stream->spoiled = send->base.status != DEVBUF_OK;
    dvm_mpi_post_send(send, slot, stream->spoiled ? NULL : dvm_mpi_piece_memory(send, piece),
                      stream->spoiled ? 0 : dvm_mpi_piece_size(send, piece), send->base.peer,
                      wire_tag_to(send->reply.id), comm_of(send)->payloads);
    stream->posted++;
    return stream->lane ? STEP_YIELD : STEP_NEXT;
}

static step await_reply(operation *send)
{
    if (send->pending)
        return STEP_WAIT;
    if (send->reply.refused)
        dvm_message_fail_left(&send->base, send->base.peer);
    if (send->reply.size == 0)
        return STEP_DONE;
    return dvm_mpi_open_stream(send, send->reply.size, send->reply.piece_size) ? go_to(send, send_pieces) : STEP_WAIT;
}

static step await_gate(operation *send)
{
    if (send->base.held)
        return STEP_WAIT;
    post_notice(send, wire_tag_from(send->id));
    return go_to(send, await_reply);
}

/* Only a caller who waits anyway reads a device here. */
static bool pack_bytes(operation *send)
{
    devbuf_message *base = &send->base;
    if (base->size > WIRE_INLINE_SIZE || base->held)
        return false;
    if (base->host)
        memcpy(send->wire.bytes, base->host, base->size);
    if (base->host || base->size == 0)
        return true;
    if (base->blocking)
        dvm_message_check(base, devbuf_buffer_read(send->wire.bytes, base->buffer, base->offset, base->size),
                          "cannot send");
    return base->blocking && base->status == DEVBUF_OK;
}

void dvm_mpi_pack(operation *send)
{
    const devbuf_message *base = &send->base;
    uint32_t flags = base->mode == DEVBUF_SEND_STANDARD ? 0 : WIRE_WANTS_REPLY;
    if (pack_bytes(send))
        flags |= WIRE_INLINE;
    else
        flags = WIRE_WANTS_REPLY | (base->held ? WIRE_HELD : 0) | (base->host ? 0 : WIRE_STAGED);
    send->wire.header = (wire_header){base->size, 0, flags};
}

void dvm_mpi_begin_send(operation *send)
{
    mpi_comm *comm = comm_of(send);
    wire_header *header = &send->wire.header;
    int rank = send->base.peer;
    header->id = send->id;
    dvm_mpi_post_send(send, ENVELOPE_SLOT, header, sizeof *header + (header->flags & WIRE_INLINE ? header->size : 0),
                      rank, send->base.tag, comm->envelopes);
    if (send->broken)
        return;
    comm->sent[rank]++;
    if (header->flags & WIRE_WANTS_REPLY) {
        send->stage = send->base.held ? await_gate : await_reply;
        dvm_mpi_post_receive(send, REPLY_SLOT, &send->reply, sizeof send->reply, rank, wire_tag_to(send->id),
                             comm->payloads);
    }
}

void dvm_mpi_unblock(devbuf_message *base, devbuf_status status, const char *why)
{
    operation *send = (operation *)base;
    mpi_comm *comm = comm_of(send);
    lock_engine(comm);
    base->held = false;
    if (send->stage == await_gate) {
        dvm_message_fail(base, status, "%s", why);
        dvm_mpi_wake(send);
        dvm_thread_wake(&comm->progress);
    }
    unlock_engine(comm);
}
