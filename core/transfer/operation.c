#include "transfer/operation.h"

#include "base/host_copy.h"
#include "transfer/file_io.h"
#include "transfer/span.h"

#include <stdlib.h>

static bool is_write(uint32_t op_kind)
{
    return op_kind == DEVBUF_OP_WRITE || op_kind == DEVBUF_OP_WRITE_ROWS;
}

static bool is_read(uint32_t op_kind)
{
    return op_kind == DEVBUF_OP_READ || op_kind == DEVBUF_OP_READ_ROWS;
}

static void describe_host_side(devbuf_op *op, const dvb_endpoint *side, const devbuf_device *device)
{
    op->host = side->host;
    if (side->memory && side->memory->obj && side->memory->device == device && dvb_memory_is_host(side->memory)) {
        op->host_obj = side->memory->obj;
        op->host_offset = side->memory->host_padding + side->offset;
    }
}

devbuf_op dvb_operation_describe(const dvb_transfer *transfer, const dvb_route *route)
{
    const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
    devbuf_op op = {.struct_size = sizeof op,
                    .kind = route->op_kind,
                    .pattern_size = transfer->pattern_size,
                    .size = transfer->width,
                    .rows = transfer->rows,
                    .dst_pitch = dst->pitch,
                    .src_pitch = src->pitch};
    memcpy(op.pattern, transfer->pattern, sizeof op.pattern);
    if (is_read(op.kind)) {
        describe_host_side(&op, dst, route->device);
    } else {
        op.dst = dst->memory->obj;
        op.dst_offset = dst->offset;
    }
    if (is_write(op.kind)) {
        describe_host_side(&op, src, route->device);
    } else if (op.kind != DEVBUF_OP_FILL) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the planner gives this kind only to a device's memory
        op.src = src->memory->obj;
        op.src_offset = src->offset;
    }
    return op;
}

devbuf_status dvb_operation_end(const dvb_transfer *transfer, const dvb_route *route, devbuf_status status)
{
    const uint32_t op = route->op_kind;
    const uint64_t bytes = dvb_transfer_bytes(transfer);
    if (dvb_transfer_profile(transfer))
        dvb_span_count(route->kind, bytes);
    if (status != DEVBUF_OK && op) {
        const char *verb = is_write(op) ? "write" : is_read(op) ? "read" : op == DEVBUF_OP_FILL ? "fill" : "copy";
        return dvb_device_fail(route->device, status, "cannot %s %s", verb, devbuf_size_format(bytes).text);
    }
    /* The counters are for bytes that pass between the host and a device, so fills and device copies do not count. */
    devbuf_device *to = dvb_endpoint_device(&transfer->dst), *from = dvb_endpoint_device(&transfer->src);
    const bool crosses_host = op ? is_write(op) || is_read(op) : !transfer->pattern_size && to != from;
    if (status == DEVBUF_OK && crosses_host)
        dvb_operation_count(to, from, bytes);
    return status;
}

static void run_on_cpu(const dvb_transfer *transfers, size_t count)
{
    dvb_thread_pool *helpers = &dvb_transfer_workers(transfers)->helpers;
    bool needs_fence = false;
    for (size_t i = 0; i < count; i++) {
        const dvb_transfer *transfer = &transfers[i];
        const dvb_endpoint *dst = &transfer->dst, *src = &transfer->src;
        if (transfer->pattern_size) {
            dvb_host_fill(helpers, dst->host, transfer->width, transfer->pattern, transfer->pattern_size);
            continue;
        }
        const uint8_t *after_last_row = i + 1 < count ? transfers[i + 1].src.host : NULL;
        for (uint64_t row = 0; row < transfer->rows; row++) {
            const uint8_t *from = src->host + row * src->pitch;
            const uint8_t *next = row + 1 < transfer->rows ? from + src->pitch : after_last_row;
            needs_fence |= dvb_host_copy_unfenced(helpers, dst->host + row * dst->pitch, from, transfer->width, next);
        }
    }
    if (needs_fence)
        dvb_host_copy_fence();
}

static devbuf_status run_copies(const dvb_transfer *transfer, const dvb_route *route)
{
    dvb_backend *backend = route->device->backend;
    const devbuf_callbacks *table = &backend->callbacks;
    devbuf_status status = DEVBUF_OK;
    for (uint64_t row = 0; row < transfer->rows && status == DEVBUF_OK; row++) {
        const dvb_endpoint dst = dvb_endpoint_advance(transfer->dst, row, 0);
        const dvb_endpoint src = dvb_endpoint_advance(transfer->src, row, 0);
        if (is_write(route->op_kind))
            status =
                DVB_CALL(backend, table->memcpy_cpu_to_device(dst.memory->obj, src.host, dst.offset, transfer->width));
        else
            status = // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a read's source is a device's memory
                DVB_CALL(backend, table->memcpy_device_to_cpu(src.memory->obj, dst.host, src.offset, transfer->width));
    }
    return status;
}

