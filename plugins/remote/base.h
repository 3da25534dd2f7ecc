/* Errors and time, for the plugin and the server alike. Every file here includes this first. */
#ifndef REMOTE_BASE_H
#define REMOTE_BASE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <devbuf/status.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

/* A failure is often found on one thread and reported on another, so it travels as a value. */
typedef struct remote_error {
    devbuf_status status;
    char text[384];
} remote_error;

/* Returns `status`. An argument may be the error's own text. */
devbuf_status error_set(remote_error *error, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);

/* The same, followed by the words for errno. */
devbuf_status error_set_errno(remote_error *error, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);

/* Reads "10", "2.5s" or "500ms", from 1 ms to a day. A bare number is seconds. */
devbuf_status duration_parse(const char *text, uint64_t *ns, remote_error *error);

uint64_t clock_now(void);
uint64_t clock_until(uint64_t deadline); /* 0 once it has passed */
struct timespec clock_timespec(uint64_t ns);

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

#endif
