/** @file
 * All that a backend includes: its table of callbacks, the optional groups, and the core's services.
 *
 * The core calls a slot on any thread, the program's or its own, and on several at once only with
 * DEVBUF_BACKEND_THREAD_SAFE. A slot may block unless it says otherwise. Its pointer arguments are valid only during
 * the call, unless it says otherwise; a device is valid until `close`. A slot that fails says why with
 * devbuf_backend_fail(). DEVICE_LOST from a slot marks the device as lost for good. */
#ifndef DEVBUF_BACKEND_H
#define DEVBUF_BACKEND_H

#include <devbuf/buffer.h>
#include <devbuf/env.h>
#include <devbuf/size.h>
#include <stdarg.h>
#include <string.h>

DEVBUF_BEGIN_DECLS

/** Flags of a backend. */
enum {
    DEVBUF_BACKEND_THREAD_SAFE = 1 << 0,   /**< Without it, an environment makes one call at a time, from any thread. */
    DEVBUF_BACKEND_SHARED_OBJECTS = 1 << 1 /**< Without it, one queue at a time runs work on an object. */
};

/** What a devbuf_op does. */
typedef enum devbuf_op_kind {
    DEVBUF_OP_WRITE = 1,      /**< From `host` to dst; streams and batches only. */
    DEVBUF_OP_READ = 2,       /**< From src to `host`; streams and batches only. */
    DEVBUF_OP_FILL = 3,       /**< Fills dst; dst_offset and size are multiples of pattern_size. */
    DEVBUF_OP_COPY = 4,       /**< From src to dst, on one device. */
    DEVBUF_OP_COPY_PEER = 5,  /**< From src to dst, on two devices of this backend; given to either of the two. */
    DEVBUF_OP_WRITE_ROWS = 6, /**< As WRITE, for `rows` rows of `size` bytes. */
    DEVBUF_OP_READ_ROWS = 7,  /**< As READ, for `rows` rows of `size` bytes. */
    DEVBUF_OP_COPY_ROWS = 8   /**< As COPY, for `rows` rows of `size` bytes. */
} devbuf_op_kind;

/** One operation. It is not empty, lies inside its objects and does not overlap itself (though rows may interleave).
 * Its objects are device memory: the core turns host buffers into `host`. The struct lives only for the call.
 * A backend answers UNSUPPORTED, having done nothing, to any that it does not know or cannot do; the core then
 * takes another way. */
typedef struct devbuf_op {
    size_t struct_size;    /**< The size of this struct. */
    uint32_t kind;         /**< A devbuf_op_kind. */
    uint32_t pattern_size; /**< For a fill: 1, 2, 4 or 8. */
    uint8_t pattern[8];    /**< For a fill: the bytes to repeat. */
    void *dst;             /**< The object to write, or NULL for the host's side. */
    void *src;             /**< The object to read, or NULL for the host's side. */
    void *host;            /**< The first byte of the host's side, whose offset is 0. */
    uint64_t dst_offset;   /**< Where the bytes go in `dst`. */
    uint64_t src_offset;   /**< Where the bytes start in `src`. */
    uint64_t size;         /**< The number of bytes, or the width of each row. */
    uint64_t rows;         /**< For the kinds with rows: their number. */
    uint64_t dst_pitch;    /**< The distance from one row's start to the next, at the destination. */
    uint64_t src_pitch;    /**< The same at the source. */

    /** If the host's side was given as a buffer that this device allocated or registered: its object. Otherwise NULL. A
     * backend then need not ask its driver whether the bytes are pinned. */
    void *host_obj;
    uint64_t host_offset; /**< Where `host` is in `host_obj`. */
} devbuf_op;

