/* An open device: its context, its limits, and the streams that its blocking calls run on. */
#ifndef PLUGINS_CUDA_DEVICE_H
#define PLUGINS_CUDA_DEVICE_H

#include "driver.h"

#pragma GCC visibility push(hidden)

enum { CUDA_ALIGNMENT = 256 };

/* Drivers block the caller at about a thousand pending commands. The core counts each operation as one and keeps to
 * this depth; a stream allows as many again for operations of several commands, and leaves the rest to the runtime. */
enum { CUDA_STREAM_DEPTH = 256 };

/* What can be known of a GPU without a context. */
typedef struct cuda_gpu {
    CUdevice handle;
    int ordinal;
    size_t total_bytes;
    size_t page_size; /* 0 without virtual memory */
    int max_pitch;
    int can_register, can_register_read_only;
} cuda_gpu;

/* A stream that one blocking call has to itself, so that calls from several threads overlap. */
typedef struct cuda_lane {
    struct cuda_lane *next;
    CUstream stream;
} cuda_lane;

typedef struct cuda_peer {
    struct cuda_peer *next;
    CUcontext context;
    bool reachable;
} cuda_peer;

typedef struct cuda_device {
    const cuda_driver *cu;
    cuda_gpu gpu;
    CUcontext context;
    bool owns_context; /* it holds a retain of the primary context */
    bool wants_peers;

    pthread_mutex_t lock; /* guards the two lists, and is never held across a driver call */
    cuda_lane *idle_lanes;
    cuda_peer *peers;
} cuda_device;

extern const devbuf_device_ops cuda_device_ops;

/* Needs the device's scope. Give the lane back once its work has finished. */
CUresult cuda_lane_take(cuda_device *device, cuda_lane **out);
void cuda_lane_give_back(cuda_device *device, cuda_lane *lane);

/* OK if the two copy to each other directly, and UNSUPPORTED if not. The first call for a pair turns peer access on,
 * which can wait for the device; without `may_block` it answers TIMEOUT instead. */
devbuf_status cuda_reach_peer(cuda_device *device, const cuda_device *peer, bool may_block);

/* As cuda_status, with the free and total bytes when memory has run out. Needs the device's scope. */
devbuf_status cuda_allocation_status(const cuda_device *device, CUresult result, const char *action);

static inline devbuf_status cuda_no_host_memory(const cuda_driver *cu)
{
    devbuf_backend_fail(cu->env, DEVBUF_ERR_NO_MEMORY, "out of host memory");
    return DEVBUF_ERR_NO_MEMORY;
}

#pragma GCC visibility pop
#endif
