/* An operation is a send, receive or barrier on MPI. It is a state machine: each stage is a function that posts MPI
 * requests and names the next stage. progress.h runs an operation's stage whenever one of its requests completes. */
#ifndef MESSAGE_MPI_OPERATION_H
#define MESSAGE_MPI_OPERATION_H

#include "message.h"
#include "rank.h"
#include "wire.h"

/* An operation has a slot for each transfer that it can have pending, and so for each piece in flight. */
enum { DVB_MPI_SLOTS = DVB_MPI_PIECES_IN_FLIGHT };

/* One of an operation's transfers. A receive first waits in a mailbox, and MPI is given it only when its data has
 * arrived: MPI searches its own posted receives one by one, which would be slow with many of them. */
typedef struct dvb_mpi_slot {
    dvb_mpi_operation *op;
    dvb_mpi_request request;
    dvb_mailbox *mailbox; /* where it waits, or NULL once MPI has it */
    dvb_mailbox_item item;
    void *bytes; /* where a waiting receive's data is to go, and the room there */
    int size;
} dvb_mpi_slot;

typedef enum dvb_mpi_stage_result {
    DVB_MPI_WAIT,     /* run the stage again when a request completes or the operation is woken */
    DVB_MPI_CONTINUE, /* run it again now */
    DVB_MPI_YIELD,    /* run it again after the other operations that are ready */
    DVB_MPI_DONE
} dvb_mpi_stage_result;

typedef dvb_mpi_stage_result dvb_mpi_stage_fn(dvb_mpi_operation *op);

struct dvb_mpi_operation {
    devbuf_message base;

    /* The fields before `slots` are zero in a new operation. */
    dvb_mpi_stage_fn *stage; /* NULL once the operation has ended */
    int32_t id;
    unsigned pending;   /* a bit for each slot whose transfer has not completed */
    bool is_ready;      /* it has been woken, and its stage has not run since */
    bool is_running;    /* a thread is inside its stage, which may have let go of the lock */
    bool is_background; /* no caller is sure to wait for it, so the progress thread must advance it */
    bool is_broken;     /* an MPI call failed: it skips its stages, and ends once its requests have completed */
    bool is_refusal;    /* a receive that only tells a sender that this rank is leaving */
    dvb_mpi_pieces pieces;

    dvb_mpi_slot slots[DVB_MPI_SLOTS];
    dvb_wire_reply reply;
    dvb_wire_vote vote;
    dvb_wire_envelope wire;
};

static inline dvb_mpi_comm *dvb_mpi_comm_of(const dvb_mpi_operation *op)
{
    return (dvb_mpi_comm *)op->base.comm;
}

/* A stage returns this to go on with another stage at once. */
static inline dvb_mpi_stage_result dvb_mpi_go_to(dvb_mpi_operation *op, dvb_mpi_stage_fn *stage)
{
    op->stage = stage;
    return DVB_MPI_CONTINUE;
}

/* Gives a new operation its id, and reserves room for its requests so that it cannot run out of memory half way. */
devbuf_status dvb_mpi_operation_init(dvb_mpi_operation *op);

/* Gives the id back. */
void dvb_mpi_operation_deinit(dvb_mpi_operation *op);

/* Puts the operation on its rank's ready list. */
void dvb_mpi_wake(dvb_mpi_operation *op);

/* Marks a slot as pending, and adds it to a mailbox's receives. */
void dvb_mpi_wait_in(dvb_mailbox *mailbox, dvb_mpi_operation *op, int slot, int32_t source, int32_t tag);

/* Takes the slot of this item out of its mailbox and returns it, no longer pending. Returns NULL for NULL. */
dvb_mpi_slot *dvb_mpi_take_slot(dvb_mailbox_item *item);

/* Breaks every operation that waits in a mailbox, because the MPI call that was to fill the mailbox has failed. */
void dvb_mpi_break_waiting(dvb_mpi_comm *comm, dvb_mailbox *mailbox, int error, const char *call);

/* These start an MPI request in a slot; a barrier's is slot 0. If MPI fails, they break the operation. */
void dvb_mpi_post_send(dvb_mpi_operation *op, int slot, const void *bytes, uint64_t size, int rank, int tag,
                       MPI_Comm on);
void dvb_mpi_post_receive(dvb_mpi_operation *op, int slot, MPI_Message probed); /* into the slot's `bytes` */
void dvb_mpi_post_barrier(dvb_mpi_operation *op);

/* Starts this rank's part of the next barrier vote. When `request` completes, `vote` holds the outcome. Returns MPI's
 * error code. */
int dvb_mpi_cast_vote(dvb_mpi_comm *comm, dvb_wire_vote *vote, MPI_Request *request);

/* Takes the pending slots out of their mailboxes, or asks MPI to cancel their requests. */
void dvb_mpi_cancel_requests(dvb_mpi_operation *op);

/* Records that a request has completed, and wakes its operation. */
dvb_mpi_completion_fn dvb_mpi_complete_request;

/* A last stage for any operation: it ends once no request is pending. */
dvb_mpi_stage_fn dvb_mpi_await_requests;

#endif