/** Listing and opening devices. Without this group, a backend has one device and no options of its own. */
typedef struct devbuf_device_ops {
    size_t struct_size;         /**< The size of this struct. */
    const char *const *options; /**< Optional: the names that a spec may use, ended by NULL; not copied. */

    /** Counts the devices. With no driver, it fails with UNAVAILABLE and says why. */
    devbuf_status (*count)(devbuf_env *env, void *user, uint32_t *out);

    /** Describes a device without opening it. `info` arrives with the core's defaults, and with the abilities that the
     * table's slots suggest. Fill in what is known, clear what this device lacks, and add HOST_POINTER or SHARE_OBJECTS
     * where they hold. With a custom native_kind, also add ADDRESS and set dlpack_device_type where they apply. */
    devbuf_status (*describe)(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info);

    /** Opens a device. It reads the address and options from `device`, treats `info` as describe does, and makes the
     * state that devbuf_backend_state() returns from then on. */
    devbuf_status (*open)(const devbuf_device *device, devbuf_device_info *info, void **state);

    /** Frees that state. Runs once for each open or adopt that succeeded, after every object and stream is gone. */
    void (*close)(const devbuf_device *device);

    /** Optional: as open, on a context that stays the runtime's. See devbuf_device_adopt(). */
    devbuf_status (*adopt)(const devbuf_device *device, void *native_context, void *native_device,
                           devbuf_device_info *info, void **state);

    /** Optional: lends the handles that adopt would take. */
    devbuf_status (*native)(const devbuf_device *device, void **native_context, void **native_device);

    /** Optional: tells what could be allocated now. */
    devbuf_status (*free_bytes)(const devbuf_device *device, uint64_t *out);
} devbuf_device_ops;

/** Where an object's memory is. It arrives zeroed. */
typedef struct devbuf_memory_info {
    size_t struct_size;     /**< The size of this struct. */
    void *host;             /**< For device memory, only if the CPU may use it at any time, with no map and no flush. */
    uint32_t host_flags;    /**< For host memory, the `DEVBUF_HOST_*` flags as granted. */
    uint32_t native_kind;   /**< A `DEVBUF_NATIVE_*` value, or 0 for no handle. */
    uint64_t native_handle; /**< The address, or the driver's object. */
    uint64_t native_offset; /**< Of the first byte, from that handle. */

    /** If the handle names a part of another one, as an OpenCL sub-buffer does: that other handle. The core then
     * refuses copies between the two that overlap. */
    uint64_t parent_handle;
    uint64_t parent_offset; /**< Where the object's first byte lies in `parent_handle`. */
} devbuf_memory_info;

/** Native handles and host memory. A slot that makes memory fills an empty object from `create`, which the two copies
 * and `free` then accept. All slots but `describe` are optional. After UNSUPPORTED or NO_MEMORY from a host slot, the
 * core uses ordinary, unpinned memory. The pointer from alloc_host has the device's alignment, even if the driver
 * promises less. register_host must never write to memory that is READ_ONLY, nor let the driver do so. */
typedef struct devbuf_memory_ops {
    size_t struct_size; /**< The size of this struct. */

    /** Tells where an object's memory is. Asked once, when the object is filled. */
    devbuf_status (*describe)(void *obj, devbuf_memory_info *info);

    /** Takes the runtime's own device memory, which `free` must leave alone. */
    devbuf_status (*wrap)(void *obj, const devbuf_device *device, const devbuf_native *native, uint64_t size);

    /** Allocates pinned host memory. `flags` are `DEVBUF_HOST_*` requests. */
    devbuf_status (*alloc_host)(void *obj, const devbuf_device *device, uint64_t size, uint32_t flags);

    /** Pins the program's bytes, which stay valid until `free` has unpinned them. */
    devbuf_status (*register_host)(void *obj, const devbuf_device *device, void *memory, uint64_t size, uint32_t flags);

    /** True if the driver would copy these bytes through a buffer of its own. The core then sends a large transfer
     * through its pinned staging memory, on several threads. */
    bool (*is_pageable)(const devbuf_device *device, const void *memory, uint64_t size);
} devbuf_memory_ops;

/** In-order asynchronous work. The core makes one call at a time on a stream; `check`, and calls on the stream's
 * events, may run beside it. It releases a stream's events before it destroys the stream. */
