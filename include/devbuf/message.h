/* Tagged messages between ranks: any buffer, on any backend, is received into any other. Link libdevbuf-message.
 *
 * A receive takes the earliest message that matches it, and a message goes to the earliest receive that matches it,
 * so messages from one rank to another never overtake each other. Messages are not ordered with any queue, except
 * through requests. A rank is a thread of this process, or an MPI process (devbuf/mpi.h). */
#ifndef DEVBUF_MESSAGE_H
#define DEVBUF_MESSAGE_H

#include <devbuf/buffer.h>
#include <devbuf/condition.h>

/* For receives and probes. */
#define DEVBUF_ANY_SOURCE (-1)
#define DEVBUF_ANY_TAG (-1)

DEVBUF_BEGIN_DECLS

/* One rank's end of a communicator. */
typedef struct devbuf_comm devbuf_comm;

/* A send, receive or barrier that has been started. */
typedef struct devbuf_message devbuf_message;

typedef struct devbuf_comm_options {
    size_t struct_size;
    uint64_t buffered_limit; /* each rank's pool for buffered sends, in bytes of host memory; 16 MiB by default */
} devbuf_comm_options;

typedef struct devbuf_comm_info {
    size_t struct_size;
    uint64_t buffered_limit;
    uint64_t buffered_bytes; /* taken by messages that are not yet known to be received */
    int32_t max_tag;         /* tags run from 0 to this, which is at least 32767 */
} devbuf_comm_info;

/* When a send is done, and its buffer may be written again. */
enum {
    DEVBUF_SEND_STANDARD = 0,    /* when the bytes have left, which may have to wait for the receive */
    DEVBUF_SEND_SYNCHRONOUS = 1, /* the same, and never before a receive has matched it */
    DEVBUF_SEND_BUFFERED = 2     /* when the bytes are in the rank's pool, where they stay until received */
};

typedef struct devbuf_send_options {
    size_t struct_size;
    /* The buffer is read only once this is met. The message takes its place in the order at once, and holds up no
     * other. If the request fails, so do the send and its receive. */
    devbuf_request after;
    uint32_t mode; /* DEVBUF_SEND_* */
} devbuf_send_options;

typedef struct devbuf_message_status {
    size_t struct_size;
    int32_t source, tag;
    uint64_t size; /* as sent, even where less was received */
} devbuf_message_status;

/* Makes a communicator of `count` ranks for threads of this process, and gives rank i's end in out[i]. A matched
 * message is one devbuf_buffer_copy. */
DEVBUF_API devbuf_status devbuf_comm_create_local(devbuf_env *env, int32_t count, const devbuf_comm_options *options,
                                                  devbuf_comm **out);

DEVBUF_API devbuf_comm *devbuf_comm_retain(devbuf_comm *comm);

/* With the last release the rank leaves. That cancels its unmatched receives and its sends whose `after` is unmet;
 * its other sends can still be received. Sends to it and barriers that it never entered fail with
 * DEVBUF_ERR_UNAVAILABLE, and so, between threads, does every receive and probe that needs it. Waits for the copies
 * that the rank has begun, and on MPI for every rank to leave. */
DEVBUF_API void devbuf_comm_release(devbuf_comm *comm);

/* This end's rank, and the number of ranks. For NULL they give -1 and 0. */
DEVBUF_API int32_t devbuf_comm_rank(const devbuf_comm *comm);
DEVBUF_API int32_t devbuf_comm_size(const devbuf_comm *comm);
DEVBUF_API devbuf_status devbuf_comm_get_info(devbuf_comm *comm, devbuf_comm_info *out);

/* These are done when they return. They refuse, with nothing sent or taken: a bad rank, tag or mode (INVALID), bytes
 * outside the buffer (RANGE), a read-only destination (DENIED) and a buffered send that its pool has no room for
 * (NO_MEMORY). For zero bytes the buffer may be NULL. A rank may send to itself.
 *
 * A longer message fills the `capacity` and is used up; its receive fails with DEVBUF_ERR_TRUNCATED and its send
 * succeeds. `out` may be NULL, and is filled whenever a message was matched. */
DEVBUF_API devbuf_status devbuf_comm_send(devbuf_comm *comm, int32_t destination, int32_t tag, devbuf_buffer *src,
                                          uint64_t offset, uint64_t size, const devbuf_send_options *options);
DEVBUF_API devbuf_status devbuf_comm_receive(devbuf_comm *comm, devbuf_buffer *dst, uint64_t offset, uint64_t capacity,
                                             int32_t source, int32_t tag, devbuf_message_status *out);

/* Done once every rank has entered as many barriers as this one has. */
DEVBUF_API devbuf_status devbuf_comm_barrier(devbuf_comm *comm);

/* The same three without waiting: they go on with no further call, and any later failure comes through the message's
 * request. The buffer may be released at once, and `out` may be NULL. Only a buffered send with no unmet `after`
 * waits for its device, to copy the bytes into the pool. */
DEVBUF_API devbuf_status devbuf_comm_start_send(devbuf_comm *comm, int32_t destination, int32_t tag, devbuf_buffer *src,
                                                uint64_t offset, uint64_t size, const devbuf_send_options *options,
                                                devbuf_message **out);
DEVBUF_API devbuf_status devbuf_comm_start_receive(devbuf_comm *comm, devbuf_buffer *dst, uint64_t offset,
                                                   uint64_t capacity, int32_t source, int32_t tag,
                                                   devbuf_message **out);
DEVBUF_API devbuf_status devbuf_comm_start_barrier(devbuf_comm *comm, devbuf_message **out);

/* Describes the message that a receive would take now, and leaves it waiting. The first form waits for one, and
 * gives DEVBUF_ERR_TIMEOUT if none comes; the second never waits. `out` may be NULL. */
DEVBUF_API devbuf_status devbuf_comm_probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns,
                                           devbuf_message_status *out);
DEVBUF_API devbuf_status devbuf_comm_try_probe(devbuf_comm *comm, int32_t source, int32_t tag, bool *found,
                                               devbuf_message_status *out);

/* Releasing neither waits nor cancels. A message may outlive its rank, and does not keep it from leaving. */
DEVBUF_API devbuf_message *devbuf_message_retain(devbuf_message *message);
DEVBUF_API void devbuf_message_release(devbuf_message *message);

/* The request to test, wait for, or put queued work and other sends after. It borrows the message's condition, which
 * only the library may signal; retain the condition to keep the request past the message. NULL gives a zeroed one. */
DEVBUF_API devbuf_request devbuf_message_request(const devbuf_message *message);

/* Waits for the request, and fills `out` (which may be NULL) as devbuf_comm_receive does. A send's status has the
 * sender's own rank. On MPI it is quicker than devbuf_request_wait, since the caller drives MPI itself. */
DEVBUF_API devbuf_status devbuf_message_wait(devbuf_message *message, uint64_t timeout_ns, devbuf_message_status *out);

/* Makes a receive fail with DEVBUF_ERR_CANCELLED, unless a message has already matched it; wait to learn which.
 * No message is lost either way. A send or barrier cannot be cancelled (INVALID). */
DEVBUF_API devbuf_status devbuf_message_cancel(devbuf_message *message);

DEVBUF_END_DECLS
#endif
