/* Whether a transfer's two sides share a byte, however each was come by. */
#include "transfer/transfer.h"

static bool rows_meet(const dvb_transfer *transfer, uint64_t dst, uint64_t src)
{
    const uint64_t width = transfer->width, last = transfer->rows - 1;
    const uint64_t dst_last = dst + last * transfer->dst.pitch, src_last = src + last * transfer->src.pitch;
    if (dst_last + width <= src || src_last + width <= dst)
        return false;
    while (dst <= dst_last && src <= src_last) {
        if (dst + width <= src)
            dst += transfer->dst.pitch;
        else if (src + width <= dst)
            src += transfer->src.pitch;
        else
            return true;
    }
    return false;
}

bool dvb_transfer_overlaps(const dvb_transfer *transfer)
{
    const dvb_end *dst = &transfer->dst, *src = &transfer->src;
    if (dst->host && src->host)
        return rows_meet(transfer, (uintptr_t)dst->host, (uintptr_t)src->host);
    if (!dst->memory || !src->memory)
        return false;
    if (dst->memory == src->memory)
        return rows_meet(transfer, dst->offset, src->offset);

    /* Two wraps, or a wrap and an allocation, may be the same memory. */
    const devbuf_native *to = &dst->memory->native, *from = &src->memory->native;
    if (!to->kind || !from->kind || !dvb_devices_share_handles(dst->memory->device, src->memory->device))
        return false;
    if (dst->memory->handle_is_address)
        return rows_meet(transfer, to->handle + to->offset + dst->offset, from->handle + from->offset + src->offset);
    return to->handle == from->handle && rows_meet(transfer, to->offset + dst->offset, from->offset + src->offset);
}
