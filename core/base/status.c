#include "base/status.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* `status` is OK once the text is too old to explain a new failure. */
static _Thread_local dvb_error last;

const char *devbuf_status_string(devbuf_status status)
{
    static const char *const words[] = {
        [DEVBUF_OK] = "ok",
        [DEVBUF_ERR_INVALID] = "invalid argument",
        [DEVBUF_ERR_RANGE] = "out of range",
        [DEVBUF_ERR_NOT_FOUND] = "not found",
        [DEVBUF_ERR_EXISTS] = "already exists",
        [DEVBUF_ERR_NO_MEMORY] = "out of memory",
        [DEVBUF_ERR_UNSUPPORTED] = "unsupported",
        [DEVBUF_ERR_UNAVAILABLE] = "unavailable",
        [DEVBUF_ERR_VERSION] = "wrong version",
        [DEVBUF_ERR_TIMEOUT] = "timed out",
        [DEVBUF_ERR_CANCELLED] = "cancelled",
        [DEVBUF_ERR_DEVICE_LOST] = "device lost",
        [DEVBUF_ERR_DRIVER] = "driver error",
        [DEVBUF_ERR_IO] = "input or output error",
        [DEVBUF_ERR_FORMAT] = "bad format",
        [DEVBUF_ERR_DENIED] = "denied",
        [DEVBUF_ERR_TRUNCATED] = "truncated",
    };
    return (size_t)status < sizeof words / sizeof *words ? words[status] : "unknown status";
}

const char *devbuf_last_error(void)
{
    return last.text;
}

devbuf_status dvb_fail_va(devbuf_status status, const char *format, va_list arguments)
{
    char text[DVB_ERROR_SIZE] = ""; /* an argument may be the last error itself */
    if (format)
        vsnprintf(text, sizeof text, format, arguments);
    memcpy(last.text, text, sizeof text);
    last.status = status;
    return status;
}

devbuf_status devbuf_fail(devbuf_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    dvb_fail_va(status, format, arguments);
    va_end(arguments);
    return status;
}

devbuf_status dvb_status_of_errno(int error)
{
    if (error == ENOENT || error == ENOTDIR)
        return DEVBUF_ERR_NOT_FOUND;
    return error == ENOMEM ? DEVBUF_ERR_NO_MEMORY : DEVBUF_ERR_IO;
}

void dvb_error_forget(void)
{
    last.status = DEVBUF_OK;
}

static const char *words_for(devbuf_status status)
{
    return last.status == status ? last.text : devbuf_status_string(status);
}

devbuf_status dvb_fail_context(devbuf_status status, const char *format, ...)
{
    char context[DVB_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    return devbuf_fail(status, "%s: %s", context, words_for(status));
}

void dvb_error_keep(dvb_error *error, devbuf_status status)
{
    if (error->status != DEVBUF_OK)
        return;
    snprintf(error->text, sizeof error->text, "%s", words_for(status));
    error->status = status;
}

devbuf_status dvb_error_raise(const dvb_error *error)
{
    return error->status == DEVBUF_OK ? DEVBUF_OK : devbuf_fail(error->status, "%s", error->text);
}
