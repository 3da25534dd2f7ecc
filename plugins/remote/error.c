#include "error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

devbuf_status remote_error_set(remote_error *error, devbuf_status status, const char *format, ...)
{
    remote_error made = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    *error = made;
    return status;
}

devbuf_status remote_error_set_errno(remote_error *error, devbuf_status status, const char *format, ...)
{
    char words[128], what[sizeof error->text - sizeof words];
    const char *cause = strerror_r(errno, words, sizeof words);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return remote_error_set(error, status, "%s: %s", what, cause);
}
