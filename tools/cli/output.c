/* Errors, progress and JSON. Text from files, drivers and peers leaves through here, and stays text. */
#include "cli.h"

#include <stdlib.h>
#include <unistd.h>

/* The length of the UTF-8 character that starts `bytes`, or 0 if none does. Jansson is the judge. */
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

/* C0 and C1 codes, the separators and direction overrides U+2028 to U+202E and U+2066 to U+2069, and U+FFFE and
 * U+FFFF, which XML forbids. */
static bool is_control(const unsigned char *c, size_t length)
{
    if (length == 1)
        return c[0] < 0x20 || c[0] == 0x7f;
    if (length == 2)
        return c[0] == 0xc2 && c[1] < 0xa0;
    unsigned code = length == 3 ? (c[0] & 0xfU) << 12 | (c[1] & 0x3fU) << 6 | (c[2] & 0x3fU) : 0;
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code >= 0xfffe;
}

/* Only counts the characters if `stream` is NULL. */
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
    return failed || putchar('\n') == EOF || fflush(stdout) != 0 ? CLI_FAILED : CLI_OK;
}
