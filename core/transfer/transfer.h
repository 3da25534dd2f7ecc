/* A write, read, fill or copy, as one value. check.h makes one from a call's arguments, plan.h chooses its
 * route, and run.h or a queue carries that plan out. */
#ifndef CORE_TRANSFER_TRANSFER_H
#define CORE_TRANSFER_TRANSFER_H

#include "device/device.h"
#include "device/memory.h"

/* One side of a transfer. It names memory and not a buffer, because the buffer may be released, and a pool may hand
 * its block out again, while the transfer is still queued. */
typedef struct dvb_endpoint {
    dvb_memory *memory; /* NULL for the caller's own bytes, for devbuf_load's files, and for a fill's source */
    uint8_t *host;      /* the first byte, or NULL where the CPU cannot reach it */
    dvb_file *file;     /* NULL unless it is a file */
    uint64_t offset, pitch;
} dvb_endpoint;

/* `rows` rows of `width` bytes. It is empty if the width is 0, and has one row wherever that is possible. */
typedef struct dvb_transfer {
    dvb_endpoint dst, src;
    uint64_t width, rows;
    uint32_t pattern_size; /* 0 unless it is a fill; as short as the pattern allows */
    uint8_t pattern[8];
} dvb_transfer;

/* True if the two sides share a byte, even through different buffers or handles. The transfer is not empty. */
bool dvb_transfer_overlaps(const dvb_transfer *transfer);

/* Adds a transfer to the end of an array of `count`, and returns the new count. An empty one is dropped, and one that
 * continues the last on both sides is merged into it. Evenly spaced reads of a file become rows. `next` may lie in the
 * array, past `count`. */
size_t dvb_transfer_append(dvb_transfer *transfers, size_t count, const dvb_transfer *next);

/* The device whose own memory this is, or NULL for host memory and files. */
static inline devbuf_device *dvb_endpoint_device(const dvb_endpoint *side)
{
    return side->memory && !side->file && !dvb_memory_is_host(side->memory) ? side->memory->device : NULL;
}

static inline dvb_endpoint dvb_endpoint_at(dvb_memory *memory, uint64_t offset, uint64_t pitch)
{
    return (dvb_endpoint){.memory = memory,
                          .host = memory->host ? memory->host + offset : NULL,
                          .file = memory->file,
                          .offset = offset,
                          .pitch = pitch};
}

/* The same side, some rows and bytes further on. */
static inline dvb_endpoint dvb_endpoint_advance(dvb_endpoint side, uint64_t rows, uint64_t bytes)
{
    const uint64_t distance = rows * side.pitch + bytes;
    side.host = side.host ? side.host + distance : NULL;
    side.offset += distance;
    return side;
}

/* True if `next` starts `size` bytes after `first`, in the same memory or file. */
static inline bool dvb_endpoint_continues(const dvb_endpoint *first, uint64_t size, const dvb_endpoint *next)
{
    return next->offset == first->offset + size && next->memory == first->memory && next->file == first->file &&
           (first->memory || first->file);
}

static inline uint64_t dvb_transfer_bytes(const dvb_transfer *transfer)
{
    return transfer->width * transfer->rows;
}

/* Makes it a single row if its rows leave no gaps on either side. */
static inline void dvb_transfer_flatten(dvb_transfer *transfer)
{
    const uint64_t width = transfer->width;
    if (transfer->rows <= 1 || width == 0 || (transfer->dst.pitch == width && transfer->src.pitch == width)) {
        transfer->width = transfer->dst.pitch = transfer->src.pitch = dvb_transfer_bytes(transfer);
        transfer->rows = 1;
    }
}

/* The threads and scratch memory that may help with it. One side is always a buffer's, and so has a device. */
static inline dvb_workers *dvb_transfer_workers(const dvb_transfer *transfer)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): see above
    return (transfer->dst.memory ? transfer->dst.memory : transfer->src.memory)->device->workers;
}

#endif
