/* Describes, opens and adopts devices. */
#ifndef PLUGINS_OPENCL_DEVICE_H
#define PLUGINS_OPENCL_DEVICE_H

#include "discovery.h"
#include "stream_pool.h"

#pragma GCC visibility push(hidden)

/* An open device: what devbuf_backend_state returns. */
typedef struct opencl_device {
    opencl_context context;
    opencl_traits traits;
    bool zero_copy; /* each allocation is SVM inside a cl_mem, so the host can reach it too */
    uint64_t alignment, max_alloc_bytes;
    uint64_t capacity; /* the budget for device memory */
    _Atomic uint64_t used_bytes;
    opencl_stream_pool blocking_streams;
} opencl_device;

extern const devbuf_device_ops opencl_device_ops;

#pragma GCC visibility pop
#endif
