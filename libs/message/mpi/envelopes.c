#include "envelopes.h"

#include "error.h"
#include "operation.h"

#include <stdlib.h>
#include <string.h>

/* A receive has no other transfer pending while it waits for its envelope. */
enum { ENVELOPE_SLOT = 0 };

/* Keeps a flood of envelopes from starving the rank's other work. */
enum { MAX_PER_POLL = 256 };

/* An envelope that arrived before a receive for it. */
typedef struct stored_envelope {
    dvb_mailbox_item item; /* first, for dvb_mailbox_free_messages */
    dvb_envelope envelope;
    size_t wire_size;
    unsigned char wire[]; /* the part of a dvb_wire_envelope that was sent */
} stored_envelope;

static void deliver(dvb_mpi_operation *receive, dvb_envelope envelope, const void *wire, size_t wire_size)
{
    dvb_message_match(&receive->base, envelope);
    memcpy(&receive->wire, wire, wire_size);
    dvb_mpi_wake(receive);
}

/* Gives the envelope in `next` to its receive, or stores it. If there is no memory for that, it stays in `next`. */
static devbuf_status match_or_store(dvb_mpi_comm *comm)
{
    dvb_mpi_envelopes *envelopes = &comm->envelopes;
    const dvb_wire_envelope *wire = &envelopes->next;
    const size_t wire_size = (size_t)dvb_mpi_byte_count(&envelopes->next_result);
    const dvb_envelope envelope = {
        .source = envelopes->next_result.MPI_SOURCE, .tag = envelopes->next_result.MPI_TAG, .size = wire->header.size};
    dvb_mpi_slot *slot =
        dvb_mpi_take_slot(dvb_mailbox_find_receive(&envelopes->mailbox, envelope.source, envelope.tag));
    if (slot) {
        deliver(slot->op, envelope, wire, wire_size);
    } else {
        stored_envelope *stored = malloc(sizeof *stored + wire_size);
        if (!stored)
            return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no memory for a message that has arrived",
                               comm->base.rank);
        stored->envelope = envelope;
        stored->wire_size = wire_size;
        memcpy(stored->wire, wire, wire_size);
        dvb_mailbox_add(&envelopes->mailbox.messages, &stored->item, envelope.source, envelope.tag);
    }
    envelopes->has_next = false;
    envelopes->received++;
    return DEVBUF_OK;
}

/* Takes one envelope from MPI. Returns TIMEOUT, and sets no error text, if none has arrived. */
static devbuf_status take_next(dvb_mpi_comm *comm)
{
    dvb_mpi_envelopes *envelopes = &comm->envelopes;
    if (envelopes->has_next)
        return match_or_store(comm);
    int error = MPI_SUCCESS, has_arrived = 0;
    if (envelopes->request == MPI_REQUEST_NULL)
        error = MPI_Recv_init(&envelopes->next, sizeof envelopes->next, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                              envelopes->channel, &envelopes->request);
    if (error == MPI_SUCCESS && !envelopes->is_active)
        error = MPI_Start(&envelopes->request);
    if (error == MPI_SUCCESS)
        error = MPI_Test(&envelopes->request, &has_arrived, &envelopes->next_result);
    envelopes->is_active = error == MPI_SUCCESS && !has_arrived;
    if (error != MPI_SUCCESS) {
        dvb_mpi_break_waiting(comm, &envelopes->mailbox, error, "receiving an envelope");
        return dvb_mpi_status(error, "receiving an envelope");
    }
    envelopes->has_next = has_arrived;
    return has_arrived ? match_or_store(comm) : DEVBUF_ERR_TIMEOUT;
}

static stored_envelope *find_stored(dvb_mpi_comm *comm, int32_t source, int32_t tag)
{
    dvb_mailbox_item *item = dvb_mailbox_find_message(&comm->envelopes.mailbox, source, tag, comm->base.size);
    return item ? DVB_CONTAINER(item, stored_envelope, item) : NULL;
}

void dvb_mpi_envelopes_receive(dvb_mpi_operation *receive)
{
    dvb_mpi_comm *comm = dvb_mpi_comm_of(receive);
    stored_envelope *stored = find_stored(comm, receive->base.peer, receive->base.tag);
    if (!stored) {
        dvb_mpi_wait_in(&comm->envelopes.mailbox, receive, ENVELOPE_SLOT, receive->base.peer, receive->base.tag);
        return;
    }
    dvb_mailbox_remove(&comm->envelopes.mailbox.messages, &stored->item);
    deliver(receive, stored->envelope, stored->wire, stored->wire_size);
    free(stored);
}

static bool has_waiting_receive(const dvb_mpi_comm *comm)
{
    return !dvb_mailbox_is_empty(&comm->envelopes.mailbox.receives);
}

bool dvb_mpi_envelopes_poll(dvb_mpi_comm *comm)
{
    int taken = 0;
    while (taken < MAX_PER_POLL && has_waiting_receive(comm) && take_next(comm) == DEVBUF_OK)
        taken++;
    return taken > 0;
}

devbuf_status dvb_mpi_envelopes_probe(dvb_mpi_comm *comm, int32_t source, int32_t tag, dvb_envelope *out)
{
    const stored_envelope *stored;
    while (!(stored = find_stored(comm, source, tag))) {
        devbuf_status status = take_next(comm);
        if (status != DEVBUF_OK)
            return status;
    }
    *out = stored->envelope;
    return DEVBUF_OK;
}

static bool is_waiting(const dvb_mpi_operation *receive)
{
    return receive->pending && !receive->base.has_envelope;
}

static void cancel_slot(dvb_mailbox_item *item)
{
    dvb_mpi_operation *receive = dvb_mpi_take_slot(item)->op;
    dvb_message_fail_cancelled(&receive->base);
    receive->stage = dvb_mpi_await_requests;
    dvb_mpi_wake(receive);
}

void dvb_mpi_envelopes_cancel(dvb_mpi_operation *receive)
{
    while (is_waiting(receive) && take_next(dvb_mpi_comm_of(receive)) == DEVBUF_OK)
        continue;
    if (is_waiting(receive))
        cancel_slot(&receive->slots[ENVELOPE_SLOT].item);
}

void dvb_mpi_envelopes_cancel_all(dvb_mpi_comm *comm)
{
    while (dvb_mpi_envelopes_poll(comm))
        continue;
    for (int32_t source = DEVBUF_ANY_SOURCE; source < comm->base.size; source++) {
        for (dvb_mailbox_item *item; (item = dvb_mailbox_first_from(&comm->envelopes.mailbox.receives, source));)
            cancel_slot(item);
    }
}

void dvb_mpi_envelopes_close(dvb_mpi_comm *comm)
{
    dvb_mpi_envelopes *envelopes = &comm->envelopes;
    if (envelopes->is_active && MPI_Cancel(&envelopes->request) == MPI_SUCCESS)
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Start */
        MPI_Wait(&envelopes->request, MPI_STATUS_IGNORE);
    if (envelopes->request != MPI_REQUEST_NULL)
        MPI_Request_free(&envelopes->request);
    MPI_Comm_free(&envelopes->channel);
}

void dvb_mpi_envelopes_deinit(dvb_mpi_comm *comm)
{
    dvb_mailbox_free_messages(&comm->envelopes.mailbox, comm->base.size);
    dvb_mailbox_deinit(&comm->envelopes.mailbox);
    free(comm->envelopes.sent);
}
