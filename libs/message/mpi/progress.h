/* The progress engine: polls MPI, and runs the operations that can go on. A caller that waits for one operation
 * advances them all. The progress thread does the same while there are operations that no caller waits for. */
#ifndef MESSAGE_MPI_PROGRESS_H
#define MESSAGE_MPI_PROGRESS_H

#include "rank.h"

typedef bool dvb_mpi_goal_fn(dvb_mpi_comm *comm, void *context);

/* Polls until `is_reached` returns true, and at least once. Returns false if the time runs out first. It lets go of the
 * lock while it finishes a message, copies or sleeps. */
bool dvb_mpi_progress_until(dvb_mpi_comm *comm, dvb_mpi_goal_fn *is_reached, void *context, uint64_t timeout_ns);

/* The loop of the progress thread. */
dvb_comm_worker_fn dvb_mpi_run_progress_thread;

/* Tells the progress thread that there is new work, so that it polls at full speed again. */
void dvb_mpi_wake_progress_thread(dvb_mpi_comm *comm);

#endif
