/* A receive's stages, from the last to the first, and probes. MPI never truncates anything: an envelope always has
 * room, and only the bytes that fit are asked for. */
#include "engine.h"

#include <stdlib.h>
#include <string.h>

/* The reply has the slot that the pieces need last. */
enum { ENVELOPE_SLOT, NOTICE_SLOT = ENVELOPE_SLOT, REPLY_SLOT = SLOTS - 1 };

/* MPI's probe cannot see inside an envelope, where the size is, so a probe takes it and keeps it here. */
typedef struct probed_envelope {
    dvm_ticket ticket;
    MPI_Status result;
    wire_header header;
    unsigned char bytes[];
} probed_envelope;

static int byte_count(const MPI_Status *result)
{
    int count = 0;
    MPI_Get_count(result, MPI_BYTE, &count);
    return count;
}

static uint64_t accepted_size(const operation *receive)
{
    return dvm_min(receive->base.envelope.size, receive->base.size);
}

static void post_reply(operation *receive, uint64_t size, uint32_t piece_size)
{
    receive->reply = (wire_reply){size, piece_size, receive->id, receive->refusing};
    dvm_mpi_post_send(receive, REPLY_SLOT, &receive->reply, sizeof receive->reply, receive->base.envelope.source,
                      wire_tag_to(receive->wire.header.id), comm_of(receive)->payloads);
}

static void expect_notice(operation *receive, int tag)
{
    dvm_mpi_post_receive(receive, NOTICE_SLOT, &receive->wire.notice, sizeof(wire_notice),
                         receive->base.envelope.source, tag, comm_of(receive)->payloads);
}

static void heed_notice(operation *receive)
{
    const wire_notice *notice = &receive->wire.notice;
    dvm_message_fail(&receive->base, (devbuf_status)notice->status, "%s", notice->text);
}

static step await_explanation(operation *receive)
{
    if (receive->pending)
        return STEP_WAIT;
    heed_notice(receive);
    return STEP_DONE;
}

static bool is_free(const operation *receive, uint64_t piece)
{
    return !(receive->pending & 1U << piece % SLOTS);
}

/* After a failure it still takes every piece, so that the sender finishes. */
static step receive_pieces(operation *receive)
{
    piece_stream *stream = &receive->stream;
    uint64_t count = dvm_mpi_piece_count(receive);
    if (stream->posted < dvm_min(count, stream->finished + SLOTS) && is_free(receive, stream->posted)) {
        uint64_t piece = stream->posted++;
        dvm_mpi_post_receive(receive, (int)(piece % SLOTS), dvm_mpi_piece_memory(receive, piece),
                             dvm_mpi_piece_size(receive, piece), receive->base.envelope.source,
                             wire_tag_to(receive->id), comm_of(receive)->payloads);
        return STEP_NEXT;
    }
    if (stream->finished == count) {
        if (stream->spoiled)
            expect_notice(receive, wire_tag_to(receive->id));
        return go_to(receive, stream->spoiled ? await_explanation : dvm_mpi_await_requests);
    }
    if (!is_free(receive, stream->finished))
        return STEP_WAIT;
    uint64_t piece = stream->finished++;
    stream->spoiled |= byte_count(&receive->results[piece % SLOTS]) == 0;
    if (!stream->spoiled)
        dvm_mpi_stage_piece(receive, piece);
    return stream->lane ? STEP_YIELD : STEP_NEXT;
}

static step ask_for_pieces(operation *receive)
{
    bool staged = !receive->base.host || receive->wire.header.flags & WIRE_STAGED;
    uint32_t piece_size = staged ? WIRE_STAGED_PIECE_SIZE : WIRE_DIRECT_PIECE_SIZE;
    if (!dvm_mpi_open_stream(receive, accepted_size(receive), piece_size))
        return STEP_WAIT;
    if (receive->base.status != DEVBUF_OK)
        receive->stream.size = 0;
    post_reply(receive, receive->stream.size, piece_size);
    return go_to(receive, receive_pieces);
}

static step await_sender(operation *receive)
{
    if (receive->pending)
        return STEP_WAIT;
    heed_notice(receive);
    return go_to(receive, ask_for_pieces);
}

static void unpack_bytes(operation *receive)
{
    devbuf_message *base = &receive->base;
    uint64_t size = accepted_size(receive);
    if (base->host) {
        memcpy(base->host, receive->wire.bytes, size);
    } else if (size) {
        unlock_engine(comm_of(receive));
        devbuf_status status = devbuf_buffer_write(base->buffer, base->offset, receive->wire.bytes, size);
        lock_engine(comm_of(receive));
        dvm_message_check(base, status, "cannot receive");
    }
}

