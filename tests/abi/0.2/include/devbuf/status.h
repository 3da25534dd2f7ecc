/** @file
 * Statuses, the thread's last error, and the conventions of every header.
 *
 * - **Arguments.** Sizes and offsets are uint64_t, destinations come before sources, and outputs come last. A call
 *   keeps no pointer to a string, array or struct unless it says so. A callback's `user` stays the caller's, and must
 *   be valid while the callback can run. NULL options, or zeroed fields, mean the defaults.
 * - **Structs.** One that may grow starts with `struct_size`, which the caller sets to its sizeof, for an output too;
 *   see DEVBUF_INIT.
 * - **Ownership.** The caller releases each handle that a call makes, and a failed call sets it to NULL. A call that
 *   *borrows* a handle adds no reference. A child holds its parent, so handles may be released in any order. Each
 *   `_retain` returns its argument; it and `_release` accept NULL. An accessor that has no status gives 0 or NULL for a
 *   NULL handle, unless it says otherwise.
 * - **Failures.** A failed call sets devbuf_last_error(). Comments shorten DEVBUF_ERR_RANGE to RANGE, and so on. They
 *   leave out what any call may give: INVALID for a NULL argument, an unknown flag or an unset `struct_size`;
 *   NO_MEMORY; and, where a device is used, DEVICE_LOST or its driver's own failure.
 * - **Threads.** Every call is thread-safe. A call waits for queued work only if it says so, or to transfer a pool
 *   block whose earlier uses still run. A call that reaches a driver, a file or a server takes as long as that does,
 *   and waits its turn if the backend takes one call at a time. */
#ifndef DEVBUF_STATUS_H
#define DEVBUF_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define DEVBUF_BEGIN_DECLS extern "C" {
#define DEVBUF_END_DECLS }
#else
/** Opens declarations that have C linkage in C++ too. */
#define DEVBUF_BEGIN_DECLS
/** Closes DEVBUF_BEGIN_DECLS. */
#define DEVBUF_END_DECLS
#endif

/** Marks a function that a shared library exports. */
#define DEVBUF_API __attribute__((visibility("default")))

/** Has the compiler check a function's arguments as it checks printf's. */
#define DEVBUF_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

/** Initialises a struct that starts with struct_size, with every other field zero, in C and in C++:
 *
 *     devbuf_pool_options options = DEVBUF_INIT(devbuf_pool_options); */
#ifdef __cplusplus
#define DEVBUF_INIT(type)                                                                                              \
    ([] {                                                                                                              \
        type devbuf_initial{};                                                                                         \
        devbuf_initial.struct_size = sizeof devbuf_initial;                                                            \
        return devbuf_initial;                                                                                         \
    }())
#else
#define DEVBUF_INIT(type)                                                                                              \
    {                                                                                                                  \
        .struct_size = sizeof(type)                                                                                    \
    }
#endif

/** As a timeout_ns: wait without limit. A timeout of 0 polls. */
#define DEVBUF_FOREVER UINT64_MAX

DEVBUF_BEGIN_DECLS

/** An environment: a registry of backends. See env.h. */
typedef struct devbuf_env devbuf_env;

/** An open device. It holds its environment. See device.h. */
typedef struct devbuf_device devbuf_device;

/** A range of device memory, of host memory or of a file. It holds its device. See buffer.h. */
typedef struct devbuf_buffer devbuf_buffer;

/** A stream: work that runs in order. It holds its device. See queue.h. */
typedef struct devbuf_queue devbuf_queue;

/** A timeline semaphore. See condition.h. */
typedef struct devbuf_condition devbuf_condition;

/** A caching allocator. It holds its device. See pool.h. */
typedef struct devbuf_pool devbuf_pool;

/** A backend's table of callbacks. See backend.h. */
typedef struct devbuf_callbacks devbuf_callbacks;

/** The result of a call. */
typedef enum devbuf_status {
    DEVBUF_OK = 0,               /**< Success. */
    DEVBUF_ERR_INVALID = 1,      /**< A bad argument. */
    DEVBUF_ERR_RANGE = 2,        /**< Bytes are outside the buffer or not committed, or offset + size wraps. */
    DEVBUF_ERR_NOT_FOUND = 3,    /**< No such backend, device, file or tensor. */
    DEVBUF_ERR_EXISTS = 4,       /**< The name or the host range is taken. */
    DEVBUF_ERR_NO_MEMORY = 5,    /**< No memory on the device or on the host. */
    DEVBUF_ERR_UNSUPPORTED = 6,  /**< This backend or device cannot do it. */
    DEVBUF_ERR_UNAVAILABLE = 7,  /**< No driver, nobody answers, or the pool sleeps. */
    DEVBUF_ERR_VERSION = 8,      /**< Another ABI, protocol or file version. */
    DEVBUF_ERR_TIMEOUT = 9,      /**< Not finished yet; the work goes on. */
    DEVBUF_ERR_CANCELLED = 10,   /**< Given up before it ran. */
    DEVBUF_ERR_DEVICE_LOST = 11, /**< Sticky: the device can only be released. */
    DEVBUF_ERR_DRIVER = 12,      /**< Any other failure of a driver. */
    DEVBUF_ERR_IO = 13,          /**< A file or socket failed. */
    DEVBUF_ERR_FORMAT = 14,      /**< A file or message is not what it should be. */
    DEVBUF_ERR_DENIED = 15,      /**< A wrong key, or a write to read-only memory. */
    DEVBUF_ERR_TRUNCATED = 16    /**< More data than room, or a file that ends early. */
} devbuf_status;

/** Gives something back to its owner. Runs once, on any thread, after the last view and use; never if the call that
 * took it failed. With nothing pending, it runs before the last release returns. May be NULL.
 * A queue's release, and an allocation that is short of memory, may wait for one that was put off. So it must not wait
 * for queued work, nor for a lock that is held around those calls. */
typedef void devbuf_release_fn(void *user);

/** A short description of a status, as a static string. An unknown value gives "unknown status". */
DEVBUF_API const char *devbuf_status_string(devbuf_status status);

/** This thread's last failure: what failed, where, and the driver's code. Empty before the first failure, and valid
 * until the thread's next devbuf call. It may quote names from files and peers, so escape it for a terminal. */
DEVBUF_API const char *devbuf_last_error(void);

/** Sets this thread's last error, and returns `status`. An argument may be devbuf_last_error(). Plugins, which link
 * nothing of the core, use devbuf_backend_fail instead. */
DEVBUF_API devbuf_status devbuf_fail(devbuf_status status, const char *format, ...) DEVBUF_PRINTF(2, 3);

DEVBUF_END_DECLS
#endif
