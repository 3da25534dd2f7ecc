/** @file
 * Buffers of every kind, and the blocking transfers.
 *
 * The blocking transfers are write, read, fill, copy and copy_rows. They are finished when they return, and are not
 * ordered with any queue, except that they wait for a pool block's earlier uses (see devbuf_pool_alloc()). Zero bytes
 * is a success. They refuse, with no byte changed: bytes that are outside a buffer or not committed (RANGE), a source
 * that shares a byte with the destination (INVALID), a read-only destination (DENIED) and a block of a sleeping pool
 * (UNAVAILABLE). After any other failure the destination range is undefined.
 *
 * A call that allocates or registers memory, and finds none or finds it taken, waits up to 10 seconds for frees that
 * are already due on another thread. It then tries once more. */
#ifndef DEVBUF_BUFFER_H
#define DEVBUF_BUFFER_H

#include <devbuf/device.h>

DEVBUF_BEGIN_DECLS

/** Flags of host memory. They are requests: devbuf_buffer_host_flags tells which were granted. READ_ONLY always is. */
enum {
    DEVBUF_HOST_PINNED = 1 << 0,         /**< Only ever reported: the driver really pinned it. */
    DEVBUF_HOST_PORTABLE = 1 << 1,       /**< Pinned for every device of the backend. */
    DEVBUF_HOST_MAPPED = 1 << 2,         /**< Kernels can reach it, through devbuf_buffer_native. */
    DEVBUF_HOST_WRITE_COMBINED = 1 << 3, /**< Fast to upload, slow for the CPU to read; allocation only. */
    DEVBUF_HOST_READ_ONLY = 1 << 4,      /**< Writes through devbuf are refused; registration only. */
    DEVBUF_HOST_IO_MEMORY = 1 << 5,      /**< Another device's memory-mapped range; registration only. */
    DEVBUF_HOST_SHAREABLE = 1 << 6       /**< Can be exported (share.h); allocation only; granted, or the call fails. */
};

/** What devbuf_buffer_flags reports. Only SHAREABLE may be asked for. */
enum {
    DEVBUF_BUFFER_SHAREABLE = 1 << 0, /**< It can be exported (share.h); UNSUPPORTED without DEVBUF_CAN_EXPORT. */
    DEVBUF_BUFFER_READ_ONLY = 1 << 1, /**< Every write is refused with DENIED, and DLPack exports it as read-only. */
    DEVBUF_BUFFER_RESERVED = 1 << 2,  /**< It is from devbuf_buffer_reserve(). */
    DEVBUF_BUFFER_FILE = 1 << 3,      /**< It is from devbuf_buffer_from_file(). */
    DEVBUF_BUFFER_ASLEEP = 1 << 4     /**< Its pool sleeps at this moment, so its addresses must not be touched. */
};

/** Options of devbuf_buffer_alloc() and devbuf_buffer_reserve(). */
typedef struct devbuf_buffer_options {
    size_t struct_size; /**< The size of this struct. */
    uint64_t alignment; /**< A power of two, up to 1 GiB; the device's own alignment is the least. */
    uint64_t flags;     /**< 0 or DEVBUF_BUFFER_SHAREABLE. */
} devbuf_buffer_options;

/** Memory as its driver names it. */
typedef struct devbuf_native {
    size_t struct_size; /**< The size of this struct. */
    uint32_t kind;      /**< A `DEVBUF_NATIVE_*` value. */
    uint64_t handle;    /**< The address, or the driver's object. */
    uint64_t offset;    /**< Of the first byte in that object; 0 where the handle is an address. */
} devbuf_native;

/** Rows of `width` bytes; a pitch is the distance from one row's start to the next, and is at least the width. */
typedef struct devbuf_rows {
    uint64_t width;     /**< The bytes in each row. */
    uint64_t count;     /**< The number of rows. */
    uint64_t dst_pitch; /**< The destination's pitch, in bytes. */
    uint64_t src_pitch; /**< The source's pitch, in bytes. */
} devbuf_rows;

