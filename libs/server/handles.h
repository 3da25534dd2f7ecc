/* One client's buffers, by opaque handle. A handle that was freed, or is another client's, finds nothing. */
#ifndef REMOTE_SERVER_HANDLES_H
#define REMOTE_SERVER_HANDLES_H

#include <devbuf/buffer.h>

typedef struct handle_slot {
    devbuf_buffer *buffer;
    uint32_t generation, next_free;
} handle_slot;

/* Starts zeroed, but for the mask. */
typedef struct handle_table {
    uint64_t mask; /* random, so that two clients' handles differ */
    handle_slot *slots;
    uint32_t count, used, capacity;
    uint32_t first_free; /* valid while count < used */
} handle_table;

/* Takes over the caller's reference, unless memory runs out. */
bool handles_add(handle_table *table, devbuf_buffer *buffer, uint64_t *handle);

/* Borrows the buffer, or gives NULL. */
devbuf_buffer *handles_find(const handle_table *table, uint64_t handle);

/* Gives the table's reference to the caller, or gives NULL. */
devbuf_buffer *handles_remove(handle_table *table, uint64_t handle);

/* Releases every buffer, and the table's own memory. */
void handles_destroy(handle_table *table);

#endif
