#include "payloads.h"

#include "operation.h"

#include <stdlib.h>

/* A payload that arrived before its operation asked for it. MPI still has its bytes. */
typedef struct dvb_mpi_early_payload {
    dvb_mailbox_item item; /* first, for dvb_mailbox_free_messages */
    MPI_Message handle;
} early_payload;

void dvb_mpi_payloads_receive(dvb_mpi_operation *op, int slot, void *bytes, uint64_t size, int32_t source, int32_t tag)
{
    dvb_mpi_comm *comm = dvb_mpi_comm_of(op);
    dvb_mailbox *mailbox = &comm->payloads.mailbox;
    op->slots[slot].bytes = bytes;
    op->slots[slot].size = (int)size;
    dvb_mailbox_item *item = dvb_mailbox_find_message(mailbox, source, tag, comm->base.size);
    if (!item) {
        dvb_mpi_wait_in(mailbox, op, slot, source, tag);
        return;
    }
    early_payload *early = DVB_CONTAINER(item, early_payload, item);
    dvb_mailbox_remove(&mailbox->messages, item);
    dvb_mpi_post_receive(op, slot, early->handle);
    free(early);
}

/* Takes one payload from MPI, and returns false if there is none. With no memory, it leaves them for a later poll. */
static bool take_next(dvb_mpi_comm *comm)
{
    dvb_mpi_payloads *payloads = &comm->payloads;
    if (!payloads->spare && !(payloads->spare = malloc(sizeof *payloads->spare)))
        return false;
    int found = 0;
    MPI_Message handle;
    MPI_Status result;
    int error = MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, payloads->channel, &found, &handle, &result);
    if (error != MPI_SUCCESS)
        dvb_mpi_break_waiting(comm, &payloads->mailbox, error, "MPI_Improbe");
    if (error != MPI_SUCCESS || !found)
        return false;
    dvb_mpi_slot *slot =
        dvb_mpi_take_slot(dvb_mailbox_find_receive(&payloads->mailbox, result.MPI_SOURCE, result.MPI_TAG));
    if (slot) {
        dvb_mpi_post_receive(slot->op, (int)(slot - slot->op->slots), handle);
    } else {
        payloads->spare->handle = handle;
        dvb_mailbox_add(&payloads->mailbox.messages, &payloads->spare->item, result.MPI_SOURCE, result.MPI_TAG);
        payloads->spare = NULL;
    }
    return true;
}

bool dvb_mpi_payloads_poll(dvb_mpi_comm *comm)
{
    bool has_taken = false;
    while (!dvb_mailbox_is_empty(&comm->payloads.mailbox.receives) && take_next(comm))
        has_taken = true;
    return has_taken;
}

void dvb_mpi_payloads_deinit(dvb_mpi_comm *comm)
{
    dvb_mailbox_free_messages(&comm->payloads.mailbox, comm->base.size);
    dvb_mailbox_deinit(&comm->payloads.mailbox);
    free(comm->payloads.spare);
}
