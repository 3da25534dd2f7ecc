#include "transport.h"

#include "progress.h"
#include "receive.h"
#include "send.h"
#include "shutdown.h"

#include <stdlib.h>

static dvb_mpi_stage_result await_vote(dvb_mpi_operation *barrier)
{
    if (barrier->pending)
        return DVB_MPI_WAIT;
    if (barrier->vote.leaver >= 0)
        dvb_message_fail_left(&barrier->base, barrier->vote.leaver);
    return DVB_MPI_DONE;
}

static void begin(dvb_mpi_operation *op)
{
    if (op->base.kind == DVB_MESSAGE_SEND) {
        dvb_mpi_send_begin(op);
    } else if (op->base.kind == DVB_MESSAGE_RECEIVE) {
        dvb_mpi_receive_begin(op);
    } else {
        op->stage = await_vote;
        dvb_mpi_post_barrier(op);
    }
}

static devbuf_status start(devbuf_message *message)
{
    dvb_mpi_operation *op = (dvb_mpi_operation *)message;
    dvb_mpi_comm *comm = dvb_mpi_comm_of(op);
    bool background = !message->is_blocking || message->is_deferred;
    if (message->kind == DVB_MESSAGE_SEND)
        dvb_mpi_send_pack(op);
    dvb_mpi_lock(comm);
    devbuf_status status = background ? dvb_comm_worker_ensure(&comm->progress_thread) : DEVBUF_OK;
    if (status == DEVBUF_OK)
        status = dvb_mpi_operation_init(op);
    if (status == DEVBUF_OK)
        begin(op);
    if (status == DEVBUF_OK && background) {
        op->is_background = true;
        comm->background_count++;
        dvb_mpi_wake_progress_thread(comm);
    }
    dvb_mpi_unlock(comm);
    return status;
}

static void resume(devbuf_message *send, devbuf_status status, const char *error)
{
    dvb_mpi_comm *comm = (dvb_mpi_comm *)send->comm;
    dvb_mpi_lock(comm);
    dvb_mpi_send_resume((dvb_mpi_operation *)send, status, error);
    dvb_mpi_wake_progress_thread(comm);
    dvb_mpi_unlock(comm);
}

static void cancel(devbuf_message *message)
{
    dvb_mpi_comm *comm = (dvb_mpi_comm *)message->comm;
    dvb_mpi_lock(comm);
    dvb_mpi_envelopes_cancel((dvb_mpi_operation *)message);
    dvb_mpi_wake_progress_thread(comm);
    dvb_mpi_unlock(comm);
}

static bool lock_and_progress(devbuf_comm *base, dvb_mpi_goal_fn *is_reached, void *context, uint64_t timeout_ns)
{
    dvb_mpi_comm *comm = (dvb_mpi_comm *)base;
    dvb_mpi_lock(comm);
    bool reached = dvb_mpi_progress_until(comm, is_reached, context, timeout_ns);
    dvb_mpi_unlock(comm);
    return reached;
}

static bool is_settled(dvb_mpi_comm *comm, void *context)
{
    (void)comm;
    devbuf_message *message = context;
    return message && atomic_load(&message->is_settled);
}

static bool progress(devbuf_comm *comm, devbuf_message *message, uint64_t timeout_ns)
{
    /* MPI may test its requests first and read the network afterwards, so a call that does not wait polls twice. */
    return lock_and_progress(comm, is_settled, message, timeout_ns) ||
           (timeout_ns == 0 && lock_and_progress(comm, is_settled, message, 0));
}

typedef struct search {
    int32_t source, tag;
    dvb_envelope *out;
    devbuf_status status;
} search;

static bool is_found(dvb_mpi_comm *comm, void *context)
{
    search *wanted = context;
    wanted->status = dvb_mpi_envelopes_probe(comm, wanted->source, wanted->tag, wanted->out);
    return wanted->status != DEVBUF_ERR_TIMEOUT;
}

static devbuf_status probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns, dvb_envelope *out)
{
    search wanted = {.source = source, .tag = tag, .out = out};
    lock_and_progress(comm, is_found, &wanted, timeout_ns);
    return wanted.status;
}

static void leave(devbuf_comm *base)
{
    dvb_mpi_comm *comm = (dvb_mpi_comm *)base;
    dvb_comm_worker_stop(&comm->progress_thread);
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized)
        dvb_mpi_shutdown(comm);
    dvb_mpi_staging_deinit(&comm->send_staging);
    dvb_mpi_staging_deinit(&comm->receive_staging);
}

static void deinit(devbuf_comm *base)
{
    dvb_mpi_comm *comm = (dvb_mpi_comm *)base;
    dvb_mpi_requests_deinit(&comm->requests);
    free(comm->ids.ids);
    dvb_mpi_envelopes_deinit(comm);
    dvb_mpi_payloads_deinit(comm);
    dvb_comm_worker_deinit(&comm->progress_thread);
    pthread_mutex_destroy(&comm->lock);
}

const dvb_transport dvb_mpi_transport = {
    .message_size = sizeof(dvb_mpi_operation),
    .zeroed_size = offsetof(dvb_mpi_operation, slots),
    .start = start,
    .resume = resume,
    .cancel = cancel,
    .probe = probe,
    .progress = progress,
    .leave = leave,
    .deinit = deinit,
};
