#include "transfer/transfer.h"

#include "support/rows.h"

bool dvb_transfer_overlaps(const dvb_transfer *transfer)
{
    const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
    const devbuf_rows rows = {
        .width = transfer->width, .count = transfer->rows, .dst_pitch = dst->pitch, .src_pitch = src->pitch};
    if (dst->host && src->host)
        return dvb_rows_overlap(&rows, (uintptr_t)dst->host, (uintptr_t)src->host);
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
