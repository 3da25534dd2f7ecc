/* Chooses how a transfer's bytes will move, for blocking and queued calls alike. Planning moves nothing. */
#ifndef CORE_TRANSFER_PLAN_H
#define CORE_TRANSFER_PLAN_H

#include "transfer/transfer.h"

typedef enum dvb_route_kind {
    /* A backend may decline these two. */
    DVB_ROUTE_STREAM, /* an operation on the queue's stream */
    DVB_ROUTE_NATIVE, /* the backend's blocking `run` slot */

    /* These always work, or fail for good. */
    DVB_ROUTE_CPU,    /* memcpy or a fill, in place */
    DVB_ROUTE_COPIES, /* the two copy callbacks that every backend has, row by row */
    DVB_ROUTE_FILE,   /* between a file and memory that the CPU can reach */
    DVB_ROUTE_STAGED  /* in chunks, through a device's staging memory */
} dvb_route_kind;

typedef struct dvb_route {
    dvb_route_kind kind;
    uint32_t op_kind;      /* devbuf_op_kind, where a backend is called */
    devbuf_device *device; /* whose backend is called, or whose staging memory is used */
} dvb_route;

/* The routes to try, in order. Unless the caller must not block, the last one cannot be declined. */
typedef struct dvb_plan {
    size_t count;
    dvb_route routes[4];
    size_t transfer_count; /* how many transfers it is for: more than one only where they are gathered */
} dvb_plan;

/* What limits the choice. Zeroed, it describes a blocking call. */
typedef struct dvb_plan_limits {
    devbuf_device *stream_device; /* the device of the queue's stream, if there is one */
    bool must_not_run_inline;     /* even a small transfer goes on the stream if it can, as behind earlier work there */
    bool must_not_block;          /* only the stream and small inline copies will do, so the plan may be empty */
    bool must_not_stage;          /* it is one half of a staged chunk already */
} dvb_plan_limits;

/* Plans the first of `count` transfers, none of which is empty. If it starts a run of short ones that are neighbours
 * on a device, the plan is to gather that run in staging memory, which makes it one operation for the device. */
dvb_plan dvb_plan_transfers(const dvb_transfer *transfers, size_t count, dvb_plan_limits limits);

static inline dvb_plan dvb_plan_transfer(const dvb_transfer *transfer, dvb_plan_limits limits)
{
    return dvb_plan_transfers(transfer, 1, limits);
}

static inline bool dvb_route_calls_backend(const dvb_route *route)
{
    return route->op_kind != 0;
}

#endif
