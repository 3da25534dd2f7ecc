/* Buffers of every kind, and the transfers that are finished when they return. */
#ifndef DEVBUF_BUFFER_H
#define DEVBUF_BUFFER_H

#include <devbuf/device.h>

DEVBUF_BEGIN_DECLS

/* Flags of host memory. They are requests: devbuf_buffer_host_flags tells which were granted. READ_ONLY always is. */
enum {
    DEVBUF_HOST_PINNED = 1 << 0,         /* only ever reported: the driver really pinned it */
    DEVBUF_HOST_PORTABLE = 1 << 1,       /* pinned for every device of the backend */
    DEVBUF_HOST_MAPPED = 1 << 2,         /* kernels can reach it, through devbuf_buffer_native */
    DEVBUF_HOST_WRITE_COMBINED = 1 << 3, /* fast to upload, slow for the CPU to read; allocation only */
    DEVBUF_HOST_READ_ONLY = 1 << 4,      /* devbuf refuses to write it; registration only */
    DEVBUF_HOST_IO_MEMORY = 1 << 5,      /* another device's memory-mapped range; registration only */
    DEVBUF_HOST_SHAREABLE = 1 << 6       /* can be exported (share.h); allocation only; granted, or the call fails */
};

/* What devbuf_buffer_flags reports. Only SHAREABLE may be asked for. */
enum {
    DEVBUF_BUFFER_SHAREABLE = 1 << 0, /* it can be exported (share.h); UNSUPPORTED without DEVBUF_CAN_EXPORT */
    DEVBUF_BUFFER_READ_ONLY = 1 << 1, /* every write is refused with DENIED, and DLPack exports it as read-only */
    DEVBUF_BUFFER_RESERVED = 1 << 2,  /* from devbuf_buffer_reserve */
    DEVBUF_BUFFER_FILE = 1 << 3,      /* from devbuf_buffer_from_file */
    DEVBUF_BUFFER_ASLEEP = 1 << 4     /* its pool sleeps at this moment, so its addresses must not be touched */
};

typedef struct devbuf_buffer_options {
    size_t struct_size;
    uint64_t alignment; /* a power of two, up to 1 GiB; the device's own alignment is the least */
    uint64_t flags;     /* 0 or DEVBUF_BUFFER_SHAREABLE */
} devbuf_buffer_options;

typedef struct devbuf_native {
    size_t struct_size;
    uint32_t kind; /* DEVBUF_NATIVE_* */
    uint64_t handle;
    uint64_t offset; /* 0 where the handle is an address */
} devbuf_native;

/* Rows of `width` bytes; a pitch is the distance from one row's start to the next, and is at least the width. */
typedef struct devbuf_rows {
    uint64_t width, count, dst_pitch, src_pitch;
} devbuf_rows;

/* Allocates device memory, with any content. An empty buffer is valid and reaches no backend. */
DEVBUF_API devbuf_status devbuf_buffer_alloc(devbuf_device *device, uint64_t size, const devbuf_buffer_options *options,
                                             devbuf_buffer **out);

/* Makes a buffer of `size` bytes of addresses with no memory, so it may be far larger than the device. Its native
 * handle and host pointer never change. An operation on bytes that are not committed is refused with RANGE; the gaps
 * between rows need not be committed. UNSUPPORTED without DEVBUF_CAN_GROW. */
DEVBUF_API devbuf_status devbuf_buffer_reserve(devbuf_device *device, uint64_t size,
                                               const devbuf_buffer_options *options, devbuf_buffer **out);

/* Gives memory to every page (see devbuf_device_info.page_size) that the range touches, or fails and changes nothing.
 * Committed pages keep their bytes, and new ones have any content. It cancels a pending decommit of those pages, which
 * earlier work may then still write. If all are committed already, it takes no lock and makes no system call.
 *
 * When short of memory, it waits for the device's earlier decommits, but only for those that will finish with no help
 * from the program; then it gives NO_MEMORY. INVALID unless the buffer is a reserved one or a view of one. */
DEVBUF_API devbuf_status devbuf_buffer_commit(devbuf_buffer *buffer, uint64_t offset, uint64_t size);

/* The pages wholly inside the range are refused from now on. A last page that reaches past the reserved buffer's end
 * counts as ending there. Their memory goes back after the work on the buffer that is queued so far, with declared uses
 * (devbuf_queue_uses) counted up to now. It never waits for that work. No blocking call may be using those bytes.
 * INVALID unless the buffer is a reserved one or a view of one. */
DEVBUF_API devbuf_status devbuf_buffer_decommit(devbuf_buffer *buffer, uint64_t offset, uint64_t size);

