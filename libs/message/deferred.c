#include "deferred.h"

#include "comm.h"
#include "message.h"

#include <stdio.h>

/* Returns the result of the send's request. If that is OK, a buffered send's bytes are copied into the pool. */
static devbuf_status collect_bytes(const devbuf_message *send)
{
    bool is_met = false;
    devbuf_status status = devbuf_request_test(send->after, &is_met);
    if (status == DEVBUF_OK && !is_met)
        return devbuf_fail(DEVBUF_ERR_CANCELLED, "the rank left before the request that its send follows was met");
    if (status == DEVBUF_OK && send->mode == DEVBUF_SEND_BUFFERED && send->size)
        return devbuf_buffer_read(send->host, send->buffer, send->offset, send->size);
    return status;
}

static void resume(devbuf_message *send)
{
    devbuf_status status = collect_bytes(send);
    char error[512] = "";
    if (status != DEVBUF_OK)
        snprintf(error, sizeof error, "rank %d: cannot send: %s", send->comm->rank, devbuf_last_error());
    bool is_in_pool = status == DEVBUF_OK && send->mode == DEVBUF_SEND_BUFFERED;
    devbuf_buffer *copied = is_in_pool ? send->buffer : NULL;
    if (is_in_pool)
        send->buffer = NULL;
    dvb_message_drop_data(send);
    send->comm->transport->resume(send, status, error);
    devbuf_buffer_release(copied);
    /* A send that is buffered or has failed is done now, without waiting for its receive. */
    if (is_in_pool || status != DEVBUF_OK)
        dvb_message_settle(send, status, error);
    devbuf_condition_release(send->after.condition);
    dvb_message_release(send);
}

static devbuf_message *first_of(const dvb_list *list)
{
    return DVB_ITEM(list->first, devbuf_message, deferred_link);
}

/* Call with the lock held. It is released around each send. */
static void resume_ready(dvb_deferred_sends *sends)
{
    for (dvb_link *link; (link = dvb_list_pop(&sends->ready));) {
        pthread_mutex_unlock(&sends->lock);
        resume(DVB_CONTAINER(link, devbuf_message, deferred_link));
        pthread_mutex_lock(&sends->lock);
    }
}

static void run_worker(devbuf_comm *comm)
{
    dvb_deferred_sends *sends = &comm->deferred;
    while (!sends->worker.is_stopping) {
        if (sends->ready.first)
            resume_ready(sends);
        else
            dvb_comm_worker_sleep(&sends->worker, DEVBUF_FOREVER);
    }
}

/* Moves a send to `waiting` or `abandoned`, or with NULL takes it off both. Call with the lock held. */
static void move_to(dvb_list *list, devbuf_message *send)
{
    if (send->deferred_list)
        dvb_list_remove(send->deferred_list, &send->deferred_link);
    if (list)
        dvb_list_append(list, &send->deferred_link);
    send->deferred_list = list;
}

/* A send is ready once its transport has it and its notification has come, in either order. Call with the lock held. */
static void check_ready(dvb_deferred_sends *sends, devbuf_message *send)
{
    if (send->deferred_list || !send->is_in_transport)
        return;
    dvb_list_append(&sends->ready, &send->deferred_link);
    dvb_comm_worker_wake(&sends->worker);
}

/* The outcome is not kept: the worker tests the request itself, which also gives it the error's text. */
static void on_request_over(void *user, devbuf_status outcome)
{
    (void)outcome;
    devbuf_message *send = user;
    dvb_deferred_sends *sends = &send->comm->deferred;
    pthread_mutex_lock(&sends->lock);
    move_to(NULL, send);
    check_ready(sends, send);
    pthread_mutex_unlock(&sends->lock);
}

/* Cancels the notifications of the abandoned sends, which makes them ready. It runs as a notification itself, because
 * on any other thread each cancellation would have to wait for the notification thread. */
