#include "engine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* MPI has no call that sleeps until there is news, so an idle engine spins, then yields, then naps. A
 * quick answer comes before the clock is read at all. */
enum { UNTIMED_TURNS = 50, CALLER_SPIN_NS = 250000, CALLER_YIELD_NS = 1000000, THREAD_YIELD_NS = 100000 };

enum { FIRST_CAPACITY = 16 };

devbuf_status dvm_mpi_status(int result, const char *call)
{
    if (result == MPI_SUCCESS)
        return DEVBUF_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(result, text, &length);
    return devbuf_fail(DEVBUF_ERR_DRIVER, "%s: %s", call, text);
}

static void *resize(void *array, size_t size, bool *failed)
{
    void *larger = realloc(array, size);
    *failed |= !larger;
    return larger ? larger : array;
}

static bool grow(request_table *table, int capacity)
{
    size_t slots = (size_t)capacity * SLOTS;
    bool failed = false;
    table->requests = resize(table->requests, slots * sizeof(MPI_Request), &failed);
    table->owners = resize(table->owners, slots * sizeof *table->owners, &failed);
    table->completed = resize(table->completed, slots * sizeof *table->completed, &failed);
    table->results = resize(table->results, slots * sizeof *table->results, &failed);
    table->ids = resize(table->ids, (size_t)capacity * sizeof *table->ids, &failed);
    for (; !failed && table->capacity < capacity; table->capacity++)
        table->ids[table->capacity] = table->capacity;
    return !failed;
}

void dvm_mpi_table_destroy(request_table *table)
{
    free(table->requests);
    free(table->owners);
    free(table->completed);
    free(table->results);
    free(table->ids);
}

devbuf_status dvm_mpi_admit(operation *op)
{
    mpi_comm *comm = comm_of(op);
    request_table *table = &comm->table;
    if (table->live > (comm->base.max_tag - 1) / 2)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: this MPI has tags for only %d unfinished operations",
                           comm->base.rank, table->live);
    if (table->live == table->capacity && !grow(table, table->capacity ? 2 * table->capacity : FIRST_CAPACITY))
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "rank %d: no memory for another operation", comm->base.rank);
    memset(&op->stage, 0, offsetof(operation, results) - offsetof(operation, stage));
    op->id = table->ids[table->live++];
    return DEVBUF_OK;
}

void dvm_mpi_wake(operation *op)
{
    if (!op->ready && !op->running)
        dvm_list_append(&comm_of(op)->ready, &op->base.link);
    op->ready = true;
}

static bool succeeded(operation *op, int result, const char *call)
{
    if (result == MPI_SUCCESS)
        return true;
    dvm_message_check(&op->base, dvm_mpi_status(result, call), "MPI failed");
    op->broken = true;
    dvm_mpi_wake(op);
    return false;
}

static MPI_Request *next_request(operation *op)
{
    request_table *table = &comm_of(op)->table;
    return &table->requests[table->count];
}

static void keep_request(operation *op, int slot)
{
    request_table *table = &comm_of(op)->table;
    table->owners[table->count++] = (request_owner){op, slot};
    op->pending |= 1U << slot;
}

void dvm_mpi_post_send(operation *op, int slot, const void *bytes, uint64_t size, int rank, int tag, MPI_Comm on)
{
    if (succeeded(op, MPI_Isend(bytes, (int)size, MPI_BYTE, rank, tag, on, next_request(op)), "MPI_Isend"))
        keep_request(op, slot);
}

void dvm_mpi_post_receive(operation *op, int slot, void *bytes, uint64_t size, int rank, int tag, MPI_Comm on)
{
    if (succeeded(op, MPI_Irecv(bytes, (int)size, MPI_BYTE, rank, tag, on, next_request(op)), "MPI_Irecv"))
        keep_request(op, slot);
}

int dvm_mpi_answer_roll(mpi_comm *comm, wire_roll *roll, MPI_Request *request)
{
    return MPI_Iallreduce(MPI_IN_PLACE, roll, sizeof *roll / sizeof(int32_t), MPI_INT32_T, MPI_MAX, comm->envelopes,
                          request);
}

void dvm_mpi_post_barrier(operation *op)
{
    op->roll = (wire_roll){.leaver = -1, .present = 1};
    if (succeeded(op, dvm_mpi_answer_roll(comm_of(op), &op->roll, next_request(op)), "MPI_Iallreduce"))
        keep_request(op, 0);
}

void dvm_mpi_cancel_requests(operation *op)
{
    request_table *table = &comm_of(op)->table;
    for (int i = 0; i < table->count; i++) {
        if (table->owners[i].op == op)
            MPI_Cancel(&table->requests[i]);
    }
}

step dvm_mpi_await_requests(operation *op)
{
    return op->pending ? STEP_WAIT : STEP_DONE;
}

static void retire(operation *op)
{
    mpi_comm *comm = comm_of(op);
    dvm_mpi_close_stream(op);
    op->stage = NULL;
    comm->background -= op->background;
    comm->table.ids[--comm->table.live] = op->id;
    unlock_engine(comm);
    dvm_message_finish(&op->base);
    lock_engine(comm);
}

