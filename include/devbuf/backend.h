/* All that a backend includes: its table of callbacks, the optional groups, and the core's services. */
#ifndef DEVBUF_BACKEND_H
#define DEVBUF_BACKEND_H

#include <devbuf/buffer.h>
#include <devbuf/env.h>
#include <devbuf/size.h>
#include <stdarg.h>
#include <string.h>

DEVBUF_BEGIN_DECLS

enum {
    DEVBUF_BACKEND_THREAD_SAFE = 1 << 0,   /* without it, an environment makes one call at a time, from any thread */
    DEVBUF_BACKEND_SHARED_OBJECTS = 1 << 1 /* without it, one queue at a time runs work on an object */
};

typedef enum devbuf_op_kind {
    DEVBUF_OP_WRITE = 1,      /* `host` to dst; streams and batches only */
    DEVBUF_OP_READ = 2,       /* src to `host`; streams and batches only */
    DEVBUF_OP_FILL = 3,       /* dst_offset and size are multiples of pattern_size */
    DEVBUF_OP_COPY = 4,       /* src to dst, on one device */
    DEVBUF_OP_COPY_PEER = 5,  /* src, on another device of this backend, to dst; given to either of the two */
    DEVBUF_OP_WRITE_ROWS = 6, /* these three move `rows` rows of `size` bytes */
    DEVBUF_OP_READ_ROWS = 7,
    DEVBUF_OP_COPY_ROWS = 8
} devbuf_op_kind;

/* One operation. It is not empty, lies inside its objects and does not overlap itself (though rows may interleave).
 * Its objects are device memory: the core turns host buffers into `host`. The struct lives only for the call.
 * A backend answers UNSUPPORTED, having done nothing, to any that it does not know or cannot do; the core then
 * takes another way. */
typedef struct devbuf_op {
    size_t struct_size;
    uint32_t kind; /* devbuf_op_kind */
    uint32_t pattern_size;
    uint8_t pattern[8];
    void *dst, *src; /* objects, or NULL for the host's side */
    void *host;      /* the first byte; that side's offset is 0 */
    uint64_t dst_offset, src_offset;
    uint64_t size;
    uint64_t rows, dst_pitch, src_pitch;

    /* If the host's side was given as a buffer that this device allocated or registered: its object, and where `host`
     * is in it. Otherwise NULL. A backend then need not ask its driver whether the bytes are pinned. */
    void *host_obj;
    uint64_t host_offset;
} devbuf_op;

/* Without this group, a backend has one device and no options of its own. */
typedef struct devbuf_device_ops {
    size_t struct_size;
    const char *const *options; /* optional: the names that a spec may use, ended by NULL; not copied */

    /* With no driver, fail with UNAVAILABLE and say why. */
    devbuf_status (*count)(devbuf_env *env, void *user, uint32_t *out);

    /* `info` arrives with the core's defaults, and with the abilities that the table's slots suggest. Fill in what
     * is known, clear what this device lacks, and add HOST_POINTER or SHARE_OBJECTS where they hold. With a
     * custom native_kind, also add ADDRESS and set dlpack_device_type where they apply. */
    devbuf_status (*describe)(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info);

    /* Reads its address and options from `device`, treats `info` as describe does, and makes the state that
     * devbuf_backend_state returns from then on. close runs once for each open or adopt that succeeded, after every
     * object and stream is gone. */
    devbuf_status (*open)(const devbuf_device *device, devbuf_device_info *info, void **state);
    void (*close)(const devbuf_device *device);

    /* Optional. */
    devbuf_status (*adopt)(const devbuf_device *device, void *native_context, void *native_device,
                           devbuf_device_info *info, void **state);
    devbuf_status (*native)(const devbuf_device *device, void **native_context, void **native_device);
    devbuf_status (*free_bytes)(const devbuf_device *device, uint64_t *out); /* what could be allocated now */
} devbuf_device_ops;

/* Where an object's memory is. It arrives zeroed. */
typedef struct devbuf_memory_info {
    size_t struct_size;
    void *host;           /* for device memory, only if the CPU may use it at any time, with no map and no flush */
    uint32_t host_flags;  /* for host memory, the DEVBUF_HOST_* flags as granted */
    uint32_t native_kind; /* DEVBUF_NATIVE_*, or 0 for no handle */
    uint64_t native_handle;
    uint64_t native_offset;

    /* If the handle names a part of another one, as an OpenCL sub-buffer does: that other handle, and where the
     * object's first byte lies in it. The core then refuses copies between the two that overlap. */
    uint64_t parent_handle, parent_offset;
} devbuf_memory_info;