static void cancel_abandoned(void *user, devbuf_status outcome)
{
    (void)outcome;
    devbuf_comm *comm = user;
    dvb_deferred_sends *sends = &comm->deferred;
    pthread_mutex_lock(&sends->lock);
    for (devbuf_message *send; (send = first_of(&sends->abandoned));) {
        pthread_mutex_unlock(&sends->lock);
        devbuf_notify_cancel(comm->env, on_request_over, send);
        pthread_mutex_lock(&sends->lock);
    }
    pthread_mutex_unlock(&sends->lock);
}

/* If this fails for lack of memory, the abandoned sends stay until the next call or dvb_deferred_sends_close. */
static void schedule_cancelling(devbuf_comm *comm)
{
    devbuf_request_notify(comm->env, (devbuf_request){0}, cancel_abandoned, comm);
}

void dvb_deferred_sends_init(dvb_deferred_sends *sends, devbuf_comm *comm)
{
    pthread_mutex_init(&sends->lock, NULL);
    dvb_comm_worker_init(&sends->worker, comm, &sends->lock, run_worker);
}

void dvb_deferred_sends_deinit(dvb_deferred_sends *sends)
{
    dvb_comm_worker_deinit(&sends->worker);
    pthread_mutex_destroy(&sends->lock);
}

static devbuf_status watch_request(dvb_deferred_sends *sends, devbuf_message *send)
{
    pthread_mutex_lock(&sends->lock);
    devbuf_status status = dvb_comm_worker_ensure(&sends->worker);
    if (status == DEVBUF_OK)
        status = devbuf_request_notify(send->comm->env, send->after, on_request_over, send);
    if (status == DEVBUF_OK)
        move_to(&sends->waiting, send);
    pthread_mutex_unlock(&sends->lock);
    return status;
}

devbuf_status dvb_deferred_send_start(devbuf_message *send, devbuf_request after)
{
    dvb_deferred_sends *sends = &send->comm->deferred;
    send->after = after;
    devbuf_status status = watch_request(sends, send);
    if (status != DEVBUF_OK)
        return status;

    send->is_deferred = true;
    atomic_store(&send->data_users, 2);
    status = send->comm->transport->start(send);
    if (status != DEVBUF_OK) {
        devbuf_notify_cancel(send->comm->env, on_request_over, send);
        dvb_message_drop_data(send);
        return status;
    }

    /* `resume` releases these two. */
    atomic_fetch_add(&send->references, 1);
    devbuf_condition_retain(after.condition);
    pthread_mutex_lock(&sends->lock);
    send->is_in_transport = true;
    check_ready(sends, send);
    pthread_mutex_unlock(&sends->lock);
    return DEVBUF_OK;
}

void dvb_deferred_send_abandon(devbuf_message *send)
{
    dvb_deferred_sends *sends = &send->comm->deferred;
    pthread_mutex_lock(&sends->lock);
    if (send->deferred_list == &sends->waiting) {
        move_to(&sends->abandoned, send);
        schedule_cancelling(send->comm);
    }
    pthread_mutex_unlock(&sends->lock);
}

void dvb_deferred_sends_close(dvb_deferred_sends *sends)
{
    devbuf_comm *comm = sends->worker.comm;
    dvb_comm_worker_stop(&sends->worker);
    pthread_mutex_lock(&sends->lock);
    for (devbuf_message *send; (send = first_of(&sends->waiting));)
        move_to(&sends->abandoned, send);
    if (sends->abandoned.first)
        schedule_cancelling(comm);
    pthread_mutex_unlock(&sends->lock);

    /* The first call waits for the scheduled cancelling. The second has work only if that could not be scheduled. */
    devbuf_notify_cancel(comm->env, cancel_abandoned, comm);
    cancel_abandoned(comm, DEVBUF_OK);

    pthread_mutex_lock(&sends->lock);
    resume_ready(sends);
    pthread_mutex_unlock(&sends->lock);
}
