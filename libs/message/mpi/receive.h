/* The receiver's half of the protocol. MPI never has to truncate a message: there is always room for an
 * envelope, and a receive asks only for the bytes that fit. */
#ifndef MESSAGE_MPI_RECEIVE_H
#define MESSAGE_MPI_RECEIVE_H

#include "operation.h"

/* Sets the first stage, which waits for an envelope. */
void dvb_mpi_receive_begin(dvb_mpi_operation *receive);

#endif
