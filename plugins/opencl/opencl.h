/* What the files of the OpenCL plugin share. */
#ifndef DEVBUF_PLUGINS_OPENCL_H
#define DEVBUF_PLUGINS_OPENCL_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
/* Of 2.0, only shared virtual memory is used, and only on a device that reports it. */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <CL/cl.h>
#include <devbuf/backend.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#pragma GCC visibility push(hidden)

enum { OPENCL_MAX_LANES = 8 };

typedef struct opencl_device opencl_device;

/* What the driver says of a device. */
typedef struct opencl_traits {
    char name[128];
    char version[128];
    uint64_t total_bytes, max_alloc_bytes;
    uint64_t alignment; /* in bytes */
    cl_uint compute_units;
    bool is_cpu;
    bool has_unified_svm; /* fine-grain shared virtual memory, in memory that the host and the device share */
} opencl_traits;

/* The events of consecutive commands of one stream. Each is kept, because a later command's event need not tell of
 * an earlier one's failure. */
typedef struct opencl_batch {
    opencl_device *device;
    cl_uint count, capacity;
    bool has_failed;
    struct opencl_batch *next_failed;
    cl_event events[];
} opencl_batch;

typedef struct opencl_stream {
    opencl_device *device;
    cl_command_queue queue;
    opencl_batch *batch; /* the commands since the last record; may be NULL */
    cl_mem scratch;      /* made on first need, for rows that move within one cl_mem */
    devbuf_op held;      /* a write that the next may extend; its size is 0 if there is none */
    bool has_lost_write; /* the driver refused a held write, which had been reported as started */
    bool is_exposed;     /* the runtime can put its own commands on the queue */
} opencl_stream;

/* A stream for one blocking call at a time. */
typedef struct opencl_lane {
    pthread_mutex_t lock;
    opencl_stream stream; /* its queue is made on first need */
} opencl_lane;

struct opencl_device {
    devbuf_env *env;
    cl_context context;
    cl_device_id id;
    opencl_traits traits;
    bool zero_copy; /* memory is shared virtual memory behind a cl_mem */
    uint64_t alignment, max_alloc_bytes, capacity;
    _Atomic uint64_t used_bytes;
    /* PoCL still uses an event for a moment after showing its failure, so failed ones are kept until the device closes.
     */
    opencl_batch *_Atomic failed_batches;
    unsigned lane_count;
    atomic_uint next_lane;
    opencl_lane lanes[OPENCL_MAX_LANES];
};

typedef struct opencl_object {
    devbuf_env *env;
    opencl_device *device;
    cl_mem mem;      /* NULL while the object is empty */
    uint64_t offset; /* of the object's first byte in `mem` */
    uint64_t size;
    cl_mem root;          /* `mem`, or its parent if it is a sub-buffer */
    uint64_t root_offset; /* of the object's first byte in `root` */
    uint64_t charged_bytes;
    unsigned char *host;
    uint32_t host_flags;
    bool is_host_memory;
    bool is_mapped; /* by clEnqueueMapBuffer, so that no command may use `mem` */
    struct opencl_farewell *farewell;
} opencl_object;

/* errors.c. The first gives OK for CL_SUCCESS; otherwise each sets the last error. */
devbuf_status opencl_check(devbuf_env *env, cl_int code, const char *call);
devbuf_status opencl_command_failed(devbuf_env *env, cl_int execution_status);

static inline devbuf_status opencl_no_host_memory(devbuf_env *env)
{
    devbuf_backend_fail(env, DEVBUF_ERR_NO_MEMORY, "out of host memory");
    return DEVBUF_ERR_NO_MEMORY;
}

/* discovery.c. The list has the devices of all platforms, is never empty, and is to be freed. */
devbuf_status opencl_list_devices(devbuf_env *env, cl_device_id **ids, uint32_t *count);
devbuf_status opencl_read_traits(devbuf_env *env, cl_device_id id, opencl_traits *traits);

/* device.c */
extern const devbuf_device_ops opencl_device_ops;

/* memory.c */
extern const devbuf_memory_ops opencl_memory_ops;
devbuf_status opencl_malloc(void *obj, const devbuf_device *handle, uint64_t size);
devbuf_status opencl_free(void *obj);

/* commands.c. Puts an operation's commands on the stream, and their events in its batch. */
devbuf_status opencl_enqueue(opencl_stream *stream, const devbuf_op *op, cl_bool blocking);

/* stream.c */
extern const devbuf_stream_ops opencl_stream_ops;
void opencl_release_failed_batches(opencl_device *device);
void opencl_stream_clear(opencl_stream *stream);

/* Around every command: `reserve` gives the place for its event, and `commit` takes what the driver returned. */
devbuf_status opencl_stream_reserve(opencl_stream *stream, cl_event **event);
devbuf_status opencl_stream_commit(opencl_stream *stream, cl_int code, const char *call);

/* Around every blocking call. `leave` waits for the lane's commands, and gives their failure or else `so_far`. */
devbuf_status opencl_lane_enter(opencl_device *device, opencl_lane **out);
devbuf_status opencl_lane_leave(opencl_lane *lane, devbuf_status so_far);

#pragma GCC visibility pop

#endif
