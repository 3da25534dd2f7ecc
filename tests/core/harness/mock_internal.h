#ifndef TESTS_CORE_MOCK_INTERNAL_H
#define TESTS_CORE_MOCK_INTERNAL_H

#include "mock.h"

typedef struct mock_device {
    mock *mock;
    unsigned children; /* filled objects and streams */
} mock_device;

struct mock_object {
    mock_object *next;
    mock_device *device; /* NULL while empty */
    mock_slot maker;
    unsigned char *bytes;
    uint64_t size, committed, native_offset;
    uint32_t host_flags;
    unsigned unfinished_work;
    const mock_stream *last_stream;
};

void mock_lock(void);
void mock_unlock(void);

/* Counts the call, waits while its slot is held, and gives the failure that is due. */
devbuf_status mock_enter(mock *m, mock_slot slot);

/* These need the lock. */
void mock_expect(mock *m, bool kept, const char *broken_promise);
void mock_wait_while_held(mock *m, mock_slot slot);
devbuf_status mock_count_call(mock *m, mock_slot slot);
bool mock_op_is_sound(mock *m, const devbuf_op *op);
void mock_free_streams(mock *m);

void mock_apply(const devbuf_op *op);
devbuf_status mock_report(const mock *m, devbuf_status status);
void mock_set_memory_slots(mock *m);
void mock_set_stream_slots(mock *m);

#endif