typedef struct devbuf_stream_ops {
    size_t struct_size; /**< The size of this struct. */

    /** Makes a stream. `priority` is a hint: above 0 is more urgent, below 0 less. */
    devbuf_status (*create)(const devbuf_device *device, int32_t priority, void **stream);

    /** Destroys a stream, but leaves an adopted native stream alive. */
    void (*destroy)(void *stream);

    /** Starts an operation. `host` stays valid until a later event has finished, and its bytes are read or written in
     * stream order: after all earlier work, and before all later work. If starting could wait for the device
     * and `may_block` is false, do nothing and answer TIMEOUT: the queue's thread then calls again. */
    devbuf_status (*submit)(void *stream, const devbuf_op *op, bool may_block);

    /** Makes an event for all that is on the stream, and sees to it that this work will run. If it fails, the core
     * takes the stream's work to have ended, so wait for that work first where the device still allows. The
     * exception is UNSUPPORTED from a backend with `check`, on a stream that the runtime can use: the stream has just
     * stopped taking work, nothing was recorded, and the core asks again once `check` succeeds. */
    devbuf_status (*record)(void *stream, void **event);

    /** OK once the event's work has finished and its bytes are visible, TIMEOUT while it has not, or the work's
     * failure once none of it is running. It may wait for up to `patience_ns`; it need not. */
    devbuf_status (*poll)(void *event, uint64_t patience_ns);

    /** Frees an event. Called once for each. */
    void (*release_event)(void *event);

    /** Makes a stream on the runtime's own; see devbuf_queue_adopt(). This slot and all below it are optional. */
    devbuf_status (*adopt)(const devbuf_device *device, void *native_stream, void **stream);

    /** Lends the native stream. It is called before each use by the runtime, so flush recorded work here. */
    void *(*native)(void *stream);

    /** Fails if the runtime has put the stream in a state that takes no work, such as a graph capture. */
    devbuf_status (*check)(void *stream);

    /** Makes later work wait for an event of any device of this backend, without blocking, or answers UNSUPPORTED. The
     * event may be released as soon as this returns. It is never called without DEVBUF_BACKEND_THREAD_SAFE. */
    devbuf_status (*follow)(void *stream, void *event);

    /** As submit, for independent WRITE, READ and COPY operations: all of them, or none. */
    devbuf_status (*submit_batch)(void *stream, const devbuf_op *const *ops, size_t count, bool may_block);

    /** The most operations that one submit_batch takes; such a call then counts as one operation against the device's
     * stream_depth. With 0, it gets up to 64, and each of them counts. */
    uint64_t max_batch;

    /** Answers whether a stream's events will have times. Only a profile calls it, before anything else on a new or
     * adopted stream. Give both this and `timestamps`, or neither. */
    bool (*enable_timestamps)(void *stream);

    /** Gives the time when the event's work ended and, if it knows, the time when the first operation since the event
     * before began. They are nanoseconds above 0 on any one clock; 0 means unknown. It is called at most once for each
     * event, in order, after its poll has answered OK. */
    void (*timestamps)(void *event, uint64_t *start_ns, uint64_t *end_ns);
} devbuf_stream_ops;

/** Addresses without memory, for reserved buffers and for pools that grow in place or sleep. Offsets and sizes are
 * multiples of the device's page_size. Operations touch only committed pages, but may span several commits, and the
 * gaps between their rows need not be committed. `commit` gets only pages without memory. `free` gives back all. */
typedef struct devbuf_range_ops {
    size_t struct_size; /**< The size of this struct. */

    /** Fills an empty object with `size` bytes of addresses. */
    devbuf_status (*reserve)(void *obj, const devbuf_device *device, uint64_t size);

    /** Gives memory to all of these pages, or to none. */
    devbuf_status (*commit)(void *obj, uint64_t offset, uint64_t size);

    /** Takes the memory from all of these pages, or from none. No work uses them, and they may span several commits. */
    devbuf_status (*decommit)(void *obj, uint64_t offset, uint64_t size);
} devbuf_range_ops;

/** Sizes for devbuf_external_memory. */
enum {
    DEVBUF_EXTERNAL_DATA_SIZE = 48 /**< The bytes in its `data`. */
};

/** One allocation of device memory, as other processes get it. */
typedef struct devbuf_external_memory {
    size_t struct_size; /**< The size of this struct. */
    int fd;             /**< The driver's own descriptor; the core owns and closes it. */
    bool is_read_only;  /**< The importer must not write it. */
    uint64_t size;      /**< As the program asked for it; not 0. */
    uint64_t alignment; /**< Of the address, where there is one; a power of two. */

    /** Whatever else an import needs, such as the GPU's UUID, and for Vulkan the driver's UUID and the memory type.
     * Other releases of the backend will read it, so start it with a version. */
    uint8_t data[DEVBUF_EXTERNAL_DATA_SIZE];
} devbuf_external_memory;

/** Device memory that other processes can import. Fill in either `alloc` and `import`, or `use_host`. Each fills an
 * empty object, which `free` gives up; the memory itself lasts while any process has it. Shared host memory needs none
 * of this: the core makes it, and passes it to register_host. */
