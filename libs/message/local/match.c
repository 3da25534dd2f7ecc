/* Pairs the sends and receives of a group, and passes its barriers. */
#include "group.h"

/* Up to this size, copying between host pointers is quicker than waking a thread to do it. */
enum { COPY_AT_ONCE_SIZE = 64 << 10 };

enum { CACHE_LINE = 64 };

typedef struct local_message {
    devbuf_message base;
    dvm_ticket ticket;
    struct local_message *partner; /* once matched */
    uint64_t barrier;              /* which one, counted from 1 */
    bool waiting;                  /* it is in a mailbox */
} local_message;

/* What a call has to do once it has let go of the lock. */
typedef struct aftermath {
    local_message *to_copy;
    dvm_link to_finish;
} aftermath;

static local_message *linked(dvm_link *link)
{
    return (local_message *)DVM_OWNER(link, devbuf_message, link);
}

static local_message *ticketed(dvm_ticket *ticket)
{
    return ticket ? DVM_OWNER(ticket, local_message, ticket) : NULL;
}

static void deliver(local_message *pair)
{
    devbuf_message *receive = &pair->base, *send = &pair->partner->base;
    uint64_t size = dvm_message_match(receive, send->envelope);
    if (size && send->status == DEVBUF_OK) {
        bool from_pool = send->mode == DEVBUF_SEND_BUFFERED;
        devbuf_status status =
            from_pool ? devbuf_buffer_write(receive->buffer, receive->offset, send->host, size)
                      : devbuf_buffer_copy(receive->buffer, receive->offset, send->buffer, send->offset, size);
        /* A buffered send has done its part, whether or not its request says so yet. */
        dvm_message_check(from_pool ? receive : send, status, "cannot deliver a message");
    }
    if (send->status != DEVBUF_OK)
        dvm_message_fail(receive, send->status, "%s", dvm_message_error(send));
    /* The send ends first, so that its room in the pool is free by the time that the receiver can say so. */
    dvm_message_finish(send);
    dvm_message_finish(receive);
}

static void lock(local_group *group, aftermath *after)
{
    after->to_copy = NULL;
    dvm_list_init(&after->to_finish);
    pthread_mutex_lock(&group->lock);
}

static void unlock(local_group *group, aftermath *after)
{
    pthread_mutex_unlock(&group->lock);
    if (after->to_copy)
        deliver(after->to_copy);
    for (dvm_link *link; (link = dvm_list_pop(&after->to_finish));)
        dvm_message_finish(&linked(link)->base);
}

static void end(local_message *message, aftermath *after)
{
    dvm_list_append(&after->to_finish, &message->base.link);
}

void dvm_local_run_copier(devbuf_comm *base)
{
    local_comm *comm = (local_comm *)base;
    while (!comm->copier.stopping || !dvm_list_empty(&comm->copies)) {
        dvm_link *link = dvm_list_pop(&comm->copies);
        if (!link) {
            dvm_thread_sleep(&comm->copier, DEVBUF_FOREVER);
            continue;
        }
        pthread_mutex_unlock(&comm->group->lock);
        deliver(linked(link));
        pthread_mutex_lock(&comm->group->lock);
    }
}

static bool is_quick(const devbuf_message *receive, const devbuf_message *send)
{
    uint64_t size = dvm_min(receive->size, send->size);
    return size == 0 || send->status != DEVBUF_OK || (size <= COPY_AT_ONCE_SIZE && receive->host && send->host);
}

/* `last` is the half of the pair whose rank is making this call, and so has not left. */
static void schedule(local_message *last, bool caller_waits, aftermath *after)
{
    local_comm *comm = (local_comm *)last->base.comm;
    local_message *receive = last->base.kind == DVM_RECEIVE ? last : last->partner;
    if (receive->partner->base.held)
        return;
    if (caller_waits || is_quick(&receive->base, &receive->partner->base) ||
        dvm_thread_ensure(&comm->copier) != DEVBUF_OK) {
        after->to_copy = receive;
        return;
    }
    dvm_list_append(&comm->copies, &receive->base.link);
    dvm_thread_wake(&comm->copier);
}

