/* Waiting for requests, inside the core. */
#ifndef CORE_CONDITION_REQUEST_H
#define CORE_CONDITION_REQUEST_H

#include "condition/condition.h"

enum { DVB_MAX_AWAITED = 8 };

/* Tells a request's queue, if it has one, that somebody needs to know soon when the request is over. */
void dvb_request_demand(devbuf_request request);

/* Sleeps until one of the requests is over, somebody unparks the parker or the deadline comes. On a queue's worker,
 * the first request is published as what that queue waits for (see wait_graph.h). */
void dvb_requests_await(const devbuf_request *requests, size_t count, dvb_parker *parker, uint64_t deadline);

/* Fails for an unfinished request of a queue that a forked child has inherited, since it will never be over. */
devbuf_status dvb_request_check_process(devbuf_request request);

/* devbuf_request_wait for the library's own threads, whose waits would only clutter a profile. */
devbuf_status dvb_request_wait_unprofiled(devbuf_request request, uint64_t timeout_ns);

#endif