/* False if the route does not take the transfer. */
static bool run_route(const dvb_transfer *transfer, const dvb_route *route, devbuf_status *out)
{
    devbuf_status status = DEVBUF_OK;
    switch (route->kind) {
    case DVB_ROUTE_NATIVE: {
        dvb_backend *backend = route->device->backend;
        const devbuf_op op = dvb_operation_describe(transfer, route);
        status = DVB_CALL(backend, backend->callbacks.run(route->device, &op));
        if (status == DEVBUF_ERR_UNSUPPORTED)
            return false;
        break;
    }
    case DVB_ROUTE_CPU:
        run_on_cpu(transfer, 1);
        break;
    case DVB_ROUTE_COPIES:
        status = run_copies(transfer, route);
        break;
    case DVB_ROUTE_FILE:
        status = dvb_file_io_run(transfer, 1);
        break;
    default:
        return false;
    }
    *out = dvb_operation_end(transfer, route, status);
    return true;
}

static devbuf_status write_bytes(dvb_endpoint dst, const uint8_t *bytes, uint64_t size)
{
    const dvb_transfer write = {.dst = dst, .src = {.host = (uint8_t *)bytes}, .width = size, .rows = 1};
    const dvb_plan plan = dvb_plan_transfer(&write, (dvb_plan_limits){.must_not_stage = true});
    devbuf_status status = DEVBUF_OK;
    dvb_operation_run(&write, &plan, &status); /* The plan's last route cannot be declined. */
    return status;
}

/* Backends fill only at multiples of the pattern's size. So the middle is filled with the pattern rotated, and the
 * bytes before and after it, which together are one pattern, are written. */
static bool fill_unaligned(const dvb_transfer *fill, const dvb_route *route, devbuf_status *out)
{
    const uint32_t size = fill->pattern_size, head = size - (uint32_t)(fill->dst.offset % size);
    dvb_transfer middle = {
        .dst = dvb_endpoint_advance(fill->dst, 0, head), .width = fill->width - size, .rows = 1, .pattern_size = size};
    for (uint32_t i = 0; i < size; i++)
        middle.pattern[i] = fill->pattern[(head + i) % size];

    *out = DEVBUF_OK;
    if (middle.width && !run_route(&middle, route, out))
        return false;
    if (*out == DEVBUF_OK)
        *out = write_bytes(fill->dst, fill->pattern, head);
    if (*out == DEVBUF_OK)
        *out = write_bytes(dvb_endpoint_advance(middle.dst, 0, middle.width), fill->pattern + head, size - head);
    return true;
}

bool dvb_operation_run(const dvb_transfer *transfer, const dvb_plan *plan, devbuf_status *out)
{
    /* For the smallest copies, the general way below would cost several times as much as the copy. */
    if (plan->routes[0].kind == DVB_ROUTE_CPU && transfer->rows == 1 && transfer->dst.host && transfer->src.host &&
        transfer->width <= DVB_KIB) {
        memcpy(transfer->dst.host, transfer->src.host, transfer->width);
        *out = dvb_operation_end(transfer, plan->routes, DEVBUF_OK);
        return true;
    }
    const bool is_unaligned_fill = transfer->pattern_size && transfer->dst.offset % transfer->pattern_size;
    for (const dvb_route *route = plan->routes; route < plan->routes + plan->count; route++)
        if (is_unaligned_fill && route->kind == DVB_ROUTE_NATIVE ? fill_unaligned(transfer, route, out)
                                                                 : run_route(transfer, route, out))
            return true;
    return false;
}

/* UNSUPPORTED, with nothing done, if the backend takes no such batch or there is no memory for the list. */
static devbuf_status run_batch_in_backend(const dvb_transfer *transfers, size_t count, const dvb_route *route)
{
    dvb_backend *backend = route->device->backend;
    const bool takes_batch = backend->callbacks.run_batch && count > 1 && route->op_kind != DEVBUF_OP_COPY_PEER;
    devbuf_op *ops = takes_batch ? malloc(count * (sizeof(devbuf_op) + sizeof(devbuf_op *))) : NULL;
    if (!ops)
        return DEVBUF_ERR_UNSUPPORTED;
    const devbuf_op **list = (const devbuf_op **)(ops + count);
    for (size_t i = 0; i < count; i++) {
        ops[i] = dvb_operation_describe(&transfers[i], route);
        list[i] = &ops[i];
    }
    const devbuf_status status = DVB_CALL(backend, backend->callbacks.run_batch(route->device, list, count));
    free(ops);
    if (status == DEVBUF_OK || status == DEVBUF_ERR_UNSUPPORTED)
        return status;
    return dvb_device_fail(route->device, status, "cannot run a batch of %zu copies", count);
}

bool dvb_operation_run_batch(const dvb_transfer *transfers, size_t count, const dvb_route *route, devbuf_status *out)
{
    devbuf_status status = DEVBUF_OK;
    if (route->kind == DVB_ROUTE_CPU)
        run_on_cpu(transfers, count);
    else if (route->kind == DVB_ROUTE_FILE)
        status = dvb_file_io_run(transfers, count);
    else if ((status = run_batch_in_backend(transfers, count, route)) == DEVBUF_ERR_UNSUPPORTED)
        return false;
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        dvb_operation_end(&transfers[i], route, DEVBUF_OK);
    *out = status;
    return true;
}