static void run(operation *op)
{
    dvm_list_remove(&op->base.link);
    op->ready = false;
    op->running = true;
    step next;
    do {
        if (op->broken && op->stage != dvm_mpi_await_requests) {
            dvm_mpi_cancel_requests(op);
            op->stage = dvm_mpi_await_requests;
        }
        next = op->stage(op);
    } while (next == STEP_NEXT);
    bool again = next == STEP_YIELD || op->ready;
    op->ready = op->running = false;
    if (next == STEP_DONE)
        retire(op);
    else if (again)
        dvm_mpi_wake(op);
}

static void complete(request_table *table, int index, const MPI_Status *status, int result)
{
    request_owner owner = table->owners[index];
    owner.op->pending &= ~(1U << owner.slot);
    owner.op->results[owner.slot] = *status;
    table->requests[index] = MPI_REQUEST_NULL;
    if (succeeded(owner.op, result, "a transfer"))
        dvm_mpi_wake(owner.op);
}

static void collect(request_table *table)
{
    int done = 0, result;
    if (table->count == 0)
        return;
    /* For one request, MPI_Test has the answer a turn sooner. */
    if (table->count == 1) {
        table->completed[0] = 0;
        result = MPI_Test(table->requests, &done, table->results);
        done = done != 0;
    } else {
        result = MPI_Testsome(table->count, table->requests, &done, table->completed, table->results);
    }
    if (result != MPI_SUCCESS && result != MPI_ERR_IN_STATUS) {
        while (table->count)
            complete(table, --table->count, table->results, result);
        return;
    }
    for (int i = 0; i < done; i++)
        complete(table, table->completed[i], &table->results[i],
                 result == MPI_SUCCESS ? result : table->results[i].MPI_ERROR);
    for (int i = table->count - 1; done > 0; i--) {
        if (table->requests[i] != MPI_REQUEST_NULL)
            continue;
        table->count--;
        table->requests[i] = table->requests[table->count];
        table->owners[i] = table->owners[table->count];
        done--;
    }
}

/* Gives whether anything happened. */
static bool turn(mpi_comm *comm)
{
    collect(&comm->table);
    if (dvm_list_empty(&comm->ready))
        return false;
    for (int most = comm->table.live; most > 0 && !dvm_list_empty(&comm->ready); most--)
        run((operation *)DVM_OWNER(comm->ready.next, devbuf_message, link));
    return true;
}

/* Lets other threads at the lock. With no nap it gives up the CPU only if another thread wants it. */
static void pause_for(mpi_comm *comm, uint64_t nap_ns)
{
    unlock_engine(comm);
    if (nap_ns)
        nanosleep(&(struct timespec){0, (long)nap_ns}, NULL);
    else
        sched_yield();
    lock_engine(comm);
}

static void wait_for_news(mpi_comm *comm, uint64_t idle_ns, uint64_t time_left)
{
    if (idle_ns >= CALLER_YIELD_NS && !comm->moving)
        pause_for(comm, dvm_min(dvm_nap_ns(idle_ns), time_left));
    else if (idle_ns >= CALLER_SPIN_NS || atomic_load_explicit(&comm->lock_waiters, memory_order_relaxed))
        pause_for(comm, 0);
}

static bool drive(mpi_comm *comm, dvm_mpi_goal *until, void *context, uint64_t timeout_ns)
{
    uint64_t deadline = dvm_deadline(timeout_ns), idle_since = 0, idle_turns = 0;
    for (;;) {
        idle_turns = turn(comm) ? 0 : idle_turns + 1;
        if (until(comm, context))
            return true;
        uint64_t left = dvm_time_left(deadline);
        if (left == 0)
            return false;
        if (idle_turns == UNTIMED_TURNS)
            idle_since = dvm_now_ns();
        if (idle_turns >= UNTIMED_TURNS)
            wait_for_news(comm, dvm_now_ns() - idle_since, left);
    }
}

bool dvm_mpi_drive(mpi_comm *comm, dvm_mpi_goal *until, void *context, uint64_t timeout_ns)
{
    comm->callers++;
    bool reached = drive(comm, until, context, timeout_ns);
    comm->callers--;
    if (comm->background && (comm->moving || !dvm_list_empty(&comm->ready)))
        dvm_thread_wake(&comm->progress);
    return reached;
}

void dvm_mpi_run_progress(devbuf_comm *base)
{
    mpi_comm *comm = (mpi_comm *)base;
    while (!comm->progress.stopping) {
        bool news = comm->background && turn(comm);
        uint64_t idle_ns = dvm_thread_idle_ns(&comm->progress, news || (comm->moving && !comm->callers));
        if (news || comm->progress.stopping)
            continue;
        if (comm->background == 0)
            dvm_thread_sleep(&comm->progress, DEVBUF_FOREVER);
        else if (comm->callers || idle_ns >= THREAD_YIELD_NS)
            dvm_thread_sleep(&comm->progress, dvm_nap_ns(idle_ns));
        else
            pause_for(comm, 0);
    }
}
