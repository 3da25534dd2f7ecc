#include "transport.h"

#include "message.h"
#include "support/clock.h"

/* Up to this size, copying between host pointers is quicker than waking a thread to do it. */
enum { MAX_INLINE_COPY = 64 << 10 };

enum { CACHE_LINE = 64 };

typedef struct local_message {
    devbuf_message base;
    struct local_message *partner; /* the receive that matched this send, or the other way round */
    uint64_t barrier_number;       /* a rank's first barrier has the number 1 */
    bool is_in_mailbox;
    dvb_mailbox_item item;
} local_message;

/* Work that a call collects under the group's lock and does after unlocking, because it may block or run the user's
 * callbacks. */
typedef struct unlocked_work {
    local_message *to_copy; /* a matched receive */
    dvb_list to_finish;
} unlocked_work;

static local_message *message_of_link(dvb_link *link)
{
    return DVB_ITEM(link, local_message, base.link);
}

static local_message *message_of_item(dvb_mailbox_item *item)
{
    return item ? DVB_CONTAINER(item, local_message, item) : NULL;
}

/* Copies the bytes of a matched pair, and finishes both halves. */
static void deliver(local_message *matched_receive)
{
    devbuf_message *receive = &matched_receive->base, *send = &matched_receive->partner->base;
    uint64_t size = dvb_message_match(receive, send->envelope);
    if (size && send->status == DEVBUF_OK) {
        bool from_pool = send->mode == DEVBUF_SEND_BUFFERED;
        devbuf_status status =
            from_pool ? devbuf_buffer_write(receive->buffer, receive->offset, send->host, size)
                      : devbuf_buffer_copy(receive->buffer, receive->offset, send->buffer, send->offset, size);
        /* A buffered send succeeded when its bytes reached the pool, so only its receive can still fail. */
        dvb_message_check(from_pool ? receive : send, status, "cannot deliver a message");
    }
    if (send->status != DEVBUF_OK)
        dvb_message_fail(receive, send->status, "%s", dvb_message_error(send));
    /* The send finishes first, so that its room in the pool is free by the time the receiver learns of the message. */
    dvb_message_finish(send);
    dvb_message_finish(receive);
}

static void do_unlocked_work(unlocked_work *work)
{
    if (work->to_copy)
        deliver(work->to_copy);
    for (local_message *message; (message = message_of_link(dvb_list_pop(&work->to_finish)));)
        dvb_message_finish(&message->base);
}

static void finish_later(local_message *message, unlocked_work *work)
{
    dvb_list_append(&work->to_finish, &message->base.link);
}

void dvb_local_run_copier(devbuf_comm *base)
{
    dvb_local_comm *comm = (dvb_local_comm *)base;
    while (!comm->copier.is_stopping || comm->copies.first) {
        local_message *receive = message_of_link(dvb_list_pop(&comm->copies));
        if (!receive) {
            dvb_comm_worker_sleep(&comm->copier, DEVBUF_FOREVER);
            continue;
        }
        pthread_mutex_unlock(&comm->group->lock);
        deliver(receive);
        pthread_mutex_lock(&comm->group->lock);
    }
}

static bool is_quick_to_copy(const devbuf_message *receive, const devbuf_message *send)
{
    uint64_t size = dvb_min(receive->size, send->size);
    return size == 0 || send->status != DEVBUF_OK || (size <= MAX_INLINE_COPY && receive->host && send->host);
}

/* Chooses the thread that copies a matched pair. `own` is the half that belongs to the calling rank. The other rank may
 * have left, so only this rank's copier can be used. */
static void schedule_copy(local_message *own, bool caller_waits, unlocked_work *work)
{
    dvb_local_comm *comm = (dvb_local_comm *)own->base.comm;
    local_message *receive = own->base.kind == DVB_MESSAGE_RECEIVE ? own : own->partner;
    if (receive->partner->base.is_deferred)
        return;
    if (caller_waits || is_quick_to_copy(&receive->base, &receive->partner->base) ||
        dvb_comm_worker_ensure(&comm->copier) != DEVBUF_OK) {
        work->to_copy = receive;
        return;
    }
    dvb_list_append(&comm->copies, &receive->base.link);
    dvb_comm_worker_wake(&comm->copier);
}

static dvb_mailbox_side *side_for(dvb_local_rank *rank, const local_message *message)
{
    return message->base.kind == DVB_MESSAGE_SEND ? &rank->mailbox.messages : &rank->mailbox.receives;
}

static void add_to_mailbox(dvb_local_rank *rank, local_message *message, int32_t source)
{
    dvb_mailbox_add(side_for(rank, message), &message->item, source, message->base.tag);
    message->is_in_mailbox = true;
}

static void remove_from_mailbox(dvb_local_rank *rank, local_message *message)
{
    dvb_mailbox_remove(side_for(rank, message), &message->item);
    message->is_in_mailbox = false;
}

