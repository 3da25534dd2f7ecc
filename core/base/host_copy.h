/* memcpy and a repeating fill that stay fast at sizes far beyond the caches. */
#ifndef CORE_BASE_HOST_COPY_H
#define CORE_BASE_HOST_COPY_H

#include "base/thread_pool.h"
#include "support/units.h"

#define DVB_SHARE_COPY_FROM (4 * DVB_MIB)     /* below this, waking a helper costs what it saves */
#define DVB_STREAM_STORES_FROM (16 * DVB_MIB) /* below this, the next reader may still find the bytes cached */

void dvb_host_copy(dvb_thread_pool *threads, void *dst, const void *src, uint64_t size);

/* Says whether this thread's copies are parts of a total that is large enough for streaming stores, and returns the
 * setting before. It belongs to the thread so that it also reaches the copies that a backend asks the core for. */
bool dvb_host_copy_set_streaming(bool is_streaming);

/* For many copies in a row. `next_src` is where the next one reads, or NULL. Returns true if other threads may not see
 * the bytes until this thread has called dvb_host_copy_fence. */
bool dvb_host_copy_unfenced(dvb_thread_pool *threads, void *dst, const void *src, uint64_t size, const void *next_src);
void dvb_host_copy_fence(void);

/* `pattern_size` is 1, 2, 4 or 8. The last pattern may be cut short. */
void dvb_host_fill(dvb_thread_pool *threads, void *dst, uint64_t size, const void *pattern, size_t pattern_size);

#endif
