#include "overlap.h"

#include "memory.h"
#include "support/rows.h"

/* The host address of one side's first byte, or 0 if that side is not in host memory. */
static uintptr_t address_of(const opencl_object *object, uint64_t offset, const void *host)
{
    if (!object)
        return (uintptr_t)host;
    return object->backing_address ? object->backing_address + offset : 0;
}

bool opencl_op_overlaps(const devbuf_op *op, uint64_t row_count)
{
    /* The pitches have no meaning in an operation of one row. */
    const devbuf_rows rows = {.width = op->size,
                              .count = row_count,
                              .dst_pitch = row_count > 1 ? op->dst_pitch : op->size,
                              .src_pitch = row_count > 1 ? op->src_pitch : op->size};
    const opencl_object *dst = op->dst, *src = op->src;
    if (dst && src && dst->root == src->root)
        return dvb_rows_overlap(&rows, dst->root_offset + op->dst_offset, src->root_offset + op->src_offset);

    const uintptr_t dst_address = address_of(dst, op->dst_offset, op->host);
    const uintptr_t src_address = address_of(src, op->src_offset, op->host);
    if (!dst_address || !src_address)
        return false;

    /* Where the device may keep a copy of the host's memory, OpenCL defines a read or a write at the very same address
     * as the way to bring the two up to date. */
    const opencl_object *only_object = !src ? dst : !dst ? src : NULL;
    const bool is_same_place = dst_address == src_address && rows.dst_pitch == rows.src_pitch;
    if (only_object && !only_object->is_backed_in_place && is_same_place)
        return false;
    return dvb_rows_overlap(&rows, dst_address, src_address);
}
