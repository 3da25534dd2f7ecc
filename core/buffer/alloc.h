/* Buffers that have a piece of memory to themselves. */
#ifndef CORE_BUFFER_ALLOC_H
#define CORE_BUFFER_ALLOC_H

#include "buffer/buffer.h"

/* Opens a copy of `wanted`, and makes a buffer of `size` bytes from its first aligned one on. `on_release`, if any,
 * runs after the memory is closed. */
devbuf_status dvb_buffer_create_aligned(const dvb_memory *wanted, uint64_t size, uint64_t alignment,
                                        devbuf_release_fn *on_release, void *user, devbuf_buffer **out);

/* The same, for a buffer of all of it. */
static inline devbuf_status dvb_buffer_create(const dvb_memory *wanted, devbuf_release_fn *on_release, void *user,
                                              devbuf_buffer **out)
{
    return dvb_buffer_create_aligned(wanted, wanted->size, 1, on_release, user, out);
}

/* Keeps such a buffer's memory open, and its struct readable, even after its last release. Unlike a reference, a hold
 * does not put off the end of the buffer's declared uses. */
void dvb_buffer_hold_memory(devbuf_buffer *buffer);
void dvb_buffer_drop_memory(devbuf_buffer *buffer);

/* Checks the options, which may be NULL, and gives an alignment of at least 1. */
devbuf_status dvb_buffer_read_options(const devbuf_buffer_options *options, uint64_t *alignment, bool *is_shareable);

#endif
