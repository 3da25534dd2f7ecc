#include "file.h"

#include "file_kind.h"
#include "support/math.h"
#include "support/units.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

devbuf_status dvb_in_file(devbuf_status status, const char *path)
{
    /* Only a long path's end is kept, to leave room for the cause. */
    enum { MAX_SHOWN = 400 };
    size_t length = strlen(path);
    if (status == DEVBUF_OK)
        return status;
    return devbuf_fail(status, "%s%s: %s", length > MAX_SHOWN ? "..." : "",
                       path + (length > MAX_SHOWN ? length - MAX_SHOWN : 0), devbuf_last_error());
}

devbuf_status dvb_in_tensor(devbuf_status status, const char *name)
{
    return status == DEVBUF_OK ? status : devbuf_fail(status, "tensor \"%.200s\": %s", name, devbuf_last_error());
}

devbuf_status dvb_fail_errno(const char *action)
{
    return devbuf_fail(errno == ENOENT || errno == ENOTDIR ? DEVBUF_ERR_NOT_FOUND : DEVBUF_ERR_IO, "cannot %s: %s",
                       action, strerror(errno));
}

devbuf_status dvb_model_file_truncated(const dvb_model_file *file, const char *what, uint64_t needed)
{
    return devbuf_fail(DEVBUF_ERR_TRUNCATED,
                       "the file is truncated: it has %" PRIu64 " bytes and needs at least %" PRIu64
                       " for %s; was the download cut short?",
                       file->size, needed, what);
}

static int open_for_reading(const char *path)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

static devbuf_status fail_to_open(const char *path)
{
    const int error = errno;
    char target[256] = "";
    if (error == ENOENT && readlink(path, target, sizeof target - 1) > 0)
        return devbuf_fail(DEVBUF_ERR_NOT_FOUND, "it is a symbolic link to %s, which is missing", target);
    errno = error;
    return dvb_fail_errno("open it");
}

devbuf_status dvb_model_file_open(const char *path, dvb_model_file **out)
{
    size_t path_size = strlen(path) + 1;
    dvb_model_file *file = *out = calloc(1, sizeof *file + path_size);
    if (!file)
        return dvb_fail_host_memory();
    file->path = memcpy(file + 1, path, path_size);

    struct stat about = {0};
    devbuf_status status = DEVBUF_OK;
    file->fd = open_for_reading(path);
    if (file->fd < 0 || fstat(file->fd, &about) != 0)
        status = fail_to_open(path);
    else if (!S_ISREG(about.st_mode))
        status = devbuf_fail(DEVBUF_ERR_IO, "not a regular file");
    file->size = (uint64_t)about.st_size;
    file->device = about.st_dev;
    file->inode = about.st_ino;
    file->modified = about.st_mtim;
    if (status != DEVBUF_OK) {
        dvb_model_file_close(file);
        *out = NULL;
    }
    return status;
}

void dvb_model_file_close(dvb_model_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->real_path);
    free(file);
}

void dvb_model_file_park_if_short(dvb_model_file *file)
{
    /* A new descriptor gets the lowest free number, so its number says how many are in use. */
    struct rlimit limit;
    if (file->fd < 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)file->fd < limit.rlim_cur / 2)
        return;
    file->real_path = realpath(file->path, NULL);
    if (!file->real_path)
        return;
    close(file->fd);
    file->fd = -1;
}

devbuf_status dvb_model_file_read(void *dst, const dvb_model_file *file, uint64_t offset, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, (char *)dst + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return devbuf_fail(DEVBUF_ERR_TRUNCATED, "the file was truncated while it was being read");
        if (got < 0 && errno != EINTR)
            return dvb_fail_errno("read it");
        done += got > 0 ? (size_t)got : 0;
    }
    return DEVBUF_OK;
}

