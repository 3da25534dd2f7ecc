/* The shared cases with threads as ranks. */
#include "ranks.h"

#include <pthread.h>

typedef struct player {
    void (*play)(devbuf_comm *comm);
    devbuf_comm *comm;
    pthread_t thread;
} player;

static void *run_player(void *argument)
{
    const player *self = argument;
    self->play(self->comm);
    return NULL;
}

void run_on_ranks(devbuf_env *env, const devbuf_comm_options *options, void (*play)(devbuf_comm *comm))
{
    devbuf_comm *comms[RANKS];
    player players[RANKS];
    assert_ok(devbuf_comm_create_local(env, RANKS, options, comms));
    for (int i = 0; i < RANKS; i++) {
        players[i] = (player){play, comms[i]};
        assert_int_equal(pthread_create(&players[i].thread, NULL, run_player, &players[i]), 0);
    }
    for (int i = 0; i < RANKS; i++)
        pthread_join(players[i].thread, NULL);
}

static void rank_that_leaves_wakes_threads_that_wait_for_it(party *me)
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
