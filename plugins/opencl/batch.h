/* A batch holds the events of consecutive commands of one stream. It is what the core knows as one event.
 *
 * The last command's event alone would not do: it can show success although an earlier command has failed. */
#ifndef PLUGINS_OPENCL_BATCH_H
#define PLUGINS_OPENCL_BATCH_H

#include "context.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_batch {
    opencl_context *context;
    cl_uint count, capacity;
    bool has_failed;
    cl_event events[];
} opencl_batch;

/* Makes room for one more event. `*batch` may be NULL, and may move. */
devbuf_status opencl_batch_grow(opencl_context *context, opencl_batch **batch);

/* The last command's execution status: CL_COMPLETE, above that while it is unfinished, or below for a failure. The
 * batch must not be empty. False if the driver does not answer. */
bool opencl_batch_last_status(const opencl_batch *batch, cl_int *status);

/* The next three accept NULL. This one blocks until every command has ended, and gives the first failure. */
devbuf_status opencl_batch_wait(opencl_batch *batch);

/* Releases the events, and keeps the batch for reuse. */
void opencl_batch_clear(opencl_batch *batch);

void opencl_batch_destroy(opencl_batch *batch);

#pragma GCC visibility pop
#endif
