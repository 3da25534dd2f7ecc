/* Devices: listing them, opening them by spec, and what they can do. */
#ifndef DEVBUF_DEVICE_H
#define DEVBUF_DEVICE_H

#include <devbuf/status.h>

DEVBUF_BEGIN_DECLS

/* What a device does natively. Where it lacks an ability from ALLOC_HOST to GROW, the core's fallback gives the
 * same result. The later ones have no fallback. */
enum {
    DEVBUF_CAN_ALLOC_HOST = 1 << 0,
    DEVBUF_CAN_REGISTER_HOST = 1 << 1,
    DEVBUF_CAN_FILL = 1 << 2,
    DEVBUF_CAN_COPY = 1 << 3,
    DEVBUF_CAN_COPY_ROWS = 1 << 4,
    DEVBUF_CAN_COPY_PEER = 1 << 5,
    DEVBUF_CAN_STREAM = 1 << 6,         /* queues are the driver's streams */
    DEVBUF_CAN_GROW = 1 << 7,           /* a pool grows in place; reserved buffers and sleep need this too */
    DEVBUF_CAN_NATIVE = 1 << 8,         /* buffers have native handles */
    DEVBUF_CAN_WRAP = 1 << 9,           /* the runtime's own memory can be wrapped */
    DEVBUF_CAN_HOST_POINTER = 1 << 10,  /* the CPU can reach the device's memory */
    DEVBUF_CAN_SHARE_OBJECTS = 1 << 11, /* several queues may work on one allocation at once */
    DEVBUF_CAN_ADDRESS = 1 << 12,       /* native handles are addresses, of whatever kind */
    DEVBUF_CAN_EXPORT = 1 << 13,        /* device memory can be shared with other processes */
    DEVBUF_CAN_SUBALLOCATE = 1 << 14    /* allocations may share a handle; with no address, their offsets are aligned */
};

/* Kinds of native handle. */
enum {
    DEVBUF_NATIVE_POINTER = 1, /* the CPU can read it */
    DEVBUF_NATIVE_CUDA = 2,    /* CUdeviceptr */
    DEVBUF_NATIVE_OPENCL = 3,  /* cl_mem */
    DEVBUF_NATIVE_VULKAN = 4,  /* a VkBuffer and an offset; see devbuf/vulkan.h */
    DEVBUF_NATIVE_FIRST_CUSTOM = 0x10000
};

/* Types of device. */
enum {
    DEVBUF_DEVICE_UNKNOWN = 0,
    DEVBUF_DEVICE_CPU = 1,        /* also a driver that emulates a GPU in software */
    DEVBUF_DEVICE_INTEGRATED = 2, /* a GPU that uses the host's memory */
    DEVBUF_DEVICE_DISCRETE = 3    /* a GPU or an accelerator with memory of its own */
};

typedef struct devbuf_device_info {
    size_t struct_size;
    char spec[384]; /* without options, as "cuda:1" */
    char name[128];
    uint64_t total_bytes;        /* 0: unknown */
    uint64_t max_alloc_bytes;    /* the largest single allocation; 0: no limit but the total */
    uint64_t alignment;          /* of every allocation; a power of two */
    uint64_t page_size;          /* the step in which an address range grows; 0 without DEVBUF_CAN_GROW */
    uint64_t put_threshold;      /* where the CPU can reach a buffer, writes smaller than this are a memcpy */
    uint64_t get_threshold;      /* the same for reads */
    uint64_t abilities;          /* DEVBUF_CAN_* */
    uint32_t native_kind;        /* DEVBUF_NATIVE_*; 0 without DEVBUF_CAN_NATIVE */
    uint32_t index;              /* the backend's number for it: on CUDA, the ordinal */
    uint64_t stream_depth;       /* operations that a stream takes before its driver blocks; 0: any number */
    uint32_t type;               /* DEVBUF_DEVICE_* */
    uint32_t dlpack_device_type; /* DLPack's DLDeviceType for its memory; 0 if DLPack has no name for it */
    uint8_t uuid[16];            /* the same for one GPU under every API and in every process; all zero if unknown */
} devbuf_device_info;

typedef struct devbuf_device_counters {
    size_t struct_size;
    uint64_t live_bytes, peak_live_bytes; /* device memory held from the backend, by buffers and pools */
    uint64_t host_bytes;                  /* host memory allocated or registered, without staging */
    uint64_t staging_bytes;
    uint64_t allocations;   /* times that the backend gave device or host memory, without staging */
    uint64_t bytes_written; /* from the host to the device's memory */
    uint64_t bytes_read;    /* from the device's memory to the host */
} devbuf_device_counters;

/* Counts a backend's devices without opening one. This starts its driver. With no driver it gives 0 and
 * DEVBUF_ERR_UNAVAILABLE, and the last error says why. */
DEVBUF_API devbuf_status devbuf_device_count(devbuf_env *env, const char *backend, uint32_t *out);

/* Describes a device as it would be with default options, without opening it. */
DEVBUF_API devbuf_status devbuf_device_describe(devbuf_env *env, const char *backend, uint32_t index,
                                                devbuf_device_info *out);

/* spec: BACKEND[:ADDRESS][?key=value&...], as in "cuda:1", "cpu?strict=on&capacity=1GiB" and
 * "remote:host:7070/cuda:0?key_file=k". It splits at the first ':' and the first '?'; values are percent-decoded;
 * options belong to the outermost backend. Every device takes put_threshold, get_threshold and zero_copy.
 * "auto" opens the best device that works: discrete, then integrated, then CPU, then of unknown type; within a type,
 * a vendor's own API (one with DEVBUF_CAN_ADDRESS) first. It starts every driver, and takes only those three options.
 * The device's info tells which it was. A backend that is installed under the name "auto" is opened instead.
 * Each open makes an independent device. An unknown backend or device is NOT_FOUND, an unknown option INVALID.
 * In a forked child, an inherited device gives DEVBUF_ERR_DEVICE_LOST and its releases do nothing. */
DEVBUF_API devbuf_status devbuf_device_open(devbuf_env *env, const char *spec, devbuf_device **out);

/* Opens a device on the runtime's own CUcontext (native_device is ignored), or cl_context and cl_device_id.
 * The context must outlive the device. */
DEVBUF_API devbuf_status devbuf_device_adopt(devbuf_env *env, const char *spec, void *native_context,
                                             void *native_device, devbuf_device **out);

DEVBUF_API devbuf_device *devbuf_device_retain(devbuf_device *device);
DEVBUF_API void devbuf_device_release(devbuf_device *device);

/* Borrows the device's environment. */
DEVBUF_API devbuf_env *devbuf_device_env(const devbuf_device *device);

DEVBUF_API devbuf_status devbuf_device_get_info(devbuf_device *device, devbuf_device_info *out);
DEVBUF_API devbuf_status devbuf_device_get_counters(devbuf_device *device, devbuf_device_counters *out);

/* What could be allocated now, as the driver sees it or, for host memory, the container. Memory that a pool has cached
 * does not count as free, and other processes may take some at any time. UNSUPPORTED if the backend cannot tell. */
DEVBUF_API devbuf_status devbuf_device_free_bytes(devbuf_device *device, uint64_t *out);

/* Borrows what devbuf_device_adopt would take. Either output may be NULL. UNSUPPORTED where there is no context. */
DEVBUF_API devbuf_status devbuf_device_native(devbuf_device *device, void **native_context, void **native_device);

DEVBUF_END_DECLS
#endif
