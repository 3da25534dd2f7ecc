/* The stages are defined from the last to the first. */
#include "receive.h"

#include <string.h>

/* The reply uses the last slot, so that the first pieces can be posted while it is still being sent. */
enum { NOTICE_SLOT = 0, REPLY_SLOT = DVB_MPI_SLOTS - 1 };

static uint64_t accepted_size(const dvb_mpi_operation *receive)
{
    return dvb_min(receive->base.envelope.size, receive->base.size);
}

static void post_reply(dvb_mpi_operation *receive, uint64_t size, uint32_t piece_size)
{
    receive->reply =
        (dvb_wire_reply){.size = size, .piece_size = piece_size, .id = receive->id, .refused = receive->is_refusal};
    dvb_mpi_post_send(receive, REPLY_SLOT, &receive->reply, sizeof receive->reply, receive->base.envelope.source,
                      dvb_wire_tag_to(receive->wire.header.id), dvb_mpi_comm_of(receive)->payloads.channel);
}

static void expect_notice(dvb_mpi_operation *receive, int tag)
{
    dvb_mpi_payloads_receive(receive, NOTICE_SLOT, &receive->wire.notice, sizeof(dvb_wire_notice),
                             receive->base.envelope.source, tag);
}

static void apply_notice(dvb_mpi_operation *receive)
{
    const dvb_wire_notice *notice = &receive->wire.notice;
    dvb_message_fail(&receive->base, (devbuf_status)notice->status, "%s", notice->text);
}

static dvb_mpi_stage_result await_explanation(dvb_mpi_operation *receive)
{
    if (receive->pending)
        return DVB_MPI_WAIT;
    apply_notice(receive);
    return DVB_MPI_DONE;
}

static bool is_slot_free(const dvb_mpi_operation *receive, uint64_t piece)
{
    return !(receive->pending & 1U << piece % DVB_MPI_SLOTS);
}

/* After a failure it still takes every piece, so that the sender finishes. */
static dvb_mpi_stage_result receive_pieces(dvb_mpi_operation *receive)
{
    dvb_mpi_pieces *pieces = &receive->pieces;
    uint64_t count = dvb_mpi_piece_count(receive);
    if (pieces->posted < dvb_min(count, pieces->finished + DVB_MPI_SLOTS) && is_slot_free(receive, pieces->posted)) {
        uint64_t piece = pieces->posted++;
        dvb_mpi_payloads_receive(receive, (int)(piece % DVB_MPI_SLOTS), dvb_mpi_piece_memory(receive, piece),
                                 dvb_mpi_piece_size(receive, piece), receive->base.envelope.source,
                                 dvb_wire_tag_to(receive->id));
        return DVB_MPI_CONTINUE;
    }
    if (pieces->finished == count) {
        if (pieces->sender_failed)
            expect_notice(receive, dvb_wire_tag_to(receive->id));
        return dvb_mpi_go_to(receive, pieces->sender_failed ? await_explanation : dvb_mpi_await_requests);
    }
    if (!is_slot_free(receive, pieces->finished))
        return DVB_MPI_WAIT;
    uint64_t piece = pieces->finished++;
    pieces->sender_failed |= dvb_mpi_byte_count(&receive->slots[piece % DVB_MPI_SLOTS].request.result) == 0;
    if (!pieces->sender_failed)
        dvb_mpi_copy_piece(receive, piece);
    return pieces->staging_slot ? DVB_MPI_YIELD : DVB_MPI_CONTINUE;
}

static dvb_mpi_stage_result ask_for_pieces(dvb_mpi_operation *receive)
{
    bool staged = !receive->base.host || receive->wire.header.flags & DVB_WIRE_STAGED;
    uint32_t piece_size = staged ? DVB_WIRE_STAGED_PIECE_SIZE : DVB_WIRE_DIRECT_PIECE_SIZE;
    if (!dvb_mpi_pieces_open(receive, accepted_size(receive), piece_size))
        return DVB_MPI_WAIT;
    if (receive->base.status != DEVBUF_OK)
        receive->pieces.size = 0;
    post_reply(receive, receive->pieces.size, piece_size);
    return dvb_mpi_go_to(receive, receive_pieces);
}

static dvb_mpi_stage_result await_sender(dvb_mpi_operation *receive)
{
    if (receive->pending)
        return DVB_MPI_WAIT;
    apply_notice(receive);
    return dvb_mpi_go_to(receive, ask_for_pieces);
}

static void unpack_bytes(dvb_mpi_operation *receive)
{
    devbuf_message *base = &receive->base;
    uint64_t size = accepted_size(receive);
    if (base->host) {
        memcpy(base->host, receive->wire.bytes, size);
    } else if (size) {
        dvb_mpi_unlock(dvb_mpi_comm_of(receive));
        devbuf_status status = devbuf_buffer_write(base->buffer, base->offset, receive->wire.bytes, size);
        dvb_mpi_lock(dvb_mpi_comm_of(receive));
        dvb_message_check(base, status, "cannot receive");
    }
}

static dvb_mpi_stage_result open_envelope(dvb_mpi_operation *receive)
{
    const dvb_wire_header *header = &receive->wire.header;
    if (header->flags & DVB_WIRE_DEFERRED) {
        expect_notice(receive, dvb_wire_tag_from(header->id));
        return dvb_mpi_go_to(receive, await_sender);
    }
    if (!(header->flags & DVB_WIRE_INLINE))
        return dvb_mpi_go_to(receive, ask_for_pieces);
    if (header->flags & DVB_WIRE_WANTS_REPLY)
        post_reply(receive, 0, 0);
    unpack_bytes(receive);
    return dvb_mpi_go_to(receive, dvb_mpi_await_requests);
}

void dvb_mpi_receive_begin(dvb_mpi_operation *receive)
{
    receive->stage = open_envelope;
    dvb_mpi_envelopes_receive(receive);
}
