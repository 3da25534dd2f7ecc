/* An open device: its context, its limits, and the streams that its blocking calls run on. */
#ifndef PLUGINS_CUDA_DEVICE_H
#define PLUGINS_CUDA_DEVICE_H

#include "driver.h"

#pragma GCC visibility push(hidden)

enum { CUDA_ALIGNMENT = 256 };

/* Drivers block the caller at about a thousand pending commands. The core counts each operation as one command and
 * stays below this depth. A stream allows as many again for operations that take several commands, which leaves half
 * of the driver's room to the runtime. */
enum { CUDA_STREAM_DEPTH = 256 };

/* What can be known of a GPU without a context. */
typedef struct cuda_gpu {
    CUdevice handle;
    int ordinal;
    uint8_t uuid[16];
    size_t total_bytes;
    size_t page_size; /* 0 without virtual memory */
    int max_pitch;
    bool can_register, can_register_read_only;
    bool can_rdma;      /* a network card can be given its virtual memory */
    bool can_export;    /* its virtual memory can have a descriptor */
    bool is_integrated; /* its memory is the host's */
} cuda_gpu;

/* A stream that one blocking call has to itself, so that calls from several threads overlap. */
typedef struct cuda_borrowed_stream {
    dvb_link link;
    CUstream handle;
} cuda_borrowed_stream;

typedef struct cuda_device {
    cuda_driver *cu;
    cuda_gpu gpu;
    CUcontext context;
    bool owns_context; /* it has retained the primary context */
    bool wants_peers;
    uint64_t range_peers; /* bit n is set if every range admits the GPU with ordinal n from the start */

    pthread_mutex_t lock; /* guards `idle_streams`, and is never held across a driver call */
    dvb_list idle_streams;
} cuda_device;

extern const devbuf_device_ops cuda_device_ops;

/* Takes an idle stream, or makes one. Needs the device's scope. Return the stream once its work has finished. */
CUresult cuda_borrow_stream(cuda_device *device, cuda_borrowed_stream **out);
void cuda_return_stream(cuda_device *device, cuda_borrowed_stream *stream);

/* As cuda_status, with the free and total bytes when memory has run out. Needs the device's scope. */
devbuf_status cuda_allocation_status(const cuda_device *device, CUresult result, const char *action);

#pragma GCC visibility pop
#endif
