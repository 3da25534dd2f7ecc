/* The wire format, which docs/maintainers/protocol.md describes. Numbers here are kept for ever. */
#ifndef REMOTE_WIRE_H
#define REMOTE_WIRE_H

#include "error.h"

enum {
    WIRE_VERSION = 1,
    WIRE_PREFACE_SIZE = 12,
    WIRE_HEADER_SIZE = 8,
    WIRE_MAX_FIELDS = 12, /* of any frame of this version; more may arrive, and are passed over */
    WIRE_MAX_HEAD_SIZE = WIRE_HEADER_SIZE + 8 * WIRE_MAX_FIELDS,
    WIRE_MAX_NAME_SIZE = 255,
    WIRE_MIN_FRAME_LIMIT = 4096
};

enum remote_frame_kind {
    WIRE_PROBE = 0, /* never a valid request, so every server refuses it at once */
    WIRE_OPEN = 1,
    WIRE_ALLOC = 2,
    WIRE_FREE = 3,
    WIRE_WRITE = 4,
    WIRE_READ = 5,
    WIRE_FILL = 6,
    WIRE_COPY = 7,
    WIRE_COPY_FROM_PEER = 8,
    WIRE_COPY_TO_PEER = 9,
    WIRE_REQUEST_KINDS,

    WIRE_DONE = 128,     /* ends the reply to the oldest unanswered request */
    WIRE_PART = 129,     /* data of that reply, with more to come */
    WIRE_HEARTBEAT = 130 /* the server is alive, and busy with a request */
};

/* For each kind of frame, the index of each field and then the number of fields. OPENED and ALLOCATED are replies. */
enum { OPEN_HEARTBEAT_MS, OPEN_FIELDS };
enum {
    OPENED_FEATURES,
    OPENED_FRAME_LIMIT,
    OPENED_TOTAL_BYTES,
    OPENED_MAX_ALLOC_BYTES,
    OPENED_ALIGNMENT,
    OPENED_SERVER,                    /* an id, in two fields */
    OPENED_TOKEN = OPENED_SERVER + 2, /* the same */
    OPENED_FIELDS = OPENED_TOKEN + 2
};
/* Optional fields of OPENED, after the others. The UUID's 16 bytes are in their usual order on the wire. */
enum { OPENED_TYPE = OPENED_FIELDS, OPENED_UUID, OPENED_ALL_FIELDS = OPENED_UUID + 2 };
enum { ALLOC_SIZE, ALLOC_FIELDS };
enum { ALLOCATED_HANDLE, ALLOCATED_FIELDS };
enum { FREE_HANDLE, FREE_FIELDS };
enum { RANGE_HANDLE, RANGE_OFFSET, WRITE_FIELDS, RANGE_SIZE = WRITE_FIELDS, READ_FIELDS, FILL_FIELDS = READ_FIELDS };
enum {
    COPY_DST,
    COPY_DST_OFFSET,
    COPY_SRC,
    COPY_SRC_OFFSET,
    COPY_WIDTH,
    COPY_ROWS,
    COPY_DST_PITCH,
    COPY_SRC_PITCH,
    COPY_FIELDS,
    COPY_PEER_TOKEN = COPY_FIELDS,
    COPY_PEER_FIELDS = COPY_PEER_TOKEN + 2
};

/* A frame's head: its header and fields. `data_size` bytes follow it. */
typedef struct remote_frame {
    uint32_t data_size;
    uint8_t kind;
    uint8_t field_count;
    uint16_t status;
    uint64_t fields[WIRE_MAX_FIELDS];
} remote_frame;

/* 128 random bits, which name a server or a client. */
typedef struct remote_id {
    uint64_t low, high;
} remote_id;

static inline remote_id remote_frame_id(const remote_frame *frame, size_t place)
{
    return (remote_id){.low = frame->fields[place], .high = frame->fields[place + 1]};
}

static inline void remote_frame_set_id(remote_frame *frame, size_t place, remote_id id)
{
    frame->fields[place] = id.low;
    frame->fields[place + 1] = id.high;
}

/* Compares in constant time, since a client's id is a secret. */
static inline bool remote_id_equals(remote_id a, remote_id b)
{
    return ((a.low ^ b.low) | (a.high ^ b.high)) == 0;
}

void remote_preface_encode(unsigned char out[WIRE_PREFACE_SIZE], uint32_t version);

/* False if the bytes are no preface of any version. */
bool remote_preface_decode(const unsigned char bytes[WIRE_PREFACE_SIZE], uint32_t *version);

/* Both return the head's size. Decoding gives 0 if `size` bytes do not hold all of it. */
size_t remote_frame_encode(unsigned char *out, const remote_frame *frame);
size_t remote_frame_decode(const unsigned char *bytes, size_t size, remote_frame *out);

#endif
