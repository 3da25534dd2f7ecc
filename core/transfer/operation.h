/* An operation is a transfer on one route that needs no staging. Every byte that devbuf moves does so in an operation,
 * and every operation ends in dvb_operation_end, which is the only place where the devices' counters change. */
#ifndef CORE_TRANSFER_OPERATION_H
#define CORE_TRANSFER_OPERATION_H

#include "transfer/plan.h"

/* Tries the plan's NATIVE, CPU, COPIES and FILE routes in order, and is finished when it returns. False, with nothing
 * done, if none of them took the transfer. */
bool dvb_operation_run(const dvb_transfer *transfer, const dvb_plan *plan, devbuf_status *out);

/* Runs transfers that have the same route in one go. False, with nothing done, if that route takes no batches. */
bool dvb_operation_run_batch(const dvb_transfer *transfers, size_t count, const dvb_route *route, devbuf_status *out);

/* The transfer as the route's backend is given it. */
devbuf_op dvb_operation_describe(const dvb_transfer *transfer, const dvb_route *route);

/* Counts an operation that is done or, on a stream, has been submitted. For one that failed, puts the device and the
 * action in front of the backend's error. Returns the status to report. */
devbuf_status dvb_operation_end(const dvb_transfer *transfer, const dvb_route *route, devbuf_status status);

/* The counting part of that, inline for the smallest writes and reads. A side that is host memory is NULL. */
static inline void dvb_operation_count(devbuf_device *to, devbuf_device *from, uint64_t bytes)
{
    if (to)
        atomic_fetch_add_explicit(&to->bytes_written, bytes, memory_order_relaxed);
    if (from)
        atomic_fetch_add_explicit(&from->bytes_read, bytes, memory_order_relaxed);
}

#endif
