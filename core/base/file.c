#include "base/file.h"

#include "base/status.h"
#include "support/units.h"

#include <devbuf/backend.h>
#include <devbuf/file.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* Limits the address space that one file takes. Bytes beyond this count as not cached. */
static const uint64_t MAX_MAPPING = SIZE_MAX > UINT32_MAX ? 256 * DVB_GIB : 64 * DVB_MIB;

typedef struct proc_path {
    char text[sizeof "/proc/self/fd/-2147483648"];
} proc_path;

static proc_path path_of(int fd)
{
    proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

/* Names the file by its path if possible, because the descriptor may be one that the caller has never seen. */
static devbuf_status fail_with_errno(const char *verb, int fd)
{
    const int error = errno;
    char name[DVB_ERROR_SIZE / 2] = "";
    if (readlink(path_of(fd).text, name, sizeof name - 1) <= 0)
        snprintf(name, sizeof name, "file descriptor %d", fd);
    return dvb_fail(error == EBADF ? DEVBUF_ERR_INVALID : DEVBUF_ERR_IO, "cannot %s %s: %s", verb, name,
                    strerror(error));
}

/* ---- Opening ---- */

static devbuf_status describe(int fd, dvb_file *out, mode_t *type, int *open_flags)
{
    struct stat info;
    if (fstat(fd, &info) != 0 || (*open_flags = fcntl(fd, F_GETFL)) < 0)
        return fail_with_errno("use", fd);
    *type = info.st_mode;
    /* Several device nodes may name one disk. */
    const bool is_disk = S_ISBLK(info.st_mode);
    *out = (dvb_file){.fd = fd,
                      .direct_fd = *open_flags & O_DIRECT ? fd : -1,
                      .device_id = is_disk ? info.st_rdev : info.st_dev,
                      .inode = is_disk ? 0 : info.st_ino,
                      .size = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : INT64_MAX,
                      .page_size = (uint64_t)getpagesize()};
    return DEVBUF_OK;
}

devbuf_status dvb_file_borrow(int fd, dvb_file *out)
{
    mode_t type = 0;
    int open_flags = 0;
    return describe(fd, out, &type, &open_flags);
}

static devbuf_status check_access(int fd, mode_t type, int open_flags, bool is_writable)
{
    if (!S_ISREG(type) && !S_ISBLK(type) && !S_ISCHR(type))
        return dvb_fail(DEVBUF_ERR_INVALID, "file descriptor %d is %s, which has no bytes at an offset", fd,
                        S_ISDIR(type) ? "a directory" : "a pipe, a socket or the like");
    if (open_flags & O_PATH || (open_flags & O_ACCMODE) == (is_writable ? O_RDONLY : O_WRONLY))
        return dvb_fail(DEVBUF_ERR_INVALID, "file descriptor %d is not open for %s", fd,
                        is_writable ? "writing" : "reading");
    if (is_writable && open_flags & O_APPEND)
        return dvb_fail(DEVBUF_ERR_INVALID, "file descriptor %d has O_APPEND, so it cannot write at an offset", fd);
    return DEVBUF_OK;
}

static uint8_t *map_for_mincore(const dvb_file *file, uint64_t offset, uint64_t size)
{
    void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, file->fd, (off_t)offset);
    return mapping == MAP_FAILED ? NULL : mapping;
}

static bool is_resident(uint8_t *page)
{
    unsigned char state = 0;
    return mincore(page, 1, &state) == 0 && state & 1;
}

/* To a process that neither owns a file nor may write it, mincore says that every page is cached. A page far past the
 * end of any file shows whether it does. */
static bool mincore_is_truthful(const dvb_file *file)
{
    uint8_t *page = map_for_mincore(file, DVB_MAX_SIZE, 1);
    if (!page)
        return false;
    const bool is_truthful = !is_resident(page);
    munmap(page, 1);
    return is_truthful;
}

/* O_DIRECT is shared by all duplicates of a descriptor, and the caller's must not change. So the other mode needs the
 * file to be opened again. If that is refused, the one descriptor has to do. */
static void open_other_mode(dvb_file *file, int open_flags, uint64_t end)
{
    const int kept_flags = open_flags & (O_ACCMODE | O_SYNC | O_DSYNC | O_NOATIME | O_DIRECT);
    const int other = open(path_of(file->fd).text, (kept_flags ^ O_DIRECT) | O_CLOEXEC);
    if (other < 0)
        return;
    *(open_flags & O_DIRECT ? &file->fd : &file->direct_fd) = other;
    const uint64_t size = dvb_min(end, MAX_MAPPING);
    if (mincore_is_truthful(file) && (file->mapping = map_for_mincore(file, 0, size)))
        file->mapping_size = size;
}

