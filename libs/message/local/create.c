/* The public call that makes a communicator for threads. */
#include "support/sized.h"
#include "transport.h"

#include <stdlib.h>

static devbuf_status add_rank(dvb_local_group *group, devbuf_env *env, const devbuf_comm_options *options,
                              devbuf_comm **out)
{
    dvb_local_comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no memory for a rank");
    dvb_comm_init(&comm->base, &dvb_local_transport, env, options);
    comm->base.rank = group->present++;
    comm->base.size = group->size;
    comm->base.max_tag = INT32_MAX;
    comm->group = group;
    atomic_fetch_add(&group->references, 1);
    dvb_comm_worker_init(&comm->copier, &comm->base, &group->lock, dvb_local_run_copier);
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
    dvb_local_group *group = NULL;
    devbuf_status status = dvb_struct_import(&options, sizeof options, given, "devbuf_comm_options");
    if (status == DEVBUF_OK)
        status = dvb_local_group_create(env, count, &group);
    if (!group)
        return status;

    for (int32_t i = 0; i < count && status == DEVBUF_OK; i++)
        status = add_rank(group, env, &options, &out[i]);
    for (int32_t i = 0; status != DEVBUF_OK && i < group->present; i++) {
        dvb_comm_drop(out[i]);
        out[i] = NULL;
    }
    dvb_local_group_release(group);
    return status;
}
