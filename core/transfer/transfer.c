#include "transfer/transfer.h"

#include "device/info.h"
#include "support/rows.h"

bool dvb_transfer_overlaps(const dvb_transfer *transfer)
{
    const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
    const devbuf_rows rows = {
        .width = transfer->width, .count = transfer->rows, .dst_pitch = dst->pitch, .src_pitch = src->pitch};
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

static bool continues(const dvb_endpoint *first, uint64_t size, const dvb_endpoint *next)
{
    const bool is_same_file = first->file && first->file == next->file;
    return (is_same_file || (first->memory && first->memory == next->memory)) && next->offset == first->offset + size;
}

static bool merge(dvb_transfer *first, const dvb_transfer *next)
{
    if (first->rows > 1 || next->rows > 1 || !continues(&first->dst, first->width, &next->dst) ||
        !continues(&first->src, first->width, &next->src))
        return false;
    dvb_transfer merged = *first;
    merged.width = merged.dst.pitch = merged.src.pitch = first->width + next->width;
    /* Backends are promised that no operation overlaps itself, even if a caller's batch is wrong. */
    if (dvb_transfer_overlaps(&merged))
        return false;
    *first = merged;
    return true;
}

size_t dvb_transfer_append(dvb_transfer *transfers, size_t count, const dvb_transfer *next)
{
    if (next->width == 0 || (count && merge(&transfers[count - 1], next)))
        return count;
    if (next != &transfers[count])
        transfers[count] = *next;
    return count + 1;
}
