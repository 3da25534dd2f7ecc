/* The sender's half of the protocol. */
#ifndef MESSAGE_MPI_SEND_H
#define MESSAGE_MPI_SEND_H

#include "operation.h"

/* Fills the envelope, with the bytes too if they are few and can be read now. Call without the lock. */
void dvb_mpi_send_pack(dvb_mpi_operation *send);

/* Posts the envelope, and sets the first stage. */
void dvb_mpi_send_begin(dvb_mpi_operation *send);

/* Lets a deferred send go on, as dvb_transport's `resume` describes. */
void dvb_mpi_send_resume(dvb_mpi_operation *send, devbuf_status status, const char *error);

#endif
