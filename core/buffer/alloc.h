/* Buffers that have a piece of memory to themselves. */
#ifndef CORE_BUFFER_ALLOC_H
#define CORE_BUFFER_ALLOC_H

#include "buffer/buffer.h"

/* Opens a copy of `wanted`, and makes a buffer of all of it. `on_release`, if any, runs after the memory is closed. */
devbuf_status dvb_buffer_create(const dvb_memory *wanted, devbuf_release_fn *on_release, void *user,
                                devbuf_buffer **out);

#endif
