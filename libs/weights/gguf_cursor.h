/* Reads the fields of a GGUF header in order, through a small window. After the first failure every read gives zeros,
 * so a caller checks `status` only before it acts on what it read. */
#ifndef WEIGHTS_GGUF_CURSOR_H
#define WEIGHTS_GGUF_CURSOR_H

#include "file.h"

#include <devbuf/weights.h>

/* The types of metadata values, numbered as in the file. */
enum {
    DVB_GGUF_U8,
    DVB_GGUF_I8,
    DVB_GGUF_U16,
    DVB_GGUF_I16,
    DVB_GGUF_U32,
    DVB_GGUF_I32,
    DVB_GGUF_F32,
    DVB_GGUF_BOOL,
    DVB_GGUF_STRING,
    DVB_GGUF_ARRAY,
    DVB_GGUF_U64,
    DVB_GGUF_I64,
    DVB_GGUF_F64,
    DVB_GGUF_COUNT
};

typedef struct dvb_gguf_cursor {
    const dvb_model_file *file;
    devbuf_status status;
    uint64_t tensor_count, entry_count;
    uint64_t position, window_start, window_end;
    unsigned char window[DEVBUF_WEIGHTS_MAX_NAME_BYTES + 1];
    char name[DEVBUF_WEIGHTS_MAX_NAME_BYTES + 1];
} dvb_gguf_cursor;

/* Fails the cursor with this message, unless it has already failed. */
#define DVB_GGUF_REFUSE(from, ...)                                                                                     \
    ((from)->status =                                                                                                  \
         (from)->status ? (from)->status : (devbuf_fail(DEVBUF_ERR_FORMAT, __VA_ARGS__), DEVBUF_ERR_FORMAT))

/* Reads the version and the two counts, and stops at the first metadata entry. NULL if there is no memory. */
dvb_gguf_cursor *dvb_gguf_begin(const dvb_model_file *file);

/* Frees the cursor, and returns its status. */
devbuf_status dvb_gguf_end(dvb_gguf_cursor *from);

/* The size of a value of this type. For a string or an array, it is the size of an empty one. */
size_t dvb_gguf_value_bytes(uint32_t type);

/* True if `count` items of `size` bytes can follow. Every count passes here before it bounds a loop or an allocation.
 */
bool dvb_gguf_has_room(dvb_gguf_cursor *from, uint64_t count, uint64_t size);

uint64_t dvb_gguf_number(dvb_gguf_cursor *from, size_t size);
void dvb_gguf_copy(void *dst, dvb_gguf_cursor *from, uint64_t size);

/* Reads a key or a tensor's name into from->name. */
void dvb_gguf_name(dvb_gguf_cursor *from);

/* Reads a value's type, and refuses an unknown one. */
uint32_t dvb_gguf_type(dvb_gguf_cursor *from);

/* Refuses an array that lies inside too many others. */
void dvb_gguf_check_depth(dvb_gguf_cursor *from, int depth);

/* `depth` is the number of arrays around the values. */
void dvb_gguf_skip_values(dvb_gguf_cursor *from, uint32_t type, uint64_t count, int depth);

#endif
