#include "operation.h"

#include "error.h"

#include <stdlib.h>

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

static dvb_mpi_slot *set_pending(dvb_mpi_operation *op, int slot, dvb_mailbox *mailbox)
{
    op->pending |= 1U << slot;
    op->slots[slot].op = op;
    op->slots[slot].mailbox = mailbox;
    return &op->slots[slot];
}

static void clear_pending(dvb_mpi_slot *slot)
{
    slot->op->pending &= ~(1U << (slot - slot->op->slots));
}

static MPI_Request *next_request(dvb_mpi_operation *op)
{
    return dvb_mpi_requests_next(&dvb_mpi_comm_of(op)->requests);
}

static void add_request(dvb_mpi_operation *op, int slot)
{
    dvb_mpi_requests_add(&dvb_mpi_comm_of(op)->requests, &set_pending(op, slot, NULL)->request);
}

void dvb_mpi_wait_in(dvb_mailbox *mailbox, dvb_mpi_operation *op, int slot, int32_t source, int32_t tag)
{
    dvb_mailbox_add(&mailbox->receives, &set_pending(op, slot, mailbox)->item, source, tag);
}

dvb_mpi_slot *dvb_mpi_take_slot(dvb_mailbox_item *item)
{
    if (!item)
        return NULL;
    dvb_mpi_slot *slot = DVB_CONTAINER(item, dvb_mpi_slot, item);
    dvb_mailbox_remove(&slot->mailbox->receives, item);
    clear_pending(slot);
    return slot;
}

void dvb_mpi_break_waiting(dvb_mpi_comm *comm, dvb_mailbox *mailbox, int error, const char *call)
{
    for (int32_t source = DEVBUF_ANY_SOURCE; source < comm->base.size; source++) {
        for (dvb_mpi_slot *slot; (slot = dvb_mpi_take_slot(dvb_mailbox_first_from(&mailbox->receives, source)));)
            check(slot->op, error, call);
    }
}

void dvb_mpi_post_send(dvb_mpi_operation *op, int slot, const void *bytes, uint64_t size, int rank, int tag,
                       MPI_Comm on)
{
    if (check(op, MPI_Isend(bytes, (int)size, MPI_BYTE, rank, tag, on, next_request(op)), "MPI_Isend"))
        add_request(op, slot);
}

void dvb_mpi_post_receive(dvb_mpi_operation *op, int slot, MPI_Message probed)
{
    int error = MPI_Imrecv(op->slots[slot].bytes, op->slots[slot].size, MPI_BYTE, &probed, next_request(op));
    if (check(op, error, "MPI_Imrecv"))
        add_request(op, slot);
}

int dvb_mpi_cast_vote(dvb_mpi_comm *comm, dvb_wire_vote *vote, MPI_Request *request)
{
    return MPI_Iallreduce(MPI_IN_PLACE, vote, sizeof *vote / sizeof(int32_t), MPI_INT32_T, MPI_MAX,
                          comm->envelopes.channel, request);
}

void dvb_mpi_post_barrier(dvb_mpi_operation *op)
{
    op->vote = (dvb_wire_vote){.leaver = -1, .in_barrier = 1};
    if (check(op, dvb_mpi_cast_vote(dvb_mpi_comm_of(op), &op->vote, next_request(op)), "MPI_Iallreduce"))
        add_request(op, 0);
}

/* MPI's own requests are left to finish. They are sends, collectives and receives that have already matched, and MPI
 * need not cancel any of those. */
void dvb_mpi_cancel_requests(dvb_mpi_operation *op)
{
    for (int slot = 0; slot < DVB_MPI_SLOTS; slot++)
        if (op->pending & 1U << slot && op->slots[slot].mailbox)
            dvb_mpi_take_slot(&op->slots[slot].item);
}

void dvb_mpi_complete_request(dvb_mpi_request *record, int error)
{
    dvb_mpi_slot *slot = DVB_CONTAINER(record, dvb_mpi_slot, request);
    clear_pending(slot);
    if (check(slot->op, error, "a transfer"))
        dvb_mpi_wake(slot->op);
}

dvb_mpi_stage_result dvb_mpi_await_requests(dvb_mpi_operation *op)
{
    return op->pending ? DVB_MPI_WAIT : DVB_MPI_DONE;
}
