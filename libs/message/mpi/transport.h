/* The transport between MPI processes. docs/maintainers/formats.md describes its protocol. */
#ifndef MESSAGE_MPI_TRANSPORT_H
#define MESSAGE_MPI_TRANSPORT_H

#include "rank.h"

extern const dvb_transport dvb_mpi_transport;

#endif
