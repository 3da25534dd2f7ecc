/* One client's buffers, by opaque handle. A handle that was freed, or is another client's, finds nothing. */
#ifndef REMOTE_SERVER_HANDLES_H
#define REMOTE_SERVER_HANDLES_H

#include <devbuf/buffer.h>

typedef struct server_handle_slot {
    devbuf_buffer *buffer;
    uint32_t generation, next_free;
} server_handle_slot;

/* Zeroed, it is empty. A handle is a slot's generation and index, combined with the mask by XOR. */
typedef struct server_handles {
    uint64_t mask; /* random, so that two clients' handles differ */
    server_handle_slot *slots;
    uint32_t count, used, capacity;
    uint32_t first_free; /* valid while count < used */
} server_handles;

/* Takes over the caller's reference, unless memory runs out. */
bool server_handles_add(server_handles *table, devbuf_buffer *buffer, uint64_t *handle);

/* Borrows the buffer, or gives NULL. */
devbuf_buffer *server_handles_find(const server_handles *table, uint64_t handle);

/* Gives the table's reference to the caller, or gives NULL. */
devbuf_buffer *server_handles_remove(server_handles *table, uint64_t handle);

/* Releases every buffer, and the table's own memory. */
void server_handles_deinit(server_handles *table);

#endif
