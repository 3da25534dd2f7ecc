/* An open file: its descriptors, its identity, and blocking reads and writes at an offset. */
#ifndef CORE_BASE_FILE_H
#define CORE_BASE_FILE_H

#include <devbuf/status.h>
#include <sys/types.h>

typedef struct dvb_file {
    int fd;        /* goes through the page cache */
    int direct_fd; /* has O_DIRECT, or is -1 */
    dev_t device_id;
    ino_t inode;
    uint64_t size; /* when it was opened; anything but a regular file counts as endless */
} dvb_file;

/* Describes the caller's descriptor, which must stay open, and opens none. */
devbuf_status dvb_file_borrow(int fd, dvb_file *out);

/* Opens descriptors of its own for the caller's file. `flags` are DEVBUF_FILE_*. */
devbuf_status dvb_file_open(int fd, uint32_t flags, dvb_file *out);
void dvb_file_close(dvb_file *file);

static inline bool dvb_files_are_same(const dvb_file *a, const dvb_file *b)
{
    return a->device_id == b->device_id && a->inode == b->inode;
}

/* TRUNCATED unless the range lies inside a file of this size. */
devbuf_status dvb_file_check_range(uint64_t offset, uint64_t size, uint64_t file_size);

/* These move all of the range, or fail. */
devbuf_status dvb_file_read(const dvb_file *file, uint64_t offset, uint8_t *bytes, uint64_t size);
devbuf_status dvb_file_write(const dvb_file *file, uint64_t offset, const uint8_t *bytes, uint64_t size);

#endif
