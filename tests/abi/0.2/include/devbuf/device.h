/** @file
 * Devices: listing them, opening them by spec, and what they can do. */
#ifndef DEVBUF_DEVICE_H
#define DEVBUF_DEVICE_H

#include <devbuf/status.h>

DEVBUF_BEGIN_DECLS

/** What a device does natively. Where it lacks an ability from ALLOC_HOST to GROW, the core's fallback gives the
 * same result. The later ones have no fallback. */
enum {
    DEVBUF_CAN_ALLOC_HOST = 1 << 0,     /**< It allocates pinned host memory. */
    DEVBUF_CAN_REGISTER_HOST = 1 << 1,  /**< It pins the program's host memory. */
    DEVBUF_CAN_FILL = 1 << 2,           /**< It fills its memory with a pattern. */
    DEVBUF_CAN_COPY = 1 << 3,           /**< It copies within its memory. */
    DEVBUF_CAN_COPY_ROWS = 1 << 4,      /**< It makes strided copies. */
    DEVBUF_CAN_COPY_PEER = 1 << 5,      /**< It copies to and from other devices of its backend. */
    DEVBUF_CAN_STREAM = 1 << 6,         /**< Queues are the driver's streams. */
    DEVBUF_CAN_GROW = 1 << 7,           /**< A pool grows in place; reserved buffers and sleep need this too. */
    DEVBUF_CAN_NATIVE = 1 << 8,         /**< Buffers have native handles. */
    DEVBUF_CAN_WRAP = 1 << 9,           /**< The runtime's own memory can be wrapped. */
    DEVBUF_CAN_HOST_POINTER = 1 << 10,  /**< The CPU can reach the device's memory. */
    DEVBUF_CAN_SHARE_OBJECTS = 1 << 11, /**< Several queues may work on one allocation at once. */
    DEVBUF_CAN_ADDRESS = 1 << 12,       /**< Native handles are addresses, of whatever kind. */
    DEVBUF_CAN_EXPORT = 1 << 13,        /**< Device memory can be shared with other processes. */
    DEVBUF_CAN_SUBALLOCATE = 1 << 14    /**< Allocations may share a handle; with no address, offsets are aligned. */
};

/** Kinds of native handle. */
enum {
    DEVBUF_NATIVE_POINTER = 1,           /**< An address that the CPU can read. */
    DEVBUF_NATIVE_CUDA = 2,              /**< A CUdeviceptr. */
    DEVBUF_NATIVE_OPENCL = 3,            /**< A cl_mem and an offset. */
    DEVBUF_NATIVE_VULKAN = 4,            /**< A VkBuffer and an offset; see devbuf/vulkan.h. */
    DEVBUF_NATIVE_FIRST_CUSTOM = 0x10000 /**< Other backends number their own kinds from here. */
};

/** Types of device. */
enum {
    DEVBUF_DEVICE_UNKNOWN = 0,    /**< The backend does not say. */
    DEVBUF_DEVICE_CPU = 1,        /**< The CPU, or a driver that emulates a GPU in software. */
    DEVBUF_DEVICE_INTEGRATED = 2, /**< A GPU that uses the host's memory. */
    DEVBUF_DEVICE_DISCRETE = 3    /**< A GPU or an accelerator with memory of its own. */
};

/** What a device is and can do. It does not change while the device is open. */
typedef struct devbuf_device_info {
    size_t struct_size;          /**< The size of this struct. */
    char spec[384];              /**< The spec that opens it, without options, as "cuda:1". */
    char name[128];              /**< A name for people to read. */
    uint64_t total_bytes;        /**< The size of its memory; 0 if unknown. */
    uint64_t max_alloc_bytes;    /**< The largest single allocation; 0: no limit but the total. */
    uint64_t alignment;          /**< Of every allocation; a power of two. */
    uint64_t page_size;          /**< The step in which an address range grows; 0 without DEVBUF_CAN_GROW. */
    uint64_t put_threshold;      /**< Where the CPU can reach a buffer, writes smaller than this are a memcpy. */
    uint64_t get_threshold;      /**< The same for reads. */
    uint64_t abilities;          /**< `DEVBUF_CAN_*` bits. */
    uint32_t native_kind;        /**< A `DEVBUF_NATIVE_*` value; 0 without DEVBUF_CAN_NATIVE. */
    uint32_t index;              /**< The backend's number for it: on CUDA, the ordinal. */
    uint64_t stream_depth;       /**< Operations that a stream takes before its driver blocks; 0: any number. */
    uint32_t type;               /**< A `DEVBUF_DEVICE_*` value. */
    uint32_t dlpack_device_type; /**< DLPack's DLDeviceType for its memory; 0 if DLPack has no name for it. */
    uint8_t uuid[16];            /**< The same for one GPU under every API and in every process; zero if unknown. */
} devbuf_device_info;

