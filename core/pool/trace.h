/* Records a pool's allocations for `devbuf replay`. None of this is called under the pool's lock. */
#ifndef CORE_POOL_TRACE_H
#define CORE_POOL_TRACE_H

#include <devbuf/status.h>

typedef struct dvb_trace dvb_trace;

devbuf_status dvb_trace_open(const char *file, dvb_trace **out);

/* These two accept NULL. Checking gives IO if a line could not be written, after which the trace has stopped. */
devbuf_status dvb_trace_check(const dvb_trace *trace);
void dvb_trace_close(dvb_trace *trace);

/* Returns the id to release it by. */
uint64_t dvb_trace_alloc(dvb_trace *trace, uint64_t size);
void dvb_trace_release(dvb_trace *trace, uint64_t id);

#endif
