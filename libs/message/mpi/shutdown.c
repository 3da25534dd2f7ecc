#include "shutdown.h"

#include "progress.h"
#include "receive.h"

/* Receives a message into no buffer, so that its sender learns that this rank has left. */
static devbuf_status refuse(dvb_mpi_comm *comm, dvb_envelope envelope)
{
    devbuf_message *message = NULL;
    devbuf_status status = dvb_message_create(&comm->base, DVB_MESSAGE_RECEIVE, false, &message);
    if (status != DEVBUF_OK)
        return status;
    dvb_mpi_operation *op = (dvb_mpi_operation *)message;
    message->peer = envelope.source;
    message->tag = envelope.tag;
    status = dvb_mpi_operation_init(op);
    if (status == DEVBUF_OK) {
        op->is_refusal = true;
        dvb_mpi_receive_begin(op);
    } else {
        dvb_message_release(message);
    }
    dvb_message_release(message);
    return status;
}

/* Votes as a leaver in one barrier after another, which fails them, until a vote has only leavers in it. If MPI fails,
 * this returns true, since nobody can be waited for. */
static bool is_everyone_leaving(dvb_mpi_comm *comm, dvb_mpi_shutdown_state *state)
{
    int has_outcome = 0;
    if (MPI_Test(&state->vote_request, &has_outcome, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return true;
    if (!has_outcome || !state->vote.in_barrier)
        return has_outcome;
    state->vote = (dvb_wire_vote){.leaver = comm->base.rank};
    return dvb_mpi_cast_vote(comm, &state->vote, &state->vote_request) != MPI_SUCCESS;
}

static bool is_drained(dvb_mpi_comm *comm, void *context)
{
    dvb_mpi_shutdown_state *state = context;
    dvb_envelope envelope;
    devbuf_status status;
    while ((status = dvb_mpi_envelopes_probe(comm, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, &envelope)) == DEVBUF_OK) {
        if (refuse(comm, envelope) != DEVBUF_OK)
            return false;
    }
    bool everyone_is_leaving = is_everyone_leaving(comm, state);
    if (comm->ids.in_use)
        return false;
    int is_counted = 0;
    if (status == DEVBUF_ERR_DRIVER || MPI_Test(&state->count_request, &is_counted, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return true;
    return everyone_is_leaving && is_counted && comm->envelopes.received >= state->envelopes_expected;
}

/* A message left in a freed MPI communicator could turn up in a later one, so the ranks count theirs and take all. */
void dvb_mpi_shutdown(dvb_mpi_comm *comm)
{
    dvb_mpi_shutdown_state *state = &comm->shutdown;
    *state = (dvb_mpi_shutdown_state){
        .count_request = MPI_REQUEST_NULL, .vote_request = MPI_REQUEST_NULL, .vote.in_barrier = 1};
    dvb_mpi_lock(comm);
    dvb_mpi_envelopes_cancel_all(comm);
    if (MPI_Ireduce_scatter_block(comm->envelopes.sent, &state->envelopes_expected, 1, MPI_UINT64_T, MPI_SUM,
                                  comm->payloads.channel, &state->count_request) != MPI_SUCCESS)
        state->count_request = MPI_REQUEST_NULL;
    dvb_mpi_progress_until(comm, is_drained, state, DEVBUF_FOREVER);
    /* After a failure of MPI, a collective may still be using the communicator's memory. It cannot be cancelled, so
     * that memory is never freed. */
    if (state->count_request != MPI_REQUEST_NULL || state->vote_request != MPI_REQUEST_NULL)
        dvb_comm_hold(&comm->base);
    dvb_mpi_envelopes_close(comm);
    dvb_mpi_unlock(comm);
    MPI_Comm_free(&comm->payloads.channel);
}