devbuf_status dvb_file_open(int fd, uint32_t flags, uint64_t end, dvb_file *out)
{
    mode_t type = 0;
    int open_flags = 0;
    devbuf_status status = describe(fd, out, &type, &open_flags);
    if (status == DEVBUF_OK)
        status = check_access(fd, type, open_flags, flags & DEVBUF_FILE_WRITABLE);
    if (status != DEVBUF_OK)
        return status;
    out->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (out->fd < 0)
        return fail_with_errno("get another descriptor for", fd);
    out->direct_fd = open_flags & O_DIRECT ? out->fd : -1;
    if ((flags & DEVBUF_FILE_DIRECT || open_flags & O_DIRECT) && !S_ISCHR(type))
        open_other_mode(out, open_flags, end);
    return DEVBUF_OK;
}

void dvb_file_close(dvb_file *file)
{
    if (file->mapping)
        munmap(file->mapping, file->mapping_size);
    if (file->direct_fd >= 0 && file->direct_fd != file->fd)
        close(file->direct_fd);
    close(file->fd);
}

/* ---- Reading and writing ---- */

bool dvb_file_is_cached(const dvb_file *file, uint64_t offset, uint64_t size)
{
    const uint64_t first = dvb_round_down(offset, file->page_size);
    const uint64_t last = dvb_round_down(offset + size - 1, file->page_size);
    return last < file->mapping_size && is_resident(file->mapping + last) &&
           (first == last || is_resident(file->mapping + first));
}

devbuf_status dvb_file_check_range(uint64_t offset, uint64_t size, uint64_t file_size)
{
    if (devbuf_range_fits(offset, size, file_size))
        return DEVBUF_OK;
    return dvb_fail(DEVBUF_ERR_TRUNCATED,
                    "the file ends after %" PRIu64 " bytes, but %" PRIu64 " are wanted at offset %" PRIu64, file_size,
                    size, offset);
}

/* Gives how many bytes a direct call has moved. */
static uint64_t note_direct_result(dvb_file *file, ssize_t result)
{
    if (result < 0 && errno == EINVAL)
        file->refuses_direct = true;
    return result > 0 ? (uint64_t)result : 0;
}

void dvb_file_read_start(dvb_file_read *read)
{
    dvb_file *file = read->file;
    if (atomic_load_explicit(&file->refuses_nowait, memory_order_relaxed))
        return;
    const struct iovec vector = {.iov_base = read->bytes, .iov_len = read->size};
    const ssize_t got = preadv2(file->fd, &vector, 1, (off_t)read->offset, RWF_NOWAIT);
    read->done = got > 0 ? (uint64_t)got : 0;
    if (got < 0 && errno != EAGAIN)
        file->refuses_nowait = true;
    else if (read->done < read->size)
        posix_fadvise(file->fd, (off_t)(read->offset + read->done), (off_t)(read->size - read->done),
                      POSIX_FADV_WILLNEED);
}

static devbuf_status fail_at_end_of_file(const dvb_file_read *read)
{
    struct stat info;
    const uint64_t reached = read->offset + read->done;
    const uint64_t size = fstat(read->file->fd, &info) == 0 && S_ISREG(info.st_mode) ? (uint64_t)info.st_size : reached;
    return dvb_file_check_range(read->offset, read->size, dvb_min(size, reached));
}

devbuf_status dvb_file_read_finish(dvb_file_read *read)
{
    dvb_file *file = read->file;
    if (read->is_direct && read->done == 0 && dvb_file_is_direct(file))
        read->done = note_direct_result(
            file, pread(file->direct_fd, read->bytes, dvb_round_up(read->size, file->page_size), (off_t)read->offset));
    while (read->done < read->size) {
        const ssize_t got = TEMP_FAILURE_RETRY(
            pread(file->fd, read->bytes + read->done, read->size - read->done, (off_t)(read->offset + read->done)));
        if (got <= 0)
            return got < 0 ? fail_with_errno("read", file->fd) : fail_at_end_of_file(read);
        read->done += (uint64_t)got;
    }
    return DEVBUF_OK;
}

static devbuf_status write_buffered(const dvb_file *file, uint64_t offset, const uint8_t *bytes, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        const ssize_t put = TEMP_FAILURE_RETRY(pwrite(file->fd, bytes + done, size - done, (off_t)(offset + done)));
        if (put == 0)
            errno = ENOSPC;
        if (put <= 0)
            return fail_with_errno("write", file->fd);
        done += (uint64_t)put;
    }
    return DEVBUF_OK;
}

devbuf_status dvb_file_write(dvb_file *file, uint64_t offset, const uint8_t *bytes, uint64_t size)
{
    const uint64_t page = file->page_size, head = -offset & (page - 1);
    if (!dvb_file_is_direct(file) || size < head + page || ((uintptr_t)bytes - offset) & (page - 1))
        return write_buffered(file, offset, bytes, size);
    const devbuf_status status = write_buffered(file, offset, bytes, head);
    if (status != DEVBUF_OK)
        return status;
    const uint64_t whole_pages = dvb_round_down(size - head, page);
    const uint64_t done =
        head + note_direct_result(file, pwrite(file->direct_fd, bytes + head, whole_pages, (off_t)(offset + head)));
    return write_buffered(file, offset + done, bytes + done, size - done);
}
