#include "key.h"

#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAG "devbuf-key-v"
#define BOM "\xef\xbb\xbf"
#define SPACE " \t\r\n"

enum { KEY_VERSION = 1, KEY_DIGITS = 2 * sizeof(remote_key), MAX_FILE_SIZE = 4096 };

/* `text` is `size` bytes and a NUL. */
static devbuf_status parse(const char *path, char *text, size_t size, remote_key *out, remote_error *error)
{
    if (size > MAX_FILE_SIZE || strlen(text) != size)
        return remote_error_set(error, DEVBUF_ERR_FORMAT,
                                "%s is not a key file, which is one line of ASCII or UTF-8 (not UTF-16)", path);
    text += strncmp(text, BOM, strlen(BOM)) == 0 ? strlen(BOM) : 0;
    text += strspn(text, SPACE);
    if (strncmp(text, TAG, strlen(TAG)) != 0)
        return remote_error_set(error, DEVBUF_ERR_FORMAT,
                                "%s is not a key file: it does not start with \"" TAG
                                "%d\"; make one with `devbuf keygen`",
                                path, KEY_VERSION);

    text += strlen(TAG);
    size_t version_length = strcspn(text, SPACE);
    unsigned long version = strtoul(text, NULL, 10);
    /* A long run of digits may be the key with no space before it, and no message may show the key. */
    bool has_version = version_length > 0 && version_length <= 3 && strspn(text, "0123456789") == version_length;
    if (has_version && version != KEY_VERSION)
        return remote_error_set(error, DEVBUF_ERR_VERSION,
                                "%s is a key file of version %lu, and this devbuf reads version %d", path, version,
                                KEY_VERSION);

    char *digits = text + version_length + strspn(text + version_length, SPACE);
    char *end = digits + strspn(digits, "0123456789abcdefABCDEF");
    bool is_whole = has_version && end - digits == KEY_DIGITS && !end[strspn(end, SPACE)];
    *end = '\0';
    if (!is_whole || !OPENSSL_hexstr2buf_ex(out->bytes, sizeof out->bytes, NULL, digits, '\0'))
        return remote_error_set(error, DEVBUF_ERR_FORMAT,
                                "the key file %s is damaged: it must hold \"" TAG
                                "%d\", a space, %d hexadecimal digits and nothing more",
                                path, KEY_VERSION, KEY_DIGITS);
    return DEVBUF_OK;
}

static devbuf_status status_of_errno(void)
{
    return errno == ENOENT ? DEVBUF_ERR_NOT_FOUND : errno == EACCES ? DEVBUF_ERR_DENIED : DEVBUF_ERR_IO;
}

devbuf_status remote_key_read(const char *typed_path, remote_key *out, remote_error *error)
{
    char path[PATH_MAX];
    if (remote_path_expand(typed_path, path, error))
        return error->status;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return remote_error_set_errno(error, status_of_errno(), "cannot open the key file %s", path);
    /* stdio's buffer would keep a copy of the key. */
    setvbuf(file, NULL, _IONBF, 0);
    char text[MAX_FILE_SIZE + 2] = "";
    size_t size = fread(text, 1, MAX_FILE_SIZE + 1, file);
    devbuf_status status = ferror(file)
                               ? remote_error_set_errno(error, DEVBUF_ERR_IO, "cannot read the key file %s", path)
                               : parse(path, text, size, out, error);
    OPENSSL_cleanse(text, sizeof text);
    fclose(file);
    return status;
}

static devbuf_status write_new_key(int fd, const char *path, remote_error *error)
{
    remote_key key;
    char digits[KEY_DIGITS + 1];
    devbuf_status status = DEVBUF_OK;
    if (RAND_priv_bytes(key.bytes, sizeof key.bytes) != 1 ||
        !OPENSSL_buf2hexstr_ex(digits, sizeof digits, NULL, key.bytes, sizeof key.bytes, '\0'))
        status = remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "OpenSSL has no random bytes for a key");
    else if (fchmod(fd, 0600) < 0 || dprintf(fd, TAG "%d %s\n", KEY_VERSION, digits) < 0 || fsync(fd) < 0)
        status = remote_error_set_errno(error, DEVBUF_ERR_IO, "cannot write %s", path);
    OPENSSL_cleanse(&key, sizeof key);
    OPENSSL_cleanse(digits, sizeof digits);
    return status;
}

devbuf_status remote_key_generate(const char *path, remote_error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return remote_error_set(error, DEVBUF_ERR_EXISTS,
                                "%s exists, and a key is never overwritten; choose another name", path);
    if (fd < 0)
        return remote_error_set_errno(error, status_of_errno(), "cannot create %s", path);
    devbuf_status status = write_new_key(fd, path, error);
    close(fd);
    if (status != DEVBUF_OK)
        unlink(path);
    return status;
}
