#include "overlap.h"

#include "memory.h"

/* `dst` and `src` are the starts of the two first rows, as positions in one cl_mem or as host addresses. */
static bool rows_overlap(const devbuf_op *op, uint64_t rows, uint64_t dst, uint64_t src)
{
    if (dst + (rows - 1) * op->dst_pitch + op->size <= src || src + (rows - 1) * op->src_pitch + op->size <= dst)
        return false;
    /* The rows may interleave, so walk through both sides in the order of their positions. */
    for (uint64_t dst_row = 0, src_row = 0; dst_row < rows && src_row < rows;) {
        const uint64_t dst_start = dst + dst_row * op->dst_pitch, src_start = src + src_row * op->src_pitch;
        if (dst_start + op->size <= src_start)
            dst_row++;
        else if (src_start + op->size <= dst_start)
            src_row++;
        else
            return true;
    }
    return false;
}

/* The host address of one side's first byte, or 0 if that side is not in host memory. */
static uintptr_t address_of(const opencl_object *object, uint64_t offset, const void *host)
{
    if (!object)
        return (uintptr_t)host;
    return object->backing_address ? object->backing_address + offset : 0;
}

bool opencl_op_overlaps(const devbuf_op *op, uint64_t rows)
{
    const opencl_object *dst = op->dst, *src = op->src;
    if (dst && src && dst->root == src->root)
        return rows_overlap(op, rows, dst->root_offset + op->dst_offset, src->root_offset + op->src_offset);

    const uintptr_t dst_address = address_of(dst, op->dst_offset, op->host);
    const uintptr_t src_address = address_of(src, op->src_offset, op->host);
    if (!dst_address || !src_address)
        return false;

    /* Where the device may keep a copy of the host's memory, OpenCL defines a read or a write at the very same address
     * as the way to bring the two up to date. */
    const opencl_object *only_object = !src ? dst : !dst ? src : NULL;
    const bool is_same_place = dst_address == src_address && (rows == 1 || op->dst_pitch == op->src_pitch);
    if (only_object && !only_object->is_backed_in_place && is_same_place)
        return false;
    return rows_overlap(op, rows, dst_address, src_address);
}
