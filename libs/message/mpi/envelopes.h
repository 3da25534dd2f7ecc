/* Matches arriving envelopes with receives. MPI has at most one receive for envelopes, from any source and with any
 * tag, and the matching is done here in a mailbox. Its cost therefore does not depend on how much is waiting. */
#ifndef MESSAGE_MPI_ENVELOPES_H
#define MESSAGE_MPI_ENVELOPES_H

#include "../transport.h"
#include "mailbox.h"
#include "wire.h"

#include <mpi.h>

typedef struct dvb_mpi_comm dvb_mpi_comm;
typedef struct dvb_mpi_operation dvb_mpi_operation;

typedef struct dvb_mpi_envelopes {
    MPI_Comm channel; /* carries only envelopes, with the user's tags */
    dvb_mailbox mailbox;
    MPI_Request request; /* a persistent receive into `next`; MPI_REQUEST_NULL until it is first needed */
    bool is_active;      /* that receive has been started, and has not completed */
    bool has_next;       /* it has completed, and its envelope has been neither matched nor stored */
    MPI_Status next_result;
    dvb_wire_envelope next;

    /* At shutdown the ranks compare these counts, to know that no envelope is still on its way. */
    uint64_t *sent; /* by destination */
    uint64_t received;
} dvb_mpi_envelopes;

/* Wakes the receive once an envelope has matched it, with that envelope in its `wire` and its `base.envelope`. Until
 * then the receive is pending. */
void dvb_mpi_envelopes_receive(dvb_mpi_operation *receive);

/* Takes envelopes from MPI, a limited number, while any receive is waiting. Returns whether there were any. */
bool dvb_mpi_envelopes_poll(dvb_mpi_comm *comm);

/* Describes the message that a receive would take. Returns TIMEOUT, and sets no error text, if there is none now. */
devbuf_status dvb_mpi_envelopes_probe(dvb_mpi_comm *comm, int32_t source, int32_t tag, dvb_envelope *out);

/* Fails one receive, or all, with CANCELLED, unless an envelope that has arrived matches it. */
void dvb_mpi_envelopes_cancel(dvb_mpi_operation *receive);
void dvb_mpi_envelopes_cancel_all(dvb_mpi_comm *comm);

/* Withdraws the receive that MPI has, and frees the channel. */
void dvb_mpi_envelopes_close(dvb_mpi_comm *comm);

/* Frees the memory, and makes no MPI call. */
void dvb_mpi_envelopes_deinit(dvb_mpi_comm *comm);

#endif