/** Allocates device memory, with any content. An empty buffer is valid and reaches no backend.
 * @retval DEVBUF_ERR_NO_MEMORY The device has no room.
 * @retval DEVBUF_ERR_INVALID The alignment is not a power of two up to 1 GiB.
 * @retval DEVBUF_ERR_UNSUPPORTED The buffer is to be shareable, and the device lacks DEVBUF_CAN_EXPORT. */
DEVBUF_API devbuf_status devbuf_buffer_alloc(devbuf_device *device, uint64_t size, const devbuf_buffer_options *options,
                                             devbuf_buffer **out);

/** Makes a buffer of `size` bytes of addresses with no memory, so it may be far larger than the device. Its native
 * handle and host pointer never change. An operation on bytes that are not committed is refused with RANGE; the gaps
 * between rows need not be committed. UNSUPPORTED without DEVBUF_CAN_GROW. INVALID with DEVBUF_BUFFER_SHAREABLE. */
DEVBUF_API devbuf_status devbuf_buffer_reserve(devbuf_device *device, uint64_t size,
                                               const devbuf_buffer_options *options, devbuf_buffer **out);

/** Gives memory to every page (see devbuf_device_info.page_size) that the range touches, or fails and changes nothing.
 * Committed pages keep their bytes, and new ones have any content. It cancels a pending decommit of those pages, which
 * earlier work may then still write. If all are committed already, it takes no lock and makes no system call.
 *
 * When short of memory, it waits for the device's earlier decommits, but only for those that will finish with no help
 * from the program; then it gives NO_MEMORY. INVALID unless the buffer is a reserved one or a view of one. */
DEVBUF_API devbuf_status devbuf_buffer_commit(devbuf_buffer *buffer, uint64_t offset, uint64_t size);

/** The pages wholly inside the range are refused from now on. A last page that reaches past the reserved buffer's end
 * counts as ending there. Their memory goes back after the work on the buffer that is queued so far, with declared uses
 * (devbuf_queue_uses) counted up to now. It never waits for that work. No blocking call may be using those bytes.
 * INVALID unless the buffer is a reserved one or a view of one. */
DEVBUF_API devbuf_status devbuf_buffer_decommit(devbuf_buffer *buffer, uint64_t offset, uint64_t size);

/** Allocates host memory for fast transfers: pinned if the device can, and ordinary memory if not. `flags` is any of
 * DEVBUF_HOST_PORTABLE, MAPPED, WRITE_COMBINED and SHAREABLE. */
DEVBUF_API devbuf_status devbuf_buffer_alloc_host(devbuf_device *device, uint64_t size, uint32_t flags,
                                                  devbuf_buffer **out);

/** Makes a buffer of exactly these bytes of the caller's, pinned if the device can. They must stay valid until
 * `on_release` runs, which is after they are unregistered. Fails with DEVBUF_ERR_EXISTS if any of them are already host
 * memory of this device, or pinned by someone else in its driver. `flags` is any of DEVBUF_HOST_PORTABLE, MAPPED,
 * READ_ONLY and IO_MEMORY. */
DEVBUF_API devbuf_status devbuf_buffer_register_host(devbuf_device *device, void *memory, uint64_t size, uint32_t flags,
                                                     devbuf_release_fn *on_release, void *user, devbuf_buffer **out);

/** Makes a buffer of the runtime's own device memory, which devbuf never frees. It must stay valid until
 * `on_release` runs. UNSUPPORTED without DEVBUF_CAN_WRAP, INVALID for a handle of another kind. */
DEVBUF_API devbuf_status devbuf_buffer_wrap(devbuf_device *device, const devbuf_native *native, uint64_t size,
                                            devbuf_release_fn *on_release, void *user, devbuf_buffer **out);

