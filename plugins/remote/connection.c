#include "connection.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* While replies are on their way, small calls are held to share a write, up to this weight in bytes. */
    MOST_HELD_BYTES = 48 << 10,
    CALL_WEIGHT = 32,
    MOST_SPARE_CALLS = MOST_FLIGHTS,
    /* After so many, a call expects no company, and its first step does without the means to be woken for it. */
    LONE_CALLS_TO_TRUST = 4
};

/* A thread that waits while another drives. */
typedef struct sleeper {
    struct sleeper *next;
    const tally *calls;
    uint64_t count;
    pthread_cond_t wake;
} sleeper;

struct connection {
    pthread_mutex_t lock;
    call_list held; /* not yet given to the pipeline */
    uint64_t held_bytes;
    uint64_t unfinished;
    uint64_t lone_calls; /* blocking calls in a row that found the connection idle */
    call *spares;
    size_t spare_count;

    bool is_driven;
    bool driver_was_woken; /* in this step */
    int wake_fd;
    sleeper *sleepers;

    bool has_helper, helper_is_idle, is_closing;
    pthread_t helper;
    pthread_cond_t helper_wake;

    pipeline pipeline; /* the driver's, who uses it with the lock released */
};

static bool is_met(const tally *calls, uint64_t count)
{
    return calls->finished >= count;
}

static void wake_driver(connection *self)
{
    if (self->is_driven && !self->driver_was_woken)
        eventfd_write(self->wake_fd, 1);
    self->driver_was_woken = true;
}

/* Sees to it that unfinished work has a driver. */
static void find_driver(connection *self)
{
    if (self->is_driven || self->unfinished == 0)
        return;
    if (self->sleepers) {
        pthread_cond_signal(&self->sleepers->wake);
    } else if (self->helper_is_idle) {
        self->helper_is_idle = false;
        pthread_cond_signal(&self->helper_wake);
    }
}

static void recycle(connection *self, call *done)
{
    if (self->spare_count == MOST_SPARE_CALLS) {
        free(done);
        return;
    }
    done->next = self->spares;
    self->spares = done;
    self->spare_count++;
}

static void publish(connection *self)
{
    for (call *done; (done = call_list_pop(&self->pipeline.finished));) {
        tally *calls = done->tally;
        calls->finished++;
        self->unfinished--;
        if (done->failed && !calls->first_failed)
            calls->first_failed = calls->finished;
        if (done->is_posted)
            recycle(self, done);
    }
    for (sleeper *other = self->sleepers; other; other = other->next)
        if (is_met(other->calls, other->count))
            pthread_cond_signal(&other->wake);
}

/* One step of the pipeline, with the lock released meanwhile. */
static void drive(connection *self, int wake_fd, uint64_t deadline)
{
    call_list taken = self->held;
    self->held = (call_list){0};
    self->held_bytes = 0;
    self->is_driven = true;
    self->driver_was_woken = false;
    pthread_mutex_unlock(&self->lock);

    for (call *next; (next = call_list_pop(&taken));)
        pipeline_add(&self->pipeline, next);
    eventfd_t wakes;
    if (pipeline_step(&self->pipeline, wake_fd, deadline))
        eventfd_read(wake_fd, &wakes);

    pthread_mutex_lock(&self->lock);
    self->is_driven = false;
    publish(self);
}

static void *help(void *argument)
{
    connection *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->is_closing) {
        if (self->unfinished > 0 && !self->is_driven && !self->sleepers) {
            drive(self, self->wake_fd, DEVBUF_FOREVER);
            continue;
        }
        find_driver(self);
        self->helper_is_idle = true;
        pthread_cond_wait(&self->helper_wake, &self->lock);
        self->helper_is_idle = false;
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static bool start_helper(connection *self)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    self->has_helper = pthread_create(&self->helper, NULL, help, self) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (self->has_helper)
        pthread_setname_np(self->helper, "devbuf-remote");
    return self->has_helper;
}

static void sleep_until(connection *self, const tally *calls, uint64_t count, uint64_t deadline)
{
    sleeper me = {self->sleepers, calls, count, PTHREAD_COND_INITIALIZER};
    struct timespec until = clock_timespec(deadline);
    self->sleepers = &me;
    if (deadline == DEVBUF_FOREVER)
        pthread_cond_wait(&me.wake, &self->lock);
    else
        pthread_cond_clockwait(&me.wake, &self->lock, CLOCK_MONOTONIC, &until);
    sleeper **link = &self->sleepers;
    while (*link != &me)
        link = &(*link)->next;
    *link = me.next;
    pthread_cond_destroy(&me.wake);
}

