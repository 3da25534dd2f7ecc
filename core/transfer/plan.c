#include "transfer/plan.h"

#include "device/staging.h"

/* Below this size, a driver's own bounce buffer is as fast as our staging memory. */
static const uint64_t STAGE_PAGEABLE_FROM = 4 * DVB_STAGING_CHUNK;

/* Copying a row of this width once more costs less than an operation on a device. It takes this many of them to pay for
 * the staging slot and, on a queue, for draining the stream. */
static const uint64_t MAX_GATHERED_WIDTH = 16 * DVB_KIB, MIN_GATHERED_ROWS = 16;

static void add(dvb_plan *plan, dvb_route_kind kind, devbuf_device *device, uint32_t op_kind)
{
    plan->routes[plan->count++] = (dvb_route){.kind = kind, .op_kind = op_kind, .device = device};
}

static bool cpu_reaches(const dvb_transfer *transfer)
{
    return transfer->dst.host && (transfer->src.host || transfer->pattern_size);
}

/* True if the CPU can do it in place, and it is below the thresholds of the devices involved. */
static bool is_small(const dvb_transfer *transfer)
{
    const uint64_t bytes = dvb_transfer_bytes(transfer);
    const dvb_memory *dst = transfer->dst.memory, *src = transfer->src.memory;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): all memory has a device
    return cpu_reaches(transfer) && (!dst || bytes < dst->device->info.put_threshold) &&
           (!src || bytes < src->device->info.get_threshold);
}

/* These three give the kind of operation with which `device` could do the whole transfer, or 0. */
static uint32_t on_device_op(const dvb_transfer *transfer, const devbuf_device *device)
{
    const devbuf_device *to = dvb_endpoint_device(&transfer->dst), *from = dvb_endpoint_device(&transfer->src);
    if (transfer->pattern_size)
        return to == device ? DEVBUF_OP_FILL : 0;
    if (to == device && from == device)
        return transfer->rows > 1 ? DEVBUF_OP_COPY_ROWS : DEVBUF_OP_COPY;
    const bool are_peers = to && from && (to == device || from == device) && to->backend == from->backend;
    return are_peers && transfer->rows == 1 && dvb_device_can(device, DEVBUF_CAN_COPY_PEER) ? DEVBUF_OP_COPY_PEER : 0;
}

static uint32_t host_op(const dvb_transfer *transfer, const devbuf_device *device)
{
    if (dvb_endpoint_device(&transfer->dst) == device && transfer->src.host)
        return transfer->rows > 1 ? DEVBUF_OP_WRITE_ROWS : DEVBUF_OP_WRITE;
    if (dvb_endpoint_device(&transfer->src) == device && transfer->dst.host)
        return transfer->rows > 1 ? DEVBUF_OP_READ_ROWS : DEVBUF_OP_READ;
    return 0;
}

static uint32_t stream_op(const dvb_transfer *transfer, const devbuf_device *device)
{
    /* A fill at an odd offset takes three operations; see operation.c. */
    if (!device || (transfer->pattern_size && transfer->dst.offset % transfer->pattern_size))
        return 0;
    const uint32_t op = on_device_op(transfer, device);
    return op ? op : host_op(transfer, device);
}

static bool runs_natively(const devbuf_device *device, uint32_t op)
{
    static const uint64_t needs[] = {
        [DEVBUF_OP_FILL] = DEVBUF_CAN_FILL,           [DEVBUF_OP_COPY] = DEVBUF_CAN_COPY,
        [DEVBUF_OP_COPY_PEER] = DEVBUF_CAN_COPY_PEER, [DEVBUF_OP_WRITE_ROWS] = DEVBUF_CAN_COPY_ROWS,
        [DEVBUF_OP_READ_ROWS] = DEVBUF_CAN_COPY_ROWS, [DEVBUF_OP_COPY_ROWS] = DEVBUF_CAN_COPY_ROWS,
    };
    return dvb_device_can(device, needs[op]);
}

static bool is_large_and_pageable(const dvb_transfer *transfer, devbuf_device *device, uint32_t op)
{
    dvb_backend *backend = device->backend;
    if ((op != DEVBUF_OP_WRITE && op != DEVBUF_OP_READ) || transfer->width < STAGE_PAGEABLE_FROM ||
        !backend->memory.is_pageable)
        return false;
    const dvb_endpoint *host = op == DEVBUF_OP_WRITE ? &transfer->src : &transfer->dst;
    if (host->memory && host->memory->device == device && host->memory->host_flags & DEVBUF_HOST_PINNED)
        return false;
    bool is_pageable = false;
    DVB_DO(backend, is_pageable = backend->memory.is_pageable(device, host->host, transfer->width));
    return is_pageable;
}

/* Between two devices, staging memory comes from the one whose driver cares whether it is pinned. */
static devbuf_device *staging_device(devbuf_device *to, devbuf_device *from)
{
    return from && from->backend->memory.is_pageable && !to->backend->memory.is_pageable ? from : to;
}