/* A slot that makes memory fills an empty object from `create`, which the two copies and `free` then accept.
 * All slots but `describe` are optional. After UNSUPPORTED or NO_MEMORY from a host slot, the core uses ordinary,
 * unpinned memory. The pointer from alloc_host has the device's alignment, even if the driver promises less.
 * register_host must never write to memory that is READ_ONLY, nor let the driver do so. */
typedef struct devbuf_memory_ops {
    size_t struct_size;
    devbuf_status (*describe)(void *obj, devbuf_memory_info *info); /* asked once, when the object is filled */
    devbuf_status (*wrap)(void *obj, const devbuf_device *device, const devbuf_native *native, uint64_t size);
    devbuf_status (*alloc_host)(void *obj, const devbuf_device *device, uint64_t size, uint32_t flags);
    devbuf_status (*register_host)(void *obj, const devbuf_device *device, void *memory, uint64_t size, uint32_t flags);

    /* True if the driver would copy these bytes through a buffer of its own. The core then sends a large transfer
     * through its pinned staging memory, on several threads. */
    bool (*is_pageable)(const devbuf_device *device, const void *memory, uint64_t size);
} devbuf_memory_ops;

/* In-order asynchronous work. The core makes one call at a time on a stream; `check`, and calls on the stream's
 * events, may run beside it. It releases a stream's events before it destroys the stream. */
typedef struct devbuf_stream_ops {
    size_t struct_size;
    devbuf_status (*create)(const devbuf_device *device, int32_t priority, void **stream);
    void (*destroy)(void *stream);

    /* Starts an operation. `host` stays valid until a later event has finished, and its bytes are read or written in
     * stream order: after all earlier work, and before all later work. If starting could wait for the device
     * and `may_block` is false, do nothing and answer TIMEOUT: the queue's thread then calls again. */
    devbuf_status (*submit)(void *stream, const devbuf_op *op, bool may_block);

    /* Makes an event for all that is on the stream, and sees to it that this work will run. If it fails, the core
     * takes the stream's work to have ended, so wait for that work first where the device still allows. The
     * exception is UNSUPPORTED from a backend with `check`, on a stream that the runtime can use: the stream has just
     * stopped taking work, nothing was recorded, and the core asks again once `check` succeeds. */
    devbuf_status (*record)(void *stream, void **event);

    /* OK once the event's work has finished and its bytes are visible, TIMEOUT while it has not, or the work's
     * failure once none of it is running. It may wait for up to `patience_ns`; it need not. */
    devbuf_status (*poll)(void *event, uint64_t patience_ns);
    void (*release_event)(void *event);

    /* The rest is optional. destroy leaves an adopted native stream alive. */
    devbuf_status (*adopt)(const devbuf_device *device, void *native_stream, void **stream);
    void *(*native)(void *stream); /* called before each use by the runtime, so flush recorded work here */

    /* Fails if the runtime has put the stream in a state that takes no work, such as a graph capture. */
    devbuf_status (*check)(void *stream);

    /* Makes later work wait for an event of any device of this backend, without blocking, or answers UNSUPPORTED.
     * The event may be released as soon as this returns. */
    devbuf_status (*follow)(void *stream, void *event);

    /* As submit, for independent WRITE, READ and COPY operations: all of them, or none. */
    devbuf_status (*submit_batch)(void *stream, const devbuf_op *const *ops, size_t count, bool may_block);

    /* The most operations that one submit_batch takes; such a call then counts as one operation against the device's
     * stream_depth. With 0, it gets up to 64, and each of them counts. */
    uint64_t max_batch;

    /* Both or neither; only a profile uses them. The first is called before anything else on a new or adopted stream,
     * and answers whether its events will have times. The second is called at most once for each event, in order, after
     * its poll has answered OK. It gives the time when the event's work ended and, if it knows, the time when the first
     * operation since the event before began. They are nanoseconds above 0 on any one clock; 0 means unknown. */
    bool (*enable_timestamps)(void *stream);
    void (*timestamps)(void *event, uint64_t *start_ns, uint64_t *end_ns);
} devbuf_stream_ops;

