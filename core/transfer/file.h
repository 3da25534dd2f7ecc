/* Reading files, for transfers whose source is one. */
#ifndef CORE_TRANSFER_FILE_H
#define CORE_TRANSFER_FILE_H

#include <devbuf/status.h>

/* The size of a regular file. Anything else, such as a block device, counts as endless. */
devbuf_status dvb_file_size(int fd, uint64_t *out);

/* TRUNCATED unless the range lies inside a file of this size. */
devbuf_status dvb_file_check_range(uint64_t offset, uint64_t size, uint64_t file_size);

/* Reads all of the range, or fails. The descriptor's position is left alone. */
devbuf_status dvb_file_read(int fd, uint64_t offset, uint8_t *bytes, uint64_t size);

#endif
