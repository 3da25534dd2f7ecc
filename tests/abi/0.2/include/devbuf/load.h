/** @file
 * Loading ranges of files into buffers. */
#ifndef DEVBUF_LOAD_H
#define DEVBUF_LOAD_H

#include <devbuf/file.h>

DEVBUF_BEGIN_DECLS

/** Bytes of a file, and where to load them. */
typedef struct devbuf_file_range {
    devbuf_buffer *dst;   /**< The buffer to write. */
    uint64_t dst_offset;  /**< Where the bytes go in it. */
    int fd;               /**< Stays the caller's. It is read with pread, so its position is left alone. */
    uint64_t file_offset; /**< Where the bytes start in the file. */
    uint64_t size;        /**< The number of bytes. */
} devbuf_file_range;

/** Reports progress on the thread that called the load or save, with rising figures, and last with done == total.
 * Return false to cancel. */
typedef bool devbuf_progress_fn(void *user, uint64_t done_bytes, uint64_t total_bytes);

/** Options of devbuf_load(). */
typedef struct devbuf_load_options {
    size_t struct_size;              /**< The size of this struct. */
    devbuf_progress_fn *on_progress; /**< May be NULL. */
    void *user;                      /**< Passed to `on_progress`. */
    uint64_t file_flags;             /**< 0 or DEVBUF_FILE_DIRECT, which opens two more descriptors for each file. */
} devbuf_load_options;

/** Reads each range into its buffer, in any order, and blocks until all are there. Bytes go straight into a buffer that
 * the CPU can reach, and otherwise through its device's staging memory, with reads and uploads overlapped.
 *
 * Every range is checked first: its destination as by devbuf_buffer_write(), then INVALID if its descriptor is not open
 * and TRUNCATED if it is outside its file. After CANCELLED or any later failure, the destinations are undefined. */
DEVBUF_API devbuf_status devbuf_load(const devbuf_file_range *ranges, size_t count, const devbuf_load_options *options);

DEVBUF_END_DECLS
#endif
