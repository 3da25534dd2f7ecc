/* Each operation is a row of stages, with MPI requests between them. Whoever waits for one turns the engine for
 * all, and a thread does so for those that nobody waits in. Unless said otherwise, call with the lock held. */
#ifndef MESSAGE_MPI_ENGINE_H
#define MESSAGE_MPI_ENGINE_H

#include "comm.h"
#include "mailbox.h"
#include "wire.h"

#include <mpi.h>

enum {
    SLOTS = 4, /* an operation's requests, and so its pieces in flight */
    LANES = 4  /* staged messages in flight, in each direction */
};

typedef enum step {
    STEP_WAIT,  /* until one of its requests completes, or it is woken */
    STEP_NEXT,  /* run its new stage now */
    STEP_YIELD, /* run it again after the others */
    STEP_DONE
} step;

typedef struct operation operation;
typedef step stage_fn(operation *op);

/* Pinned memory for a staged message's pieces in flight. */
typedef struct staging_lane {
    devbuf_buffer *memory;
    bool taken;
} staging_lane;

/* Sends and receives have a set each. A receive asks for its bytes only once it has a lane, and a send takes one only
 * when asked, so whoever holds a lane is sure to give it back. */
typedef struct lane_set {
    staging_lane lanes[LANES];
    dvm_link waiting;
} lane_set;

typedef struct piece_stream {
    uint64_t size, piece_size;
    uint64_t posted, finished; /* in pieces */
    staging_lane *lane;
    bool spoiled; /* a piece was empty */
} piece_stream;

struct operation {
    devbuf_message base;
    stage_fn *stage; /* NULL once it has ended */
    int32_t id;
    unsigned pending; /* a bit for each slot with a request */
    bool ready, running;
    bool background; /* the thread must move it */
    bool moving;     /* its pieces are in flight, which MPI may have to be called for */
    bool broken;     /* MPI failed it */
    bool refusing;   /* it only turns a message away */
    piece_stream stream;
    MPI_Status results[SLOTS];
    wire_reply reply;
    wire_roll roll;
    wire_envelope wire;
};

typedef struct request_owner {
    operation *op;
    int slot;
} request_owner;

/* Has room for every request of `capacity` operations, so that none runs out of memory half way. */
typedef struct request_table {
    int capacity, count;
    MPI_Request *requests;
    request_owner *owners;
    int *completed;
    MPI_Status *results;
    int32_t *ids; /* those from index `live` on are free */
    int live;
} request_table;

typedef struct mpi_comm {
    devbuf_comm base;
    MPI_Comm envelopes, payloads;
    pthread_mutex_t lock;
    atomic_int lock_waiters; /* a caller that spins makes way for them */
    request_table table;
    dvm_link ready;
    int background, moving; /* operations with these flags */
    int callers;            /* threads of the user's that are turning the engine */
    dvm_thread progress;
    lane_set send_lanes, receive_lanes;
    dvm_mailbox probed; /* envelopes that a probe took from MPI: the earliest ones of their ranks */
    uint64_t *sent;     /* envelopes, to each rank */
    uint64_t received;
} mpi_comm;

static inline mpi_comm *comm_of(const operation *op)
{
    return (mpi_comm *)op->base.comm;
}

static inline void lock_engine(mpi_comm *comm)
{
    if (pthread_mutex_trylock(&comm->lock) == 0)
        return;
    atomic_fetch_add(&comm->lock_waiters, 1);
    pthread_mutex_lock(&comm->lock);
    atomic_fetch_sub(&comm->lock_waiters, 1);
}

static inline void unlock_engine(mpi_comm *comm)
{
    pthread_mutex_unlock(&comm->lock);
}

static inline step go_to(operation *op, stage_fn *stage)
{
    op->stage = stage;
    return STEP_NEXT;
}

/* engine.c */

/* MPI's result as a status, with its words in the last error. */
devbuf_status dvm_mpi_status(int result, const char *call);

devbuf_status dvm_mpi_admit(operation *op);
void dvm_mpi_table_destroy(request_table *table);

/* A failure breaks the operation: its stages are skipped, and it ends once its requests have. */
void dvm_mpi_post_send(operation *op, int slot, const void *bytes, uint64_t size, int rank, int tag, MPI_Comm on);
void dvm_mpi_post_receive(operation *op, int slot, void *bytes, uint64_t size, int rank, int tag, MPI_Comm on);
void dvm_mpi_post_barrier(operation *op);
void dvm_mpi_cancel_requests(operation *op);

/* Starts this rank's answer to the next roll call, which replaces it with everyone's. Gives MPI's result. */
int dvm_mpi_answer_roll(mpi_comm *comm, wire_roll *roll, MPI_Request *request);

/* The last stage of every operation. */
stage_fn dvm_mpi_await_requests;

/* Has its stage run at the next turn. */
void dvm_mpi_wake(operation *op);

/* Turns the engine until `until` holds, or gives false when the time is up. Lets go of the lock between turns. */
typedef bool dvm_mpi_goal(mpi_comm *comm, void *context);
bool dvm_mpi_drive(mpi_comm *comm, dvm_mpi_goal *until, void *context, uint64_t timeout_ns);
dvm_thread_fn dvm_mpi_run_progress;

/* lanes.c */

/* Makes ready to move `size` bytes, or gives false and wakes the operation when a lane is free. With no memory for
 * the lane, the operation has its failure. */
bool dvm_mpi_open_stream(operation *op, uint64_t size, uint64_t piece_size);
void dvm_mpi_close_stream(operation *op);
void dvm_mpi_lanes_release(lane_set *set);

uint64_t dvm_mpi_piece_count(const operation *op);
uint64_t dvm_mpi_piece_size(const operation *op, uint64_t piece);
/* Where MPI reads or writes it. */
unsigned char *dvm_mpi_piece_memory(const operation *op, uint64_t piece);
/* Copies it between the lane and the buffer, without the lock. Does nothing after a failure. */
void dvm_mpi_stage_piece(operation *op, uint64_t piece);

/* send.c */

/* Without the lock: fills the envelope. */
void dvm_mpi_pack(operation *send);
void dvm_mpi_begin_send(operation *send);
void dvm_mpi_unblock(devbuf_message *send, devbuf_status status, const char *why);

/* receive.c */

void dvm_mpi_begin_receive(operation *receive);
void dvm_mpi_cancel_receive(operation *receive);
/* Gives DEVBUF_ERR_TIMEOUT, with no text, if there is no such message now. */
devbuf_status dvm_mpi_look_for(mpi_comm *comm, int32_t source, int32_t tag, dvm_envelope *out);

/* transport.c */

extern const dvm_transport dvm_mpi_transport;

#endif