/* The CPU reaches one side, which counts as the host's even if it is another device's memory. */
static void add_host_routes(dvb_plan *plan, const dvb_transfer *transfer, bool may_stage)
{
    devbuf_device *to = dvb_endpoint_device(&transfer->dst);
    devbuf_device *device = to && transfer->src.host ? to : dvb_endpoint_device(&transfer->src);
    const uint32_t op = host_op(transfer, device);
    if (may_stage && is_large_and_pageable(transfer, device, op)) {
        add(plan, DVB_ROUTE_STAGED, device, 0);
        return;
    }
    if (runs_natively(device, op))
        add(plan, DVB_ROUTE_NATIVE, device, op);
    add(plan, DVB_ROUTE_COPIES, device, op);
}

static void add_blocking_routes(dvb_plan *plan, const dvb_transfer *transfer, bool may_stage)
{
    devbuf_device *to = dvb_endpoint_device(&transfer->dst), *from = dvb_endpoint_device(&transfer->src);
    if (transfer->src.file || transfer->dst.file) {
        if (transfer->dst.host || transfer->src.host)
            add(plan, DVB_ROUTE_FILE, NULL, 0);
        else
            add(plan, DVB_ROUTE_STAGED, from ? from : transfer->dst.memory->device, 0);
        return;
    }
    if ((!to && !from) || is_small(transfer)) {
        add(plan, DVB_ROUTE_CPU, NULL, 0);
        return;
    }
    const bool is_all_on_devices = to && (from || transfer->pattern_size);
    const uint32_t op = is_all_on_devices ? on_device_op(transfer, to) : 0;
    if (op && runs_natively(to, op))
        add(plan, DVB_ROUTE_NATIVE, to, op);
    if (is_all_on_devices && cpu_reaches(transfer))
        add(plan, DVB_ROUTE_CPU, NULL, 0);
    else if (is_all_on_devices && !transfer->dst.host && !transfer->src.host)
        add(plan, DVB_ROUTE_STAGED, staging_device(to, from), 0);
    else
        add_host_routes(plan, transfer, may_stage);
}

/* If the transfer has short rows in host memory that lie end to end on a device, gives the device's side. */
static const dvb_endpoint *gatherable_side(const dvb_transfer *transfer)
{
    if (transfer->width > MAX_GATHERED_WIDTH || !transfer->dst.host == !transfer->src.host)
        return NULL;
    const dvb_endpoint *side = transfer->dst.host ? &transfer->src : &transfer->dst;
    const devbuf_device *device = dvb_endpoint_device(side);
    const bool needs_help =
        device &&
        (transfer->rows == 1 || (side->pitch == transfer->width && !dvb_device_can(device, DEVBUF_CAN_COPY_ROWS)));
    return needs_help ? side : NULL;
}

/* Adds a STAGED route if the first transfers are worth gathering. A stream that takes batches needs no such help. */
static bool plan_gathering(dvb_plan *plan, const dvb_transfer *transfers, size_t count, dvb_plan_limits limits)
{
    const dvb_endpoint *first = gatherable_side(transfers);
    devbuf_device *device = first ? first->memory->device : NULL;
    if (!device || (device == limits.stream_device && device->backend->streams.submit_batch))
        return false;
    uint64_t rows = 0, bytes = 0;
    size_t taken = 0;
    for (; taken < count && bytes < DVB_STAGING_CHUNK; taken++) {
        const dvb_endpoint *side = gatherable_side(&transfers[taken]);
        if (!side || !transfers[taken].dst.host != !transfers->dst.host || !dvb_endpoint_continues(first, bytes, side))
            break;
        rows += transfers[taken].rows;
        bytes += dvb_transfer_bytes(&transfers[taken]);
    }
    if (rows < MIN_GATHERED_ROWS)
        return false;
    plan->transfer_count = taken;
    if (!limits.must_not_block)
        add(plan, DVB_ROUTE_STAGED, device, 0);
    return true;
}

dvb_plan dvb_plan_transfers(const dvb_transfer *transfers, size_t count, dvb_plan_limits limits)
{
    const dvb_transfer *transfer = transfers;
    dvb_plan plan = {.transfer_count = 1};
    if (!limits.must_not_run_inline && is_small(transfer)) {
        add(&plan, DVB_ROUTE_CPU, NULL, 0);
        return plan;
    }
    if (!limits.must_not_stage && count + transfer->rows > 2 && plan_gathering(&plan, transfers, count, limits))
        return plan;
    const uint32_t op = stream_op(transfer, limits.stream_device);
    if (op && !is_large_and_pageable(transfer, limits.stream_device, op))
        add(&plan, DVB_ROUTE_STREAM, limits.stream_device, op);
    if (!limits.must_not_block)
        add_blocking_routes(&plan, transfer, !limits.must_not_stage);
    return plan;
}
