/* This process's end of a communicator over MPI. One lock guards it and all of its operations. Unless a comment says
 * otherwise, the functions of this folder are called with that lock held. */
#ifndef MESSAGE_MPI_RANK_H
#define MESSAGE_MPI_RANK_H

#include "comm.h"
#include "envelopes.h"
#include "payloads.h"
#include "pieces.h"
#include "requests.h"
#include "wire.h"

/* Numbers a rank's unfinished operations. `ids` holds the free numbers, from index `in_use` up to `capacity`. */
typedef struct dvb_mpi_ids {
    int32_t *ids;
    int in_use, capacity;
} dvb_mpi_ids;

/* The two collectives of the last release. */
typedef struct dvb_mpi_shutdown_state {
    MPI_Request count_request;
    uint64_t envelopes_expected; /* its result: how many envelopes all ranks have sent to this one */
    MPI_Request vote_request;
    dvb_wire_vote vote;
} dvb_mpi_shutdown_state;

typedef struct dvb_mpi_comm {
    devbuf_comm base;

    pthread_mutex_t lock;
    atomic_int lock_waiters; /* a thread that polls in a loop lets go of the lock for these */

    dvb_mpi_ids ids;
    dvb_mpi_requests requests;
    dvb_list ready;         /* operations whose next stage can run */
    int background_count;   /* operations with `is_background` */
    int transferring_count; /* operations whose pieces are open */
    int polling_callers;    /* the user's threads that are inside dvb_mpi_progress_until */

    dvb_comm_worker progress_thread;
    uint64_t idle_since; /* when the progress thread last had work; 0 means just now */
    bool is_parked;      /* the progress thread has nothing to poll for, and sleeps until it is woken */

    dvb_mpi_staging send_staging, receive_staging;
    dvb_mpi_payloads payloads;
    dvb_mpi_envelopes envelopes;
    dvb_mpi_shutdown_state shutdown;
} dvb_mpi_comm;

static inline void dvb_mpi_lock(dvb_mpi_comm *comm)
{
    if (pthread_mutex_trylock(&comm->lock) == 0)
        return;
    atomic_fetch_add(&comm->lock_waiters, 1);
    pthread_mutex_lock(&comm->lock);
    atomic_fetch_sub(&comm->lock_waiters, 1);
}

static inline void dvb_mpi_unlock(dvb_mpi_comm *comm)
{
    pthread_mutex_unlock(&comm->lock);
}

#endif
