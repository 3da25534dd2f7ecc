/* A file that takes the place of another in one step, once it is whole and on the disk. */
#ifndef WEIGHTS_ATOMIC_FILE_H
#define WEIGHTS_ATOMIC_FILE_H

#include <devbuf/status.h>

typedef struct dvb_atomic_file {
    int fd; /* open for reading and writing */
    int folder;
    const char *name;   /* points into the path */
    char temporary[48]; /* its name in the folder so far; "" while it has none */
} dvb_atomic_file;

/* Makes a file with disk space for `size` bytes, in the folder of `path`. Call dvb_atomic_file_end whatever the result.
 */
devbuf_status dvb_atomic_file_begin(dvb_atomic_file *file, const char *path, uint64_t size);

/* If `status` is OK, puts the file at its path. Otherwise removes it, and returns `status`. */
devbuf_status dvb_atomic_file_end(dvb_atomic_file *file, devbuf_status status);

#endif
