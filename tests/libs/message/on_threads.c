/* The shared cases with threads as ranks. */
#include "ranks.h"

#include <pthread.h>

typedef struct rank_thread {
    void (*run_rank)(devbuf_comm *comm);
    devbuf_comm *comm;
    pthread_t thread;
} rank_thread;

static void *rank_thread_main(void *argument)
{
    const rank_thread *self = argument;
    self->run_rank(self->comm);
    return NULL;
}

void run_on_ranks(devbuf_env *env, const devbuf_comm_options *options, void (*run_rank)(devbuf_comm *comm))
{
    devbuf_comm *comms[RANKS];
    rank_thread threads[RANKS];
    assert_ok(devbuf_comm_create_local(env, RANKS, options, comms));
    for (int i = 0; i < RANKS; i++) {
        threads[i] = (rank_thread){.run_rank = run_rank, .comm = comms[i]};
        assert_int_equal(pthread_create(&threads[i].thread, NULL, rank_thread_main, &threads[i]), 0);
    }
    for (int i = 0; i < RANKS; i++)
        pthread_join(threads[i].thread, NULL);
}

static void rank_that_leaves_wakes_threads_that_wait_for_it(test_rank *me)
{
    if (me->rank == 1)
        assert_fails(devbuf_comm_receive(me->comm, NULL, 0, 0, 0, 0, NULL), DEVBUF_ERR_UNAVAILABLE, "rank 0 has left");
    if (me->rank == 2)
        assert_fails(devbuf_comm_probe(me->comm, 1, 0, DEVBUF_FOREVER, NULL), DEVBUF_ERR_UNAVAILABLE,
                     "rank 1 has left");
    if (me->rank == 0)
        assert_fails(devbuf_comm_probe(me->comm, 0, 0, 5000000, NULL), DEVBUF_ERR_TIMEOUT, "");
    devbuf_comm_release(me->comm);
    me->comm = NULL;
}

const scenario transport_scenarios[] = {
    SCENARIO(rank_that_leaves_wakes_threads_that_wait_for_it),
    {0},
};

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv);
}