static bool hash_range(const dvb_model_file *file, uint64_t offset, uint64_t size, uint64_t *hash)
{
    uint64_t words[4 * DVB_KIB];
    for (uint64_t done = 0; done < size; done += sizeof words) {
        const size_t amount = (size_t)dvb_min(size - done, sizeof words), count = (amount + 7) / 8;
        words[count - 1] = 0;
        if (dvb_model_file_read(words, file, offset + done, amount) != DEVBUF_OK)
            return false;
        /* Each step can be undone, so a change to one word always changes the hash. */
        for (size_t i = 0; i < count; i++)
            *hash = (*hash ^ *hash >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return true;
}

/* Checkpoints of one model have the same header, so the data is sampled too, at the end of each of its equal parts. */
static bool compute_fingerprint(const dvb_model_file *file, uint64_t *out)
{
    enum { PARTS = 8, SAMPLE_BYTES = 4096 };
    const uint64_t part_bytes = (file->size - file->data_start + PARTS - 1) / PARTS;
    *out = 0;
    bool is_read = hash_range(file, file->table_start, file->data_start - file->table_start, out);
    for (uint64_t start = file->data_start; is_read && start < file->size; start += part_bytes) {
        const uint64_t end = dvb_min(start + part_bytes, file->size), size = dvb_min(end - start, SAMPLE_BYTES);
        is_read = hash_range(file, end - size, size, out);
    }
    return is_read;
}

/* The time of the last status change is not compared: renaming, deleting or linking a file leaves its bytes alone. */
static bool has_same_time(const dvb_model_file *file, const struct stat *about)
{
    return about->st_mtim.tv_sec == file->modified.tv_sec && about->st_mtim.tv_nsec == file->modified.tv_nsec;
}

void dvb_model_file_take_fingerprint(dvb_model_file *file, uint64_t table_start, uint64_t data_start)
{
    struct stat about;
    file->table_start = table_start;
    file->data_start = dvb_min(data_start, file->size);
    /* If the file has changed since it was opened, this may not be the header that was parsed. */
    file->has_fingerprint =
        compute_fingerprint(file, &file->fingerprint) && fstat(file->fd, &about) == 0 && has_same_time(file, &about);
}

static bool has_same_fingerprint(const dvb_model_file *file)
{
    uint64_t fingerprint = 0;
    return file->has_fingerprint && compute_fingerprint(file, &fingerprint) && fingerprint == file->fingerprint;
}

/* With `may_be_touched`, a file that differs only in its time passes, and `borrowed` takes the new time. */
static devbuf_status check_unchanged(dvb_model_file *borrowed, bool may_be_touched)
{
    struct stat about;
    if (fstat(borrowed->fd, &about) != 0)
        return dvb_fail_errno("examine it");
    if (borrowed->real_path && (about.st_dev != borrowed->device || about.st_ino != borrowed->inode))
        return devbuf_fail(DEVBUF_ERR_IO, "the file was replaced after it was opened; open the model again");
    if ((uint64_t)about.st_size < borrowed->size)
        return devbuf_fail(DEVBUF_ERR_TRUNCATED,
                           "the file was truncated from %" PRIu64 " to %jd bytes after it was opened", borrowed->size,
                           (intmax_t)about.st_size);
    const bool is_same = (uint64_t)about.st_size == borrowed->size &&
                         (has_same_time(borrowed, &about) || (may_be_touched && has_same_fingerprint(borrowed)));
    if (!is_same)
        return devbuf_fail(DEVBUF_ERR_IO, "the file was modified after it was opened; open the model again");
    borrowed->modified = about.st_mtim;
    return DEVBUF_OK;
}

static devbuf_status close_if_parked(dvb_model_file *borrowed, devbuf_status status)
{
    if (borrowed->real_path)
        close(borrowed->fd);
    borrowed->fd = -1;
    return status;
}

devbuf_status dvb_model_file_borrow(const dvb_model_file *file, dvb_model_file *out)
{
    *out = *file;
    if (file->real_path && (out->fd = open_for_reading(file->real_path)) < 0)
        return dvb_fail_errno("open it again");
    const devbuf_status status = check_unchanged(out, true);
    return status == DEVBUF_OK ? status : close_if_parked(out, status);
}

devbuf_status dvb_model_file_return(dvb_model_file *borrowed, devbuf_status status)
{
    /* A change also explains a failed read better than that read's own error does. A new time is enough here,
     * because a writer may be part-way through the file, and not yet at a sample. */
    const devbuf_status change = check_unchanged(borrowed, false);
    return close_if_parked(borrowed, change == DEVBUF_OK ? status : change);
}

/* What to do about a file of this kind, where its description does not say. */
static const char *advice_for(dvb_file_kind kind)
{
    switch (kind) {
    case DVB_FILE_ZIP:
        return ", as a PyTorch pickle checkpoint is; loading a pickle can run code, so convert it to safetensors";
    case DVB_FILE_PICKLE:
        return "; loading a pickle checkpoint can run code, so convert it to safetensors";
    case DVB_FILE_GGML:
        return "; convert it to GGUF";
    case DVB_FILE_NUMPY:
    case DVB_FILE_HDF5:
        return "; convert it to safetensors";
    default:
        return "";
    }
}

devbuf_status dvb_model_file_identify(dvb_model_file *file)
{
    dvb_file_head head = {.size = (size_t)dvb_min(file->size, DVB_HEAD_BYTES)};
    devbuf_status status = dvb_model_file_read(head.bytes, file, 0, head.size);
    if (status != DEVBUF_OK)
        return status;
    if (head.size == 0)
        return devbuf_fail(DEVBUF_ERR_TRUNCATED, "the file is empty; was the download truncated?");

    const dvb_file_kind kind = dvb_file_kind_of(&head);
    file->format = kind == DVB_FILE_GGUF ? DVB_GGUF : kind == DVB_FILE_JSON ? DVB_INDEX : DVB_SAFETENSORS;
    if (kind == DVB_FILE_GGUF || kind == DVB_FILE_JSON || kind == DVB_FILE_SAFETENSORS)
        return DEVBUF_OK;
    if (kind != DVB_FILE_UNKNOWN)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "this is %s%s", dvb_file_kind_text(kind), advice_for(kind));

    const bool has_brace = dvb_head_has_safetensors_brace(&head);
    if (dvb_starts_with(head.bytes, "FUGG") || (has_brace && dvb_load_le(head.bytes, 4) == 0))
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "this file is big-endian; only little-endian files can be loaded");
    if (head.size <= 8)
        return dvb_model_file_truncated(file, "any header", 9);
    /* A brace after eight bytes that are not text is safetensors with too large a length. Its reader will say so. */
    if (has_brace && (strlen(head.bytes) < head.size || !isascii(head.bytes[7])))
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT,
                       "not a safetensors file, a GGUF file or an index of shards (JSON that starts with '{')");
}