static void pair_up(local_message *arrival, local_message *waiter, aftermath *after)
{
    arrival->partner = waiter;
    waiter->partner = arrival;
    schedule(arrival, arrival->base.blocking, after);
}

static void unlist(local_rank *rank, local_message *message)
{
    message->waiting = false;
    if (message->base.kind == DVM_SEND) {
        dvm_mailbox_remove_message(&rank->mailbox, &message->ticket);
    } else {
        dvm_mailbox_remove_receive(&rank->mailbox, &message->ticket);
        dvm_list_remove(&message->base.link);
    }
}

static void tell_probes(local_rank *rank)
{
    if (rank->probes)
        devbuf_condition_signal(rank->news, 1);
}

/* Fails if nothing more can come from `source` to a rank that is still here. */
static devbuf_status check_source(const local_group *group, int32_t source)
{
    if (source == DEVBUF_ANY_SOURCE && group->size > 1 && group->present == 1)
        return devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "every other rank has left the communicator");
    if (source != DEVBUF_ANY_SOURCE && group->ranks[source].left)
        return devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "rank %d has left the communicator", source);
    return DEVBUF_OK;
}

static bool waits_in_vain(const local_group *group, local_message *receive)
{
    dvm_message_check(&receive->base, check_source(group, receive->base.peer), "cannot receive");
    return receive->base.status != DEVBUF_OK;
}

static void start_send(local_group *group, local_message *send, aftermath *after)
{
    local_rank *rank = &group->ranks[send->base.peer];
    int32_t source = send->base.comm->rank;
    local_message *receive = ticketed(dvm_mailbox_find_receive(&rank->mailbox, source, send->base.tag));
    if (receive) {
        unlist(rank, receive);
        pair_up(send, receive, after);
    } else if (rank->left) {
        dvm_message_fail_left(&send->base, send->base.peer);
        end(send, after);
    } else {
        dvm_mailbox_add_message(&rank->mailbox, &send->ticket, source, send->base.tag);
        send->waiting = true;
        tell_probes(rank);
    }
}

/* One of many waiting messages is out of the cache, and its delivery would otherwise miss a line at a time. */
static void prefetch(const local_message *send)
{
    for (size_t offset = 0; offset < sizeof *send + CACHE_LINE - 1; offset += CACHE_LINE)
        __builtin_prefetch((const char *)send + dvm_min(offset, sizeof *send - 1));
    __builtin_prefetch(send->base.request.condition);
    __builtin_prefetch((const char *)send->base.request.condition + CACHE_LINE);
}

static void start_receive(local_group *group, local_message *receive, aftermath *after)
{
    local_rank *rank = &group->ranks[receive->base.comm->rank];
    local_message *send = ticketed(dvm_mailbox_find_message(&rank->mailbox, receive->base.peer, receive->base.tag));
    if (send) {
        prefetch(send);
        unlist(rank, send);
        pair_up(receive, send, after);
    } else if (waits_in_vain(group, receive)) {
        end(receive, after);
    } else {
        dvm_mailbox_add_receive(&rank->mailbox, &receive->ticket, receive->base.peer, receive->base.tag);
        dvm_list_append(&rank->receives, &receive->base.link);
        receive->waiting = true;
    }
}

static void fail_broken_barriers(const local_group *group, local_rank *rank, aftermath *after)
{
    while (!dvm_list_empty(&rank->barriers) && linked(rank->barriers.previous)->barrier > group->last_barrier) {
        local_message *barrier = linked(rank->barriers.previous);
        dvm_list_remove(&barrier->base.link);
        dvm_message_fail_left(&barrier->base, group->barrier_breaker);
        end(barrier, after);
    }
}

static void start_barrier(local_group *group, local_message *barrier, aftermath *after)
{
    local_rank *rank = &group->ranks[barrier->base.comm->rank];
    barrier->barrier = ++rank->barriers_entered;
    dvm_list_append(&rank->barriers, &barrier->base.link);
    fail_broken_barriers(group, rank, after);
    for (int32_t i = 0; i < group->size; i++) {
        if (dvm_list_empty(&group->ranks[i].barriers))
            return;
    }
    for (int32_t i = 0; i < group->size; i++)
        end(linked(dvm_list_pop(&group->ranks[i].barriers)), after);
}

