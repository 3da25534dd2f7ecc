/* A send, receive or barrier that has been started: its memory, its room in the pool for buffered sends, and its
 * result. */
#ifndef MESSAGE_MESSAGE_H
#define MESSAGE_MESSAGE_H

#include "support/list.h"
#include "transport.h"

#include <stdatomic.h>

typedef enum dvb_message_kind { DVB_MESSAGE_SEND, DVB_MESSAGE_RECEIVE, DVB_MESSAGE_BARRIER } dvb_message_kind;

struct devbuf_message {
    devbuf_comm *comm;
    atomic_uint references;
    atomic_uint data_users; /* keeps `buffer` and `host`: one for the transport, and one while the send is deferred */
    atomic_bool is_settled; /* `request` has been given its result */
    bool is_blocking;       /* a blocking call made it, so the user never sees it or its request */
    bool is_deferred;       /* the transport must not read the bytes before its `resume` is called */
    bool has_envelope;
    dvb_message_kind kind;
    uint32_t mode;
    int32_t peer, tag; /* as the caller gave them, so a receive may have wildcards here */
    dvb_envelope envelope;

    devbuf_buffer *buffer;
    uint64_t offset, size;
    unsigned char *host; /* the bytes' address if the CPU can reach them; for a buffered send, its copy in the pool */

    devbuf_status status; /* the first failure that was recorded, with its text in `error` */
    char *error;
    dvb_link link; /* for the transport's lists */

    /* For a deferred send. The lock of its communicator's dvb_deferred_sends guards all but `after`. */
    devbuf_request after;
    dvb_list *deferred_list; /* the list that it is on until its notification comes, and then NULL */
    dvb_link deferred_link;
    bool is_in_transport; /* its transport has started it, so it may be resumed */

    devbuf_request request;
};

/* Makes a message with two references, the caller's and the transport's. */
devbuf_status dvb_message_create(devbuf_comm *comm, dvb_message_kind kind, bool is_blocking, devbuf_message **out);
void dvb_message_release(devbuf_message *message);

/* Frees a message that has no references left. */
void dvb_message_free(devbuf_message *message);

/* Takes room for a buffered send from its communicator's pool, and points `host` at it. */
devbuf_status dvb_message_reserve(devbuf_message *send);

/* These record a failure for dvb_message_finish to report. Only the first one is kept, and OK is ignored. */
void dvb_message_fail(devbuf_message *message, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);
void dvb_message_fail_left(devbuf_message *message, int32_t rank_that_left);
void dvb_message_fail_cancelled(devbuf_message *receive);

/* Records the result of a devbuf call in the same way. The text is `context` and then the thread's last error. */
void dvb_message_check(devbuf_message *message, devbuf_status status, const char *context);

/* The text of the recorded failure. */
const char *dvb_message_error(const devbuf_message *message);

/* Gives a receive the envelope of the message that matched it, and returns how many of its bytes fit. */
uint64_t dvb_message_match(devbuf_message *receive, dvb_envelope envelope);

/* Call the next three with no lock held, because releasing a buffer may run the user's callback. */

/* Meets the message's request, or fails it. Calls after the first do nothing. */
void dvb_message_settle(devbuf_message *message, devbuf_status status, const char *error);

/* Removes one of the `data_users`. The last one releases the buffer and the room in the pool. */
void dvb_message_drop_data(devbuf_message *message);

/* Ends the transport's work: drops its use of the data, settles with the recorded status, and releases its
 * reference. */
void dvb_message_finish(devbuf_message *message);

#endif
