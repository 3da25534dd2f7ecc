/* How a rank leaves a communicator over MPI. */
#ifndef MESSAGE_MPI_SHUTDOWN_H
#define MESSAGE_MPI_SHUTDOWN_H

#include "rank.h"

/* Cancels the rank's unmatched receives, finishes its other operations, and frees its MPI communicators. Until every
 * rank has called this, it refuses the messages and fails the barriers that come. Call without the lock, after the
 * progress thread has stopped. */
void dvb_mpi_shutdown(dvb_mpi_comm *comm);

#endif
