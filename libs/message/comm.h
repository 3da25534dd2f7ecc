/* The part of a communicator that every transport has. */
#ifndef MESSAGE_COMM_H
#define MESSAGE_COMM_H

#include "deferred.h"
#include "transport.h"

#include <stdatomic.h>

struct devbuf_comm {
    const dvb_transport *transport;
    devbuf_env *env;
    int32_t rank, size, max_tag;
    atomic_uint references;     /* counts the user's handles; the rank leaves when the last is released */
    atomic_uint holds;          /* keeps this struct alive: one for each message and thread, and one for all handles */
    const unsigned *fork_count; /* rises in a forked child; each of the two libraries has its own counter */
    unsigned fork_count_at_creation;
    uint64_t buffered_limit;
    _Atomic uint64_t buffered_bytes;
    _Atomic(devbuf_message *) spare; /* a finished message that the next blocking call reuses, to avoid malloc */
    dvb_deferred_sends deferred;
};

/* `comm` must come from calloc. It starts with one reference and one hold. */
void dvb_comm_init(devbuf_comm *comm, const dvb_transport *transport, devbuf_env *env,
                   const devbuf_comm_options *options);

/* True in a child that was forked after the communicator was made. Its threads do not exist there and its locks may
 * be held for ever, so the child must not use or free any of it. */
static inline bool dvb_comm_is_inherited(const devbuf_comm *comm)
{
    return *comm->fork_count != comm->fork_count_at_creation;
}

/* Add and remove a hold. Dropping the last one frees the communicator. */
void dvb_comm_hold(devbuf_comm *comm);
void dvb_comm_drop(devbuf_comm *comm);

#endif
