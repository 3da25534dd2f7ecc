/* The layouts of what ranks send each other, in their common byte order. docs/maintainers/formats.md describes the
 * exchange. */
#ifndef MESSAGE_MPI_WIRE_H
#define MESSAGE_MPI_WIRE_H

#include <stdint.h>

enum {
    DVB_WIRE_VERSION = 1,
    DVB_WIRE_INLINE_SIZE = 2048,
    DVB_WIRE_STAGED_PIECE_SIZE = 1 << 20, /* small enough to stay in a cache from one copy to the next */
    DVB_WIRE_DIRECT_PIECE_SIZE = 1 << 24
};

/* A header's flags. */
enum {
    DVB_WIRE_INLINE = 1 << 0,      /* the message's bytes follow the header */
    DVB_WIRE_WANTS_REPLY = 1 << 1, /* set for all but a standard send whose bytes are inline */
    DVB_WIRE_DEFERRED = 1 << 2,    /* the receiver must wait for a notice before it asks for the bytes */
    DVB_WIRE_STAGED = 1 << 3       /* the sender's memory is staged, so it needs small pieces */
};

typedef struct dvb_wire_header {
    uint64_t size;
    int32_t id; /* the send's */
    uint32_t flags;
} dvb_wire_header;

/* Tells the sender that a receive has matched, and asks for `size` bytes in pieces. */
typedef struct dvb_wire_reply {
    uint64_t size;
    uint32_t piece_size;
    int32_t id;       /* the receive's */
    uint32_t refused; /* 1 if the rank is leaving, and has thrown the message away */
    uint32_t reserved;
} dvb_wire_reply;

/* Tells the receiver the result of a deferred send's request, or why the sender's pieces were empty. */
typedef struct dvb_wire_notice {
    int32_t status;
    char text[508];
} dvb_wire_notice;

/* A barrier is an all-reduce that gives every rank the maximum of each of these fields. A rank that is leaving takes
 * part too, so that the others' barriers fail instead of waiting for it for ever. */
typedef struct dvb_wire_vote {
    int32_t leaver;     /* the voter's rank if it is leaving, and otherwise -1 */
    int32_t in_barrier; /* 1 if the voter is in a barrier, and 0 if it is leaving */
} dvb_wire_vote;

/* The first thing sent for every message, with the user's tag. Only the header and the inline bytes travel. */
typedef struct dvb_wire_envelope {
    dvb_wire_header header;
    union {
        unsigned char bytes[DVB_WIRE_INLINE_SIZE];
        dvb_wire_notice notice; /* sent separately; it can share the room, as only messages not inline have one */
    };
} dvb_wire_envelope;

/* Replies, notices and pieces are tagged with an operation's id. This is the tag for the operation `id` of the rank
 * that they go to. */
static inline int dvb_wire_tag_to(int32_t id)
{
    return 2 * id;
}

/* The tag of a deferred send's notice. The sender does not know the receive's id yet, and so uses its own. */
static inline int dvb_wire_tag_from(int32_t id)
{
    return 2 * id + 1;
}

#endif
