/* Streams and their events. */
#ifndef PLUGINS_CUDA_STREAM_H
#define PLUGINS_CUDA_STREAM_H

#include <devbuf/backend.h>

#pragma GCC visibility push(hidden)

extern const devbuf_stream_ops cuda_stream_ops;

#pragma GCC visibility pop
#endif