static devbuf_status start(devbuf_message *base)
{
    local_message *message = (local_message *)base;
    local_group *group = group_of(base->comm);
    message->partner = NULL;
    message->waiting = false;
    aftermath after;
    lock(group, &after);
    if (base->kind == DVM_SEND)
        start_send(group, message, &after);
    else if (base->kind == DVM_RECEIVE)
        start_receive(group, message, &after);
    else
        start_barrier(group, message, &after);
    unlock(group, &after);
    return DEVBUF_OK;
}

static void unblock(devbuf_message *base, devbuf_status status, const char *why)
{
    local_message *send = (local_message *)base;
    local_group *group = group_of(base->comm);
    aftermath after;
    lock(group, &after);
    base->held = false;
    if (send->waiting || send->partner)
        dvm_message_fail(base, status, "%s", why);
    if (send->partner)
        schedule(send, false, &after);
    unlock(group, &after);
}

static void cancel_receive(local_rank *rank, local_message *receive, aftermath *after)
{
    unlist(rank, receive);
    dvm_message_fail_cancelled(&receive->base);
    end(receive, after);
}

static void cancel(devbuf_message *base)
{
    local_message *receive = (local_message *)base;
    local_group *group = group_of(base->comm);
    aftermath after;
    lock(group, &after);
    if (receive->waiting)
        cancel_receive(&group->ranks[base->comm->rank], receive, &after);
    unlock(group, &after);
}

static devbuf_status probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns, dvm_envelope *out)
{
    local_group *group = group_of(comm);
    local_rank *rank = &group->ranks[comm->rank];
    uint64_t deadline = timeout_ns ? dvm_deadline(timeout_ns) : 0;
    devbuf_status status = DEVBUF_OK;
    local_message *send;
    pthread_mutex_lock(&group->lock);
    while (!(send = ticketed(dvm_mailbox_find_message(&rank->mailbox, source, tag)))) {
        status = check_source(group, source);
        if (status == DEVBUF_OK && (timeout_ns == 0 || (timeout_ns = dvm_time_left(deadline)) == 0))
            status = DEVBUF_ERR_TIMEOUT;
        if (status != DEVBUF_OK)
            break;
        uint64_t seen = devbuf_condition_value(rank->news);
        rank->probes++;
        pthread_mutex_unlock(&group->lock);
        devbuf_condition_wait(rank->news, seen + 1, timeout_ns);
        pthread_mutex_lock(&group->lock);
        rank->probes--;
    }
    if (send)
        *out = send->base.envelope;
    pthread_mutex_unlock(&group->lock);
    return status;
}

static void fail_those_who_wait(local_group *group, local_rank *rank, aftermath *after)
{
    for (dvm_link *link = rank->receives.next, *next; link != &rank->receives; link = next) {
        next = link->next;
        if (waits_in_vain(group, linked(link))) {
            unlist(rank, linked(link));
            end(linked(link), after);
        }
    }
    fail_broken_barriers(group, rank, after);
    tell_probes(rank);
}

static void leave(devbuf_comm *comm)
{
    local_group *group = group_of(comm);
    local_rank *rank = &group->ranks[comm->rank];
    aftermath after;
    lock(group, &after);
    rank->left = true;
    group->present--;
    if (rank->barriers_entered < group->last_barrier) {
        group->last_barrier = rank->barriers_entered;
        group->barrier_breaker = comm->rank;
    }
    while (!dvm_list_empty(&rank->receives))
        cancel_receive(rank, linked(rank->receives.next), &after);
    for (int32_t i = 0; i < group->size; i++) {
        for (local_message *send; (send = ticketed(dvm_mailbox_find_message(&rank->mailbox, i, DEVBUF_ANY_TAG)));) {
            unlist(rank, send);
            dvm_message_fail_left(&send->base, comm->rank);
            end(send, &after);
        }
        fail_those_who_wait(group, &group->ranks[i], &after);
    }
    unlock(group, &after);
    dvm_thread_stop(&((local_comm *)comm)->copier);
}

const dvm_transport dvm_local_transport = {
    .message_size = sizeof(local_message),
    .start = start,
    .unblock = unblock,
    .cancel = cancel,
    .probe = probe,
    .leave = leave,
    .destroy = dvm_local_destroy,
};
