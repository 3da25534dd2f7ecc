/** @file
 * Tagged point-to-point messages, as in MPI: any buffer, on any backend, is received into any other. Link
 * libdevbuf-message.
 *
 * A receive takes the earliest message that matches it, and a message goes to the earliest receive that matches it,
 * so messages from one rank to another never overtake each other. Messages are not ordered with any queue, except
 * through requests. A rank is a thread of this process, or an MPI process (devbuf/mpi.h). */
#ifndef DEVBUF_MESSAGE_H
#define DEVBUF_MESSAGE_H

#include <devbuf/buffer.h>
#include <devbuf/condition.h>

/** As the source of a receive or a probe: matches every rank. */
#define DEVBUF_ANY_SOURCE (-1)

/** As the tag of a receive or a probe: matches every tag. */
#define DEVBUF_ANY_TAG (-1)

DEVBUF_BEGIN_DECLS

/** One rank's handle on a communicator. Several threads may use it at once. */
typedef struct devbuf_comm devbuf_comm;

/** A send, receive or barrier that has been started. */
typedef struct devbuf_message devbuf_message;

/** Options of a new communicator. */
typedef struct devbuf_comm_options {
    size_t struct_size;      /**< The size of this struct. */
    uint64_t buffered_limit; /**< Each rank's pool for buffered sends, in bytes of host memory; 16 MiB by default. */
} devbuf_comm_options;

/** A rank's limits, and its use of them. */
typedef struct devbuf_comm_info {
    size_t struct_size;      /**< The size of this struct. */
    uint64_t buffered_limit; /**< The size of the rank's pool for buffered sends. */
    uint64_t buffered_bytes; /**< Taken by messages that are not yet known to be received. */
    int32_t max_tag;         /**< Tags run from 0 to this, which is at least 32767. */
} devbuf_comm_info;

/** The send modes. Each says when a send is done, which is when its buffer may be written again. */
enum {
    DEVBUF_SEND_STANDARD = 0,    /**< When the bytes have left, which may have to wait for the receive. */
    DEVBUF_SEND_SYNCHRONOUS = 1, /**< The same, and never before a receive has matched it. */
    DEVBUF_SEND_BUFFERED = 2     /**< When the bytes are in the rank's pool, where they stay until received. */
};

/** Options of a send. */
typedef struct devbuf_send_options {
    size_t struct_size; /**< The size of this struct. */
    /** Defers the send: its buffer is not read before this request is met. The message takes its place in the matching
     * order at once, and delays no other message. If the request fails, so do the send and its receive. */
    devbuf_request after;
    uint32_t mode; /**< A `DEVBUF_SEND_*` value. */
} devbuf_send_options;

/** Describes a message. */
typedef struct devbuf_message_status {
    size_t struct_size; /**< The size of this struct. */
    int32_t source;     /**< The sender's rank. */
    int32_t tag;        /**< The tag that it was sent with. */
    uint64_t size;      /**< The size that was sent, even if the receive had room for less. */
} devbuf_message_status;

/** Makes a communicator of `count` ranks for threads of this process, and stores rank i's handle in out[i].
 *
 * The caller releases each handle. `options` may be NULL. A matched message costs one devbuf_buffer_copy. */
DEVBUF_API devbuf_status devbuf_comm_create_local(devbuf_env *env, int32_t count, const devbuf_comm_options *options,
                                                  devbuf_comm **out);

/** Adds a reference, and returns `comm`, which may be NULL. */
DEVBUF_API devbuf_comm *devbuf_comm_retain(devbuf_comm *comm);

/** Removes a reference. With the last one, the rank leaves the communicator.
 *
 * Leaving cancels the rank's unmatched receives, and its sends whose `after` is unmet; its other sends can still be
 * received. Sends to it, and barriers that it never entered, fail with DEVBUF_ERR_UNAVAILABLE. Between threads, so does
 * every receive and probe that needs it. Blocks until the copies that the rank has begun are done, and on MPI until
 * every rank leaves. */
DEVBUF_API void devbuf_comm_release(devbuf_comm *comm);

/** Returns this handle's rank, or -1 for NULL. */
DEVBUF_API int32_t devbuf_comm_rank(const devbuf_comm *comm);

/** Returns the number of ranks, or 0 for NULL. */
DEVBUF_API int32_t devbuf_comm_size(const devbuf_comm *comm);

/** Fills `out`, whose `struct_size` the caller sets. Never waits for another rank. */
DEVBUF_API devbuf_status devbuf_comm_get_info(devbuf_comm *comm, devbuf_comm_info *out);

/** Sends `size` bytes of `src`, and blocks until the send is done, as its mode defines that.
 *
 * `options` may be NULL, and so may `src` for zero bytes. A rank may send to itself. These errors send nothing:
 * @retval DEVBUF_ERR_INVALID A bad rank, tag or mode.
 * @retval DEVBUF_ERR_RANGE The bytes are not all inside `src`.
 * @retval DEVBUF_ERR_NO_MEMORY The pool has no room for a buffered send. */
