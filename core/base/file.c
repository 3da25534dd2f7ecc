#include "base/file.h"

#include "base/status.h"

#include <devbuf/backend.h>
#include <devbuf/file.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static devbuf_status fail_with_errno(const char *verb, int fd)
{
    const int error = errno;
    return dvb_fail(error == EBADF ? DEVBUF_ERR_INVALID : DEVBUF_ERR_IO, "cannot %s file descriptor %d: %s", verb, fd,
                    strerror(error));
}

devbuf_status dvb_file_borrow(int fd, dvb_file *out)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return fail_with_errno("read", fd);
    *out = (dvb_file){.fd = fd,
                      .direct_fd = -1,
                      .device_id = info.st_dev,
                      .inode = info.st_ino,
                      .size = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : INT64_MAX};
    return DEVBUF_OK;
}

devbuf_status dvb_file_open(int fd, uint32_t flags, dvb_file *out)
{
    const devbuf_status status = dvb_file_borrow(fd, out);
    if (status != DEVBUF_OK)
        return status;
    const int mode = fcntl(fd, F_GETFL);
    const bool is_writable = flags & DEVBUF_FILE_WRITABLE;
    if ((mode & O_ACCMODE) == (is_writable ? O_RDONLY : O_WRONLY))
        return dvb_fail(DEVBUF_ERR_INVALID, "file descriptor %d is not open for %s", fd,
                        is_writable ? "writing" : "reading");
    if (is_writable && mode & O_APPEND)
        return dvb_fail(DEVBUF_ERR_INVALID, "file descriptor %d has O_APPEND, so it cannot write at an offset", fd);
    out->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return out->fd < 0 ? fail_with_errno("duplicate", fd) : DEVBUF_OK;
}

void dvb_file_close(dvb_file *file)
{
    close(file->fd);
}

devbuf_status dvb_file_check_range(uint64_t offset, uint64_t size, uint64_t file_size)
{
    if (devbuf_range_fits(offset, size, file_size))
        return DEVBUF_OK;
    return dvb_fail(DEVBUF_ERR_TRUNCATED,
                    "the file ends after %" PRIu64 " bytes, but %" PRIu64 " are wanted at offset %" PRIu64, file_size,
                    size, offset);
}

devbuf_status dvb_file_read(const dvb_file *file, uint64_t offset, uint8_t *bytes, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        const ssize_t got = TEMP_FAILURE_RETRY(pread(file->fd, bytes + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            return fail_with_errno("read", file->fd);
        if (got == 0)
            return dvb_file_check_range(offset, size, offset + done);
        done += (uint64_t)got;
    }
    return DEVBUF_OK;
}

devbuf_status dvb_file_write(const dvb_file *file, uint64_t offset, const uint8_t *bytes, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        const ssize_t put = TEMP_FAILURE_RETRY(pwrite(file->fd, bytes + done, size - done, (off_t)(offset + done)));
        if (put <= 0)
            return fail_with_errno("write", file->fd);
        done += (uint64_t)put;
    }
    return DEVBUF_OK;
}