typedef struct devbuf_share_ops {
    size_t struct_size; /**< The size of this struct. */

    /** Allocates memory of this size and alignment, and sets `fd`, which is close-on-exec, and `data`, which arrives
     * zeroed. After a failure `fd` must still be -1. */
    devbuf_status (*alloc)(void *obj, const devbuf_device *device, devbuf_external_memory *memory);

    /** Opens what `alloc` made, in any process; duplicate `fd` if the driver would take it over. Answers UNSUPPORTED
     * for another physical device, VERSION for `data` of another version, and FORMAT if the descriptor does not fit.
     * The core refuses writes to read-only memory; keep kernels from them too, where the driver can. */
    devbuf_status (*import)(void *obj, const devbuf_device *device, const devbuf_external_memory *memory);

    /** For a device whose memory is the host's: takes bytes that the core has mapped, and will unmap, as device memory.
     * They are new, or else imported and perhaps read-only. */
    devbuf_status (*use_host)(void *obj, const devbuf_device *device, void *memory, uint64_t size, bool is_new);
} devbuf_share_ops;

/** A backend. The first six slots are a whole one, and the rest is optional: NULL means the core's fallback.
 *
 * The order is create, malloc, any copies, free, destroy; malloc may follow free. The core never passes a size of 0 or
 * a range outside the object, but a program may call an installed table directly. */
struct devbuf_callbacks {
    size_t struct_size; /**< The size of this struct. */

    /** Makes an empty object, or gives NULL. It needs no state. */
    void *(*create)(devbuf_env *env);

    /** Destroys an empty object. */
    devbuf_status (*destroy)(devbuf_env *env, void *obj);

    /** Gives an empty object `size` bytes of device memory, with any content. A failure leaves it empty. */
    devbuf_status (*malloc)(void *obj, const devbuf_device *device, uint64_t size);

    /** Gives up an object's memory, which leaves it empty. */
    devbuf_status (*free)(void *obj);

    /** Copies `size` bytes from `src` to `offset` in the object, and is finished when it returns. */
    devbuf_status (*memcpy_cpu_to_device)(void *obj, const void *src, uint64_t offset, uint64_t size);

    /** Copies `size` bytes from `offset` in the object to `dst`, and is finished when it returns. */
    devbuf_status (*memcpy_device_to_cpu)(void *obj, void *dst, uint64_t offset, uint64_t size);

    uint64_t flags;                  /**< `DEVBUF_BACKEND_*` bits. */
    void *user;                      /**< The backend's state: passed to `devices`, and read through a device. */
    devbuf_release_fn *release_user; /**< Runs when the environment ends, or when the installing plugin fails. */

    const devbuf_device_ops *devices; /**< Several devices, options and adoption. */
    const devbuf_memory_ops *memory;  /**< Native handles and pinned host memory. */
    const devbuf_stream_ops *streams; /**< Asynchronous work. */
    const devbuf_range_ops *ranges;   /**< Memory that grows in place. */

    /** Runs a fill, a copy or rows, and is finished when it returns. */
    devbuf_status (*run)(const devbuf_device *device, const devbuf_op *op);

    /** Runs independent writes, reads or copies, which may have rows, in any order. It waits once for all of them, and
     * none is still running when it returns. UNSUPPORTED, having done nothing, makes the core run them one by one. */
    devbuf_status (*run_batch)(const devbuf_device *device, const devbuf_op *const *ops, size_t count);

    const devbuf_share_ops *sharing; /**< Memory for other processes. It has no fallback. */
};

/** Zeroes a table and sets its `struct_size`. NULL is INVALID. */
static inline devbuf_status devbuf_callbacks_clear(devbuf_callbacks *callbacks)
{
    if (!callbacks)
        return DEVBUF_ERR_INVALID;
    memset(callbacks, 0, sizeof *callbacks);
    callbacks->struct_size = sizeof *callbacks;
    return DEVBUF_OK;
}

/** A plugin links nothing of the core. It reaches the core through this table, whose address is the first member of
 * an environment and of a device. Slots are only ever appended. */
