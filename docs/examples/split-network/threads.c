/* The two ranks as threads of one process. */
#include "network.h"

#include <pthread.h>

static devbuf_env *env;
static bool good;

static void *run_second_rank(void *comm)
{
    good = run_rank(env, comm);
    return NULL;
}

int main(void)
{
    devbuf_comm *ranks[2];
    pthread_t second;
    check(devbuf_env_create(NULL, &env));
    check(devbuf_env_load_plugins(env, NULL));
    check(devbuf_comm_create_local(env, 2, NULL, ranks));
    if (pthread_create(&second, NULL, run_second_rank, ranks[1]) != 0)
        return 1;
    run_rank(env, ranks[0]);
    pthread_join(second, NULL);
    devbuf_comm_release(ranks[0]);
    devbuf_comm_release(ranks[1]);
    devbuf_env_release(env);
    return !good;
}
