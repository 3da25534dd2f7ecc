/* The way a transfer takes: the CPU, the backend's own slot, its two copies, or staging. */
#include "base/host_copy.h"
#include "transfer/transfer.h"

/* Below this, a driver's own bounce buffer is as fast as ours. */
static const uint64_t STAGE_PAGEABLE_FROM = 4 * DVB_STAGING_CHUNK;

static bool cpu_reaches(const dvb_transfer *transfer)
{
    return transfer->dst.host && (transfer->src.host || transfer->pattern_size);
}

bool dvb_transfer_is_small(const dvb_transfer *transfer)
{
    if (!cpu_reaches(transfer))
        return false;
    const uint64_t bytes = dvb_transfer_bytes(transfer);
    const dvb_memory *dst = transfer->dst.memory, *src = transfer->src.memory;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): all memory has a device
    return (!dst || bytes < dst->device->info.put_threshold) && (!src || bytes < src->device->info.get_threshold);
}

bool dvb_op_is_large_and_pageable(devbuf_device *device, const devbuf_op *op)
{
    dvb_backend *backend = device->backend;
    bool is_pageable = false;
    if (op->host && op->rows == 1 && op->size >= STAGE_PAGEABLE_FROM && backend->memory.is_pageable)
        DVB_DO(backend, is_pageable = backend->memory.is_pageable(device, op->host, op->size));
    return is_pageable;
}

static devbuf_status run_on_cpu(const dvb_transfer *transfer)
{
    const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one side is always a buffer's, which has a device
    dvb_thread_pool *threads = &(dst->memory ? dst->memory : src->memory)->device->workers->helpers;
    if (transfer->pattern_size) {
        dvb_host_fill(threads, dst->host, transfer->width, transfer->pattern, transfer->pattern_size);
        return DEVBUF_OK;
    }
    for (uint64_t row = 0; row < transfer->rows; row++)
        dvb_host_copy(threads, dst->host + row * dst->pitch, src->host + row * src->pitch, transfer->width);
    devbuf_device *to = dvb_endpoint_device(dst), *from = dvb_endpoint_device(src);
    if (to && to != from)
        dvb_count(&to->bytes_written, dvb_transfer_bytes(transfer));
    if (from && to != from)
        dvb_count(&from->bytes_read, dvb_transfer_bytes(transfer));
    return DEVBUF_OK;
}

/* False if the backend's `run` slot does not take it. */
static bool run_natively(const dvb_transfer *transfer, devbuf_device *device, devbuf_status *status)
{
    static const uint64_t needs[] = {
        [DEVBUF_OP_FILL] = DEVBUF_CAN_FILL,           [DEVBUF_OP_COPY] = DEVBUF_CAN_COPY,
        [DEVBUF_OP_COPY_PEER] = DEVBUF_CAN_COPY_PEER, [DEVBUF_OP_WRITE_ROWS] = DEVBUF_CAN_COPY_ROWS,
        [DEVBUF_OP_READ_ROWS] = DEVBUF_CAN_COPY_ROWS, [DEVBUF_OP_COPY_ROWS] = DEVBUF_CAN_COPY_ROWS,
    };
    devbuf_op op;
    if (!dvb_transfer_lower(transfer, device, &op) || !dvb_device_can(device, needs[op.kind]))
        return false;
    *status = DVB_CALL(device->backend, device->backend->callbacks.run(device, &op));
    if (*status == DEVBUF_ERR_UNSUPPORTED)
        return false;
    *status = dvb_op_conclude(device, &op, *status);
    return true;
}

/* A write or a read, row by row, through the two copies that every backend has. */
static devbuf_status run_copies(devbuf_device *device, const devbuf_op *op)
{
    dvb_backend *backend = device->backend;
    const devbuf_callbacks *table = &backend->callbacks;
    devbuf_status status = DEVBUF_OK;
    for (uint64_t row = 0; row < op->rows && status == DEVBUF_OK; row++) {
        const uint64_t to = row * op->dst_pitch, from = row * op->src_pitch;
        uint8_t *host = op->host;
        status = DVB_CALL(backend,
                          op->dst ? table->memcpy_cpu_to_device(op->dst, host + from, op->dst_offset + to, op->size)
                                  : table->memcpy_device_to_cpu(op->src, host + to, op->src_offset + from, op->size));
    }
    return dvb_op_conclude(device, op, status);
}