DEVBUF_API devbuf_status devbuf_comm_send(devbuf_comm *comm, int32_t destination, int32_t tag, devbuf_buffer *src,
                                          uint64_t offset, uint64_t size, const devbuf_send_options *options);

/** Receives a message of up to `capacity` bytes into `dst`, and blocks until the bytes are there.
 *
 * `dst` may be NULL for zero bytes. `out` may be NULL, and is filled whenever a message was matched.
 * @retval DEVBUF_ERR_TRUNCATED The message was longer. It filled the capacity and is used up, and its send succeeds.
 * @retval DEVBUF_ERR_INVALID A bad rank or tag. No message is taken, as with the next two.
 * @retval DEVBUF_ERR_RANGE The capacity is not all inside `dst`.
 * @retval DEVBUF_ERR_DENIED `dst` is read-only. */
DEVBUF_API devbuf_status devbuf_comm_receive(devbuf_comm *comm, devbuf_buffer *dst, uint64_t offset, uint64_t capacity,
                                             int32_t source, int32_t tag, devbuf_message_status *out);

/** Blocks until every rank has entered as many barriers as this one has.
 * @retval DEVBUF_ERR_UNAVAILABLE A rank left without entering this barrier. */
DEVBUF_API devbuf_status devbuf_comm_barrier(devbuf_comm *comm);

/** Starts a devbuf_comm_send, which then goes on with no further call. A later failure fails the message's request.
 *
 * The caller releases the message, or passes NULL for `out`. The buffer may be released at once. This blocks only for
 * a buffered send with no unmet `after`, while it copies the bytes from the device into the pool. */
DEVBUF_API devbuf_status devbuf_comm_start_send(devbuf_comm *comm, int32_t destination, int32_t tag, devbuf_buffer *src,
                                                uint64_t offset, uint64_t size, const devbuf_send_options *options,
                                                devbuf_message **out);

/** Starts a devbuf_comm_receive, as devbuf_comm_start_send starts a send. Never blocks. */
DEVBUF_API devbuf_status devbuf_comm_start_receive(devbuf_comm *comm, devbuf_buffer *dst, uint64_t offset,
                                                   uint64_t capacity, int32_t source, int32_t tag,
                                                   devbuf_message **out);

/** Starts a devbuf_comm_barrier, as devbuf_comm_start_send starts a send. Never blocks. */
DEVBUF_API devbuf_status devbuf_comm_start_barrier(devbuf_comm *comm, devbuf_message **out);

/** Waits for a message that a receive would take, describes it in `out` (which may be NULL), and leaves it waiting.
 * @retval DEVBUF_ERR_TIMEOUT No such message came in time. */
DEVBUF_API devbuf_status devbuf_comm_probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns,
                                           devbuf_message_status *out);

/** As devbuf_comm_probe, but never waits: `found` tells whether there is such a message now. */
DEVBUF_API devbuf_status devbuf_comm_try_probe(devbuf_comm *comm, int32_t source, int32_t tag, bool *found,
                                               devbuf_message_status *out);

/** Adds a reference, and returns `message`, which may be NULL. */
DEVBUF_API devbuf_message *devbuf_message_retain(devbuf_message *message);

/** Removes a reference, without waiting or cancelling. A message may outlive its rank, and does not keep it from
 * leaving. */
DEVBUF_API void devbuf_message_release(devbuf_message *message);

/** Returns the request that is met when the message is done, or a zeroed one for NULL. Test it, wait for it, or put
 * queued work and other sends after it.
 *
 * The request borrows the message's condition, which only the library may signal. Retain that condition to use the
 * request after releasing the message. */
DEVBUF_API devbuf_request devbuf_message_request(const devbuf_message *message);

/** Waits for the message's request, and fills `out` (which may be NULL) as devbuf_comm_receive does.
 *
 * For a send, the source in `out` is the sender's own rank. On MPI this is quicker than devbuf_request_wait, because
 * the calling thread polls MPI itself.
 * @retval DEVBUF_ERR_TIMEOUT The message is not done yet, and goes on. */
DEVBUF_API devbuf_status devbuf_message_wait(devbuf_message *message, uint64_t timeout_ns, devbuf_message_status *out);

/** Makes a receive fail with DEVBUF_ERR_CANCELLED, unless a message has already matched it. Wait for the receive to
 * learn which happened; no message is lost either way.
 * @retval DEVBUF_ERR_INVALID The message is a send or a barrier. */
DEVBUF_API devbuf_status devbuf_message_cancel(devbuf_message *message);

DEVBUF_END_DECLS
#endif
