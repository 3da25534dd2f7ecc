/* The receiver's half of the protocol, and probes. MPI never has to truncate a message: there is always room for an
 * envelope, and a receive asks only for the bytes that fit. */
#ifndef MESSAGE_MPI_RECEIVE_H
#define MESSAGE_MPI_RECEIVE_H

#include "operation.h"

/* Sets the first stage, which waits for an envelope. */
void dvb_mpi_receive_begin(dvb_mpi_operation *receive);

/* Does nothing unless the operation is a receive that no envelope has matched. */
void dvb_mpi_receive_cancel(dvb_mpi_operation *receive);

/* Describes the message that a receive would take. Returns TIMEOUT, and sets no error text, if there is none now. */
devbuf_status dvb_mpi_try_probe(dvb_mpi_comm *comm, int32_t source, int32_t tag, dvb_envelope *out);

#endif
