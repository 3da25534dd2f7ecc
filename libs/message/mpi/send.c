/* The stages are defined from the last to the first. */
#include "send.h"

#include <stdio.h>
#include <string.h>

enum { ENVELOPE_SLOT, REPLY_SLOT, NOTICE_SLOT };

static void post_notice(dvb_mpi_operation *send, int tag)
{
    dvb_wire_notice *notice = &send->wire.notice;
    *notice = (dvb_wire_notice){.status = (int32_t)send->base.status};
    snprintf(notice->text, sizeof notice->text, "%s", dvb_message_error(&send->base));
    dvb_mpi_post_send(send, NOTICE_SLOT, notice, sizeof *notice, send->base.peer, tag,
                      dvb_mpi_comm_of(send)->payloads.channel);
}

static dvb_mpi_stage_result explain_failure(dvb_mpi_operation *send)
{
    if (send->pending)
        return DVB_MPI_WAIT;
    post_notice(send, dvb_wire_tag_to(send->reply.id));
    return dvb_mpi_go_to(send, dvb_mpi_await_requests);
}

/* After a failure it still sends every piece, but empty, so that the receiver's requests complete. */
static dvb_mpi_stage_result send_pieces(dvb_mpi_operation *send)
{
    dvb_mpi_pieces *pieces = &send->pieces;
    uint64_t piece = pieces->posted;
    if (piece == dvb_mpi_piece_count(send))
        return dvb_mpi_go_to(send, pieces->sender_failed ? explain_failure : dvb_mpi_await_requests);
    int slot = (int)(piece % DVB_MPI_SLOTS);
    if (send->pending & 1U << slot)
        return DVB_MPI_WAIT;
    dvb_mpi_copy_piece(send, piece);
    pieces->sender_failed = send->base.status != DEVBUF_OK;
    dvb_mpi_post_send(send, slot, pieces->sender_failed ? NULL : dvb_mpi_piece_memory(send, piece),
                      pieces->sender_failed ? 0 : dvb_mpi_piece_size(send, piece), send->base.peer,
                      dvb_wire_tag_to(send->reply.id), dvb_mpi_comm_of(send)->payloads.channel);
    pieces->posted++;
    return pieces->staging_slot ? DVB_MPI_YIELD : DVB_MPI_CONTINUE;
}

static dvb_mpi_stage_result await_reply(dvb_mpi_operation *send)
{
    if (send->pending)
        return DVB_MPI_WAIT;
    if (send->reply.refused)
        dvb_message_fail_left(&send->base, send->base.peer);
    if (send->reply.size == 0)
        return DVB_MPI_DONE;
    return dvb_mpi_pieces_open(send, send->reply.size, send->reply.piece_size) ? dvb_mpi_go_to(send, send_pieces)
                                                                               : DVB_MPI_WAIT;
}

static void expect_reply(dvb_mpi_operation *send)
{
    send->stage = await_reply;
    dvb_mpi_payloads_receive(send, REPLY_SLOT, &send->reply, sizeof send->reply, send->base.peer,
                             dvb_wire_tag_to(send->id));
}

/* The receiver replies only after the notice, so there is nothing to poll MPI for while a send is deferred. */
static dvb_mpi_stage_result await_resume(dvb_mpi_operation *send)
{
    if (send->base.is_deferred)
        return DVB_MPI_WAIT;
    post_notice(send, dvb_wire_tag_from(send->id));
    expect_reply(send);
    return DVB_MPI_CONTINUE;
}

/* Returns whether the bytes are now in the envelope. Reading a device may block, so only a blocking send does that. */
static bool pack_bytes(dvb_mpi_operation *send)
{
    devbuf_message *base = &send->base;
    if (base->size > DVB_WIRE_INLINE_SIZE || base->is_deferred)
        return false;
    if (base->host)
        memcpy(send->wire.bytes, base->host, base->size);
    if (base->host || base->size == 0)
        return true;
    if (base->is_blocking)
        dvb_message_check(base, devbuf_buffer_read(send->wire.bytes, base->buffer, base->offset, base->size),
                          "cannot send");
    return base->is_blocking && base->status == DEVBUF_OK;
}

void dvb_mpi_send_pack(dvb_mpi_operation *send)
{
    const devbuf_message *base = &send->base;
    uint32_t flags = base->mode == DEVBUF_SEND_STANDARD ? 0 : DVB_WIRE_WANTS_REPLY;
    if (pack_bytes(send))
        flags |= DVB_WIRE_INLINE;
    else
        flags = DVB_WIRE_WANTS_REPLY | (base->is_deferred ? DVB_WIRE_DEFERRED : 0) | (base->host ? 0 : DVB_WIRE_STAGED);
    send->wire.header = (dvb_wire_header){.size = base->size, .flags = flags};
}

void dvb_mpi_send_begin(dvb_mpi_operation *send)
{
    dvb_mpi_comm *comm = dvb_mpi_comm_of(send);
    dvb_wire_header *header = &send->wire.header;
    int rank = send->base.peer;
    header->id = send->id;
    send->stage = dvb_mpi_await_requests;
    dvb_mpi_post_send(send, ENVELOPE_SLOT, header,
                      sizeof *header + (header->flags & DVB_WIRE_INLINE ? header->size : 0), rank, send->base.tag,
                      comm->envelopes.channel);
    if (send->is_broken)
        return;
    comm->envelopes.sent[rank]++;
    if (send->base.is_deferred)
        send->stage = await_resume;
    else if (header->flags & DVB_WIRE_WANTS_REPLY)
        expect_reply(send);
}

void dvb_mpi_send_resume(dvb_mpi_operation *send, devbuf_status status, const char *error)
{
    send->base.is_deferred = false;
    if (send->stage == await_resume) {
        dvb_message_fail(&send->base, status, "%s", error);
        dvb_mpi_wake(send);
    }
}
