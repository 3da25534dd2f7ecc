/* What the public calls and the transports share. libdevbuf-message and libdevbuf-mpi both hold this code, and make
 * and use the same structs, so the two always come from one build. */
#ifndef MESSAGE_COMM_H
#define MESSAGE_COMM_H

#include "list.h"
#include "thread.h"

#include <stdatomic.h>

typedef enum dvm_kind { DVM_SEND, DVM_RECEIVE, DVM_BARRIER } dvm_kind;

typedef struct dvm_envelope {
    int32_t source, tag;
    uint64_t size;
} dvm_envelope;

/* A transport's own structs begin with devbuf_comm and devbuf_message. */
typedef struct dvm_transport {
    size_t message_size;
    /* Takes over the message and calls dvm_message_finish once, unless it fails, which changes nothing. */
    devbuf_status (*start)(devbuf_message *message);
    /* Lets a held send go on, or carry this failure to its receive. The message may have finished already. */
    void (*unblock)(devbuf_message *send, devbuf_status status, const char *why);
    void (*cancel)(devbuf_message *receive);
    /* Gives DEVBUF_ERR_TIMEOUT, with no text, if there is none. */
    devbuf_status (*probe)(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns, dvm_envelope *out);
    /* Optional. Works on the caller's thread until the message is settled, and gives false if the time runs out.
     * With no message it does only what can be done at once. */
    bool (*drive)(devbuf_comm *comm, devbuf_message *message, uint64_t timeout_ns);
    void (*leave)(devbuf_comm *comm);
    void (*destroy)(devbuf_comm *comm);
} dvm_transport;

/* Sends that wait for their `after`. */
typedef struct dvm_gate {
    pthread_mutex_t lock;
    dvm_link held, opening;
    dvm_thread watcher;
} dvm_gate;

struct devbuf_comm {
    const dvm_transport *transport;
    devbuf_env *env;
    int32_t rank, size, max_tag;
    atomic_uint references; /* the user's: at zero the rank leaves */
    atomic_uint holds;      /* on the memory: messages, threads, and one for all references */
    uint64_t buffered_limit;
    _Atomic uint64_t buffered_bytes;
    _Atomic(devbuf_message *) spare; /* so that blocking calls allocate nothing */
    dvm_gate gate;
};

struct devbuf_message {
    devbuf_comm *comm;
    atomic_uint references;
    atomic_uint data_users; /* the transport, and the gate of a held send */
    atomic_bool settled;    /* the request has its result */
    bool blocking;          /* its caller waits for it at once, and nobody else sees the request */
    bool held;              /* the transport must wait for `unblock` before it reads the bytes */
    bool matched;           /* `envelope` describes a message */
    dvm_kind kind;
    uint32_t mode;
    int32_t peer, tag; /* as the caller gave them */
    dvm_envelope envelope;

    devbuf_buffer *buffer;
    uint64_t offset, size;
    unsigned char *host; /* the bytes, where the CPU can reach them; a buffered send's own copy */

    devbuf_status status; /* the transport's first failure */
    char *error;
    dvm_link link; /* the transport's */

    devbuf_request after;
    dvm_link gate_link;

    devbuf_request request; /* last, to share a cache line with what the transport matches by */
};

static inline uint64_t dvm_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Reads a size-first struct of any version; NULL gives zeroes. */
devbuf_status dvm_struct_import(void *known, size_t known_size, const void *given, const char *type);
devbuf_status dvm_struct_check(const void *given, const char *type);
/* Fills one that has been checked, unless it is NULL. */
void dvm_struct_export(void *given, const void *known, size_t known_size);

/* `comm` is zeroed memory from malloc, which the last drop frees. */
void dvm_comm_init(devbuf_comm *comm, const dvm_transport *transport, devbuf_env *env,
                   const devbuf_comm_options *options);
void dvm_comm_hold(devbuf_comm *comm);
void dvm_comm_drop(devbuf_comm *comm);

/* Makes a message with two references, the caller's and the transport's. Sets only the common part. */
devbuf_status dvm_message_create(devbuf_comm *comm, dvm_kind kind, bool blocking, devbuf_message **out);
void dvm_message_release(devbuf_message *message);

/* Gives a buffered send its room in the pool, as `host`. */
devbuf_status dvm_message_reserve(devbuf_message *send);

/* Keeps the first failure, for dvm_message_finish to report. OK does nothing. */
void dvm_message_fail(devbuf_message *message, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);
/* The same for a call's result, with the last error. */
void dvm_message_check(devbuf_message *message, devbuf_status status, const char *doing);
void dvm_message_fail_left(devbuf_message *message, int32_t rank);
void dvm_message_fail_cancelled(devbuf_message *receive);
const char *dvm_message_error(const devbuf_message *message);

/* Gives a receive its message's envelope, and returns how many bytes it takes. */
uint64_t dvm_message_match(devbuf_message *receive, dvm_envelope envelope);

/* Call these with no lock held, since releasing a buffer may call the user. */
void dvm_message_settle(devbuf_message *message, devbuf_status status, const char *why); /* only the first counts */
void dvm_message_drop_data(devbuf_message *message);
void dvm_message_finish(devbuf_message *message); /* drops the data, settles the request, and releases */

void dvm_gate_init(devbuf_comm *comm);
void dvm_gate_destroy(devbuf_comm *comm);
/* Starts a send that waits for `after`. */
devbuf_status dvm_gate_start(devbuf_message *send, devbuf_request after);
/* Lets every held send go, and cancels those whose request is unmet. */
void dvm_gate_close(devbuf_comm *comm);

#endif
