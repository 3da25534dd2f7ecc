/* A transfer as a backend sees it. */
#include "transfer/transfer.h"

/* The kind for two sides that are both device memory, or 0. */
static uint32_t copy_kind(const dvb_transfer *transfer, const devbuf_device *device)
{
    const devbuf_device *to = dvb_endpoint_device(&transfer->dst), *from = dvb_endpoint_device(&transfer->src);
    if (to == device && from == device)
        return transfer->rows > 1 ? DEVBUF_OP_COPY_ROWS : DEVBUF_OP_COPY;
    const bool are_peers = to && from && (to == device || from == device) && to->backend == from->backend;
    return are_peers && transfer->rows == 1 && dvb_device_can(device, DEVBUF_CAN_COPY_PEER) ? DEVBUF_OP_COPY_PEER : 0;
}

static uint32_t kind_of(const dvb_transfer *transfer, const devbuf_device *device)
{
    const bool to_device = dvb_endpoint_device(&transfer->dst) == device;
    if (transfer->pattern_size)
        return to_device && transfer->dst.offset % transfer->pattern_size == 0 ? DEVBUF_OP_FILL : 0;
    const uint32_t copy = copy_kind(transfer, device);
    if (copy)
        return copy;
    if (to_device && transfer->src.host)
        return transfer->rows > 1 ? DEVBUF_OP_WRITE_ROWS : DEVBUF_OP_WRITE;
    if (dvb_endpoint_device(&transfer->src) == device && transfer->dst.host)
        return transfer->rows > 1 ? DEVBUF_OP_READ_ROWS : DEVBUF_OP_READ;
    return 0;
}

bool dvb_transfer_lower(const dvb_transfer *transfer, const devbuf_device *device, devbuf_op *out)
{
    const uint32_t kind = kind_of(transfer, device);
    if (!kind)
        return false;
    const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
    *out = (devbuf_op){.struct_size = sizeof *out,
                       .kind = kind,
                       .pattern_size = transfer->pattern_size,
                       .size = transfer->width,
                       .rows = transfer->rows,
                       .dst_pitch = dst->pitch,
                       .src_pitch = src->pitch};
    memcpy(out->pattern, transfer->pattern, sizeof out->pattern);
    if (kind == DEVBUF_OP_READ || kind == DEVBUF_OP_READ_ROWS) {
        out->host = dst->host;
    } else {
        out->dst = dst->memory->obj;
        out->dst_offset = dst->offset;
    }
    if (kind == DEVBUF_OP_WRITE || kind == DEVBUF_OP_WRITE_ROWS) {
        out->host = src->host;
    } else if (kind != DEVBUF_OP_FILL) {
        out->src = src->memory->obj;
        out->src_offset = src->offset;
    }
    return true;
}

devbuf_status dvb_op_conclude(devbuf_device *device, const devbuf_op *op, devbuf_status status)
{
    const uint64_t bytes = op->size * op->rows;
    if (status == DEVBUF_OK) {
        if (op->host)
            dvb_count(op->dst ? &device->bytes_written : &device->bytes_read, bytes);
        return DEVBUF_OK;
    }
    const char *verb = op->kind == DEVBUF_OP_FILL ? "fill" : !op->host ? "copy" : op->dst ? "write" : "read";
    return dvb_device_fail(device, status, "cannot %s %s", verb, devbuf_size_format(bytes).text);
}
