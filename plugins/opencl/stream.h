/* A stream is an in-order cl_command_queue, with the events of the commands that the plugin has put on it. One thread
 * at a time may use it. */
#ifndef PLUGINS_OPENCL_STREAM_H
#define PLUGINS_OPENCL_STREAM_H

#include "batch.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_stream {
    opencl_context *context;
    cl_command_queue queue;
    opencl_batch *batch; /* the commands that no wait or record has covered yet; may be NULL */
    cl_mem scratch;      /* for copying rows within one cl_mem; made on first need */
} opencl_stream;

/* Makes a stream on a new command queue. */
devbuf_status opencl_stream_init(opencl_stream *stream, opencl_context *context);

/* Makes a stream on the runtime's command queue, which it retains. INVALID unless that is an in-order queue of this
 * context and device. */
devbuf_status opencl_stream_adopt(opencl_stream *stream, opencl_context *context, cl_command_queue queue);

/* Accepts a zeroed stream, and one whose init or adopt has failed. */
void opencl_stream_deinit(opencl_stream *stream);

/* Call these two around each clEnqueue call. The first gives the place for the command's event. The second takes the
 * call's result and name, and adds that event to the batch if the call succeeded. */
devbuf_status opencl_stream_reserve(opencl_stream *stream, cl_event **event);
devbuf_status opencl_stream_commit(opencl_stream *stream, cl_int code, const char *call);

#pragma GCC visibility pop
#endif
