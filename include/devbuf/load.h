/* Loading ranges of files into buffers. */
#ifndef DEVBUF_LOAD_H
#define DEVBUF_LOAD_H

#include <devbuf/file.h>

DEVBUF_BEGIN_DECLS

typedef struct devbuf_file_range {
    devbuf_buffer *dst;
    uint64_t dst_offset;
    int fd; /* read with pread, so its position is left alone */
    uint64_t file_offset;
    uint64_t size;
} devbuf_file_range;

/* Called on the loading thread, with rising figures, and last with done == total. Return false to cancel. */
typedef bool devbuf_progress_fn(void *user, uint64_t done_bytes, uint64_t total_bytes);

typedef struct devbuf_load_options {
    size_t struct_size;
    devbuf_progress_fn *on_progress;
    void *user;
    uint64_t file_flags; /* 0 or DEVBUF_FILE_DIRECT, which takes two more descriptors for each file during the call */
} devbuf_load_options;

/* Reads each range into its buffer, in any order, and is finished when it returns. Bytes go straight into a buffer
 * that the CPU can reach, and otherwise through its device's staging memory, with reads and uploads overlapped.
 * Every range is checked first: RANGE if it is outside its buffer, TRUNCATED if it is outside its file, INVALID if its
 * descriptor is not open. After
 * DEVBUF_ERR_CANCELLED or any later failure, the destinations are undefined. */
DEVBUF_API devbuf_status devbuf_load(const devbuf_file_range *ranges, size_t count, const devbuf_load_options *options);

DEVBUF_END_DECLS
#endif