static void pair_up(dvb_local_rank *rank, local_message *arrived, local_message *waiting, unlocked_work *work)
{
    remove_from_mailbox(rank, waiting);
    arrived->partner = waiting;
    waiting->partner = arrived;
    schedule_copy(arrived, arrived->base.is_blocking, work);
}

static void wake_probes(dvb_local_rank *rank)
{
    if (rank->waiting_probes)
        devbuf_condition_signal(rank->changed, 1);
}

/* Fails if `source` has left, or for DEVBUF_ANY_SOURCE if only one rank is still present. */
static devbuf_status check_source(const dvb_local_group *group, int32_t source)
{
    if (source == DEVBUF_ANY_SOURCE && group->size > 1 && group->present == 1)
        return devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "every other rank has left the communicator");
    if (source != DEVBUF_ANY_SOURCE && group->ranks[source].has_left)
        return devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "rank %d has left the communicator", source);
    return DEVBUF_OK;
}

/* Records a failure and returns true if no message can come for this receive any more. */
static bool fail_if_source_left(const dvb_local_group *group, local_message *receive)
{
    dvb_message_check(&receive->base, check_source(group, receive->base.peer), "cannot receive");
    return receive->base.status != DEVBUF_OK;
}

static void start_send(dvb_local_group *group, local_message *send, unlocked_work *work)
{
    dvb_local_rank *rank = &group->ranks[send->base.peer];
    int32_t source = send->base.comm->rank;
    local_message *receive = message_of_item(dvb_mailbox_find_receive(&rank->mailbox, source, send->base.tag));
    if (receive) {
        pair_up(rank, send, receive, work);
    } else if (rank->has_left) {
        dvb_message_fail_left(&send->base, send->base.peer);
        finish_later(send, work);
    } else {
        add_to_mailbox(rank, send, source);
        wake_probes(rank);
    }
}

/* A send that has waited among many is no longer in the cache. This loads its lines together instead of one by one. */
static void prefetch(const local_message *send)
{
    for (size_t offset = 0; offset < sizeof *send + CACHE_LINE - 1; offset += CACHE_LINE)
        __builtin_prefetch((const char *)send + dvb_min(offset, sizeof *send - 1));
    __builtin_prefetch(send->base.request.condition);
    __builtin_prefetch((const char *)send->base.request.condition + CACHE_LINE);
}

static local_message *find_send(dvb_local_group *group, dvb_local_rank *rank, int32_t source, int32_t tag)
{
    return message_of_item(dvb_mailbox_find_message(&rank->mailbox, source, tag, group->size));
}

static void start_receive(dvb_local_group *group, local_message *receive, unlocked_work *work)
{
    dvb_local_rank *rank = &group->ranks[receive->base.comm->rank];
    local_message *send = find_send(group, rank, receive->base.peer, receive->base.tag);
    if (send) {
        prefetch(send);
        pair_up(rank, receive, send, work);
    } else if (fail_if_source_left(group, receive)) {
        finish_later(receive, work);
    } else {
        add_to_mailbox(rank, receive, receive->base.peer);
    }
}

static void fail_broken_barriers(const dvb_local_group *group, dvb_local_rank *rank, unlocked_work *work)
{
    local_message *barrier;
    while ((barrier = message_of_link(rank->barriers.last)) && barrier->barrier_number > group->last_barrier) {
        dvb_list_remove(&rank->barriers, &barrier->base.link);
        dvb_message_fail_left(&barrier->base, group->barrier_breaker);
        finish_later(barrier, work);
    }
}

static void start_barrier(dvb_local_group *group, local_message *barrier, unlocked_work *work)
{
    dvb_local_rank *rank = &group->ranks[barrier->base.comm->rank];
    barrier->barrier_number = ++rank->barriers_entered;
    dvb_list_append(&rank->barriers, &barrier->base.link);
    fail_broken_barriers(group, rank, work);
    for (int32_t i = 0; i < group->size; i++) {
        if (!group->ranks[i].barriers.first)
            return;
    }
    for (int32_t i = 0; i < group->size; i++)
        finish_later(message_of_link(dvb_list_pop(&group->ranks[i].barriers)), work);
}

static devbuf_status start(devbuf_message *base)
{
    local_message *message = (local_message *)base;
    dvb_local_group *group = dvb_local_group_of(base->comm);
    unlocked_work work = {0};
    pthread_mutex_lock(&group->lock);
    if (base->kind == DVB_MESSAGE_SEND)
        start_send(group, message, &work);
    else if (base->kind == DVB_MESSAGE_RECEIVE)
        start_receive(group, message, &work);
    else
        start_barrier(group, message, &work);
    pthread_mutex_unlock(&group->lock);
    do_unlocked_work(&work);
    return DEVBUF_OK;
}

static void resume(devbuf_message *base, devbuf_status status, const char *error)
{
    local_message *send = (local_message *)base;
    dvb_local_group *group = dvb_local_group_of(base->comm);
    unlocked_work work = {0};
    pthread_mutex_lock(&group->lock);
    base->is_deferred = false;
    if (send->is_in_mailbox || send->partner)
        dvb_message_fail(base, status, "%s", error);
    if (send->partner)
        schedule_copy(send, false, &work);
    pthread_mutex_unlock(&group->lock);
    do_unlocked_work(&work);
}

