/* Statuses, the thread's last error, and what every other header needs.
 *
 * Throughout devbuf: sizes and offsets are uint64_t; destinations come before sources; outputs come last, and a
 * failed call sets an output handle to NULL. A struct that may grow starts with struct_size, which the caller sets
 * to its sizeof. NULL options, or zeroed fields, mean the defaults. Every call is thread-safe. */
#ifndef DEVBUF_STATUS_H
#define DEVBUF_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define DEVBUF_BEGIN_DECLS extern "C" {
#define DEVBUF_END_DECLS }
#else
#define DEVBUF_BEGIN_DECLS
#define DEVBUF_END_DECLS
#endif

#define DEVBUF_API __attribute__((visibility("default")))
#define DEVBUF_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

/* Initialises a struct that starts with struct_size, with every other field zero, in C and in C++:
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

/* As a timeout_ns: wait without limit. A timeout of 0 polls. */
#define DEVBUF_FOREVER UINT64_MAX

DEVBUF_BEGIN_DECLS

/* Each handle has _retain, which returns its argument, and _release. Both accept NULL. A child holds its parent,
 * so handles may be released in any order. */
typedef struct devbuf_env devbuf_env;
typedef struct devbuf_device devbuf_device;
typedef struct devbuf_buffer devbuf_buffer;
typedef struct devbuf_queue devbuf_queue;
typedef struct devbuf_condition devbuf_condition;
typedef struct devbuf_pool devbuf_pool;
typedef struct devbuf_callbacks devbuf_callbacks;

typedef enum devbuf_status {
    DEVBUF_OK = 0,
    DEVBUF_ERR_INVALID = 1,      /* a bad argument */
    DEVBUF_ERR_RANGE = 2,        /* offset + size is outside the buffer, or wraps */
    DEVBUF_ERR_NOT_FOUND = 3,    /* no such backend, device, file or tensor */
    DEVBUF_ERR_EXISTS = 4,       /* the name or the host range is taken */
    DEVBUF_ERR_NO_MEMORY = 5,    /* on the device or on the host */
    DEVBUF_ERR_UNSUPPORTED = 6,  /* this backend or device cannot do it */
    DEVBUF_ERR_UNAVAILABLE = 7,  /* no driver, or nobody answers */
    DEVBUF_ERR_VERSION = 8,      /* another ABI, protocol or file version */
    DEVBUF_ERR_TIMEOUT = 9,      /* not finished yet; the work goes on */
    DEVBUF_ERR_CANCELLED = 10,   /* given up before it ran */
    DEVBUF_ERR_DEVICE_LOST = 11, /* sticky: the device can only be released */
    DEVBUF_ERR_DRIVER = 12,      /* any other failure of a driver */
    DEVBUF_ERR_IO = 13,          /* a file or socket failed */
    DEVBUF_ERR_FORMAT = 14,      /* a file or message is not what it should be */
    DEVBUF_ERR_DENIED = 15,      /* a wrong key, or a write to read-only memory */
    DEVBUF_ERR_TRUNCATED = 16    /* more data than room, or a file that ends early */
} devbuf_status;

/* Gives something back to its owner. Runs once, on any thread, after the last view and use; never if the call that
 * took it failed. With nothing pending, it runs before the last release returns. May be NULL.
 * A queue's release, and an allocation that is short of memory, may wait for one that was put off. So it must not wait
 * for queued work, nor for a lock that is held around those calls. */
typedef void devbuf_release_fn(void *user);

/* A short description of a status, as a static string. An unknown value gives "unknown status". */
DEVBUF_API const char *devbuf_status_string(devbuf_status status);

/* This thread's last failure: what failed, where, and the driver's code. Empty before the first failure, and valid
 * until the thread's next devbuf call. It may quote names from files and peers, so escape it for a terminal. */
DEVBUF_API const char *devbuf_last_error(void);

/* Sets this thread's last error, and returns `status`. An argument may be devbuf_last_error(). Plugins, which link
 * nothing of the core, use devbuf_backend_fail instead. */
DEVBUF_API devbuf_status devbuf_fail(devbuf_status status, const char *format, ...) DEVBUF_PRINTF(2, 3);

DEVBUF_END_DECLS
#endif
