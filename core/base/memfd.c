#include "base/memfd.h"

#include "base/status.h"
#include "support/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 has it, and older C libraries lack the name */
#endif

static const uint64_t HUGE_PAGE_SIZE = 2 * DVB_MIB;

/* The last seal keeps an importer from adding one that would stop other processes from writing. */
enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

devbuf_status dvb_descriptor_fail(const char *action)
{
    const int error = errno;
    if (error == EMFILE)
        return dvb_fail(DEVBUF_ERR_IO, "cannot %s: too many open files; close some descriptors or raise `ulimit -n`",
                        action);
    const devbuf_status status = error == EBADF ? DEVBUF_ERR_INVALID : dvb_status_of_errno(error);
    return dvb_fail(status, "cannot %s: %s", action, strerror(error));
}

devbuf_status dvb_descriptor_duplicate(int fd, int *out)
{
    *out = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return *out < 0 ? dvb_descriptor_fail("duplicate the descriptor") : DEVBUF_OK;
}

devbuf_status dvb_memfd_duplicate_read_only(int fd, int *out)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    *out = open(path, O_RDONLY | O_CLOEXEC);
    return *out < 0 ? dvb_descriptor_duplicate(fd, out) : DEVBUF_OK;
}

devbuf_status dvb_memfd_create(const char *name, uint64_t size, int *fd, uint64_t *inode)
{
    /* Past this limit, ftruncate would kill the process with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY,
                        "shared memory counts as a file, and `ulimit -f` allows %" PRIu64 " bytes",
                        (uint64_t)limit.rlim_cur);
    const int made = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (made < 0)
        return dvb_descriptor_fail("make shared memory");
    struct stat about;
    if (ftruncate(made, (off_t)size) < 0 || fcntl(made, F_ADD_SEALS, SEALS) < 0 || fstat(made, &about) < 0) {
        const devbuf_status status = dvb_descriptor_fail("size and seal shared memory");
        close(made);
        return status;
    }
    *fd = made;
    *inode = about.st_ino;
    return DEVBUF_OK;
}

devbuf_status dvb_memfd_check(int fd, uint64_t size, uint64_t inode)
{
    /* The seals are read first, because only a sealed size stays as it was seen. */
    const int seals = fcntl(fd, F_GET_SEALS);
    struct stat about;
    if (fstat(fd, &about) < 0)
        return dvb_descriptor_fail("examine the descriptor");
    if (seals < 0)
        return dvb_fail(DEVBUF_ERR_FORMAT, "the descriptor is of the wrong kind: it is not shared memory (a memfd)");
    if ((uint64_t)about.st_size != size)
        return dvb_fail(DEVBUF_ERR_FORMAT,
                        "the descriptor has the wrong size: %" PRIu64 " bytes, where its description says %" PRIu64,
                        (uint64_t)about.st_size, size);
    if ((seals & SEALS) != SEALS)
        return dvb_fail(DEVBUF_ERR_FORMAT, "the descriptor lacks its seals, so its memory could shrink while in use");
    if (about.st_ino != inode)
        return dvb_fail(DEVBUF_ERR_FORMAT, "the descriptor is not the one that its description was made for");
    return DEVBUF_OK;
}

devbuf_status dvb_memfd_map(int fd, uint64_t size, uint64_t alignment, bool is_read_only, bool is_private,
                            uint8_t **out)
{
    /* The kernel maps a huge page as one only at an aligned address. So reserve more addresses than are needed, map the
     * memory among them, and give both ends back. */
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE), length = dvb_round_up(size, page_size);
    alignment = dvb_max(alignment, size >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : page_size);
    const uint64_t slack = alignment - page_size;
    uint8_t *reserved = mmap(NULL, length + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved == MAP_FAILED)
        return dvb_fail_memory("the addresses of shared memory");
    const uint64_t head = -(uintptr_t)reserved & (alignment - 1);
    const int protection = is_read_only ? PROT_READ : PROT_READ | PROT_WRITE;
    const int sharing = is_private ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED;
    if (mmap(reserved + head, length, protection, sharing | MAP_FIXED, fd, 0) == MAP_FAILED) {
        const devbuf_status status =
            errno == EACCES ? dvb_fail(DEVBUF_ERR_DENIED, "the descriptor is read-only, and its description is not")
                            : dvb_descriptor_fail("map shared memory");
        munmap(reserved, length + slack);
        return status;
    }
    if (head)
        munmap(reserved, head);
    if (head < slack)
        munmap(reserved + head + length, slack - head);
    *out = reserved + head;
    return DEVBUF_OK;
}

void dvb_memfd_unmap(uint8_t *bytes, uint64_t size)
{
    munmap(bytes, dvb_round_up(size, (uint64_t)sysconf(_SC_PAGESIZE)));
}

/* Most systems have huge pages turned off for shared memory, but collapsing works even there. It needs one small page
 * in each huge one. Every later step gains: the first write, and each importer's page faults and page tables. */
void dvb_memfd_use_huge_pages(uint8_t *bytes, uint64_t size)
{
    for (uint64_t offset = 0; offset + HUGE_PAGE_SIZE <= size; offset += HUGE_PAGE_SIZE) {
        *(volatile uint8_t *)(bytes + offset) = 0;
        if (madvise(bytes + offset, HUGE_PAGE_SIZE, MADV_COLLAPSE) < 0 && errno != EAGAIN)
            return;
    }
}
