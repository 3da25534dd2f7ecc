#include "operation.h"

#include "error.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

static bool grow(dvb_mpi_comm *comm)
{
    dvb_mpi_ids *ids = &comm->ids;
    int capacity = ids->capacity ? 2 * ids->capacity : FIRST_CAPACITY;
    if (!dvb_mpi_requests_reserve(&comm->requests, capacity * DVB_MPI_SLOTS))
        return false;
    int32_t *larger = realloc(ids->ids, (size_t)capacity * sizeof *larger);
    if (!larger)
        return false;
    for (ids->ids = larger; ids->capacity < capacity; ids->capacity++)
        larger[ids->capacity] = ids->capacity;
    return true;
}

devbuf_status dvb_mpi_operation_init(dvb_mpi_operation *op)
{
    dvb_mpi_comm *comm = dvb_mpi_comm_of(op);
    dvb_mpi_ids *ids = &comm->ids;
    if (ids->in_use > (comm->base.max_tag - 1) / 2)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: this MPI has tags for only %d unfinished operations",
                           comm->base.rank, ids->in_use);
    if (ids->in_use == ids->capacity && !grow(comm))
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no memory for another operation", comm->base.rank);
    memset(&op->stage, 0, offsetof(dvb_mpi_operation, slots) - offsetof(dvb_mpi_operation, stage));
    op->id = ids->ids[ids->in_use++];
    return DEVBUF_OK;
}

void dvb_mpi_operation_deinit(dvb_mpi_operation *op)
{
    dvb_mpi_ids *ids = &dvb_mpi_comm_of(op)->ids;
    ids->ids[--ids->in_use] = op->id;
    op->stage = NULL;
}

void dvb_mpi_wake(dvb_mpi_operation *op)
{
    if (!op->is_ready && !op->is_running)
        dvb_list_append(&dvb_mpi_comm_of(op)->ready, &op->base.link);
    op->is_ready = true;
}

/* Breaks the operation if MPI reported an error, and otherwise returns true. */
static bool check(dvb_mpi_operation *op, int error, const char *call)
{
    if (error == MPI_SUCCESS)
        return true;
    dvb_message_check(&op->base, dvb_mpi_status(error, call), "MPI failed");
    op->is_broken = true;
    dvb_mpi_wake(op);
    return false;
}

static void add_request(dvb_mpi_operation *op, int slot, MPI_Request request)
{
    op->slots[slot].op = op;
    op->pending |= 1U << slot;
    dvb_mpi_requests_add(&dvb_mpi_comm_of(op)->requests, request, &op->slots[slot]);
}

void dvb_mpi_post_send(dvb_mpi_operation *op, int slot, const void *bytes, uint64_t size, int rank, int tag,
                       MPI_Comm on)
{
    MPI_Request request;
    if (check(op, MPI_Isend(bytes, (int)size, MPI_BYTE, rank, tag, on, &request), "MPI_Isend"))
        add_request(op, slot, request);
}

void dvb_mpi_post_receive(dvb_mpi_operation *op, int slot, void *bytes, uint64_t size, int rank, int tag, MPI_Comm on)
{
    MPI_Request request;
    if (check(op, MPI_Irecv(bytes, (int)size, MPI_BYTE, rank, tag, on, &request), "MPI_Irecv"))
        add_request(op, slot, request);
}

int dvb_mpi_cast_vote(dvb_mpi_comm *comm, dvb_wire_vote *vote, MPI_Request *request)
{
    return MPI_Iallreduce(MPI_IN_PLACE, vote, sizeof *vote / sizeof(int32_t), MPI_INT32_T, MPI_MAX, comm->envelopes,
                          request);
}

void dvb_mpi_post_barrier(dvb_mpi_operation *op)
{
    MPI_Request request;
    op->vote = (dvb_wire_vote){.leaver = -1, .in_barrier = 1};
    if (check(op, dvb_mpi_cast_vote(dvb_mpi_comm_of(op), &op->vote, &request), "MPI_Iallreduce"))
        add_request(op, 0, request);
}

void dvb_mpi_cancel_requests(dvb_mpi_operation *op)
{
    for (int slot = 0; slot < DVB_MPI_SLOTS; slot++) {
        if (op->pending & 1U << slot)
            dvb_mpi_requests_cancel(&dvb_mpi_comm_of(op)->requests, &op->slots[slot]);
    }
}

void dvb_mpi_complete_request(dvb_mpi_slot *slot, int error)
{
    dvb_mpi_operation *op = slot->op;
    op->pending &= ~(1U << (slot - op->slots));
    if (check(op, error, "a transfer"))
        dvb_mpi_wake(op);
}

dvb_mpi_stage_result dvb_mpi_await_requests(dvb_mpi_operation *op)
{
    return op->pending ? DVB_MPI_WAIT : DVB_MPI_DONE;
}
