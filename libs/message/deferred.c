#include "deferred.h"

#include "comm.h"
#include "message.h"
#include "support/clock.h"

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

/* Call with the lock held. It is released around each send. */
static void resume_all(dvb_deferred_sends *sends, dvb_list *list)
{
    for (dvb_link *link; (link = dvb_list_pop(list));) {
        pthread_mutex_unlock(&sends->lock);
        resume(DVB_CONTAINER(link, devbuf_message, deferred_link));
        pthread_mutex_lock(&sends->lock);
    }
}

static void find_ready(dvb_deferred_sends *sends)
{
    for (dvb_link *link = sends->waiting.first, *next; link; link = next) {
        next = link->next;
        devbuf_message *send = DVB_CONTAINER(link, devbuf_message, deferred_link);
        bool is_met = false;
        if (atomic_load(&send->is_settled) || devbuf_request_test(send->after, &is_met) != DEVBUF_OK || is_met) {
            dvb_list_remove(&sends->waiting, link);
            dvb_list_append(&sends->ready, link);
        }
    }
}

/* A thread can sleep on only one condition, so this one sleeps on the oldest request and polls the others. */
static void run_worker(devbuf_comm *comm)
{
    dvb_deferred_sends *sends = &comm->deferred;
    uint64_t idle_since = dvb_now();
    while (!sends->worker.is_stopping) {
        find_ready(sends);
        if (sends->ready.first) {
            resume_all(sends, &sends->ready);
            idle_since = dvb_now();
        } else if (!sends->waiting.first) {
            dvb_comm_worker_sleep(&sends->worker, DEVBUF_FOREVER);
            idle_since = dvb_now();
        } else {
            devbuf_request oldest = DVB_CONTAINER(sends->waiting.first, devbuf_message, deferred_link)->after;
            pthread_mutex_unlock(&sends->lock);
            devbuf_request_wait(oldest, dvb_poll_interval(dvb_now() - idle_since, DVB_MILLISECOND));
            pthread_mutex_lock(&sends->lock);
        }
    }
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

devbuf_status dvb_deferred_send_start(devbuf_message *send, devbuf_request after)
{
    dvb_deferred_sends *sends = &send->comm->deferred;
    pthread_mutex_lock(&sends->lock);
    devbuf_status status = dvb_comm_worker_ensure(&sends->worker);
    pthread_mutex_unlock(&sends->lock);
    if (status != DEVBUF_OK)
        return status;

    send->is_deferred = true;
    atomic_store(&send->data_users, 2);
    status = send->comm->transport->start(send);
    if (status != DEVBUF_OK) {
        dvb_message_drop_data(send);
        return status;
    }

    atomic_fetch_add(&send->references, 1);
    send->after = after;
    devbuf_condition_retain(after.condition);
    pthread_mutex_lock(&sends->lock);
    dvb_list_append(&sends->waiting, &send->deferred_link);
    dvb_comm_worker_wake(&sends->worker);
    pthread_mutex_unlock(&sends->lock);
    return DEVBUF_OK;
}

void dvb_deferred_sends_close(dvb_deferred_sends *sends)
{
    dvb_comm_worker_stop(&sends->worker);
    pthread_mutex_lock(&sends->lock);
    resume_all(sends, &sends->ready);
    resume_all(sends, &sends->waiting);
    pthread_mutex_unlock(&sends->lock);
}