/* Allocates host memory for fast transfers: pinned if the device can, and ordinary memory if not. */
DEVBUF_API devbuf_status devbuf_buffer_alloc_host(devbuf_device *device, uint64_t size, uint32_t flags,
                                                  devbuf_buffer **out);

/* Makes a buffer of exactly these bytes of the caller's, pinned if the device can. They must stay valid until
 * `on_release` runs, which is after they are unregistered. Fails with DEVBUF_ERR_EXISTS if any of them are already
 * host memory of this device, or pinned by someone else in its driver. */
DEVBUF_API devbuf_status devbuf_buffer_register_host(devbuf_device *device, void *memory, uint64_t size, uint32_t flags,
                                                     devbuf_release_fn *on_release, void *user, devbuf_buffer **out);

/* Makes a buffer of the runtime's own device memory, which devbuf never frees. It must stay valid until
 * `on_release` runs. UNSUPPORTED without DEVBUF_CAN_WRAP, INVALID for a handle of another kind. */
DEVBUF_API devbuf_status devbuf_buffer_wrap(devbuf_device *device, const devbuf_native *native, uint64_t size,
                                            devbuf_release_fn *on_release, void *user, devbuf_buffer **out);

/* Makes a buffer for `size` bytes of `buffer`, from `offset`. Copies nothing.
 * The view keeps the memory alive, so the two may be released in either order.
 * Fails with DEVBUF_ERR_RANGE if the bytes are not all inside `buffer`. */
DEVBUF_API devbuf_status devbuf_buffer_view(devbuf_buffer *buffer, uint64_t offset, uint64_t size, devbuf_buffer **out);

DEVBUF_API devbuf_buffer *devbuf_buffer_retain(devbuf_buffer *buffer);

/* Never waits for queued work and never frees under it: memory still in use is freed later, on another thread. So is
 * memory whose backend is busy with another thread's call. A driver's own free may wait for running kernels, as
 * CUDA's does; a pool avoids that. */
DEVBUF_API void devbuf_buffer_release(devbuf_buffer *buffer);

/* Borrows the buffer's device. */
DEVBUF_API devbuf_device *devbuf_buffer_device(const devbuf_buffer *buffer);
DEVBUF_API uint64_t devbuf_buffer_size(const devbuf_buffer *buffer);

/* Names the buffer in the profile, and does nothing if there is none. The first 255 bytes are copied; NULL removes the
 * label. A view shares the label of its buffer. */
DEVBUF_API void devbuf_buffer_set_label(devbuf_buffer *buffer, const char *label);

/* The DEVBUF_BUFFER_* flags. A view has those of its buffer. */
DEVBUF_API uint64_t devbuf_buffer_flags(const devbuf_buffer *buffer);

/* The DEVBUF_HOST_* flags as granted; 0 for device memory. */
DEVBUF_API uint32_t devbuf_buffer_host_flags(const devbuf_buffer *buffer);

/* The first byte, or NULL where the CPU cannot reach it. */
DEVBUF_API void *devbuf_buffer_host_pointer(const devbuf_buffer *buffer);

/* The buffer as the device's kernels see it; valid while the buffer lives. UNSUPPORTED without DEVBUF_CAN_NATIVE,
 * and for host memory that is not mapped. An empty allocation has the handle 0. */
DEVBUF_API devbuf_status devbuf_buffer_native(const devbuf_buffer *buffer, devbuf_native *out);

/* These are finished when they return, and are not ordered with any queue. Zero bytes is a success. They refuse,
 * with no byte changed: bytes that are outside a buffer or not committed (RANGE), a source that shares a byte with the
 * destination (INVALID), a read-only destination (DENIED) and a block of a sleeping pool (UNAVAILABLE). After any other
 * failure the destination range is undefined. */
DEVBUF_API devbuf_status devbuf_buffer_write(devbuf_buffer *dst, uint64_t offset, const void *src, uint64_t size);
DEVBUF_API devbuf_status devbuf_buffer_read(void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size);

/* `pattern_size` is 1, 2, 4 or 8, and `size` a whole number of patterns. The offset may be any. */
DEVBUF_API devbuf_status devbuf_buffer_fill(devbuf_buffer *dst, uint64_t offset, uint64_t size, const void *pattern,
                                            size_t pattern_size);

/* From any device to any device. */
DEVBUF_API devbuf_status devbuf_buffer_copy(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                            uint64_t src_offset, uint64_t size);

/* The bytes between rows are left alone, so rows of one buffer may interleave. */
DEVBUF_API devbuf_status devbuf_buffer_copy_rows(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                                 uint64_t src_offset, const devbuf_rows *rows);

DEVBUF_END_DECLS
#endif
