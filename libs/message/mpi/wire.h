/* What ranks say to each other, in their common byte order. docs/messages.md has the whole exchange. */
#ifndef MESSAGE_MPI_WIRE_H
#define MESSAGE_MPI_WIRE_H

#include <stdint.h>

enum {
    WIRE_VERSION = 1,
    WIRE_INLINE_SIZE = 2048,
    WIRE_STAGED_PIECE_SIZE = 1 << 20, /* small enough to stay in a cache from one copy to the next */
    WIRE_DIRECT_PIECE_SIZE = 1 << 24
};

enum {
    WIRE_INLINE = 1 << 0,      /* the bytes follow the header */
    WIRE_WANTS_REPLY = 1 << 1, /* always, unless they do */
    WIRE_HELD = 1 << 2,        /* a notice will say when the bytes may be asked for */
    WIRE_STAGED = 1 << 3       /* the sender needs small pieces */
};

/* Opens every message, with the user's tag, so that MPI matches it. */
typedef struct wire_header {
    uint64_t size;
    int32_t id;
    uint32_t flags;
} wire_header;

/* Says that a receive has matched, and asks for `size` bytes in pieces. An empty piece means that the sender failed,
 * and that a notice follows the last one. */
typedef struct wire_reply {
    uint64_t size;
    uint32_t piece_size;
    int32_t id;
    uint32_t refused; /* the rank is leaving */
    uint32_t reserved;
} wire_reply;

typedef struct wire_notice {
    int32_t status;
    char text[508];
} wire_notice;

/* A barrier is a roll call, which gives every rank the largest of each field. A rank that is leaving answers one after
 * another until nobody is present, so that no barrier waits for it in vain. */
typedef struct wire_roll {
    int32_t leaver;  /* its own rank if it is leaving, and otherwise -1 */
    int32_t present; /* 1 from a barrier */
} wire_roll;

typedef struct wire_envelope {
    wire_header header;
    union {
        unsigned char bytes[WIRE_INLINE_SIZE];
        wire_notice notice; /* travels by itself; a message that needs one has no bytes here */
    };
} wire_envelope;

/* Each rank numbers its own unfinished operations. All but the envelope is tagged with such an id: the addressee's
 * where that is known, and otherwise the sender's. */
static inline int wire_tag_to(int32_t id)
{
    return 2 * id;
}

static inline int wire_tag_from(int32_t id)
{
    return 2 * id + 1;
}

#endif
