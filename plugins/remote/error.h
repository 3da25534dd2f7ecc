/* A status with its message, for the plugin and the server alike. */
#ifndef REMOTE_ERROR_H
#define REMOTE_ERROR_H

#include <devbuf/status.h>

/* A failure is often found on one thread and reported on another, so the thread's last error cannot carry it. */
typedef struct remote_error {
    devbuf_status status;
    char text[384];
} remote_error;

/* Returns `status`. An argument may be the error's own text. */
devbuf_status remote_error_set(remote_error *error, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);

/* The same, followed by the description of errno. */
devbuf_status remote_error_set_errno(remote_error *error, devbuf_status status, const char *format, ...)
    DEVBUF_PRINTF(3, 4);

#endif