/** Makes a buffer for `size` bytes of `buffer`, from `offset`. Copies nothing.
 * The view keeps the memory alive, so the two may be released in either order.
 * Fails with DEVBUF_ERR_RANGE if the bytes are not all inside `buffer`. */
DEVBUF_API devbuf_status devbuf_buffer_view(devbuf_buffer *buffer, uint64_t offset, uint64_t size, devbuf_buffer **out);

/** Adds a reference. */
DEVBUF_API devbuf_buffer *devbuf_buffer_retain(devbuf_buffer *buffer);

/** Removes a reference. With the last one, views included, the memory goes back to its backend, pool or owner.
 *
 * It never waits for queued work and never frees under it: memory still in use is freed later, on another thread. So is
 * allocated memory whose backend is busy with another thread's call. But a driver's own free may wait for every running
 * kernel, as CUDA's does; a pool avoids that. */
DEVBUF_API void devbuf_buffer_release(devbuf_buffer *buffer);

/** Borrows the buffer's device. */
DEVBUF_API devbuf_device *devbuf_buffer_device(const devbuf_buffer *buffer);

/** The buffer's size in bytes, as it was asked for. */
DEVBUF_API uint64_t devbuf_buffer_size(const devbuf_buffer *buffer);

/** Names the buffer in the profile, and does nothing if there is none. The first 255 bytes are copied; NULL removes the
 * label. A view shares the label of its buffer. */
DEVBUF_API void devbuf_buffer_set_label(devbuf_buffer *buffer, const char *label);

/** The `DEVBUF_BUFFER_*` flags. A view has those of its buffer. */
DEVBUF_API uint64_t devbuf_buffer_flags(const devbuf_buffer *buffer);

/** The `DEVBUF_HOST_*` flags as granted. Device memory and files have none, except READ_ONLY where they are that. */
DEVBUF_API uint32_t devbuf_buffer_host_flags(const devbuf_buffer *buffer);

/** The address of the first byte, valid while the buffer lives, or NULL where the CPU cannot reach it. */
DEVBUF_API void *devbuf_buffer_host_pointer(const devbuf_buffer *buffer);

/** The buffer as the device's kernels see it; valid while the buffer lives. UNSUPPORTED without DEVBUF_CAN_NATIVE,
 * and for host memory that is not mapped. An empty allocation has the handle 0. */
DEVBUF_API devbuf_status devbuf_buffer_native(const devbuf_buffer *buffer, devbuf_native *out);

/** Copies `size` bytes from the host into `dst`. Blocks, and fails as the top of this header says. */
DEVBUF_API devbuf_status devbuf_buffer_write(devbuf_buffer *dst, uint64_t offset, const void *src, uint64_t size);

/** Copies `size` bytes of `src` to the host. Blocks, and fails as the top of this header says. */
DEVBUF_API devbuf_status devbuf_buffer_read(void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size);

/** Repeats a pattern over `size` bytes of `dst`, from any offset. Blocks, and fails as the top of this header says.
 * @retval DEVBUF_ERR_INVALID `pattern_size` is not 1, 2, 4 or 8, or `size` is not a whole number of patterns. */
DEVBUF_API devbuf_status devbuf_buffer_fill(devbuf_buffer *dst, uint64_t offset, uint64_t size, const void *pattern,
                                            size_t pattern_size);

/** Copies `size` bytes between buffers, from any device to any device. Blocks, and fails as the top of this header
 * says. */
DEVBUF_API devbuf_status devbuf_buffer_copy(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                            uint64_t src_offset, uint64_t size);

/** As devbuf_buffer_copy(), for rows. The bytes between rows are left alone, so rows of one buffer may interleave.
 * @retval DEVBUF_ERR_INVALID A pitch is less than the width. */
DEVBUF_API devbuf_status devbuf_buffer_copy_rows(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src,
                                                 uint64_t src_offset, const devbuf_rows *rows);

DEVBUF_END_DECLS
#endif
