/* The transport between threads. A send waits in its destination's mailbox as a reference to the sender's buffer. The
 * rank that completes a pair of send and receive copies the bytes, once, outside the group's lock. */
#ifndef MESSAGE_LOCAL_TRANSPORT_H
#define MESSAGE_LOCAL_TRANSPORT_H

#include "group.h"

extern const dvb_transport dvb_local_transport;

/* The loop of a rank's copier thread, which does the copies that a non-blocking call must not wait for. */
dvb_comm_worker_fn dvb_local_run_copier;

#endif
