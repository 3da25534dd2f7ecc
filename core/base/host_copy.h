/* memcpy and a repeating fill that stay fast at sizes far beyond the caches. */
#ifndef CORE_BASE_HOST_COPY_H
#define CORE_BASE_HOST_COPY_H

#include "base/thread_pool.h"

void dvb_host_copy(dvb_thread_pool *threads, void *dst, const void *src, uint64_t size);

/* `pattern_size` is 1, 2, 4 or 8. The last pattern may be cut short. */
void dvb_host_fill(dvb_thread_pool *threads, void *dst, uint64_t size, const void *pattern, size_t pattern_size);

#endif
