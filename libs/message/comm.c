#include "comm.h"

#include "message.h"

#include <devbuf/env.h>
#include <stdlib.h>

enum { DEFAULT_BUFFERED_LIMIT = 16 << 20 };

/* Written only in a new child, which has one thread. Comparing process ids would cost a system call for each message.
 */
static unsigned fork_count;

static void count_fork(void)
{
    fork_count++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

void dvb_comm_init(devbuf_comm *comm, const dvb_transport *transport, devbuf_env *env,
                   const devbuf_comm_options *options)
{
    comm->transport = transport;
    comm->env = devbuf_env_retain(env);
    comm->buffered_limit = options->buffered_limit ? options->buffered_limit : DEFAULT_BUFFERED_LIMIT;
    comm->fork_count = &fork_count;
    comm->fork_count_at_creation = fork_count;
    atomic_init(&comm->references, 1);
    atomic_init(&comm->holds, 1);
    dvb_deferred_sends_init(&comm->deferred, comm);
}

void dvb_comm_hold(devbuf_comm *comm)
{
    atomic_fetch_add_explicit(&comm->holds, 1, memory_order_relaxed);
}

void dvb_comm_drop(devbuf_comm *comm)
{
    if (atomic_fetch_sub_explicit(&comm->holds, 1, memory_order_acq_rel) != 1)
        return;
    devbuf_message *spare = atomic_load(&comm->spare);
    if (spare)
        dvb_message_free(spare);
    comm->transport->deinit(comm);
    dvb_deferred_sends_deinit(&comm->deferred);
    devbuf_env_release(comm->env);
    free(comm);
}