/* The CPU reaches exactly one side, which then counts as the host's, or one side is host memory. */
static devbuf_status run_across(const dvb_transfer *given, bool may_stage)
{
    dvb_transfer transfer = *given;
    const bool is_write = dvb_endpoint_device(&given->dst) && given->src.host;
    dvb_endpoint *near = is_write ? &transfer.src : &transfer.dst;
    devbuf_device *device = dvb_endpoint_device(is_write ? &given->dst : &given->src),
                  *near_device = dvb_endpoint_device(near);
    near->memory = NULL;

    devbuf_op op;
    devbuf_status status = DEVBUF_OK;
    dvb_transfer_lower(&transfer, device, &op);
    if (may_stage && dvb_op_is_large_and_pageable(device, &op))
        status = dvb_transfer_stage(&transfer, device);
    else if (transfer.rows == 1 || !run_natively(&transfer, device, &status))
        status = run_copies(device, &op);
    if (near_device && status == DEVBUF_OK)
        dvb_count(is_write ? &near_device->bytes_read : &near_device->bytes_written, dvb_transfer_bytes(given));
    return status;
}

devbuf_status dvb_transfer_run_unstaged(const dvb_transfer *transfer)
{
    const bool has_device = dvb_endpoint_device(&transfer->dst) || dvb_endpoint_device(&transfer->src);
    return !has_device || dvb_transfer_is_small(transfer) ? run_on_cpu(transfer) : run_across(transfer, false);
}

/* Backends fill only at multiples of the pattern's size. The bytes before the first and after the last such place are
 * two parts of one pattern, and between them lies a fill with the pattern turned. */
static devbuf_status fill_unaligned(const dvb_transfer *fill, devbuf_device *device, bool *is_done)
{
    const uint32_t size = fill->pattern_size, head = size - (uint32_t)(fill->dst.offset % size);
    dvb_transfer middle = {dvb_endpoint_advance(fill->dst, 0, head), .width = fill->width - size, .rows = 1, size};
    for (uint32_t i = 0; i < size; i++)
        middle.pattern[i] = fill->pattern[(head + i) % size];

    devbuf_status status = DEVBUF_OK;
    *is_done = middle.width == 0 || run_natively(&middle, device, &status);
    uint8_t *pattern = (uint8_t *)fill->pattern;
    const dvb_endpoint tail = dvb_endpoint_advance(middle.dst, 0, middle.width);
    if (*is_done && status == DEVBUF_OK)
        status = dvb_transfer_run_unstaged(&(dvb_transfer){fill->dst, {.host = pattern}, head, 1});
    if (*is_done && status == DEVBUF_OK)
        status = dvb_transfer_run_unstaged(&(dvb_transfer){tail, {.host = pattern + head}, size - head, 1});
    return status;
}

/* Pinned memory matters to the driver that tells it from pageable. */
static devbuf_device *staging_device(devbuf_device *to, devbuf_device *from)
{
    return from && from->backend->memory.is_pageable && !to->backend->memory.is_pageable ? from : to;
}

devbuf_status dvb_transfer_run(const dvb_transfer *transfer)
{
    devbuf_device *to = dvb_endpoint_device(&transfer->dst);
    devbuf_device *from = transfer->pattern_size ? NULL : dvb_endpoint_device(&transfer->src);
    if (transfer->width == 0)
        return DEVBUF_OK;
    if ((!to && !from) || dvb_transfer_is_small(transfer))
        return run_on_cpu(transfer);
    if (!transfer->pattern_size && (!to || !from))
        return run_across(transfer, true);

    /* A fill of device memory, or a copy from device memory to device memory. */
    devbuf_status status = DEVBUF_OK;
    bool is_done = false;
    if (transfer->pattern_size && transfer->dst.offset % transfer->pattern_size)
        status = fill_unaligned(transfer, to, &is_done);
    else if (transfer->pattern_size || to->backend == from->backend)
        is_done = run_natively(transfer, to, &status);
    if (is_done)
        return status;
    if (cpu_reaches(transfer))
        return run_on_cpu(transfer);
    if (transfer->dst.host || transfer->src.host)
        return run_across(transfer, true);
    return dvb_transfer_stage(transfer, staging_device(to, from));
}
