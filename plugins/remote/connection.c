#include "connection.h"

#include "pipeline.h"
#include "support/clock.h"
#include "support/thread.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* While the leader waits for replies, posted calls are held back so that many share one write. The leader is woken
     * for them once they would fill this many bytes. */
    MAX_HELD_BYTES = 48 << 10,
    TYPICAL_HEAD_SIZE = 32,
    MAX_SPARE_CALLS = REMOTE_MAX_PENDING
};

/* A thread that sleeps until its calls have finished, or until it has to become the leader. */
typedef struct follower {
    dvb_link in_connection, in_counter;
    uint64_t count; /* of finished calls that it waits for */
    pthread_cond_t wake;
} follower;

struct remote_connection {
    pthread_mutex_t lock;
    dvb_list held; /* calls that the pipeline has not been given yet */
    uint64_t held_bytes;
    uint64_t unfinished;
    dvb_list spares; /* finished posted calls, for reuse */
    size_t spare_count;

    bool has_leader;
    bool leader_was_woken; /* during its current step */
    int wake_fd;           /* ends the leader's sleep */
    dvb_list followers;

    bool has_background, background_is_idle, is_closing;
    pthread_t background;
    pthread_cond_t background_wake;

    remote_pipeline pipeline; /* only the leader uses it, and without the lock */
};

/* From here to `hold`, the caller must have the connection's lock. The background thread takes it itself. */

static void wake_leader(remote_connection *self)
{
    if (self->has_leader && !self->leader_was_woken)
        eventfd_write(self->wake_fd, 1);
    self->leader_was_woken = true;
}

/* If there is unfinished work and no leader, wakes a thread to become one. */
static void ensure_leader(remote_connection *self)
{
    if (self->has_leader || self->unfinished == 0)
        return;
    if (self->followers.last) {
        pthread_cond_signal(&DVB_CONTAINER(self->followers.last, follower, in_connection)->wake);
    } else if (self->background_is_idle) {
        self->background_is_idle = false;
        pthread_cond_signal(&self->background_wake);
    }
}

static void recycle(remote_connection *self, remote_call *call)
{
    if (self->spare_count == MAX_SPARE_CALLS) {
        free(call);
        return;
    }
    dvb_list_insert_after(&self->spares, NULL, &call->link);
    self->spare_count++;
}

/* Counts the calls that the pipeline has finished, and wakes the threads that wait for exactly those. */
static void complete_finished_calls(remote_connection *self)
{
    for (remote_call *call; (call = remote_call_pop(&self->pipeline.finished));) {
        remote_counter *counter = call->counter;
        counter->finished++;
        self->unfinished--;
        if (call->failed && !counter->first_failed)
            counter->first_failed = counter->finished;
        DVB_LIST_FOR_EACH(waiter, &counter->waiters, follower, in_counter) {
            if (waiter->count == counter->finished)
                pthread_cond_signal(&waiter->wake);
        }
        if (call->is_posted)
            recycle(self, call);
    }
}

/* Runs one step of the pipeline as the leader. The lock is released meanwhile. */
static void lead(remote_connection *self, uint64_t deadline)
{
    dvb_list calls = self->held;
    self->held = (dvb_list){0};
    self->held_bytes = 0;
    self->has_leader = true;
    self->leader_was_woken = false;
    pthread_mutex_unlock(&self->lock);

    remote_pipeline_add(&self->pipeline, &calls);
    eventfd_t wakes;
    if (remote_pipeline_step(&self->pipeline, self->wake_fd, deadline))
        eventfd_read(self->wake_fd, &wakes);

    pthread_mutex_lock(&self->lock);
    self->has_leader = false;
    complete_finished_calls(self);
}

/* Sleeps until the counter reaches `count`, the deadline comes, or a new leader is needed. */
static void follow(remote_connection *self, remote_counter *counter, uint64_t count, uint64_t deadline)
{
    follower me = {.count = count, .wake = PTHREAD_COND_INITIALIZER};
    struct timespec until = dvb_timespec(deadline);
    dvb_list_append(&self->followers, &me.in_connection);
    dvb_list_append(&counter->waiters, &me.in_counter);
    if (deadline == DEVBUF_FOREVER)
        pthread_cond_wait(&me.wake, &self->lock);
    else
        pthread_cond_clockwait(&me.wake, &self->lock, CLOCK_MONOTONIC, &until);
    dvb_list_remove(&counter->waiters, &me.in_counter);
    dvb_list_remove(&self->followers, &me.in_connection);
    pthread_cond_destroy(&me.wake);
}

