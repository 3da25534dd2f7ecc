#include "log.h"

#include "support/clock.h"
#include "support/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFER_SIZE = 64 << 10 };

struct server_log {
    int fd;
    FILE *stream;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    int error;
    uint64_t dropped_lines; /* they came after the text in the buffer */
    size_t size;
    char buffer[BUFFER_SIZE]; /* the thread reads its start without the lock, while others append */
};

/* The stream's write function. The stream is line-buffered, so it passes whole lines. */
static ssize_t append(void *cookie, const char *text, size_t size)
{
    server_log *self = cookie;
    pthread_mutex_lock(&self->lock);
    if (self->dropped_lines == 0 && size <= BUFFER_SIZE - self->size) {
        memcpy(self->buffer + self->size, text, size);
        self->size += size;
    } else {
        for (size_t i = 0; i < size; i++)
            self->dropped_lines += text[i] == '\n';
    }
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return (ssize_t)size;
}

/* Writes some of the buffer, with the lock released meanwhile. After a failure, the text is discarded. */
static void write_some(server_log *self)
{
    size_t size = self->size;
    pthread_mutex_unlock(&self->lock);
    ssize_t written = write(self->fd, self->buffer, size);
    int error = errno;
    pthread_mutex_lock(&self->lock);
    if (written < 0)
        self->error = error;
    else
        size = (size_t)written;
    self->size -= size;
    memmove(self->buffer, self->buffer + size, self->size);
}

static void *run_writer(void *argument)
{
    server_log *self = argument;
    pthread_mutex_lock(&self->lock);
    for (;;) {
        if (self->size > 0) {
            write_some(self);
        } else if (self->dropped_lines > 0) {
            self->size = (size_t)snprintf(self->buffer, BUFFER_SIZE,
                                          "devbuf: dropped %" PRIu64 " lines, because the log was not being read\n",
                                          self->dropped_lines);
            self->dropped_lines = 0;
        } else {
            pthread_cond_broadcast(&self->changed);
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    return NULL;
}

server_log *server_log_start(int fd)
{
    server_log *self = calloc(1, sizeof *self);
    FILE *stream = self ? fopencookie(self, "w", (cookie_io_functions_t){.write = append}) : NULL;
    if (!stream) {
        free(self);
        return NULL;
    }
    setvbuf(stream, NULL, _IOLBF, 0);
    self->fd = fd;
    self->stream = stream;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    pthread_t writer;
    int error = dvb_thread_start(&writer, "devbuf-log", run_writer, self);
    if (error) {
        fclose(stream);
        free(self);
        errno = error;
        return NULL;
    }
    pthread_detach(writer);
    return self;
}

FILE *server_log_stream(const server_log *self)
{
    return self->stream;
}

int server_log_drain(server_log *self, uint64_t timeout_ns)
{
    struct timespec deadline = dvb_timespec(dvb_deadline(timeout_ns));
    fflush(self->stream);
    pthread_mutex_lock(&self->lock);
    while (self->size > 0 && pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    int error = self->error;
    pthread_mutex_unlock(&self->lock);
    return error;
}