static void cancel_receive(dvb_local_rank *rank, local_message *receive, unlocked_work *work)
{
    remove_from_mailbox(rank, receive);
    dvb_message_fail_cancelled(&receive->base);
    finish_later(receive, work);
}

static void cancel(devbuf_message *base)
{
    local_message *receive = (local_message *)base;
    dvb_local_group *group = dvb_local_group_of(base->comm);
    unlocked_work work = {0};
    pthread_mutex_lock(&group->lock);
    if (receive->is_in_mailbox)
        cancel_receive(&group->ranks[base->comm->rank], receive, &work);
    pthread_mutex_unlock(&group->lock);
    do_unlocked_work(&work);
}

static devbuf_status probe(devbuf_comm *comm, int32_t source, int32_t tag, uint64_t timeout_ns, dvb_envelope *out)
{
    dvb_local_group *group = dvb_local_group_of(comm);
    dvb_local_rank *rank = &group->ranks[comm->rank];
    uint64_t deadline = timeout_ns ? dvb_deadline(timeout_ns) : 0;
    devbuf_status status = DEVBUF_OK;
    local_message *send;
    pthread_mutex_lock(&group->lock);
    while (!(send = find_send(group, rank, source, tag))) {
        status = check_source(group, source);
        if (status == DEVBUF_OK && (timeout_ns == 0 || (timeout_ns = dvb_time_left(deadline)) == 0))
            status = DEVBUF_ERR_TIMEOUT;
        if (status != DEVBUF_OK)
            break;
        uint64_t seen = devbuf_condition_value(rank->changed);
        rank->waiting_probes++;
        pthread_mutex_unlock(&group->lock);
        devbuf_condition_wait(rank->changed, seen + 1, timeout_ns);
        pthread_mutex_lock(&group->lock);
        rank->waiting_probes--;
    }
    if (send)
        *out = send->base.envelope;
    pthread_mutex_unlock(&group->lock);
    return status;
}

static local_message *first_from(dvb_mailbox_side *side, int32_t source)
{
    return message_of_item(dvb_mailbox_first_from(side, source));
}

/* Cancels the receives of a rank that is leaving, and fails the sends that wait for it. */
static void empty_mailbox(dvb_local_group *group, int32_t leaver, unlocked_work *work)
{
    dvb_local_rank *rank = &group->ranks[leaver];
    for (int32_t source = DEVBUF_ANY_SOURCE; source < group->size; source++) {
        for (local_message *receive; (receive = first_from(&rank->mailbox.receives, source));)
            cancel_receive(rank, receive, work);
        for (local_message *send; (send = first_from(&rank->mailbox.messages, source));) {
            remove_from_mailbox(rank, send);
            dvb_message_fail_left(&send->base, leaver);
            finish_later(send, work);
        }
    }
    dvb_mailbox_deinit(&rank->mailbox);
}

/* Fails the rank's receives from `source`, if no message can come from there any more. */
static void fail_receives_from(dvb_local_group *group, dvb_local_rank *rank, int32_t source, unlocked_work *work)
{
    local_message *receive;
    while ((receive = first_from(&rank->mailbox.receives, source)) && fail_if_source_left(group, receive)) {
        remove_from_mailbox(rank, receive);
        finish_later(receive, work);
    }
}

static void leave(devbuf_comm *comm)
{
    dvb_local_group *group = dvb_local_group_of(comm);
    dvb_local_rank *leaver = &group->ranks[comm->rank];
    unlocked_work work = {0};
    pthread_mutex_lock(&group->lock);
    leaver->has_left = true;
    group->present--;
    if (leaver->barriers_entered < group->last_barrier) {
        group->last_barrier = leaver->barriers_entered;
        group->barrier_breaker = comm->rank;
    }
    empty_mailbox(group, comm->rank, &work);
    for (dvb_local_rank *rank = group->ranks; rank < group->ranks + group->size; rank++) {
        fail_receives_from(group, rank, comm->rank, &work);
        fail_receives_from(group, rank, DEVBUF_ANY_SOURCE, &work);
        fail_broken_barriers(group, rank, &work);
        wake_probes(rank);
    }
    pthread_mutex_unlock(&group->lock);
    do_unlocked_work(&work);
    dvb_comm_worker_stop(&((dvb_local_comm *)comm)->copier);
}

static void deinit(devbuf_comm *comm)
{
    dvb_comm_worker_deinit(&((dvb_local_comm *)comm)->copier);
    dvb_local_group_release(dvb_local_group_of(comm));
}

const dvb_transport dvb_local_transport = {
    .message_size = sizeof(local_message),
    .zeroed_size = offsetof(local_message, item),
    .start = start,
    .resume = resume,
    .cancel = cancel,
    .probe = probe,
    .leave = leave,
    .deinit = deinit,
};
