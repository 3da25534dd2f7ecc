/* Turns a public call's arguments into a transfer. This is the only place where they are checked: each function
 * refuses what the public call of its name refuses. */
#ifndef CORE_TRANSFER_CHECK_H
#define CORE_TRANSFER_CHECK_H

#include "buffer/buffer.h"
#include "transfer/transfer.h"

#include <devbuf/queue.h>

devbuf_status dvb_check_write(devbuf_buffer *dst, uint64_t offset, const void *src, uint64_t size, dvb_transfer *out);
devbuf_status dvb_check_read(void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size, dvb_transfer *out);
devbuf_status dvb_check_fill(devbuf_buffer *dst, uint64_t offset, uint64_t size, const void *pattern,
                             size_t pattern_size, dvb_transfer *out);
devbuf_status dvb_check_copy(const devbuf_copy *copy, dvb_transfer *out);
devbuf_status dvb_check_rows(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src, uint64_t src_offset,
                             const devbuf_rows *rows, dvb_transfer *out);

/* OK if the bytes lie inside a buffer that may be written and whose device is usable. */
devbuf_status dvb_check_destination(const devbuf_buffer *dst, uint64_t offset, uint64_t size);

/* The part of dvb_check_access that is for a sleeping pool's or a reserved buffer's memory. */
devbuf_status dvb_check_pages(const dvb_transfer *transfer, const dvb_endpoint *side);

/* Refuses a transfer that touches a sleeping pool, or bytes of a reserved buffer that are not committed. The functions
 * above that make a transfer call it. It takes no lock. */
static inline devbuf_status dvb_check_access(const dvb_transfer *transfer)
{
    const dvb_memory *dst = transfer->dst.memory, *src = transfer->src.memory;
    devbuf_status status = DEVBUF_OK;
    if (dst && (dst->usable_pages || dst->is_asleep))
        status = dvb_check_pages(transfer, &transfer->dst);
    if (src && (src->usable_pages || src->is_asleep) && status == DEVBUF_OK)
        status = dvb_check_pages(transfer, &transfer->src);
    return status;
}

#endif
