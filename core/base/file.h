/* An open file, and reads and writes at an offset, through the page cache or past it (direct I/O, O_DIRECT).
 *
 * Direct I/O needs the offset, the size and the address to be multiples of the page size. It is only ever an attempt:
 * what it fails to move is moved through the page cache, and only that can fail for good. */
#ifndef CORE_BASE_FILE_H
#define CORE_BASE_FILE_H

#include <devbuf/status.h>
#include <stdatomic.h>
#include <sys/types.h>

typedef struct dvb_file {
    int fd;        /* goes through the page cache, unless the caller's has O_DIRECT and there is no other */
    int direct_fd; /* has O_DIRECT, or is -1 */
    dev_t device_id;
    ino_t inode;
    uint64_t size; /* when it was opened; anything but a regular file counts as endless */
    uint64_t page_size;

    /* A mapping of the file's start that is never touched. It is only there to ask which pages are cached. */
    uint8_t *mapping;
    uint64_t mapping_size;

    /* What the file system has turned down once is not tried again. */
    _Atomic bool refuses_direct, refuses_nowait;
} dvb_file;

/* Describes the caller's descriptor, which must stay open. It opens none, so there is nothing to close. */
devbuf_status dvb_file_borrow(int fd, dvb_file *out);

/* Opens descriptors of its own for the caller's file, for use below offset `end`. `flags` are DEVBUF_FILE_*. */
devbuf_status dvb_file_open(int fd, uint32_t flags, uint64_t end, dvb_file *out);
void dvb_file_close(dvb_file *file);

static inline bool dvb_files_are_same(const dvb_file *a, const dvb_file *b)
{
    return a->device_id == b->device_id && a->inode == b->inode;
}

/* The file may be NULL. */
static inline bool dvb_file_is_direct(const dvb_file *file)
{
    return file && file->direct_fd >= 0 && !atomic_load_explicit(&file->refuses_direct, memory_order_relaxed);
}

/* Guesses from its first and last page whether the page cache holds a range. False where the kernel does not tell. */
bool dvb_file_is_cached(const dvb_file *file, uint64_t offset, uint64_t size);

/* TRUNCATED unless the range lies inside a file of this size. */
devbuf_status dvb_file_check_range(uint64_t offset, uint64_t size, uint64_t file_size);

/* A read that may take several attempts. It is complete once `done` has reached `size`. */
typedef struct dvb_file_read {
    dvb_file *file;
    uint8_t *bytes;
    uint64_t offset, size, done;
    bool is_direct; /* `offset` and `bytes` are aligned, and there is room up to the end of the last page */
} dvb_file_read;

/* Does as much of a buffered read as needs no waiting, and has the kernel start fetching the rest. */
void dvb_file_read_start(dvb_file_read *read);

/* Blocks until the read is complete, or fails. */
devbuf_status dvb_file_read_finish(dvb_file_read *read);

/* Writes all of the range, or fails. Its whole pages are written directly if the file is direct, and if `bytes` lies
 * as far into a page as `offset` does. */
devbuf_status dvb_file_write(dvb_file *file, uint64_t offset, const uint8_t *bytes, uint64_t size);

#endif