typedef struct devbuf_services {
    size_t struct_size; /**< The size of this struct. */

    /** Is devbuf_install(). */
    devbuf_status (*install)(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks);

    /** Is devbuf_find_callbacks(). */
    const devbuf_callbacks *(*find_callbacks)(devbuf_env *env, const char *name);

    /** Is devbuf_fail(), with a va_list. */
    devbuf_status (*fail)(devbuf_status status, const char *format, va_list arguments);

    /** Formats a message for the environment's log function, and calls that on this thread. */
    void (*log)(devbuf_env *env, devbuf_log_level level, const char *format, va_list arguments);

    /** Is devbuf_size_parse(). */
    devbuf_status (*size_parse)(const char *text, uint64_t *out);

    /** Is devbuf_size_format(). */
    devbuf_size_text (*size_format)(uint64_t bytes);

    /** Is devbuf_device_env(). */
    devbuf_env *(*env)(const devbuf_device *device);

    /** Gives the `user` of the device's table. */
    void *(*user)(const devbuf_device *device);

    /** Gives what the backend's open or adopt made. */
    void *(*state)(const devbuf_device *device);

    /** Borrows the address in the device's spec, or "". */
    const char *(*address)(const devbuf_device *device);

    /** Reads that address as a number below `count`, with "" as 0, or fails and sets the last error. */
    devbuf_status (*index)(const devbuf_device *device, uint32_t count, uint32_t *out);

    /** Borrows an option's decoded value, or gives NULL if the spec lacks it. */
    const char *(*option)(const devbuf_device *device, const char *name);

    /** Reads an option as a size, or gives INVALID. Leaves `*value` alone if the option is absent. */
    devbuf_status (*option_size)(const devbuf_device *device, const char *name, uint64_t *value);

    /** The same for a switch: on/off, true/false, yes/no or 1/0. */
    devbuf_status (*option_switch)(const devbuf_device *device, const char *name, bool *value);

    /** A memcpy that uses streaming stores and helper threads when the size is large. It is finished when it
     * returns. */
    void (*host_copy)(const devbuf_device *device, void *dst, const void *src, uint64_t size);

    /** The same for a repeating fill. */
    void (*host_fill)(const devbuf_device *device, void *dst, uint64_t size, const void *pattern, size_t pattern_size);
} devbuf_services;

/** Borrows the services of an environment or a device, which must not be NULL. */
static inline const devbuf_services *devbuf_services_of(const void *env_or_device)
{
    return *(const devbuf_services *const *)env_or_device;
}

/** Says why a callback fails, and returns `status`. Give the cause and the driver's code; the core puts the device,
 * the operation and its size in front. */
DEVBUF_PRINTF(3, 4)
static inline devbuf_status devbuf_backend_fail(const void *env_or_device, devbuf_status status, const char *format,
                                                ...)
{
    va_list arguments;
    va_start(arguments, format);
    devbuf_services_of(env_or_device)->fail(status, format, arguments);
    va_end(arguments);
    return status;
}

/** Gives a message to the environment's log function, on this thread. Does nothing if there is none. */
DEVBUF_PRINTF(3, 4)
static inline void devbuf_backend_log(devbuf_env *env, devbuf_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    devbuf_services_of(env)->log(env, level, format, arguments);
    va_end(arguments);
}

/** The `user` of the device's table. */
static inline void *devbuf_backend_user(const devbuf_device *device)
{
    return devbuf_services_of(device)->user(device);
}

/** What the backend's open or adopt made. */
static inline void *devbuf_backend_state(const devbuf_device *device)
{
    return devbuf_services_of(device)->state(device);
}

/** True if `size` bytes from `offset` lie inside `total` bytes; safe against wrap-around. */
static inline bool devbuf_range_fits(uint64_t offset, uint64_t size, uint64_t total)
{
    return offset <= total && size <= total - offset;
}

/** Calls devbuf_install() through the services, so that a plugin need not link the core. */
static inline devbuf_status devbuf_backend_install(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks)
{
    return env ? devbuf_services_of(env)->install(env, name, callbacks) : DEVBUF_ERR_INVALID;
}

/** devbuf_install, for runtimes and plugins alike. */
#define DEVBUF_INSTALL(env, name, callbacks) devbuf_backend_install(env, name, callbacks)

/** Gives a plugin's entry point C linkage in C++ too. */
#ifdef __cplusplus
#define DEVBUF_PLUGIN_LINKAGE extern "C"
#else
#define DEVBUF_PLUGIN_LINKAGE
#endif

/** Opens the definition of a plugin's one symbol, which runs once for each environment that loads it, on the loading
 * thread. Its installs become visible only when it returns OK.
 *
 *     DEVBUF_PLUGIN(env) { return DEVBUF_INSTALL(env, "mine", &callbacks); } */
#define DEVBUF_PLUGIN(env)                                                                                             \
    DEVBUF_PLUGIN_LINKAGE DEVBUF_API devbuf_status devbuf_plugin_v1(devbuf_env *);                                     \
    DEVBUF_PLUGIN_LINKAGE DEVBUF_API devbuf_status devbuf_plugin_v1(devbuf_env *(env))

DEVBUF_END_DECLS
#endif
