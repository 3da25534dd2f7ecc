/* Reads a profile, as docs/profiling.md describes it. Times are nanoseconds on the profile's clock. */
#ifndef TOOLS_CLI_PROFILE_FILE_H
#define TOOLS_CLI_PROFILE_FILE_H

#include "support/hash.h"

/* A growing array. Zeroed, it is empty. */
#define PROFILE_ARRAY(type)                                                                                            \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses): it is a type */                                            \
        size_t count, capacity;                                                                                        \
    }

/* The first five are the routes of transfers. Those before SLICE_WAIT keep a queue busy. */
typedef enum slice_kind {
    SLICE_CPU,
    SLICE_NATIVE,
    SLICE_STAGED,
    SLICE_FILE,
    SLICE_MIXED,
    SLICE_CALL,
    SLICE_RUNTIME,
    SLICE_WAIT,
    SLICE_STAGING, /* a part of a staged transfer, on the thread that moved it */
    SLICE_OTHER
} slice_kind;

extern const char *const slice_kind_names[SLICE_OTHER];

/* Equal texts are stored once, so they can be compared by address. `number` counts them from 0. */
typedef struct profile_text {
    dvb_hash_link link;
    size_t number;
    char text[];
} profile_text;

typedef struct profile_track {
    dvb_hash_link by_id;
    size_t number;
    const profile_text *name, *device; /* only a queue has a device; a thread may have no name */
} profile_track;

typedef struct profile_slice {
    const profile_track *track;
    uint64_t start, end;
    slice_kind kind;
    bool has_driver_time, has_failed;
    uint64_t bytes, pageable_bytes, held;
    const profile_text *name, *label, *from, *to; /* each may be NULL */
} profile_slice;

typedef struct profile_buffer {
    dvb_hash_link by_id; /* until it is released */
    uint64_t bytes, allocated;
    uint64_t memory_bytes; /* at the end; a file has none, and a reserved buffer has its committed pages */
    const profile_text *label, *device, *kind; /* each may be NULL; the label is the last that it had */
    bool is_released;
} profile_buffer;

typedef struct profile_change {
    const profile_buffer *buffer;
    uint64_t growth; /* of its memory, in bytes, modulo 2^64 */
} profile_change;

typedef struct profile_sample {
    const profile_text *counter;
    uint64_t time, live, reserved;
} profile_sample;

typedef struct profile_arrow {
    const profile_track *from, *to;
    uint64_t id, start, end;
} profile_arrow;

/* Everything is in the file's order. Zeroed, it is empty. */
typedef struct profile_data {
    uint64_t event_count, start, end;
    bool has_ended;  /* the program finished the file */
    bool is_cut_off; /* the array is not closed */
    const profile_text *program;
    PROFILE_ARRAY(profile_text *) texts;
    PROFILE_ARRAY(profile_track *) tracks;
    PROFILE_ARRAY(profile_buffer *) buffers;
    PROFILE_ARRAY(profile_slice) slices;
    PROFILE_ARRAY(profile_change) changes;
    PROFILE_ARRAY(profile_sample) samples;
    PROFILE_ARRAY(profile_arrow) arrows;
    dvb_hash texts_by_hash, tracks_by_id, live_buffers;
} profile_data;

/* Prints any error, and returns an exit status. A file that is cut off gives its whole events. */
int profile_read(const char *path, profile_data *data);
void profile_data_free(profile_data *data);

/* Zeroed memory. Ends the command if there is none. */
void *profile_allocate(size_t count, size_t size);

static inline const char *profile_text_or(const profile_text *text, const char *fallback)
{
    return text ? text->text : fallback;
}

#endif
