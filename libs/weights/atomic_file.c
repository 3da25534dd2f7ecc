#include "atomic_file.h"

#include "file.h"
#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTOR_LINKS "/proc/self/fd"

/* The name is hidden, so that one which a killed process leaves is never taken for a folder's model. */
static bool choose_temporary_name(dvb_atomic_file *file)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return false;
    snprintf(file->temporary, sizeof file->temporary, ".devbuf-%016" PRIx64 ".tmp", random);
    return true;
}

/* A file with no name vanishes if the process is killed. Network file systems have no such files. */
static devbuf_status create(dvb_atomic_file *file, mode_t mode)
{
    if (access(DESCRIPTOR_LINKS, X_OK) == 0)
        file->fd = openat(file->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (file->fd < 0 && choose_temporary_name(file))
        file->fd = openat(file->folder, file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (file->fd >= 0)
        return DEVBUF_OK;
    *file->temporary = '\0';
    return dvb_fail_errno("create a file in its folder");
}

devbuf_status dvb_atomic_file_begin(dvb_atomic_file *file, const char *path, uint64_t size)
{
    *file = (dvb_atomic_file){.fd = -1, .folder = -1, .name = dvb_path_name(path)};
    struct stat old;
    const bool has_old = stat(path, &old) == 0;
    if (!has_old && errno != ENOENT)
        return dvb_fail_errno("examine it");
    if (!*file->name || (has_old && !S_ISREG(old.st_mode)))
        return devbuf_fail(DEVBUF_ERR_INVALID, "this is a folder or a special file; name a regular file");
    char *folder = dvb_path_beside(path, ".");
    if (!folder)
        return dvb_fail_host_memory();
    file->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    devbuf_status status = file->folder < 0 ? dvb_fail_errno("open its folder") : create(file, has_old ? 0600 : 0666);
    free(folder);
    if (status != DEVBUF_OK)
        return status;
    /* Some file systems have no permissions, and refuse this with no harm done. */
    if (has_old)
        (void)fchmod(file->fd, old.st_mode & 0777);
    /* Taking the space first reports a full disk at once, and not after most of the work. */
    if (fallocate(file->fd, 0, 0, (off_t)size) != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return dvb_fail_errno("get disk space for it");
    return DEVBUF_OK;
}

static devbuf_status give_name(dvb_atomic_file *file)
{
    char link[64];
    snprintf(link, sizeof link, DESCRIPTOR_LINKS "/%d", file->fd);
    if (choose_temporary_name(file) && linkat(AT_FDCWD, link, file->folder, file->temporary, AT_SYMLINK_FOLLOW) == 0)
        return DEVBUF_OK;
    *file->temporary = '\0';
    return dvb_fail_errno("link the new file into its folder");
}

static devbuf_status commit(dvb_atomic_file *file)
{
    if (fsync(file->fd) != 0)
        return dvb_fail_errno("write it to the disk");
    /* A link cannot replace a file, so even a file with no name goes through a temporary one. */
    const devbuf_status status = *file->temporary ? DEVBUF_OK : give_name(file);
    if (status != DEVBUF_OK)
        return status;
    if (renameat(file->folder, file->temporary, file->folder, file->name) != 0)
        return dvb_fail_errno("put the new file in its place");
    *file->temporary = '\0';
    /* EINVAL comes from a file system whose folders need no flushing. */
    if (fsync(file->folder) != 0 && errno != EINVAL)
        return dvb_fail_errno("make the new file's name durable, though the file is whole and in place");
    return DEVBUF_OK;
}

devbuf_status dvb_atomic_file_end(dvb_atomic_file *file, devbuf_status status)
{
    if (status == DEVBUF_OK)
        status = commit(file);
    if (*file->temporary)
        unlinkat(file->folder, file->temporary, 0);
    if (file->fd >= 0)
        close(file->fd);
    if (file->folder >= 0)
        close(file->folder);
    return status;
}
