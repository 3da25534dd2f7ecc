/* An open weight file, and what its first bytes say that it is. */
#ifndef WEIGHTS_FILE_H
#define WEIGHTS_FILE_H

#include "support/list.h"

#include <devbuf/status.h>

typedef struct dvb_file {
    dvb_link link; /* in its model's list of files */
    int fd;
    uint64_t size;
    char path[];
} dvb_file;

typedef enum dvb_format { DVB_SAFETENSORS, DVB_GGUF, DVB_INDEX } dvb_format;

/* Opens a regular file. Errors here and in the readers leave out the path, which dvb_in_file puts in front. */
devbuf_status dvb_file_open(const char *path, dvb_file **out);
void dvb_file_close(dvb_file *file);
devbuf_status dvb_file_read(void *dst, const dvb_file *file, uint64_t offset, size_t size);

/* Fails if the file has become shorter than it was when opened. */
devbuf_status dvb_file_check_size(const dvb_file *file);

/* Fails, saying what the file is instead, if it has none of the formats. */
devbuf_status dvb_file_identify(const dvb_file *file, dvb_format *out);

/* The error of a file that would need `needed` bytes to hold `what`. */
devbuf_status dvb_file_truncated(const dvb_file *file, const char *what, uint64_t needed);

/* These return `status`. If it is a failure, they put the path, or the tensor's name, before the last error. */
devbuf_status dvb_in_file(devbuf_status status, const char *path);
devbuf_status dvb_in_tensor(devbuf_status status, const char *name);

/* Fails with "cannot ACTION: " and the text of errno. */
devbuf_status dvb_fail_errno(const char *action);

static inline devbuf_status dvb_fail_host_memory(void)
{
    devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory");
    return DEVBUF_ERR_NO_MEMORY;
}

/* The number in `size` little-endian bytes, at any alignment. */
static inline uint64_t dvb_little_endian(const void *bytes, size_t size)
{
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | ((const unsigned char *)bytes)[size];
    return value;
}

#endif
