/* The core's side of error reporting. */
#ifndef CORE_BASE_STATUS_H
#define CORE_BASE_STATUS_H

#include "support/sized.h"

#include <devbuf/status.h>
#include <stdarg.h>
#include <stdatomic.h>

enum { DVB_ERROR_SIZE = 1024 };

/* A failure on its way to another thread. */
typedef struct dvb_error {
    devbuf_status status;
    char text[DVB_ERROR_SIZE];
} dvb_error;

/* devbuf_fail, in a form from which the compiler and the linter can tell that the result is `status`. */
#define dvb_fail(status, ...) (devbuf_fail(status, __VA_ARGS__), (status))
#define dvb_fail_null(what) dvb_fail(DEVBUF_ERR_INVALID, "%s: %s is NULL", __func__, what)
#define dvb_fail_memory(what) dvb_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory for %s", what)

devbuf_status dvb_fail_va(devbuf_status status, const char *format, va_list arguments);

/* For a call on a path: NOT_FOUND, NO_MEMORY or IO. */
devbuf_status dvb_status_of_errno(int error);

/* Call this before a backend's or a user's callback. If that fails without setting a text, the text of an older
 * failure is then not mistaken for its own. */
void dvb_error_forget(void);

/* Puts a prefix on the last error if that is about `status`, and otherwise on devbuf_status_string(status). */
devbuf_status dvb_fail_context(devbuf_status status, const char *format, ...) DEVBUF_PRINTF(2, 3);

/* Saves this thread's last error in `error`, unless that holds one already. */
void dvb_error_keep(dvb_error *error, devbuf_status status);

/* Makes a saved error this thread's last error, and returns its status. */
devbuf_status dvb_error_raise(const dvb_error *error);

/* The first failure among several threads; read `first` after they have ended. Keeping OK does nothing. */
typedef struct dvb_shared_error {
    _Atomic bool is_set;
    dvb_error first;
} dvb_shared_error;

static inline void dvb_shared_error_keep(dvb_shared_error *error, devbuf_status status)
{
    if (status != DEVBUF_OK && !atomic_exchange(&error->is_set, true))
        dvb_error_keep(&error->first, status);
}

#endif