/** What a device holds now, and what it has done since it was opened. */
typedef struct devbuf_device_counters {
    size_t struct_size;       /**< The size of this struct. */
    uint64_t live_bytes;      /**< Device memory held from the backend, by buffers and pools. */
    uint64_t peak_live_bytes; /**< The most that live_bytes has been. */
    uint64_t host_bytes;      /**< Host memory allocated or registered, without staging. */
    uint64_t staging_bytes;   /**< Host memory that the core keeps for staged transfers. */
    uint64_t allocations;     /**< Times that the backend gave device or host memory, without staging. */
    uint64_t bytes_written;   /**< From the host to the device's memory. */
    uint64_t bytes_read;      /**< From the device's memory to the host. */
} devbuf_device_counters;

/** Counts a backend's devices without opening one. This starts its driver. With no driver it gives 0 and
 * DEVBUF_ERR_UNAVAILABLE, and the last error says why. An unknown backend is NOT_FOUND. */
DEVBUF_API devbuf_status devbuf_device_count(devbuf_env *env, const char *backend, uint32_t *out);

/** Describes a device as it would be with default options, without opening it. Fails as devbuf_device_count() does, and
 * with NOT_FOUND for an index past the count. */
DEVBUF_API devbuf_status devbuf_device_describe(devbuf_env *env, const char *backend, uint32_t index,
                                                devbuf_device_info *out);

/** Opens a device by its spec, and starts its driver. Each open makes an independent device.
 *
 * A spec is `BACKEND[:ADDRESS][?key=value&...]`, as in `cuda:1`, `cpu?strict=on&capacity=1GiB` and
 * `remote:host:7070/cuda:0?key_file=k`. It splits at the first ':' and the first '?'; values are percent-decoded;
 * options belong to the outermost backend. Every device takes put_threshold, get_threshold and zero_copy.
 *
 * `auto` opens the best device that works: discrete, then integrated, then CPU, then of unknown type; within a type, a
 * vendor's own API (one with DEVBUF_CAN_ADDRESS) first. It starts every driver, and takes only those three options. The
 * device's info tells which it was. A backend that is installed under the name "auto" is opened instead.
 *
 * In a forked child, an inherited device gives DEVICE_LOST and its releases do nothing.
 * @retval DEVBUF_ERR_NOT_FOUND There is no such backend or device.
 * @retval DEVBUF_ERR_INVALID An option is unknown, or has a bad value.
 * @retval DEVBUF_ERR_UNAVAILABLE There is no driver, or no server answers. */
DEVBUF_API devbuf_status devbuf_device_open(devbuf_env *env, const char *spec, devbuf_device **out);

/** As devbuf_device_open(), but on the runtime's own CUcontext (`native_device` is ignored), cl_context and
 * cl_device_id, or devbuf_vulkan_context. The context stays the runtime's, and must outlive the device.
 * @retval DEVBUF_ERR_UNSUPPORTED The backend has no context to adopt.
 * @retval DEVBUF_ERR_INVALID The spec is `auto`. */
DEVBUF_API devbuf_status devbuf_device_adopt(devbuf_env *env, const char *spec, void *native_context,
                                             void *native_device, devbuf_device **out);

/** Adds a reference. */
DEVBUF_API devbuf_device *devbuf_device_retain(devbuf_device *device);

/** Removes a reference. The device closes with the last one, which a buffer, queue or pool may hold. */
DEVBUF_API void devbuf_device_release(devbuf_device *device);

/** Borrows the device's environment. */
DEVBUF_API devbuf_env *devbuf_device_env(const devbuf_device *device);

/** Describes the open device, with its spec's options applied. Does not reach the driver. */
DEVBUF_API devbuf_status devbuf_device_get_info(devbuf_device *device, devbuf_device_info *out);

/** Reads the device's counters, each by itself: they are not one snapshot. Does not reach the driver. */
DEVBUF_API devbuf_status devbuf_device_get_counters(devbuf_device *device, devbuf_device_counters *out);

/** What could be allocated now, as the driver sees it or, for host memory, the container. Memory that a pool has cached
 * does not count as free, and other processes may take some at any time. UNSUPPORTED if the backend cannot tell. */
DEVBUF_API devbuf_status devbuf_device_free_bytes(devbuf_device *device, uint64_t *out);

/** Borrows what devbuf_device_adopt would take. Either output may be NULL. UNSUPPORTED where there is no context. */
DEVBUF_API devbuf_status devbuf_device_native(devbuf_device *device, void **native_context, void **native_device);

DEVBUF_END_DECLS
#endif
