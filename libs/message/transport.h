/* The interface between the public calls and a transport, which moves messages between threads (local/) or between MPI
 * processes (mpi/). A transport's own structs begin with a devbuf_comm and a devbuf_message.
 *
 * libdevbuf-message and libdevbuf-mpi each contain the code of this folder and use each other's structs, so the two
 * must come from one build. */
#ifndef MESSAGE_TRANSPORT_H
#define MESSAGE_TRANSPORT_H

#include <devbuf/message.h>

/* Describes a message without its bytes. */
typedef struct dvb_envelope {
    int32_t source, tag;
    uint64_t size;
} dvb_envelope;

/* Each function is called with no lock held. */
typedef struct dvb_transport {
    size_t message_size; /* the size of the transport's message struct */
    size_t zeroed_size;  /* how many bytes at the start of that struct are zero in a new message */

    /* Starts a send, receive or barrier, and later calls dvb_message_finish once. A failure here starts nothing. */
    devbuf_status (*start)(devbuf_message *message);

    /* Ends the deferral of a send. With OK its bytes may now be read. Any other status fails the send and the receive
     * that matches it, with `error` as the text. The send may have finished already. */
    void (*resume)(devbuf_message *send, devbuf_status status, const char *error);

    /* Fails a receive with CANCELLED, unless a message has matched it. */
    void (*cancel)(devbuf_message *receive);

    /* Describes the message that a receive would take. Returns TIMEOUT, and sets no error text, if none comes. */
    devbuf_status (*probe)(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns, dvb_envelope *out);

    /* Optional. Does the transport's work on the calling thread until `message` has its result, and returns false if
     * the time runs out first. With a NULL message and no timeout, it does the work that is ready now. */
    bool (*progress)(devbuf_comm *comm, devbuf_message *message, uint64_t timeout_ns);

    /* Called at the user's last release. Messages may still refer to the communicator afterwards. */
    void (*leave)(devbuf_comm *comm);

    /* Frees the transport's part of a communicator that nothing refers to any more. */
    void (*deinit)(devbuf_comm *comm);
} dvb_transport;

#endif
