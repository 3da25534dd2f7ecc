/* Turns an operation of the core into OpenCL commands. */
#ifndef PLUGINS_OPENCL_COMMANDS_H
#define PLUGINS_OPENCL_COMMANDS_H

#include "stream.h"

#pragma GCC visibility push(hidden)

/* Puts the operation's commands on the stream, and their events in its batch. `blocking` is passed on to the driver's
 * reads and writes. INVALID, with nothing enqueued, if the source and the destination share a byte. */
devbuf_status opencl_enqueue(opencl_stream *stream, const devbuf_op *op, cl_bool blocking);

#pragma GCC visibility pop
#endif
