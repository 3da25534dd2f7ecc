#include "group.h"

#include <stdlib.h>

static void group_release(local_group *group)
{
    if (atomic_fetch_sub(&group->references, 1) != 1)
        return;
    for (int32_t i = 0; i < group->size; i++) {
        dvm_mailbox_destroy(&group->ranks[i].mailbox);
        devbuf_condition_release(group->ranks[i].news);
    }
    pthread_mutex_destroy(&group->lock);
    free(group);
}

void dvm_local_destroy(devbuf_comm *comm)
{
    dvm_thread_destroy(&((local_comm *)comm)->copier);
    group_release(group_of(comm));
}

static devbuf_status add_rank(local_group *group, devbuf_env *env, const devbuf_comm_options *options,
                              devbuf_comm **out)
{
    local_rank *rank = &group->ranks[group->present];
    dvm_list_init(&rank->receives);
    dvm_list_init(&rank->barriers);
    devbuf_status status = devbuf_condition_create(env, 0, &rank->news);
    if (status != DEVBUF_OK)
        return status;
    local_comm *comm = dvm_mailbox_init(&rank->mailbox, group->size) ? calloc(1, sizeof *comm) : NULL;
    if (!comm)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no memory for a rank");
    dvm_comm_init(&comm->base, &dvm_local_transport, env, options);
    comm->base.rank = group->present++;
    comm->base.size = group->size;
    comm->base.max_tag = INT32_MAX;
    comm->group = group;
    atomic_fetch_add(&group->references, 1);
    dvm_list_init(&comm->copies);
    dvm_thread_init(&comm->copier, &comm->base, &group->lock, dvm_local_run_copier);
    *out = &comm->base;
    return DEVBUF_OK;
}

devbuf_status devbuf_comm_create_local(devbuf_env *env, int32_t count, const devbuf_comm_options *given,
                                       devbuf_comm **out)
{
    for (int32_t i = 0; out && i < count; i++)
        out[i] = NULL;
    if (!env || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "the %s is NULL", env ? "array for the ranks" : "environment");
    if (count < 1)
        return devbuf_fail(DEVBUF_ERR_INVALID, "a communicator needs at least one rank, not %d", count);
    devbuf_comm_options options;
    devbuf_status status = dvm_struct_import(&options, sizeof options, given, "devbuf_comm_options");
    if (status != DEVBUF_OK)
        return status;

    local_group *group = calloc(1, sizeof *group + (size_t)count * sizeof(local_rank));
    if (!group)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no memory for %d ranks", count);
    pthread_mutex_init(&group->lock, NULL);
    atomic_init(&group->references, 1);
    group->size = count;
    group->last_barrier = UINT64_MAX;
    for (int32_t i = 0; i < count && status == DEVBUF_OK; i++)
        status = add_rank(group, env, &options, &out[i]);
    for (int32_t i = 0; status != DEVBUF_OK && i < group->present; i++) {
        dvm_comm_drop(out[i]);
        out[i] = NULL;
    }
    group_release(group);
    return status;
}
