/* The streams that blocking calls borrow, so that calls from several threads can overlap. */
#ifndef PLUGINS_OPENCL_STREAM_POOL_H
#define PLUGINS_OPENCL_STREAM_POOL_H

#include "stream.h"

#pragma GCC visibility push(hidden)

enum { OPENCL_MAX_POOLED_STREAMS = 8 };

typedef struct opencl_pooled_stream {
    pthread_mutex_t lock; /* held while the stream is borrowed */
    opencl_stream stream; /* zeroed until its first use */
} opencl_pooled_stream;

typedef struct opencl_stream_pool {
    opencl_context *context;
    unsigned count;
    atomic_uint next; /* spreads the threads that have to wait over all streams */
    opencl_pooled_stream entries[OPENCL_MAX_POOLED_STREAMS];
} opencl_stream_pool;

void opencl_stream_pool_init(opencl_stream_pool *pool, opencl_context *context, unsigned count);
void opencl_stream_pool_deinit(opencl_stream_pool *pool);

typedef devbuf_status opencl_enqueue_fn(opencl_stream *stream, void *argument);

/* Borrows a stream, lets `enqueue` put commands on it, and blocks until they have ended. Gives the failure of a
 * command, or else what `enqueue` returned. */
devbuf_status opencl_stream_pool_run(opencl_stream_pool *pool, opencl_enqueue_fn *enqueue, void *argument);

#pragma GCC visibility pop
#endif
