/** @file
 * A range of a file as a buffer. Copying from it loads, and copying to it saves or swaps out. */
#ifndef DEVBUF_FILE_H
#define DEVBUF_FILE_H

#include <devbuf/buffer.h>

DEVBUF_BEGIN_DECLS

/** Flags of a file buffer. */
enum {
    DEVBUF_FILE_WRITABLE = 1 << 0, /**< It may be a destination, and the range may reach past the file's end. */
    DEVBUF_FILE_DIRECT = 1 << 1    /**< Bypass the page cache for whatever it does not already hold; a hint. */
};

/** Makes a buffer of `size` bytes of a file, from any `offset`. Reads nothing. Views, read, write, fill, copy, rows and
 * batches all accept it, blocking or queued, on every backend. It has no host pointer and no native handle.
 *
 * The caller may close `fd` at once, and its flags and position never change. The buffer has descriptors of its own,
 * one or two, which its views share. Closing those drops the process's fcntl locks on the file.
 *
 * A finished write is visible to other readers, and durable after the caller's fsync. Direct writes cover whole pages
 * only: the edges go through the page cache, and are never read and rewritten. Where the file system refuses direct
 * I/O, everything goes through the page cache. Reading past the file's end is TRUNCATED and a full disk is IO; either
 * fails the queue. Overlap is judged by the file's identity and offset, whatever the buffer or descriptor.
 *
 * Fails with TRUNCATED if the range is outside a file that is not WRITABLE. Fails with INVALID for a directory, pipe
 * or socket, for a descriptor that is not open for the access asked for, and for WRITABLE with O_APPEND. */
DEVBUF_API devbuf_status devbuf_buffer_from_file(devbuf_device *device, int fd, uint64_t offset, uint64_t size,
                                                 uint32_t flags, devbuf_buffer **out);

DEVBUF_END_DECLS
#endif