/* Addresses without memory, for reserved buffers and for pools that grow in place or sleep. Offsets and sizes are
 * multiples of the device's page_size. Operations touch only committed pages, but may span several commits, and the
 * gaps between their rows need not be committed. `commit` gets only pages without memory. `free` gives back all. */
typedef struct devbuf_range_ops {
    size_t struct_size;
    devbuf_status (*reserve)(void *obj, const devbuf_device *device, uint64_t size);
    devbuf_status (*commit)(void *obj, uint64_t offset, uint64_t size);   /* all of these pages, or none */
    devbuf_status (*decommit)(void *obj, uint64_t offset, uint64_t size); /* any unused pages: all, or none */
} devbuf_range_ops;

enum { DEVBUF_EXTERNAL_DATA_SIZE = 48 };

/* One allocation of device memory, as other processes get it. */
typedef struct devbuf_external_memory {
    size_t struct_size;
    int fd; /* the driver's own descriptor; the core owns and closes it */
    bool is_read_only;
    uint64_t size;      /* as the program asked for it; not 0 */
    uint64_t alignment; /* of the address, where there is one; a power of two */

    /* Whatever else an import needs, such as the GPU's UUID, and for Vulkan the driver's UUID and the memory type.
     * Other releases of the backend will read it, so start it with a version. */
    uint8_t data[DEVBUF_EXTERNAL_DATA_SIZE];
} devbuf_external_memory;

/* Device memory that other processes can import. Fill in either `alloc` and `import`, or `use_host`. Each fills an
 * empty object, which `free` gives up; the memory itself lasts while any process has it. Shared host memory needs none
 * of this: the core makes it, and passes it to register_host. */
typedef struct devbuf_share_ops {
    size_t struct_size;

    /* Allocates memory of this size and alignment, and sets `fd`, which is close-on-exec, and `data`, which arrives
     * zeroed. After a failure `fd` must still be -1. */
    devbuf_status (*alloc)(void *obj, const devbuf_device *device, devbuf_external_memory *memory);

    /* Opens what `alloc` made, in any process; duplicate `fd` if the driver would take it over. Answers UNSUPPORTED for
     * another physical device, VERSION for `data` of another version, and FORMAT if the descriptor does not fit. The
     * core refuses writes to read-only memory; keep kernels from them too, where the driver can. */
    devbuf_status (*import)(void *obj, const devbuf_device *device, const devbuf_external_memory *memory);

    /* For a device whose memory is the host's: takes bytes that the core has mapped, and will unmap, as device memory.
     * They are new, or else imported and perhaps read-only. */
    devbuf_status (*use_host)(void *obj, const devbuf_device *device, void *memory, uint64_t size, bool is_new);
} devbuf_share_ops;

struct devbuf_callbacks {
    size_t struct_size;

    /* These six are a whole backend. The order is create, malloc, any copies, free, destroy; malloc may follow free.
     * create makes an empty object and needs no state. A failed malloc leaves it empty, and new memory has any
     * content. Copies are finished when they return. The core never passes a size of 0 or a range outside the
     * object, but a program may call an installed table directly. */
    void *(*create)(devbuf_env *env);
    devbuf_status (*destroy)(devbuf_env *env, void *obj);
    devbuf_status (*malloc)(void *obj, const devbuf_device *device, uint64_t size);
    devbuf_status (*free)(void *obj);
    devbuf_status (*memcpy_cpu_to_device)(void *obj, const void *src, uint64_t offset, uint64_t size);
    devbuf_status (*memcpy_device_to_cpu)(void *obj, void *dst, uint64_t offset, uint64_t size);

    uint64_t flags;                  /* DEVBUF_BACKEND_* */
    void *user;                      /* the backend's state: passed to `devices`, and read back through a device */
    devbuf_release_fn *release_user; /* runs when the environment ends, or when the installing plugin fails */

    /* Optional; NULL means the core's fallback. */
    const devbuf_device_ops *devices;
    const devbuf_memory_ops *memory;
    const devbuf_stream_ops *streams;
    const devbuf_range_ops *ranges;
    devbuf_status (*run)(const devbuf_device *device, const devbuf_op *op); /* blocking fills, copies and rows */

    /* Runs independent writes, reads or copies, which may have rows, in any order. It waits once for all of them, and
     * none is still running when it returns. UNSUPPORTED, having done nothing, makes the core run them one by one. */
    devbuf_status (*run_batch)(const devbuf_device *device, const devbuf_op *const *ops, size_t count);

