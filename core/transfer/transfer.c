#include "transfer/transfer.h"

#include "device/info.h"
#include "support/rows.h"

bool dvb_transfer_overlaps(const dvb_transfer *transfer)
{
    const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
    const devbuf_rows rows = {
        .width = transfer->width, .count = transfer->rows, .dst_pitch = dst->pitch, .src_pitch = src->pitch};
    if (dst->memory && src->memory && dvb_shared_memory_is_same(dst->memory->shared, src->memory->shared))
        return dvb_rows_overlap(&rows, dst->offset, src->offset);
    if (dst->host && src->host)
        return dvb_rows_overlap(&rows, (uintptr_t)dst->host, (uintptr_t)src->host);
    if (dst->file && src->file)
        return dvb_files_are_same(dst->file, src->file) && dvb_rows_overlap(&rows, dst->offset, src->offset);
    const dvb_memory *to = dst->memory, *from = src->memory;
    if (!to || !from)
        return false;
    if (to == from)
        return dvb_rows_overlap(&rows, dst->offset, src->offset);

    /* Two wrapped handles, or one of them and an allocation, may be the same memory. */
    return to->native.kind && from->native.kind && to->root_handle == from->root_handle &&
           dvb_devices_share_handles(to->device, from->device) &&
           dvb_rows_overlap(&rows, to->root_offset + dst->offset, from->root_offset + src->offset);
}

static bool merge(dvb_transfer *first, const dvb_transfer *next)
{
    if (first->rows > 1 || next->rows > 1 || !dvb_endpoint_continues(&first->dst, first->width, &next->dst) ||
        !dvb_endpoint_continues(&first->src, first->width, &next->src))
        return false;
    dvb_transfer merged = *first;
    merged.width = merged.dst.pitch = merged.src.pitch = first->width + next->width;
    /* Backends are promised that no operation overlaps itself, even if a caller's batch is wrong. */
    if (dvb_transfer_overlaps(&merged))
        return false;
    *first = merged;
    return true;
}

/* A column slice arrives as a range for each row, and there may be millions. They are kept as one transfer. */
static bool add_row(dvb_transfer *first, const dvb_transfer *next)
{
    if (!next->src.file || next->dst.file || next->rows > 1 || next->width != first->width ||
        first->dst.pitch != first->width ||
        !dvb_endpoint_continues(&first->dst, dvb_transfer_bytes(first), &next->dst) ||
        next->src.offset < first->src.offset + first->width)
        return false;
    const uint64_t pitch = first->rows > 1 ? first->src.pitch : next->src.offset - first->src.offset;
    if (!dvb_endpoint_continues(&first->src, first->rows * pitch, &next->src))
        return false;
    first->src.pitch = pitch;
    first->rows++;
    return true;
}

size_t dvb_transfer_append(dvb_transfer *transfers, size_t count, const dvb_transfer *next)
{
    if (next->width == 0 || (count && (merge(&transfers[count - 1], next) || add_row(&transfers[count - 1], next))))
        return count;
    if (next != &transfers[count])
        transfers[count] = *next;
    return count + 1;
}
