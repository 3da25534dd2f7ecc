/* Each line is written at once, so a trace survives a crash, and a forked child has no buffered lines to write again.
 */
#include "pool/trace.h"

#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct dvb_trace {
    int fd;
    _Atomic uint64_t next_id;
    _Atomic int error; /* errno of the first failure */

    pthread_mutex_t lock; /* guards writing */
    off_t length;         /* of the whole lines */
};

/* Returns 0 or errno. A closed pipe and a file past its size limit also raise signals, which by default end the
 * program. So those are blocked meanwhile, and one that this write has raised is discarded. */
static int write_quietly(int fd, const char *text, size_t size)
{
    sigset_t signals, before, already_pending;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    sigemptyset(&already_pending);
    if (sigismember(&before, SIGPIPE) || sigismember(&before, SIGXFSZ))
        sigpending(&already_pending);

    ssize_t written = 0;
    while (size && (written = TEMP_FAILURE_RETRY(write(fd, text, size))) > 0) {
        text += written;
        size -= (size_t)written;
    }
    const int error = size == 0 ? 0 : written < 0 ? errno : EIO;
    const int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&already_pending, raised)) {
        sigemptyset(&signals);
        sigaddset(&signals, raised);
        sigtimedwait(&signals, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* After a failure nothing more is written, and a torn line is cut off, so the file stays a true record of the start. */
DEVBUF_PRINTF(2, 3) static void write_line(dvb_trace *trace, const char *format, ...)
{
    char line[64];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&trace->lock);
    if (!trace->error) {
        trace->error = write_quietly(trace->fd, line, (size_t)length);
        if (!trace->error)
            trace->length += length;
        else
            (void)!ftruncate(trace->fd, trace->length); /* A pipe cannot be cut, but never takes part of a line. */
    }
    pthread_mutex_unlock(&trace->lock);
}

devbuf_status dvb_trace_open(const char *file, dvb_trace **out)
{
    dvb_trace *trace = malloc(sizeof *trace);
    if (!trace)
        return dvb_fail_memory("a trace");
    *trace = (dvb_trace){.fd = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666),
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    if (trace->fd < 0) {
        const int error = errno;
        free(trace);
        return dvb_fail(DEVBUF_ERR_IO, "cannot write the trace %s: %s", file, strerror(error));
    }
    write_line(trace, "# devbuf trace 1\n");
    *out = trace;
    return DEVBUF_OK;
}

devbuf_status dvb_trace_check(const dvb_trace *trace)
{
    const int error = trace ? trace->error : 0;
    return error ? dvb_fail(DEVBUF_ERR_IO, "the pool's trace is incomplete: %s", strerror(error)) : DEVBUF_OK;
}

void dvb_trace_close(dvb_trace *trace)
{
    if (!trace)
        return;
    close(trace->fd);
    pthread_mutex_destroy(&trace->lock);
    free(trace);
}

uint64_t dvb_trace_alloc(dvb_trace *trace, uint64_t size)
{
    const uint64_t id = trace->next_id++;
    write_line(trace, "a %" PRIu64 " %" PRIu64 "\n", id, size);
    return id;
}

void dvb_trace_release(dvb_trace *trace, uint64_t id)
{
    write_line(trace, "f %" PRIu64 "\n", id);
}
