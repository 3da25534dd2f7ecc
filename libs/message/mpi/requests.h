/* A rank's outstanding MPI requests. The caller does the locking. */
#ifndef MESSAGE_MPI_REQUESTS_H
#define MESSAGE_MPI_REQUESTS_H

#include <mpi.h>
#include <stdbool.h>

/* The owner's record of one request. */
typedef struct dvb_mpi_request {
    int position;      /* its index in the table, while it is outstanding */
    MPI_Status result; /* valid once it has completed */
} dvb_mpi_request;

/* Zeroed, it is empty. */
typedef struct dvb_mpi_requests {
    int count;
    int untested; /* the current sweep through the table has yet to test the positions below this */
    MPI_Request *handles;
    dvb_mpi_request **records;
} dvb_mpi_requests;

/* Makes room for `capacity` requests, which must be more than before. False if there is no memory. */
bool dvb_mpi_requests_reserve(dvb_mpi_requests *table, int capacity);
void dvb_mpi_requests_deinit(dvb_mpi_requests *table);

/* To add a request, have MPI store its handle at the address that the first of these returns, and then call the second.
 * The room must have been reserved. */
MPI_Request *dvb_mpi_requests_next(dvb_mpi_requests *table);
void dvb_mpi_requests_add(dvb_mpi_requests *table, dvb_mpi_request *record);

/* Gets a completed request and MPI's error code. It must not change the table. */
typedef void dvb_mpi_completion_fn(dvb_mpi_request *record, int error);

/* Removes requests that have completed, and calls `on_completion` for each. Never blocks.
 *
 * So that its cost does not depend on the size of the table, it tests only the newest requests and one batch of the
 * others. Successive calls sweep through them all. */
void dvb_mpi_requests_test(dvb_mpi_requests *table, dvb_mpi_completion_fn *on_completion);

static inline int dvb_mpi_byte_count(const MPI_Status *result)
{
    int count = 0;
    MPI_Get_count(result, MPI_BYTE, &count);
    return count;
}

#endif
