/* What the profile says about memory: each buffer's allocation, label and release, and counters of their sums. */
#ifndef CORE_BUFFER_PROFILING_H
#define CORE_BUFFER_PROFILING_H

#include "buffer/buffer.h"
#include "profile/profile.h"

typedef struct dvb_memory_counters {
    uint64_t live, reserved, pending;
} dvb_memory_counters;

/* NULL while profiling is off. The other functions here need one. */
static inline dvb_profile *dvb_buffer_profile(const devbuf_buffer *buffer)
{
    return buffer->memory->device->workers->profile;
}

/* These are for owners, and not views. The release must come before the buffer's
 * address can be used again, because that is its id. */
void dvb_buffer_profile_alloc(const devbuf_buffer *buffer);
void dvb_buffer_profile_release(const devbuf_buffer *buffer);

void dvb_profile_memory_counters(dvb_profile *profile, const char *name, dvb_moment at, dvb_memory_counters counters);

/* For a buffer with memory of its own: moves its size between its device's counters. Each change is -1, 0 or 1. */
void dvb_buffer_profile_count(const devbuf_buffer *buffer, int live_change, int pending_change);

/* For such a buffer, once its memory has been given back. */
void dvb_buffer_profile_free(const devbuf_buffer *buffer);

/* For a reserved buffer that may have gained or lost pages. The caller holds its mapping lock. */
void dvb_buffer_profile_pages(const devbuf_buffer *buffer, uint64_t committed_before);

#endif
