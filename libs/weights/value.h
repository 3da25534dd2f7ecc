/* Metadata values in memory. They keep GGUF's types, and safetensors' texts are stored as GGUF strings. */
#ifndef WEIGHTS_VALUE_H
#define WEIGHTS_VALUE_H

#include "gguf_cursor.h"

/* `data` points to a number's bytes, to a text, or to an array's elements. Elements that are numbers lie packed, as in
 * the file; texts and arrays are further dvb_values. So any element is found in constant time. */
typedef struct dvb_value {
    uint32_t type, element_type; /* DVB_GGUF_* */
    uint64_t length;
    const void *data;
} dvb_value;

/* A bump allocator: it gives out memory that is all freed together. Zeroed, it is empty. */
typedef struct dvb_arena {
    dvb_list chunks;
    char *next;
    size_t left;
} dvb_arena;

void dvb_arena_deinit(dvb_arena *arena);

/* Copies `length` bytes, and puts a NUL after them. NULL if there is no memory. */
const char *dvb_arena_text(dvb_arena *arena, const char *text, size_t length);

/* Reads the value at the cursor, where a failure is recorded. */
dvb_value dvb_value_read(dvb_gguf_cursor *from, dvb_arena *arena, uint32_t type);

/* Fills a caller's struct, which may point to `value` afterwards. */
devbuf_status dvb_value_export(const dvb_value *value, devbuf_value *out);

#endif
