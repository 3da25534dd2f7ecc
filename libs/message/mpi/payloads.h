/* Receives everything that is not an envelope: replies, notices and pieces. An operation's slot waits for one in a
 * mailbox. MPI_Improbe reports what has arrived, and only then is a receive posted to MPI. */
#ifndef MESSAGE_MPI_PAYLOADS_H
#define MESSAGE_MPI_PAYLOADS_H

#include "mailbox.h"

#include <mpi.h>

typedef struct dvb_mpi_comm dvb_mpi_comm;
typedef struct dvb_mpi_operation dvb_mpi_operation;

typedef struct dvb_mpi_payloads {
    MPI_Comm channel; /* its tags are made from operations' ids */
    dvb_mailbox mailbox;
    struct dvb_mpi_early_payload *spare; /* allocated before probing, since a probed payload cannot be put back */
} dvb_mpi_payloads;

/* Receives the next payload from `source` with `tag` into `bytes`. The slot is pending until it is there. */
void dvb_mpi_payloads_receive(dvb_mpi_operation *op, int slot, void *bytes, uint64_t size, int32_t source, int32_t tag);

/* Starts receiving the payloads that have arrived, while any slot is waiting. Returns whether there were any. */
bool dvb_mpi_payloads_poll(dvb_mpi_comm *comm);

/* Frees the memory, and makes no MPI call. */
void dvb_mpi_payloads_deinit(dvb_mpi_comm *comm);

#endif
