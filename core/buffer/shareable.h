/* Buffers whose memory has a descriptor: new ones that can be exported, and imported ones. */
#ifndef CORE_BUFFER_SHAREABLE_H
#define CORE_BUFFER_SHAREABLE_H

#include "buffer/buffer.h"

/* These two are devbuf_buffer_alloc and devbuf_buffer_alloc_host, for arguments that have been checked. */
devbuf_status dvb_buffer_alloc_shareable(devbuf_device *device, uint64_t size, uint64_t alignment, devbuf_buffer **out);
devbuf_status dvb_buffer_alloc_shareable_host(devbuf_device *device, uint64_t size, uint32_t flags,
                                              devbuf_buffer **out);

/* Makes a buffer of all of the memory that `described` stands for. Its descriptor stays the caller's. */
devbuf_status dvb_buffer_import(devbuf_device *device, const dvb_shared_memory *described, devbuf_buffer **out);

#endif
