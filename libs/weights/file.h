/* An open weight file, and what its first bytes say that it is. */
#ifndef WEIGHTS_FILE_H
#define WEIGHTS_FILE_H

#include "support/endian.h"
#include "support/list.h"

#include <devbuf/status.h>
#include <sys/types.h>
#include <time.h>

typedef enum dvb_format { DVB_SAFETENSORS, DVB_GGUF, DVB_INDEX } dvb_format;

typedef struct dvb_model_file {
    dvb_link link; /* in its model's list of files */
    int fd;        /* -1 once it is parked */
    dvb_format format;
    uint64_t size;
    /* With the size, these tell whether it is still the file whose header was read. */
    dev_t device;
    ino_t inode;
    struct timespec modified;
    /* A hash of the table of tensors and of samples of the data, which tells a new time from new bytes. */
    bool has_fingerprint;
    uint64_t table_start, data_start, fingerprint;
    char *real_path; /* where a parked file is opened again, whatever the working directory has become */
    char *path;
} dvb_model_file;

/* Opens a regular file. Errors here and in the readers leave out the path, which dvb_in_file puts in front. */
devbuf_status dvb_model_file_open(const char *path, dvb_model_file **out);
void dvb_model_file_close(dvb_model_file *file);
devbuf_status dvb_model_file_read(void *dst, const dvb_model_file *file, uint64_t offset, size_t size);

/* Call once the header has been read. A file with no fingerprint counts as rewritten whenever its time changes. */
void dvb_model_file_take_fingerprint(dvb_model_file *file, uint64_t table_start, uint64_t data_start);

/* Closes the descriptor if the process has used half of those that it may have. The file is then "parked". */
void dvb_model_file_park_if_short(dvb_model_file *file);

/* Makes `*out` a copy of `file` that has a descriptor, parked or not, after checking that the file is unchanged.
 * Any number of threads may borrow one file. */
devbuf_status dvb_model_file_borrow(const dvb_model_file *file, dvb_model_file *out);

/* Ends a borrowing. Returns `status`, the result of the reads, unless the file has changed meanwhile. */
devbuf_status dvb_model_file_return(dvb_model_file *borrowed, devbuf_status status);

/* Sets the file's format. Fails, saying what the file is instead, if it has none of them. */
devbuf_status dvb_model_file_identify(dvb_model_file *file);

/* The error of a file that would need `needed` bytes to hold `what`. */
devbuf_status dvb_model_file_truncated(const dvb_model_file *file, const char *what, uint64_t needed);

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

#endif