    const devbuf_share_ops *sharing; /* optional, with no fallback */
};

static inline devbuf_status devbuf_callbacks_clear(devbuf_callbacks *callbacks)
{
    if (!callbacks)
        return DEVBUF_ERR_INVALID;
    memset(callbacks, 0, sizeof *callbacks);
    callbacks->struct_size = sizeof *callbacks;
    return DEVBUF_OK;
}

/* A plugin links nothing of the core. It reaches the core through this table, whose address is the first member of
 * an environment and of a device. Slots are only ever appended. */
typedef struct devbuf_services {
    size_t struct_size;
    devbuf_status (*install)(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks);
    const devbuf_callbacks *(*find_callbacks)(devbuf_env *env, const char *name);
    devbuf_status (*fail)(devbuf_status status, const char *format, va_list arguments);
    void (*log)(devbuf_env *env, devbuf_log_level level, const char *format, va_list arguments);
    devbuf_status (*size_parse)(const char *text, uint64_t *out);
    devbuf_size_text (*size_format)(uint64_t bytes);

    devbuf_env *(*env)(const devbuf_device *device);
    void *(*user)(const devbuf_device *device);
    void *(*state)(const devbuf_device *device);

    /* The spec's address, or "". `index` reads it as a number below `count`, with "" as 0, or fails clearly. */
    const char *(*address)(const devbuf_device *device);
    devbuf_status (*index)(const devbuf_device *device, uint32_t count, uint32_t *out);

    /* An option's decoded value, or NULL. The typed forms leave `*value` alone if the option is absent; a switch is
     * on/off, true/false, yes/no or 1/0. */
    const char *(*option)(const devbuf_device *device, const char *name);
    devbuf_status (*option_size)(const devbuf_device *device, const char *name, uint64_t *value);
    devbuf_status (*option_switch)(const devbuf_device *device, const char *name, bool *value);

    /* memcpy and a repeating fill, which use streaming stores and helper threads when the size is large. */
    void (*host_copy)(const devbuf_device *device, void *dst, const void *src, uint64_t size);
    void (*host_fill)(const devbuf_device *device, void *dst, uint64_t size, const void *pattern, size_t pattern_size);
} devbuf_services;

static inline const devbuf_services *devbuf_services_of(const void *env_or_device)
{
    return *(const devbuf_services *const *)env_or_device;
}

/* Says why a callback fails, and returns `status`. Give the cause and the driver's code; the core puts the device,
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

DEVBUF_PRINTF(3, 4)
static inline void devbuf_backend_log(devbuf_env *env, devbuf_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    devbuf_services_of(env)->log(env, level, format, arguments);
    va_end(arguments);
}

/* The `user` of the device's table. */
static inline void *devbuf_backend_user(const devbuf_device *device)
{
    return devbuf_services_of(device)->user(device);
}

/* What the backend's open or adopt made. */
static inline void *devbuf_backend_state(const devbuf_device *device)
{
    return devbuf_services_of(device)->state(device);
}

/* True if `size` bytes from `offset` lie inside `total` bytes; safe against wrap-around. */
static inline bool devbuf_range_fits(uint64_t offset, uint64_t size, uint64_t total)
{
    return offset <= total && size <= total - offset;
}

static inline devbuf_status devbuf_backend_install(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks)
{
    return env ? devbuf_services_of(env)->install(env, name, callbacks) : DEVBUF_ERR_INVALID;
}

/* devbuf_install, for runtimes and plugins alike. */
#define DEVBUF_INSTALL(env, name, callbacks) devbuf_backend_install(env, name, callbacks)

#ifdef __cplusplus
#define DEVBUF_PLUGIN_LINKAGE extern "C"
#else
#define DEVBUF_PLUGIN_LINKAGE
#endif

/* Opens the definition of a plugin's one symbol, which runs once for each environment that loads it. Its installs
 * become visible only when it returns OK.
 *     DEVBUF_PLUGIN(env) { return DEVBUF_INSTALL(env, "mine", &callbacks); } */
#define DEVBUF_PLUGIN(env)                                                                                             \
    DEVBUF_PLUGIN_LINKAGE DEVBUF_API devbuf_status devbuf_plugin_v1(devbuf_env *);                                     \
    DEVBUF_PLUGIN_LINKAGE DEVBUF_API devbuf_status devbuf_plugin_v1(devbuf_env *(env))

DEVBUF_END_DECLS
#endif
