#include "profile/writer.h"

#include "base/fork_local.h"
#include "base/parker.h"
#include "profile/output.h"
#include "support/list.h"
#include "support/thread.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFER_SIZE = 512 * 1024, EXIT_PATIENCE_SECONDS = 5 };

/* A crash loses the events of about this long. */
static const uint64_t WRITE_DELAY = 20 * DVB_MILLISECOND;

struct dvb_writer {
    dvb_writer_options options;
    dvb_output output;
    int open_error;
    pthread_t thread;
    dvb_parker parker;
    _Atomic bool must_stop;
    dvb_link link;
    bool is_listed; /* among the running writers, under their lock */

    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t has_room;
    bool has_stopped;
    char *filling;
    size_t used;
    char buffers[2][BUFFER_SIZE + DVB_EVENT_SIZE + DVB_OUTPUT_SLACK]; /* the last event always fits */
};

void dvb_writer_add(dvb_writer *writer, dvb_event *event)
{
    const size_t size = dvb_event_end(event);
    bool wakes_thread = false;
    pthread_mutex_lock(&writer->lock);
    while (!writer->has_stopped && writer->used + size > BUFFER_SIZE)
        pthread_cond_wait(&writer->has_room, &writer->lock);
    if (!writer->has_stopped) {
        const size_t before = writer->used;
        memcpy(writer->filling + before, event->text, size);
        writer->used += size;
        wakes_thread = before == 0 || (before < BUFFER_SIZE / 2 && writer->used >= BUFFER_SIZE / 2);
    }
    pthread_mutex_unlock(&writer->lock);
    if (wakes_thread)
        dvb_unpark(&writer->parker);
}

/* ---- The thread ---- */

static size_t used_bytes(dvb_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    const size_t used = writer->used;
    pthread_mutex_unlock(&writer->lock);
    return used;
}

static void await_events(dvb_writer *writer)
{
    while (!writer->must_stop && used_bytes(writer) == 0)
        dvb_park(&writer->parker, DEVBUF_FOREVER);
    const uint64_t deadline = dvb_deadline(WRITE_DELAY);
    while (!writer->must_stop && used_bytes(writer) < BUFFER_SIZE / 2 && dvb_park(&writer->parker, deadline))
        continue;
}

/* Swaps the buffers, and returns the one that was filling. */
static char *take_events(dvb_writer *writer, bool is_last, size_t *size)
{
    pthread_mutex_lock(&writer->lock);
    char *events = writer->filling;
    *size = writer->used;
    writer->filling = writer->buffers[events == writer->buffers[0]];
    writer->used = 0;
    writer->has_stopped = is_last;
    pthread_cond_broadcast(&writer->has_room);
    pthread_mutex_unlock(&writer->lock);
    return events;
}

/* A profile without this event was cut short, so its last releases may be missing. */
static size_t put_last_event(char *place)
{
    dvb_event event;
    const uint32_t process = (uint32_t)getpid();
    dvb_event_begin(&event, 'M', NULL, "devbuf_end", process, (dvb_moment){.track = process, .time = dvb_now()});
    dvb_event_begin_args(&event);
    const size_t size = dvb_event_end(&event);
    memcpy(place, event.text, size);
    return size;
}

static void give_up(dvb_writer *writer, int error)
{
    size_t lost = 0;
    take_events(writer, true, &lost);
    const char *reason = error == ETIMEDOUT ? "its reader has stopped reading"
                         : error == EBUSY   ? "another environment or process writes there"
                                            : strerror(error);
    char message[PATH_MAX + 256];
    snprintf(message, sizeof message, "profiling has stopped: cannot write %s: %s", writer->output.path, reason);
    writer->options.warn(writer->options.user, message);
}

static void *run_writer(void *argument)
{
    dvb_writer *writer = argument;
    int error = writer->open_error;
    for (bool is_last = false; !error && !is_last;) {
        if (writer->output.length)
            await_events(writer);
        is_last = writer->must_stop;
        size_t size = 0;
        char *events = take_events(writer, is_last, &size);
        size += is_last ? put_last_event(events + size) : 0;
        error = dvb_output_append(&writer->output, events, size, is_last);
    }
    if (error)
        give_up(writer, error);
    return NULL;
}

/* ---- Exiting ----
 * A leaked buffer keeps its environment alive, so the very profile that would show the leak is never stopped by a
 * release. The writers are therefore listed, and finished when the process exits. */

typedef struct writer_list {
    pthread_mutex_t lock;
    dvb_list writers;
} writer_list;

static writer_list *_Atomic running; /* a forked child finds it empty */

static writer_list *running_writers(void)
{
    writer_list *none = NULL, *made = running ? NULL : dvb_fork_local_alloc(sizeof *made);
    if (made && !atomic_compare_exchange_strong(&running, &none, made))
        dvb_fork_local_free(made, sizeof *made);
    return running;
}

static void ask_to_stop(writer_list *list, dvb_writer *writer)
{
    dvb_list_remove(&list->writers, &writer->link);
    writer->is_listed = false;
    writer->must_stop = true;
    dvb_unpark(&writer->parker);
}

/* Destructors run after the program's own exit handlers, which may still release buffers. The waits are limited,
 * because exit may have been called by a signal handler that interrupted the holder of a lock. */
__attribute__((destructor)) static void stop_all_writers(void)
{
    writer_list *list = running;
    if (!list)
        return;
    const struct timespec deadline = {.tv_sec = time(NULL) + EXIT_PATIENCE_SECONDS};
    if (pthread_mutex_timedlock(&list->lock, &deadline) != 0)
        return;
    for (dvb_writer *writer; (writer = DVB_ITEM(list->writers.first, dvb_writer, link));) {
        ask_to_stop(list, writer);
        pthread_timedjoin_np(writer->thread, NULL, &deadline);
    }
    pthread_mutex_unlock(&list->lock);
}

/* ---- Life ---- */

dvb_writer *dvb_writer_start(const dvb_writer_options *options)
{
    writer_list *list = running_writers();
    dvb_writer *writer = list ? calloc(1, sizeof *writer) : NULL;
    if (!writer)
        return NULL;
    writer->options = *options;
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->has_room, NULL);
    writer->open_error = dvb_output_open(&writer->output, options->pattern, options->is_forked_child);
    writer->used = strlen(writer->output.header);
    writer->filling = memcpy(writer->buffers[0], writer->output.header, writer->used);
    if (dvb_thread_start(&writer->thread, "devbuf-profile", run_writer, writer) != 0) {
        dvb_output_close(&writer->output);
        dvb_writer_free(writer);
        return NULL;
    }
    pthread_mutex_lock(&list->lock);
    dvb_list_append(&list->writers, &writer->link);
    writer->is_listed = true;
    pthread_mutex_unlock(&list->lock);
    return writer;
}

void dvb_writer_stop(dvb_writer *writer)
{
    writer_list *list = running;
    pthread_mutex_lock(&list->lock);
    const bool was_running = writer->is_listed;
    if (was_running)
        ask_to_stop(list, writer);
    pthread_mutex_unlock(&list->lock);
    if (was_running) {
        pthread_join(writer->thread, NULL);
        dvb_output_close(&writer->output);
    }
}

void dvb_writer_free(dvb_writer *writer)
{
    pthread_cond_destroy(&writer->has_room);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}
