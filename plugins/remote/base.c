#include "base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

devbuf_status error_set(remote_error *error, devbuf_status status, const char *format, ...)
{
    remote_error made = {status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    *error = made;
    return status;
}

devbuf_status error_set_errno(remote_error *error, devbuf_status status, const char *format, ...)
{
    char words[128], what[sizeof error->text - sizeof words];
    const char *cause = strerror_r(errno, words, sizeof words);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return error_set(error, status, "%s: %s", what, cause);
}

devbuf_status duration_parse(const char *text, uint64_t *ns, remote_error *error)
{
    /* strtod would follow the locale. */
    double amount = 0, place = 1;
    const char *next = text + strspn(text, " ");
    for (; *next >= '0' && *next <= '9'; next++)
        amount = amount * 10 + (*next - '0');
    for (next += *next == '.'; *next >= '0' && *next <= '9'; next++) {
        place /= 10;
        amount += (*next - '0') * place;
    }
    next += strspn(next, " ");
    bool in_seconds = !*next || strcasecmp(next, "s") == 0;
    amount *= in_seconds ? 1e9 : strcasecmp(next, "ms") == 0 ? 1e6 : 0;
    if (amount < 1e6 || amount > 86400e9)
        return error_set(error, DEVBUF_ERR_INVALID, "\"%s\" is not a time from 1 ms to a day; write it as 10s or 500ms",
                         text);
    *ns = (uint64_t)amount;
    return DEVBUF_OK;
}

uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_until(uint64_t deadline)
{
    return deadline - least(deadline, clock_now());
}

struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}
