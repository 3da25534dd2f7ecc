#include "group.h"

#include <stdlib.h>

devbuf_status dvb_local_group_create(devbuf_env *env, int32_t size, dvb_local_group **out)
{
    dvb_local_group *group = calloc(1, sizeof *group + (size_t)size * sizeof(dvb_local_rank));
    if (!group)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no memory for %d ranks", size);
    pthread_mutex_init(&group->lock, NULL);
    atomic_init(&group->references, 1);
    group->size = size;
    group->last_barrier = UINT64_MAX;
    devbuf_status status = DEVBUF_OK;
    for (int32_t i = 0; i < size && status == DEVBUF_OK; i++)
        status = devbuf_condition_create(env, 0, &group->ranks[i].changed);
    if (status == DEVBUF_OK)
        *out = group;
    else
        dvb_local_group_release(group);
    return status;
}

void dvb_local_group_release(dvb_local_group *group)
{
    if (atomic_fetch_sub(&group->references, 1) != 1)
        return;
    for (int32_t i = 0; i < group->size; i++)
        devbuf_condition_release(group->ranks[i].changed);
    pthread_mutex_destroy(&group->lock);
    free(group);
}
