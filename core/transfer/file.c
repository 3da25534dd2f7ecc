#include "transfer/file.h"

#include "base/status.h"

#include <devbuf/backend.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static devbuf_status fail_to_read(int fd)
{
    const int error = errno;
    return dvb_fail(error == EBADF ? DEVBUF_ERR_INVALID : DEVBUF_ERR_IO, "cannot read file descriptor %d: %s", fd,
                    strerror(error));
}

devbuf_status dvb_file_size(int fd, uint64_t *out)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return fail_to_read(fd);
    *out = S_ISREG(file.st_mode) ? (uint64_t)file.st_size : INT64_MAX;
    return DEVBUF_OK;
}

devbuf_status dvb_file_check_range(uint64_t offset, uint64_t size, uint64_t file_size)
{
    if (devbuf_range_fits(offset, size, file_size))
        return DEVBUF_OK;
    return dvb_fail(DEVBUF_ERR_TRUNCATED,
                    "the file ends after %" PRIu64 " bytes, but %" PRIu64 " are wanted at offset %" PRIu64, file_size,
                    size, offset);
}

devbuf_status dvb_file_read(int fd, uint64_t offset, uint8_t *bytes, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, bytes + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            return fail_to_read(fd);
        if (got == 0)
            return dvb_file_check_range(offset, size, offset + done);
        done += (uint64_t)got;
    }
    return DEVBUF_OK;
}