static step open_envelope(operation *receive)
{
    const MPI_Status *result = &receive->results[ENVELOPE_SLOT];
    const wire_header *header = &receive->wire.header;
    dvm_message_match(&receive->base, (dvm_envelope){result->MPI_SOURCE, result->MPI_TAG, header->size});
    if (header->flags & WIRE_HELD) {
        expect_notice(receive, wire_tag_from(header->id));
        return go_to(receive, await_sender);
    }
    if (!(header->flags & WIRE_INLINE))
        return go_to(receive, ask_for_pieces);
    if (header->flags & WIRE_WANTS_REPLY)
        post_reply(receive, 0, 0);
    unpack_bytes(receive);
    return go_to(receive, dvm_mpi_await_requests);
}

static step await_envelope(operation *receive)
{
    if (receive->pending)
        return STEP_WAIT;
    comm_of(receive)->received++;
    return go_to(receive, open_envelope);
}

static step await_cancellation(operation *receive)
{
    if (receive->pending)
        return STEP_WAIT;
    int cancelled = 0;
    MPI_Test_cancelled(&receive->results[ENVELOPE_SLOT], &cancelled);
    if (!cancelled)
        return go_to(receive, await_envelope);
    dvm_message_fail_cancelled(&receive->base);
    return STEP_DONE;
}

static int mpi_source(int32_t source)
{
    return source == DEVBUF_ANY_SOURCE ? MPI_ANY_SOURCE : source;
}

static int mpi_tag(int32_t tag)
{
    return tag == DEVBUF_ANY_TAG ? MPI_ANY_TAG : tag;
}

static probed_envelope *find_probed(mpi_comm *comm, int32_t source, int32_t tag)
{
    dvm_ticket *ticket = dvm_mailbox_find_message(&comm->probed, source, tag);
    return ticket ? DVM_OWNER(ticket, probed_envelope, ticket) : NULL;
}

void dvm_mpi_begin_receive(operation *receive)
{
    mpi_comm *comm = comm_of(receive);
    int32_t source = receive->base.peer, tag = receive->base.tag;
    probed_envelope *probed = find_probed(comm, source, tag);
    if (!probed) {
        receive->stage = await_envelope;
        dvm_mpi_post_receive(receive, ENVELOPE_SLOT, &receive->wire, sizeof receive->wire, mpi_source(source),
                             mpi_tag(tag), comm->envelopes);
        return;
    }
    dvm_mailbox_remove_message(&comm->probed, &probed->ticket);
    receive->results[ENVELOPE_SLOT] = probed->result;
    receive->wire.header = probed->header;
    memcpy(receive->wire.bytes, probed->bytes, (size_t)byte_count(&probed->result) - sizeof(wire_header));
    free(probed);
    receive->stage = open_envelope;
    dvm_mpi_wake(receive);
}

void dvm_mpi_cancel_receive(operation *receive)
{
    if (receive->stage != await_envelope)
        return;
    receive->stage = await_cancellation;
    dvm_mpi_cancel_requests(receive);
}

/* Takes the rank's earliest envelope, whatever its tag, so that no later one can overtake it. There must be one. */
static devbuf_status take_earliest(mpi_comm *comm, int source)
{
    MPI_Status result;
    devbuf_status status = dvm_mpi_status(MPI_Probe(source, MPI_ANY_TAG, comm->envelopes, &result), "MPI_Probe");
    if (status != DEVBUF_OK)
        return status;
    int size = byte_count(&result);
    probed_envelope *probed = malloc(offsetof(probed_envelope, header) + (size_t)size);
    if (!probed)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no memory to probe a message", comm->base.rank);
    status = dvm_mpi_status(
        MPI_Recv(&probed->header, size, MPI_BYTE, source, result.MPI_TAG, comm->envelopes, &probed->result),
        "MPI_Recv");
    if (status != DEVBUF_OK) {
        free(probed);
        return status;
    }
    comm->received++;
    dvm_mailbox_add_message(&comm->probed, &probed->ticket, source, result.MPI_TAG);
    return DEVBUF_OK;
}

static devbuf_status take_up_to_match(mpi_comm *comm, int32_t source, int32_t tag)
{
    int found = 0;
    MPI_Status result;
    devbuf_status status = DEVBUF_OK;
    /* MPI_Iprobe may read the network only after it has looked. */
    for (int look = 0; look < 2 && !found && status == DEVBUF_OK; look++)
        status = dvm_mpi_status(MPI_Iprobe(mpi_source(source), mpi_tag(tag), comm->envelopes, &found, &result),
                                "MPI_Iprobe");
    while (status == DEVBUF_OK && found && !find_probed(comm, result.MPI_SOURCE, tag))
        status = take_earliest(comm, result.MPI_SOURCE);
    return status;
}

devbuf_status dvm_mpi_look_for(mpi_comm *comm, int32_t source, int32_t tag, dvm_envelope *out)
{
    devbuf_status status = find_probed(comm, source, tag) ? DEVBUF_OK : take_up_to_match(comm, source, tag);
    const probed_envelope *probed = find_probed(comm, source, tag);
    if (!probed)
        return status == DEVBUF_OK ? DEVBUF_ERR_TIMEOUT : status;
    *out = (dvm_envelope){probed->result.MPI_SOURCE, probed->result.MPI_TAG, probed->header.size};
    return DEVBUF_OK;
}
