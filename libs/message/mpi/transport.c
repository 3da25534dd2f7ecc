/* What the public calls ask of MPI ranks. */
#include "engine.h"

#include <stdlib.h>

static step await_roll(operation *barrier)
{
    if (barrier->pending)
        return STEP_WAIT;
    if (barrier->roll.leaver >= 0)
        dvm_message_fail_left(&barrier->base, barrier->roll.leaver);
    return STEP_DONE;
}

static void begin(operation *op)
{
    op->stage = op->base.kind == DVM_BARRIER ? await_roll : dvm_mpi_await_requests;
    if (op->base.kind == DVM_SEND)
        dvm_mpi_begin_send(op);
    else if (op->base.kind == DVM_RECEIVE)
        dvm_mpi_begin_receive(op);
    else
        dvm_mpi_post_barrier(op);
}

static devbuf_status start(devbuf_message *message)
{
    operation *op = (operation *)message;
    mpi_comm *comm = comm_of(op);
    bool background = !message->blocking || message->held;
    if (message->kind == DVM_SEND)
        dvm_mpi_pack(op);
    lock_engine(comm);
    devbuf_status status = background ? dvm_thread_ensure(&comm->progress) : DEVBUF_OK;
    if (status == DEVBUF_OK)
        status = dvm_mpi_admit(op);
    if (status == DEVBUF_OK)
        begin(op);
    if (status == DEVBUF_OK && background) {
        op->background = true;
        comm->background++;
        dvm_thread_wake(&comm->progress);
    }
    unlock_engine(comm);
    return status;
}

static void cancel(devbuf_message *message)
{
    mpi_comm *comm = (mpi_comm *)message->comm;
    lock_engine(comm);
    dvm_mpi_cancel_receive((operation *)message);
    dvm_thread_wake(&comm->progress);
    unlock_engine(comm);
}

static bool lock_and_drive(devbuf_comm *base, dvm_mpi_goal *until, void *context, uint64_t timeout_ns)
{
    mpi_comm *comm = (mpi_comm *)base;
    lock_engine(comm);
    bool reached = dvm_mpi_drive(comm, until, context, timeout_ns);
    unlock_engine(comm);
    return reached;
}

static bool is_settled(mpi_comm *comm, void *context)
{
    (void)comm;
    devbuf_message *message = context;
    return message && atomic_load(&message->settled);
}

static bool drive(devbuf_comm *comm, devbuf_message *message, uint64_t timeout_ns)
{
    /* MPI_Testsome may read the network only after it has looked, so a poll takes two turns. */
    return lock_and_drive(comm, is_settled, message, timeout_ns) ||
           (timeout_ns == 0 && lock_and_drive(comm, is_settled, message, 0));
}

typedef struct search {
    int32_t source, tag;
    dvm_envelope *out;
    devbuf_status status;
} search;

static bool is_found(mpi_comm *comm, void *context)
{
    search *wanted = context;
    wanted->status = dvm_mpi_look_for(comm, wanted->source, wanted->tag, wanted->out);
    return wanted->status != DEVBUF_ERR_TIMEOUT;
}

static devbuf_status probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns, dvm_envelope *out)
{
    search wanted = {source, tag, out};
    lock_and_drive(comm, is_found, &wanted, timeout_ns);
    return wanted.status;
}

/* Receives a message into nothing, so that its sender hears that this rank has left. */
static devbuf_status refuse(mpi_comm *comm, dvm_envelope envelope)
{
    devbuf_message *message = NULL;
    devbuf_status status = dvm_message_create(&comm->base, DVM_RECEIVE, false, &message);
    if (status != DEVBUF_OK)
        return status;
    operation *op = (operation *)message;
    message->peer = envelope.source;
    message->tag = envelope.tag;
    status = dvm_mpi_admit(op);
    if (status == DEVBUF_OK) {
        op->refusing = true;
        begin(op);
    } else {
        dvm_message_release(message);
    }
    dvm_message_release(message);
    return status;
}

typedef struct farewell {
    MPI_Request count, roll_call;
    uint64_t expected; /* every envelope that was ever sent here */
    wire_roll roll;
} farewell;

/* Fails the barriers that this rank never entered. After a failure of MPI there is nobody to wait for. */
static bool everyone_is_leaving(mpi_comm *comm, farewell *state)
{
    int answered = 0;
    if (MPI_Test(&state->roll_call, &answered, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return true;
    if (!answered || !state->roll.present)
        return answered;
    state->roll = (wire_roll){.leaver = comm->base.rank};
    return dvm_mpi_answer_roll(comm, &state->roll, &state->roll_call) != MPI_SUCCESS;
}

static bool has_nothing_left(mpi_comm *comm, void *context)
{
    farewell *state = context;
    dvm_envelope envelope;
    devbuf_status status;
    while ((status = dvm_mpi_look_for(comm, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, &envelope)) == DEVBUF_OK) {
        if (refuse(comm, envelope) != DEVBUF_OK)
            return false;
    }
    bool all_leave = everyone_is_leaving(comm, state);
    if (comm->table.live)
        return false;
    int counted = 0;
    if (status == DEVBUF_ERR_DRIVER || MPI_Test(&state->count, &counted, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return true;
    return all_leave && counted && comm->received >= state->expected;
}

/* A message left in a freed communicator could turn up in a later one, so the ranks count theirs and take them all. */
static void say_farewell(mpi_comm *comm)
{
    farewell state = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, .roll.present = 1};
    lock_engine(comm);
    for (int i = 0; i < comm->table.count; i++)
        dvm_mpi_cancel_receive(comm->table.owners[i].op);
    if (MPI_Ireduce_scatter_block(comm->sent, &state.expected, 1, MPI_UINT64_T, MPI_SUM, comm->payloads,
                                  &state.count) != MPI_SUCCESS)
        state.count = MPI_REQUEST_NULL;
    dvm_mpi_drive(comm, has_nothing_left, &state, DEVBUF_FOREVER);
    unlock_engine(comm);
    MPI_Comm_free(&comm->envelopes);
    MPI_Comm_free(&comm->payloads);
}

static void leave(devbuf_comm *base)
{
    mpi_comm *comm = (mpi_comm *)base;
    dvm_thread_stop(&comm->progress);
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized)
        say_farewell(comm);
    dvm_mpi_lanes_release(&comm->send_lanes);
    dvm_mpi_lanes_release(&comm->receive_lanes);
}

static void destroy(devbuf_comm *base)
{
    mpi_comm *comm = (mpi_comm *)base;
    dvm_mpi_table_destroy(&comm->table);
    dvm_mailbox_destroy(&comm->probed);
    dvm_thread_destroy(&comm->progress);
    pthread_mutex_destroy(&comm->lock);
    free(comm->sent);
}

const dvm_transport dvm_mpi_transport = {
    sizeof(operation), start, dvm_mpi_unblock, cancel, probe, drive, leave, destroy};