static void *run_background(void *argument)
{
    remote_connection *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->is_closing) {
        if (self->unfinished > 0 && !self->has_leader && !self->followers.first) {
            lead(self, DEVBUF_FOREVER);
            continue;
        }
        ensure_leader(self);
        self->background_is_idle = true;
        pthread_cond_wait(&self->background_wake, &self->lock);
        self->background_is_idle = false;
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static bool ensure_background(remote_connection *self)
{
    if (!self->has_background)
        self->has_background = dvb_thread_start(&self->background, "devbuf-remote", run_background, self) == 0;
    return self->has_background;
}

static devbuf_status await(remote_connection *self, remote_counter *counter, uint64_t count, uint64_t deadline)
{
    if (self->held.first)
        wake_leader(self);
    while (counter->finished < count && dvb_time_left(deadline)) {
        if (self->has_leader)
            follow(self, counter, count, deadline);
        else
            lead(self, deadline);
    }
    ensure_leader(self);
    if (counter->finished < count)
        return DEVBUF_ERR_TIMEOUT;
    return counter->first_failed && counter->first_failed <= count ? counter->error.status : DEVBUF_OK;
}

static void hold(remote_connection *self, remote_call *call)
{
    dvb_list_append(&self->held, &call->link);
    self->held_bytes += TYPICAL_HEAD_SIZE + call->transfer.width * call->transfer.rows;
    self->unfinished++;
    call->counter->posted++;
}

devbuf_status remote_connection_run(remote_connection *self, remote_call *call)
{
    pthread_mutex_lock(&self->lock);
    hold(self, call);
    devbuf_status status = await(self, call->counter, 1, DEVBUF_FOREVER);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static remote_call *allocate_call(remote_connection *self)
{
    if (self->spare_count == 0)
        return malloc(sizeof(remote_call));
    self->spare_count--;
    return remote_call_pop(&self->spares);
}

bool remote_connection_post(remote_connection *self, const remote_call *call)
{
    pthread_mutex_lock(&self->lock);
    remote_call *copy = ensure_background(self) ? allocate_call(self) : NULL;
    if (copy) {
        *copy = *call;
        copy->is_posted = true;
        hold(self, copy);
        if (self->held_bytes >= MAX_HELD_BYTES)
            wake_leader(self);
        ensure_leader(self);
    }
    pthread_mutex_unlock(&self->lock);
    return copy != NULL;
}

uint64_t remote_connection_flush(remote_connection *self, const remote_counter *counter)
{
    pthread_mutex_lock(&self->lock);
    uint64_t count = counter->posted;
    if (self->held.first)
        wake_leader(self);
    pthread_mutex_unlock(&self->lock);
    return count;
}

devbuf_status remote_connection_wait(remote_connection *self, remote_counter *counter, uint64_t count,
                                     uint64_t timeout_ns)
{
    uint64_t deadline = dvb_deadline(timeout_ns);
    pthread_mutex_lock(&self->lock);
    devbuf_status status = await(self, counter, count, deadline);
    pthread_mutex_unlock(&self->lock);
    return status;
}

void remote_connection_trim(remote_connection *self)
{
    pthread_mutex_lock(&self->lock);
    dvb_list spares = self->spares;
    self->spares = (dvb_list){0};
    self->spare_count = 0;
    pthread_mutex_unlock(&self->lock);
    while (spares.first)
        free(remote_call_pop(&spares));
}

devbuf_status remote_connection_open(const remote_dial_target *target, remote_connection **out,
                                     remote_dial_answer *answer, remote_error *error)
{
    remote_connection *self = calloc(1, sizeof *self);
    if (!self)
        return remote_error_set(error, DEVBUF_ERR_NO_MEMORY, "no memory for a connection");
    self->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    devbuf_status status = self->wake_fd < 0 ? remote_error_set_errno(error, DEVBUF_ERR_IO, "cannot make an eventfd")
                                             : remote_dial(target, &self->pipeline.framer, answer, error);
    if (status != DEVBUF_OK) {
        if (self->wake_fd >= 0)
            close(self->wake_fd);
        free(self);
        return status;
    }
    remote_pipeline_start(&self->pipeline, answer, target->timeout_ns);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->background_wake, NULL);
    *out = self;
    return DEVBUF_OK;
}

static void stop_background(remote_connection *self)
{
    pthread_mutex_lock(&self->lock);
    self->is_closing = true;
    wake_leader(self);
    pthread_cond_signal(&self->background_wake);
    pthread_mutex_unlock(&self->lock);
    if (self->has_background)
        pthread_join(self->background, NULL);
}

void remote_connection_close(remote_connection *self)
{
    stop_background(self);
    remote_pipeline_add(&self->pipeline, &self->held);
    remote_pipeline_close(&self->pipeline);
    complete_finished_calls(self);
    remote_connection_trim(self);
    close(self->wake_fd);
    pthread_cond_destroy(&self->background_wake);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