static devbuf_status await(connection *self, const tally *calls, uint64_t count, uint64_t deadline)
{
    if (self->held.first)
        wake_driver(self);
    while (!is_met(calls, count) && (deadline == DEVBUF_FOREVER || clock_until(deadline))) {
        if (self->is_driven)
            sleep_until(self, calls, count, deadline);
        else
            drive(self, self->wake_fd, deadline);
    }
    find_driver(self);
    if (!is_met(calls, count))
        return DEVBUF_ERR_TIMEOUT;
    return calls->first_failed && calls->first_failed <= count ? calls->error.status : DEVBUF_OK;
}

static void hold(connection *self, call *added)
{
    call_list_append(&self->held, added);
    self->held_bytes += CALL_WEIGHT + added->transfer.width * added->transfer.rows;
    self->unfinished++;
    added->tally->posted++;
}

devbuf_status connection_run(connection *self, call *blocking)
{
    pthread_mutex_lock(&self->lock);
    self->lone_calls = self->unfinished ? 0 : self->lone_calls + 1;
    hold(self, blocking);
    if (self->lone_calls >= LONE_CALLS_TO_TRUST)
        drive(self, -1, DEVBUF_FOREVER);
    devbuf_status status = await(self, blocking->tally, 1, DEVBUF_FOREVER);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static call *take_spare(connection *self)
{
    call *spare = self->spares;
    if (!spare)
        return malloc(sizeof *spare);
    self->spares = spare->next;
    self->spare_count--;
    return spare;
}

bool connection_post(connection *self, const call *posted)
{
    pthread_mutex_lock(&self->lock);
    call *copy = self->has_helper || start_helper(self) ? take_spare(self) : NULL;
    if (copy) {
        *copy = *posted;
        copy->is_posted = true;
        hold(self, copy);
        if (self->held_bytes >= MOST_HELD_BYTES)
            wake_driver(self);
        find_driver(self);
    }
    pthread_mutex_unlock(&self->lock);
    return copy != NULL;
}

uint64_t connection_flush(connection *self, const tally *calls)
{
    pthread_mutex_lock(&self->lock);
    uint64_t count = calls->posted;
    if (self->held.first)
        wake_driver(self);
    pthread_mutex_unlock(&self->lock);
    return count;
}

devbuf_status connection_wait(connection *self, const tally *calls, uint64_t count, uint64_t timeout_ns)
{
    uint64_t now = clock_now(), deadline = now + least(timeout_ns, DEVBUF_FOREVER - now);
    pthread_mutex_lock(&self->lock);
    devbuf_status status = await(self, calls, count, deadline);
    pthread_mutex_unlock(&self->lock);
    return status;
}

devbuf_status connection_open(const dial_target *target, connection **out, dial_answer *answer, remote_error *error)
{
    connection *self = calloc(1, sizeof *self);
    if (!self)
        return error_set(error, DEVBUF_ERR_NO_MEMORY, "no memory for a connection");
    self->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    devbuf_status status = self->wake_fd < 0 ? error_set_errno(error, DEVBUF_ERR_IO, "cannot make an eventfd")
                                             : dial(target, &self->pipeline.line, answer, error);
    if (status != DEVBUF_OK) {
        if (self->wake_fd >= 0)
            close(self->wake_fd);
        free(self);
        return status;
    }
    pipeline_start(&self->pipeline, answer->frame_limit, target->timeout_ns);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->helper_wake, NULL);
    *out = self;
    return DEVBUF_OK;
}

static void stop_helper(connection *self)
{
    pthread_mutex_lock(&self->lock);
    self->is_closing = true;
    wake_driver(self);
    pthread_cond_signal(&self->helper_wake);
    pthread_mutex_unlock(&self->lock);
    if (self->has_helper)
        pthread_join(self->helper, NULL);
}

void connection_close(connection *self)
{
    stop_helper(self);
    for (call *next; (next = call_list_pop(&self->held));)
        pipeline_add(&self->pipeline, next);
    pipeline_close(&self->pipeline);
    publish(self);
    while (self->spares)
        free(take_spare(self));
    close(self->wake_fd);
    pthread_cond_destroy(&self->helper_wake);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
