/* A write, read, fill or copy as one value: made and checked once, then run at once or put on a queue. */
#ifndef CORE_TRANSFER_TRANSFER_H
#define CORE_TRANSFER_TRANSFER_H

#include "buffer/buffer.h"

#include <devbuf/queue.h>

/* One side of a transfer. It names memory and not a buffer, since a pool may reuse a block under queued work. */
typedef struct dvb_endpoint {
    dvb_memory *memory; /* NULL for the caller's own bytes, and for a fill's source */
    uint8_t *host;      /* the first byte, or NULL where the CPU cannot reach it */
    uint64_t offset, pitch;
} dvb_endpoint;

/* `rows` rows of `width` bytes. It is empty if the width is 0, and has one row wherever that is possible. */
typedef struct dvb_transfer {
    dvb_endpoint dst, src;
    uint64_t width, rows;
    uint32_t pattern_size; /* 0 unless it is a fill; as short as the pattern allows */
    uint8_t pattern[8];
} dvb_transfer;

/* check.c: each refuses what the public call of its name refuses. */
devbuf_status dvb_transfer_write(devbuf_buffer *dst, uint64_t offset, const void *src, uint64_t size,
                                 dvb_transfer *out);
devbuf_status dvb_transfer_read(void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size, dvb_transfer *out);
devbuf_status dvb_transfer_fill(devbuf_buffer *dst, uint64_t offset, uint64_t size, const void *pattern,
                                size_t pattern_size, dvb_transfer *out);
devbuf_status dvb_transfer_copy(const devbuf_copy *copy, dvb_transfer *out);
devbuf_status dvb_transfer_rows(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src, uint64_t src_offset,
                                const devbuf_rows *rows, dvb_transfer *out);

/* OK if the bytes lie inside a buffer that may be written and whose device is usable. */
devbuf_status dvb_check_destination(const devbuf_buffer *dst, uint64_t offset, uint64_t size);

/* overlap.c */
bool dvb_transfer_overlaps(const dvb_transfer *transfer);

/* op.c: the operation as `device`'s backend is given it, or false if that device cannot do it in one piece. */
bool dvb_transfer_lower(const dvb_transfer *transfer, const devbuf_device *device, devbuf_op *out);

/* op.c: counts an operation that a backend took, or describes its failure. */
devbuf_status dvb_op_conclude(devbuf_device *device, const devbuf_op *op, devbuf_status status);

/* route.c: finished when they return. The second never takes staging memory, and needs a side that the CPU reaches. */
devbuf_status dvb_transfer_run(const dvb_transfer *transfer);
devbuf_status dvb_transfer_run_unstaged(const dvb_transfer *transfer);

/* route.c: whether the CPU can and should do it, and whether it is best staged though a side is host memory. */
bool dvb_transfer_is_small(const dvb_transfer *transfer);
bool dvb_op_is_large_and_pageable(devbuf_device *device, const devbuf_op *op);

/* staged.c: through the staging memory of `device`, in chunks, on several threads. */
devbuf_status dvb_transfer_stage(const dvb_transfer *transfer, devbuf_device *device);

/* The device whose own memory this is, or NULL for host memory. */
static inline devbuf_device *dvb_endpoint_device(const dvb_endpoint *end)
{
    return end->memory && !dvb_memory_is_host(end->memory) ? end->memory->device : NULL;
}

static inline dvb_endpoint dvb_endpoint_at(dvb_memory *memory, uint64_t offset, uint64_t pitch)
{
    return (dvb_endpoint){memory, memory->host ? memory->host + offset : NULL, offset, pitch};
}

/* The same side, some rows and bytes further on. */
static inline dvb_endpoint dvb_endpoint_advance(dvb_endpoint end, uint64_t rows, uint64_t bytes)
{
    const uint64_t distance = rows * end.pitch + bytes;
    return (dvb_endpoint){end.memory, end.host ? end.host + distance : NULL, end.offset + distance, end.pitch};
}

static inline uint64_t dvb_transfer_bytes(const dvb_transfer *transfer)
{
    return transfer->width * transfer->rows;
}

static inline void dvb_count(_Atomic uint64_t *counter, uint64_t bytes)
{
    atomic_fetch_add_explicit(counter, bytes, memory_order_relaxed);
}

#endif
