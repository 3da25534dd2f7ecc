/* The two ranks as threads of one process. */
#include "network.h"

#include <pthread.h>

static devbuf_env *env;

static void *run_first_rank(void *comm)
{
    run_rank(env, comm);
    return NULL;
}

int main(void)
{
    devbuf_comm *ranks[2];
    pthread_t first;
    check(devbuf_env_create(NULL, &env));
    check(devbuf_env_load_plugins(env, NULL));
    check(devbuf_comm_create_local(env, 2, NULL, ranks));
    if (pthread_create(&first, NULL, run_first_rank, ranks[0]) != 0)
        return 1;
    bool good = run_rank(env, ranks[1]);
    pthread_join(first, NULL);
    devbuf_comm_release(ranks[0]);
    devbuf_comm_release(ranks[1]);
    devbuf_env_release(env);
    return !good;
}
