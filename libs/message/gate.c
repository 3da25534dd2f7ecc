/* Holds sends until their `after` is met. A thread can sleep on only one condition, so the watcher sleeps on the
 * oldest request and looks at the others between naps. */
#include "comm.h"

#include <stdio.h>

static devbuf_message *held_send(dvm_link *link)
{
    return DVM_OWNER(link, devbuf_message, gate_link);
}

static devbuf_status outcome(const devbuf_message *send)
{
    bool met = false;
    devbuf_status status = devbuf_request_test(send->after, &met);
    if (status == DEVBUF_OK && !met)
        return devbuf_fail(DEVBUF_ERR_CANCELLED, "the rank left before the request that its send follows was met");
    if (status == DEVBUF_OK && send->mode == DEVBUF_SEND_BUFFERED && send->size)
        return devbuf_buffer_read(send->host, send->buffer, send->offset, send->size);
    return status;
}

static void let_go(devbuf_message *send)
{
    devbuf_status status = outcome(send);
    char why[512] = "";
    if (status != DEVBUF_OK)
        snprintf(why, sizeof why, "rank %d: cannot send: %s", send->comm->rank, devbuf_last_error());
    bool in_pool = status == DEVBUF_OK && send->mode == DEVBUF_SEND_BUFFERED;
    devbuf_buffer *copied = in_pool ? send->buffer : NULL;
    if (in_pool)
        send->buffer = NULL;
    dvm_message_drop_data(send);
    send->comm->transport->unblock(send, status, why);
    devbuf_buffer_release(copied);
    /* Neither of these has to wait for the receive. */
    if (in_pool || status != DEVBUF_OK)
        dvm_message_settle(send, status, why);
    devbuf_condition_release(send->after.condition);
    dvm_message_release(send);
}

/* With the lock held. */
static void let_go_of(dvm_gate *gate, dvm_link *sends)
{
    for (dvm_link *link; (link = dvm_list_pop(sends));) {
        pthread_mutex_unlock(&gate->lock);
        let_go(held_send(link));
        pthread_mutex_lock(&gate->lock);
    }
}

static void find_opening(dvm_gate *gate)
{
    for (dvm_link *link = gate->held.next, *next; link != &gate->held; link = next) {
        next = link->next;
        devbuf_message *send = held_send(link);
        bool met = false;
        if (atomic_load(&send->settled) || devbuf_request_test(send->after, &met) != DEVBUF_OK || met) {
            dvm_list_remove(link);
            dvm_list_append(&gate->opening, link);
        }
    }
}

static void watch(devbuf_comm *comm)
{
    dvm_gate *gate = &comm->gate;
    while (!gate->watcher.stopping) {
        find_opening(gate);
        uint64_t idle_ns = dvm_thread_idle_ns(&gate->watcher, !dvm_list_empty(&gate->opening));
        if (!dvm_list_empty(&gate->opening)) {
            let_go_of(gate, &gate->opening);
        } else if (dvm_list_empty(&gate->held)) {
            dvm_thread_sleep(&gate->watcher, DEVBUF_FOREVER);
        } else {
            devbuf_request oldest = held_send(gate->held.next)->after;
            pthread_mutex_unlock(&gate->lock);
            devbuf_request_wait(oldest, dvm_nap_ns(idle_ns));
            pthread_mutex_lock(&gate->lock);
        }
    }
}

void dvm_gate_init(devbuf_comm *comm)
{
    dvm_gate *gate = &comm->gate;
    pthread_mutex_init(&gate->lock, NULL);
    dvm_list_init(&gate->held);
    dvm_list_init(&gate->opening);
    dvm_thread_init(&gate->watcher, comm, &gate->lock, watch);
}

void dvm_gate_destroy(devbuf_comm *comm)
{
    dvm_thread_destroy(&comm->gate.watcher);
    pthread_mutex_destroy(&comm->gate.lock);
}

devbuf_status dvm_gate_start(devbuf_message *send, devbuf_request after)
{
    dvm_gate *gate = &send->comm->gate;
    pthread_mutex_lock(&gate->lock);
    devbuf_status status = dvm_thread_ensure(&gate->watcher);
    pthread_mutex_unlock(&gate->lock);
    if (status != DEVBUF_OK)
        return status;

    send->held = true;
    atomic_store(&send->data_users, 2);
    status = send->comm->transport->start(send);
    if (status != DEVBUF_OK) {
        dvm_message_drop_data(send);
        return status;
    }

    atomic_fetch_add(&send->references, 1);
    send->after = (devbuf_request){devbuf_condition_retain(after.condition), after.value};
    pthread_mutex_lock(&gate->lock);
    dvm_list_append(&gate->held, &send->gate_link);
    dvm_thread_wake(&gate->watcher);
    pthread_mutex_unlock(&gate->lock);
    return DEVBUF_OK;
}

void dvm_gate_close(devbuf_comm *comm)
{
    dvm_gate *gate = &comm->gate;
    dvm_thread_stop(&gate->watcher);
    pthread_mutex_lock(&gate->lock);
    let_go_of(gate, &gate->opening);
    let_go_of(gate, &gate->held);
    pthread_mutex_unlock(&gate->lock);
}
