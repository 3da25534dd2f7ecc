/* The stages are defined from the last to the first. */
#include "receive.h"

#include "error.h"

#include <stdlib.h>
#include <string.h>

/* The reply uses the last slot, so that the first pieces can be posted while it is still being sent. */
enum { ENVELOPE_SLOT, NOTICE_SLOT = ENVELOPE_SLOT, REPLY_SLOT = DVB_MPI_SLOTS - 1 };

/* MPI's probe cannot see inside an envelope, where the size is, so a probe takes it and keeps it here. */
typedef struct probed_envelope {
    dvb_mailbox_item item;
    MPI_Status result;
    dvb_wire_header header;
    unsigned char bytes[];
} probed_envelope;

static uint64_t accepted_size(const dvb_mpi_operation *receive)
{
    return dvb_min(receive->base.envelope.size, receive->base.size);
}

static void post_reply(dvb_mpi_operation *receive, uint64_t size, uint32_t piece_size)
{
    receive->reply =
        (dvb_wire_reply){.size = size, .piece_size = piece_size, .id = receive->id, .refused = receive->is_refusal};
    dvb_mpi_post_send(receive, REPLY_SLOT, &receive->reply, sizeof receive->reply, receive->base.envelope.source,
                      dvb_wire_tag_to(receive->wire.header.id), dvb_mpi_comm_of(receive)->payloads);
}

static void expect_notice(dvb_mpi_operation *receive, int tag)
{
    dvb_mpi_post_receive(receive, NOTICE_SLOT, &receive->wire.notice, sizeof(dvb_wire_notice),
                         receive->base.envelope.source, tag, dvb_mpi_comm_of(receive)->payloads);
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
        dvb_mpi_post_receive(receive, (int)(piece % DVB_MPI_SLOTS), dvb_mpi_piece_memory(receive, piece),
                             dvb_mpi_piece_size(receive, piece), receive->base.envelope.source,
                             dvb_wire_tag_to(receive->id), dvb_mpi_comm_of(receive)->payloads);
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
    pieces->sender_failed |= dvb_mpi_byte_count(&receive->slots[piece % DVB_MPI_SLOTS].result) == 0;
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
    const MPI_Status *result = &receive->slots[ENVELOPE_SLOT].result;
    const dvb_wire_header *header = &receive->wire.header;
    dvb_message_match(&receive->base,
                      (dvb_envelope){.source = result->MPI_SOURCE, .tag = result->MPI_TAG, .size = header->size});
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

static dvb_mpi_stage_result await_envelope(dvb_mpi_operation *receive)
{
    if (receive->pending)
        return DVB_MPI_WAIT;
    dvb_mpi_comm_of(receive)->envelopes_received++;
    return dvb_mpi_go_to(receive, open_envelope);
}

static dvb_mpi_stage_result await_cancellation(dvb_mpi_operation *receive)
{
    if (receive->pending)
        return DVB_MPI_WAIT;
    int cancelled = 0;
    MPI_Test_cancelled(&receive->slots[ENVELOPE_SLOT].result, &cancelled);
    if (!cancelled)
        return dvb_mpi_go_to(receive, await_envelope);
    dvb_message_fail_cancelled(&receive->base);
    return DVB_MPI_DONE;
}

static int mpi_source(int32_t source)
{
    return source == DEVBUF_ANY_SOURCE ? MPI_ANY_SOURCE : source;
}

static int mpi_tag(int32_t tag)
{
    return tag == DEVBUF_ANY_TAG ? MPI_ANY_TAG : tag;
}

static probed_envelope *find_probed(dvb_mpi_comm *comm, int32_t source, int32_t tag)
{
    dvb_mailbox_item *item = dvb_mailbox_find_message(&comm->probed, source, tag, comm->base.size);
    return item ? DVB_CONTAINER(item, probed_envelope, item) : NULL;
}

void dvb_mpi_receive_begin(dvb_mpi_operation *receive)
{
    dvb_mpi_comm *comm = dvb_mpi_comm_of(receive);
    int32_t source = receive->base.peer, tag = receive->base.tag;
    probed_envelope *probed = find_probed(comm, source, tag);
    if (!probed) {
        receive->stage = await_envelope;
        dvb_mpi_post_receive(receive, ENVELOPE_SLOT, &receive->wire, sizeof receive->wire, mpi_source(source),
                             mpi_tag(tag), comm->envelopes);
        return;
    }
    dvb_mailbox_remove(&comm->probed.messages, &probed->item);
    receive->slots[ENVELOPE_SLOT].result = probed->result;
    receive->wire.header = probed->header;
    memcpy(receive->wire.bytes, probed->bytes, (size_t)dvb_mpi_byte_count(&probed->result) - sizeof(dvb_wire_header));
    free(probed);
    receive->stage = open_envelope;
    dvb_mpi_wake(receive);
}

void dvb_mpi_receive_cancel(dvb_mpi_operation *receive)
{
    if (receive->stage != await_envelope)
        return;
    receive->stage = await_cancellation;
    dvb_mpi_cancel_requests(receive);
}

/* Takes the rank's earliest envelope, whatever its tag, so that no later one can overtake it. There must be one. */
static devbuf_status take_earliest(dvb_mpi_comm *comm, int source)
{
    MPI_Status result;
    devbuf_status status = dvb_mpi_status(MPI_Probe(source, MPI_ANY_TAG, comm->envelopes, &result), "MPI_Probe");
    if (status != DEVBUF_OK)
        return status;
    int size = dvb_mpi_byte_count(&result);
    probed_envelope *probed = malloc(offsetof(probed_envelope, header) + (size_t)size);
    if (!probed)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no memory to probe a message", comm->base.rank);
    status = dvb_mpi_status(
        MPI_Recv(&probed->header, size, MPI_BYTE, source, result.MPI_TAG, comm->envelopes, &probed->result),
        "MPI_Recv");
    if (status != DEVBUF_OK) {
        free(probed);
        return status;
    }
    comm->envelopes_received++;
    dvb_mailbox_add(&comm->probed.messages, &probed->item, source, result.MPI_TAG);
    return DEVBUF_OK;
}

static devbuf_status take_up_to_match(dvb_mpi_comm *comm, int32_t source, int32_t tag)
{
    int found = 0;
    MPI_Status result;
    devbuf_status status = DEVBUF_OK;
    /* MPI_Iprobe may read the network only after it has looked. */
    for (int look = 0; look < 2 && !found && status == DEVBUF_OK; look++)
        status = dvb_mpi_status(MPI_Iprobe(mpi_source(source), mpi_tag(tag), comm->envelopes, &found, &result),
                                "MPI_Iprobe");
    while (status == DEVBUF_OK && found && !find_probed(comm, result.MPI_SOURCE, tag))
        status = take_earliest(comm, result.MPI_SOURCE);
    return status;
}

devbuf_status dvb_mpi_try_probe(dvb_mpi_comm *comm, int32_t source, int32_t tag, dvb_envelope *out)
{
    devbuf_status status = find_probed(comm, source, tag) ? DEVBUF_OK : take_up_to_match(comm, source, tag);
    const probed_envelope *probed = find_probed(comm, source, tag);
    if (!probed)
        return status == DEVBUF_OK ? DEVBUF_ERR_TIMEOUT : status;
    *out =
        (dvb_envelope){.source = probed->result.MPI_SOURCE, .tag = probed->result.MPI_TAG, .size = probed->header.size};
    return DEVBUF_OK;
}
