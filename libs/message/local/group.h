/* The ranks of a communicator whose members are threads of one process. One lock guards the whole group. */
#ifndef MESSAGE_LOCAL_GROUP_H
#define MESSAGE_LOCAL_GROUP_H

#include "comm.h"
#include "mailbox.h"

/* The part of a rank that other ranks use. It lives as long as the group, also after the rank has left. */
typedef struct dvb_local_rank {
    dvb_mailbox mailbox;
    dvb_list barriers; /* those that it has entered and that have not passed yet */
    uint64_t barriers_entered;
    devbuf_condition *changed; /* wakes waiting probes when a message arrives or a rank leaves */
    unsigned waiting_probes;
    bool has_left;
} dvb_local_rank;

typedef struct dvb_local_group {
    pthread_mutex_t lock;
    atomic_uint references;
    int32_t size;
    int32_t present;         /* how many ranks have not left */
    uint64_t last_barrier;   /* barriers with a higher number fail, because a rank left without entering them */
    int32_t barrier_breaker; /* that rank */
    dvb_local_rank ranks[];
} dvb_local_group;

typedef struct dvb_local_comm {
    devbuf_comm base;
    dvb_local_group *group;
    dvb_list copies; /* matched receives whose bytes `copier` is to copy */
    dvb_comm_worker copier;
} dvb_local_comm;

static inline dvb_local_group *dvb_local_group_of(const devbuf_comm *comm)
{
    return ((const dvb_local_comm *)comm)->group;
}

/* Makes a group with one reference and no rank present. */
devbuf_status dvb_local_group_create(devbuf_env *env, int32_t size, dvb_local_group **out);
void dvb_local_group_release(dvb_local_group *group);

#endif
