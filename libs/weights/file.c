#include "file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define JSON_SPACE " \t\r\n"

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

devbuf_status dvb_file_truncated(const dvb_file *file, const char *what, uint64_t needed)
{
    return devbuf_fail(DEVBUF_ERR_TRUNCATED,
                       "the file is truncated: it has %" PRIu64 " bytes and needs at least %" PRIu64
                       " for %s; was the download cut short?",
                       file->size, needed, what);
}

devbuf_status dvb_file_open(const char *path, dvb_file **out)
{
    size_t path_size = strlen(path) + 1;
    dvb_file *file = *out = calloc(1, sizeof *file + path_size);
    if (!file)
        return dvb_fail_host_memory();
    memcpy(file->path, path, path_size);

    struct stat about = {0};
    devbuf_status status = DEVBUF_OK;
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, &about) != 0)
        status = dvb_fail_errno("open it");
    else if (!S_ISREG(about.st_mode))
        status = devbuf_fail(DEVBUF_ERR_IO, "not a regular file");
    file->size = (uint64_t)about.st_size;
    if (status != DEVBUF_OK) {
        dvb_file_close(file);
        *out = NULL;
    }
    return status;
}

void dvb_file_close(dvb_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file);
}

devbuf_status dvb_file_read(void *dst, const dvb_file *file, uint64_t offset, size_t size)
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

devbuf_status dvb_file_check_size(const dvb_file *file)
{
    struct stat about;
    if (fstat(file->fd, &about) != 0)
        return dvb_fail_errno("examine it");
    if ((uint64_t)about.st_size >= file->size)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_TRUNCATED, "the file was truncated from %" PRIu64 " to %jd bytes after it was opened",
                       file->size, (intmax_t)about.st_size);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *dvb_skip_bom(const char *text)
{
    return starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

/* Says what a file is, if it is one that people often have in place of a model; otherwise NULL. `head` is its first
 * bytes, and `text` is the same without a byte order mark and white space. */
static const char *describe_other_format(const char *head, const char *text)
{
    if (starts_with(text, "version https://git-lfs") || starts_with(text, "version https://hawser"))
        return "this is a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`";
    if (starts_with(head, "PK\3\4"))
        return "this is a zip archive, as a PyTorch pickle checkpoint is; loading a pickle can run code, so convert it "
               "to safetensors";
    if (head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)
        return "this is a pickle checkpoint; loading a pickle can run code, so convert it to safetensors";
    if (starts_with(head, "lmgg") || starts_with(head, "fmgg") || starts_with(head, "tjgg"))
        return "this is a GGML file from before GGUF; convert it to GGUF";
    if (starts_with(head, "\xff\xfe") || starts_with(head, "\xfe\xff"))
        return "this is UTF-16 text; save an index as UTF-8";
    if (starts_with(text, "<"))
        return "this is an HTML or XML page, not a model; did the download fetch a web page?";
    return NULL;
}

devbuf_status dvb_file_identify(const dvb_file *file, dvb_format *out)
{
    char head[256] = "";
    size_t size = file->size < sizeof head ? (size_t)file->size : sizeof head - 1;
    devbuf_status status = dvb_file_read(head, file, 0, size);
    if (status != DEVBUF_OK)
        return status;
    if (size == 0)
        return devbuf_fail(DEVBUF_ERR_TRUNCATED, "the file is empty; was the download truncated?");

    *out = starts_with(head, "GGUF") ? DVB_GGUF : DVB_SAFETENSORS;
    /* safetensors starts with its header's length, which can look like another format's magic number. So it is
     * recognised first: by a length below 4 GiB, followed by a brace. */
    bool small_length = dvb_little_endian(head + 4, 4) == 0;
    bool opens_object = head[8 + strspn(head + 8, JSON_SPACE)] == '{';
    if (*out == DVB_GGUF || (small_length && opens_object))
        return DEVBUF_OK;

    const char *text = dvb_skip_bom(head);
    text += strspn(text, JSON_SPACE);
    if (*text == '{' && strlen(head) == size) {
        *out = DVB_INDEX;
        return DEVBUF_OK;
    }
    const char *cause = describe_other_format(head, text);
    if (cause)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "%s", cause);
    if (starts_with(head, "FUGG") || (opens_object && dvb_little_endian(head, 4) == 0))
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "this file is big-endian; only little-endian files can be loaded");
    if (size <= 8)
        return dvb_file_truncated(file, "any header", 9);
    /* A brace after eight bytes that are not text is safetensors with too large a length. Its reader will say so. */
    if (opens_object && (strlen(head) < size || !isascii(head[7])))
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT,
                       "not a safetensors file, a GGUF file or an index of shards (JSON that starts with '{')");
}
