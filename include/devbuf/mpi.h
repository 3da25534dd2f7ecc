/* Messages (devbuf/message.h) between the processes of an MPI job. Link libdevbuf-mpi. */
#ifndef DEVBUF_MPI_H
#define DEVBUF_MPI_H

#include <devbuf/message.h>
#include <mpi.h>

/* What to ask of MPI_Init_thread: a thread of the library's moves the messages that nobody is waiting in. */
#define DEVBUF_MPI_THREAD_LEVEL MPI_THREAD_MULTIPLE

DEVBUF_BEGIN_DECLS

/* Makes this process's end of a communicator with the members of `ranks`. It works on duplicates, so it never sees
 * the caller's messages, and `ranks` may be freed. It never initialises or finalises MPI.
 *
 * This call and the last devbuf_comm_release are collective: each waits for every rank to make it. Release before
 * MPI_Finalize.
 *
 * Fails with UNAVAILABLE if MPI is not running, UNSUPPORTED below DEVBUF_MPI_THREAD_LEVEL, INVALID for a null
 * communicator or an intercommunicator, and VERSION if the ranks' libraries do not speak the same protocol. */
DEVBUF_API devbuf_status devbuf_comm_create_mpi(devbuf_env *env, MPI_Comm ranks, const devbuf_comm_options *options,
                                                devbuf_comm **out);

DEVBUF_END_DECLS
#endif
