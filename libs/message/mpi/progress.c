#include "progress.h"

#include "operation.h"
#include "support/clock.h"

#include <sched.h>

/* MPI has no call that sleeps until something happens. So a thread that finds nothing to do first spins, then yields
 * the CPU between polls, and then sleeps between them. It does not read the clock during its first polls. */
enum { UNTIMED_POLLS = 50, CALLER_SPIN_NS = 250000, CALLER_YIELD_NS = 1000000, THREAD_YIELD_NS = 100000 };
enum { MIN_SLEEP_NS = 10000, MAX_SLEEP_NS = 1000000 };

static void retire(dvb_mpi_operation *op)
{
    dvb_mpi_comm *comm = dvb_mpi_comm_of(op);
    dvb_mpi_pieces_close(op);
    dvb_mpi_operation_deinit(op);
    comm->background_count -= op->is_background;
    dvb_mpi_unlock(comm);
    dvb_message_finish(&op->base);
    dvb_mpi_lock(comm);
}

/* Runs an operation's stages until it has to wait, yields or ends. */
static void run(dvb_mpi_operation *op)
{
    op->is_ready = false;
    op->is_running = true;
    dvb_mpi_stage_result result;
    do {
        if (op->is_broken && op->stage != dvb_mpi_await_requests) {
            dvb_mpi_cancel_requests(op);
            op->stage = dvb_mpi_await_requests;
        }
        result = op->stage(op);
    } while (result == DVB_MPI_CONTINUE);
    bool runs_again = result == DVB_MPI_YIELD || op->is_ready;
    op->is_ready = op->is_running = false;
    if (result == DVB_MPI_DONE)
        retire(op);
    else if (runs_again)
        dvb_mpi_wake(op);
}

/* Returns whether anything arrived or any operation ran. */
static bool poll_once(dvb_mpi_comm *comm)
{
    bool has_arrived = dvb_mpi_envelopes_poll(comm);
    has_arrived |= dvb_mpi_payloads_poll(comm);
    dvb_mpi_requests_test(&comm->requests, dvb_mpi_complete_request);
    if (!comm->ready.first)
        return has_arrived;
    /* An operation that yields is ready again at once, so this loop needs a limit. */
    for (int limit = comm->ids.in_use; limit > 0 && comm->ready.first; limit--)
        run(DVB_ITEM(dvb_list_pop(&comm->ready), dvb_mpi_operation, base.link));
    return true;
}

/* False if no operation needs the progress thread, or if all of them are deferred sends, which need no polling. */
static bool has_background_work(const dvb_mpi_comm *comm)
{
    return comm->background_count &&
           (comm->ready.first || comm->requests.count || !dvb_mailbox_is_empty(&comm->envelopes.mailbox.receives) ||
            !dvb_mailbox_is_empty(&comm->payloads.mailbox.receives));
}

static uint64_t sleep_time(uint64_t idle_ns)
{
    return MIN_SLEEP_NS + dvb_poll_interval(idle_ns, MAX_SLEEP_NS - MIN_SLEEP_NS);
}

/* Lets other threads take the lock. With a time of 0, it gives up the CPU only if another thread wants it. */
static void pause_for(dvb_mpi_comm *comm, uint64_t sleep_ns)
{
    const struct timespec duration = dvb_timespec(sleep_ns);
    dvb_mpi_unlock(comm);
    if (sleep_ns)
        nanosleep(&duration, NULL);
    else
        sched_yield();
    dvb_mpi_lock(comm);
}

static void back_off(dvb_mpi_comm *comm, uint64_t idle_ns, uint64_t time_left)
{
    /* MPI may move a transfer's bytes only while it is being called, so nobody sleeps during one. Nor does anybody
     * sleep before every request has been tested. */
    if (idle_ns >= CALLER_YIELD_NS && !comm->transferring_count && !comm->requests.untested)
        pause_for(comm, dvb_min(sleep_time(idle_ns), time_left));
    else if (idle_ns >= CALLER_SPIN_NS || atomic_load_explicit(&comm->lock_waiters, memory_order_relaxed))
        pause_for(comm, 0);
}

static bool poll_until(dvb_mpi_comm *comm, dvb_mpi_goal_fn *is_reached, void *context, uint64_t timeout_ns)
{
    uint64_t deadline = dvb_deadline(timeout_ns), idle_since = 0, idle_polls = 0;
    for (;;) {
        idle_polls = poll_once(comm) ? 0 : idle_polls + 1;
        if (is_reached(comm, context))
            return true;
        uint64_t time_left = dvb_time_left(deadline);
        if (time_left == 0)
            return false;
        if (idle_polls == UNTIMED_POLLS)
            idle_since = dvb_now();
        if (idle_polls >= UNTIMED_POLLS)
            back_off(comm, dvb_now() - idle_since, time_left);
    }
}

bool dvb_mpi_progress_until(dvb_mpi_comm *comm, dvb_mpi_goal_fn *is_reached, void *context, uint64_t timeout_ns)
{
    comm->polling_callers++;
    bool reached = poll_until(comm, is_reached, context, timeout_ns);
    comm->polling_callers--;
    if (has_background_work(comm) && (comm->is_parked || comm->transferring_count || comm->ready.first))
        dvb_mpi_wake_progress_thread(comm);
    return reached;
}

void dvb_mpi_wake_progress_thread(dvb_mpi_comm *comm)
{
    comm->idle_since = 0;
    dvb_comm_worker_wake(&comm->progress_thread);
}

void dvb_mpi_run_progress_thread(devbuf_comm *base)
{
    dvb_mpi_comm *comm = (dvb_mpi_comm *)base;
    dvb_comm_worker *thread = &comm->progress_thread;
    while (!thread->is_stopping) {
        bool has_run = has_background_work(comm) && poll_once(comm);
        uint64_t now = dvb_now();
        if (has_run || !comm->idle_since || (comm->transferring_count && !comm->polling_callers))
            comm->idle_since = now;
        if (thread->is_stopping || (has_run && !atomic_load_explicit(&comm->lock_waiters, memory_order_relaxed)))
            continue;
        bool is_idle = now - comm->idle_since >= THREAD_YIELD_NS && !comm->requests.untested;
        comm->is_parked = !has_background_work(comm);
        if (comm->is_parked)
            dvb_comm_worker_sleep(thread, DEVBUF_FOREVER);
        else if (comm->polling_callers || is_idle)
            dvb_comm_worker_sleep(thread, sleep_time(now - comm->idle_since));
        else
            pause_for(comm, 0);
    }
}
