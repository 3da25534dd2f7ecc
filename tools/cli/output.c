#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The length of the UTF-8 character that starts `bytes`, or 0 if none does. Jansson does the validation. */
static size_t character_length(const char *bytes, size_t size)
{
    unsigned char first = (unsigned char)*bytes;
    if (first < 0x80)
        return 1;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    json_t *character = length <= size ? json_stringn(bytes, length) : NULL;
    length = character ? length : 0;
    json_decref(character);
    return length;
}

/* True for what is not safe to print: C0 and C1 codes, the separators and direction overrides U+2028 to U+202E and
 * U+2066 to U+2069, and U+FFFE and U+FFFF, which XML forbids. */
static bool is_control(const unsigned char *c, size_t length)
{
    if (length == 1)
        return c[0] < 0x20 || c[0] == 0x7f;
    if (length == 2)
        return c[0] == 0xc2 && c[1] < 0xa0;
    unsigned code = length == 3 ? (c[0] & 0xfU) << 12 | (c[1] & 0x3fU) << 6 | (c[2] & 0x3fU) : 0;
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code >= 0xfffe;
}

/* Returns the number of characters written. With a NULL `stream`, it only counts them. */
static size_t write_text(FILE *stream, const char *text)
{
    size_t width = 0;
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = character_length(text, (size_t)(end - text));
        bool plain = length && !is_control((const unsigned char *)text, length);
        if (stream && plain)
            fwrite(text, 1, length, stream);
        else if (stream)
            fprintf(stream, "\\x%02x", (unsigned char)*text);
        width += plain ? 1 : 4;
        text += plain ? length : 1;
    }
    return width;
}

void cli_print_text(FILE *stream, const char *text, size_t width)
{
    for (size_t written = write_text(stream, text); written < width; written++)
        fputc(' ', stream);
}

size_t cli_text_width(const char *text)
{
    return write_text(NULL, text);
}

DEVBUF_PRINTF(2, 0) static void print_message(const char *prefix, const char *format, va_list arguments)
{
    char *message = NULL;
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    fputs(prefix, stderr);
    write_text(stderr, message ? message : "out of memory");
    free(message);
}

DEVBUF_PRINTF(1, 0) static void print_error(const char *format, va_list arguments)
{
    flockfile(stderr);
    cli_progress(NULL);
    print_message("devbuf: ", format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
}

int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    return CLI_FAILED;
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
}

int cli_fail_last_error(void)
{
    return cli_fail("%s", devbuf_last_error());
}

int cli_usage_error(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try \"devbuf %s%s--help\".\n", command, *command ? " " : "");
    return CLI_USAGE;
}

void cli_progress(const char *format, ...)
{
    static bool shown; /* guarded by the stream's lock */
    flockfile(stderr);
    if (shown)
        fputs("\r\033[K", stderr);
    shown = format && isatty(STDERR_FILENO);
    if (shown) {
        va_list arguments;
        va_start(arguments, format);
        print_message("", format, arguments);
        va_end(arguments);
    }
    fflush(stderr);
    funlockfile(stderr);
}

json_t *cli_json_bytes(const char *bytes, size_t size)
{
    static const char replacement[] = {'\xef', '\xbf', '\xbd'};
    json_t *string = json_stringn(bytes, size);
    char *clean = string ? NULL : malloc(size * sizeof replacement + 1);
    if (!clean)
        return string;
    size_t used = 0;
    for (size_t at = 0; at < size;) {
        size_t length = character_length(bytes + at, size - at), kept = length ? length : sizeof replacement;
        memcpy(clean + used, length ? bytes + at : replacement, kept);
        used += kept;
        at += length ? length : 1;
    }
    string = json_stringn(clean, used);
    free(clean);
    return string;
}

json_t *cli_json_text(const char *text)
{
    return text ? cli_json_bytes(text, strlen(text)) : json_null();
}

json_t *cli_json_u64(uint64_t value)
{
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_real((double)value);
}

int cli_print_json(json_t *value)
{
    if (!value)
        return cli_fail("out of memory for the JSON result");
    cli_progress(NULL);
    int failed = json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    json_decref(value);
    putchar('\n');
    return failed && !ferror(stdout) ? cli_fail("out of memory for the JSON result") : cli_flush();
}

void cli_output_init(void)
{
    /* If a standard descriptor is closed, the next file or socket to be opened gets its number, and with it the output.
     * /dev/null takes the number instead, opened the wrong way round so that using it still fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            exit(cli_fail("descriptor %d is closed, and /dev/null cannot take its place", fd));
    signal(SIGXFSZ, SIG_IGN);
}

int cli_flush(void)
{
    static bool reported;
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return CLI_OK;
    if (!reported)
        cli_fail("cannot write to standard output%s%s", errno ? ": " : "", errno ? strerror(errno) : "");
    reported = true;
    return CLI_FAILED;
}

/* Returns 0 or an errno value. */
static int overwrite(int fd, const char *bytes, size_t size)
{
    struct stat before;
    if (fstat(fd, &before) != 0)
        return errno;
    const bool is_regular = S_ISREG(before.st_mode);
    const int error = is_regular ? posix_fallocate(fd, 0, (off_t)size) : 0;
    if (error == ENOSPC || error == EDQUOT || error == EFBIG)
        return ftruncate(fd, before.st_size) == 0 ? error : errno; /* it may have got part of the space */
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(fd, bytes + done, size - done);
        if (written < 0)
            return errno;
        done += (size_t)written;
    }
    return is_regular && ftruncate(fd, (off_t)size) != 0 ? errno : 0;
}

int cli_write_file(const char *path, const char *bytes, size_t size)
{
    const bool is_new = lstat(path, &(struct stat){0}) != 0 && errno == ENOENT;
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (is_new ? O_EXCL : 0), 0666);
    int error = fd < 0 ? errno : overwrite(fd, bytes, size);
    if (fd >= 0 && close(fd) != 0 && !error)
        error = errno;
    if (fd >= 0 && error && is_new)
        unlink(path);
    return error ? cli_fail("cannot write %s: %s", path, strerror(error)) : CLI_OK;
}
