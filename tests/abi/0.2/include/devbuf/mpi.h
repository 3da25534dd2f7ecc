/** @file
 * Messages (devbuf/message.h) between the processes of an MPI job. Link libdevbuf-mpi. */
#ifndef DEVBUF_MPI_H
#define DEVBUF_MPI_H

#include <devbuf/message.h>
#include <mpi.h>

/** The level to ask of MPI_Init_thread. The library's progress thread calls MPI beside the program's threads. */
#define DEVBUF_MPI_THREAD_LEVEL MPI_THREAD_MULTIPLE

DEVBUF_BEGIN_DECLS

/** Makes a communicator of the members of `ranks`, and stores this process's handle in `out`. It works on duplicates of
 * `ranks`, so it never sees the caller's messages, and `ranks` may be freed. It never initialises or finalises MPI.
 *
 * This call and the last devbuf_comm_release are collective: each waits for every rank to make it. Release before
 * MPI_Finalize.
 *
 * @retval DEVBUF_ERR_UNAVAILABLE MPI is not running.
 * @retval DEVBUF_ERR_UNSUPPORTED MPI's thread level is below DEVBUF_MPI_THREAD_LEVEL.
 * @retval DEVBUF_ERR_INVALID `ranks` is MPI_COMM_NULL or an intercommunicator.
 * @retval DEVBUF_ERR_VERSION The ranks' libraries speak different versions of the protocol. */
DEVBUF_API devbuf_status devbuf_comm_create_mpi(devbuf_env *env, MPI_Comm ranks, const devbuf_comm_options *options,
                                                devbuf_comm **out);

DEVBUF_END_DECLS
#endif
