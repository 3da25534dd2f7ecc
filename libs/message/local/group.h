/* Ranks as threads of one process. A message waits in its destination's mailbox as a reference to the sender's
 * buffer, and whichever rank completes a pair does the one copy, outside the lock. */
#ifndef MESSAGE_LOCAL_GROUP_H
#define MESSAGE_LOCAL_GROUP_H

#include "comm.h"
#include "mailbox.h"

typedef struct local_rank {
    dvm_mailbox mailbox;
    dvm_link receives; /* those in the mailbox */
    dvm_link barriers;
    uint64_t barriers_entered;
    devbuf_condition *news; /* rises for probes, while there are any */
    unsigned probes;
    bool left;
} local_rank;

typedef struct local_group {
    pthread_mutex_t lock;
    atomic_uint references;
    int32_t size, present;
    uint64_t last_barrier; /* later ones cannot pass, since `barrier_breaker` left without entering them */
    int32_t barrier_breaker;
    local_rank ranks[];
} local_group;

typedef struct local_comm {
    devbuf_comm base;
    local_group *group;
    dvm_link copies; /* receives that the copier is to fill */
    dvm_thread copier;
} local_comm;

static inline local_group *group_of(const devbuf_comm *comm)
{
    return ((const local_comm *)comm)->group;
}

extern const dvm_transport dvm_local_transport;
dvm_thread_fn dvm_local_run_copier;
void dvm_local_destroy(devbuf_comm *comm);

#endif
