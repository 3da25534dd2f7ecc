/* The backend's stream table, which gives each devbuf queue a stream of its own. */
#ifndef PLUGINS_OPENCL_QUEUE_H
#define PLUGINS_OPENCL_QUEUE_H

#include <devbuf/backend.h>

#pragma GCC visibility push(hidden)

extern const devbuf_stream_ops opencl_stream_ops;

#pragma GCC visibility pop
#endif
