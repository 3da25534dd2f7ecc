/* Usage: bench_small_writes RELEASE_WORKER
 * What a queued write of 64 bytes costs on cpu, against release 0.1. */
#include "peer.h"
#include "small_writes.h"

typedef struct sides {
    small_writes writes;
    bench_peer peer;
    bool waits_for_each, peer_ran_last;
} sides;

static void write_here(void *context)
{
    sides *run = context;
    small_writes_run(&run->writes, run->waits_for_each);
    run->peer_ran_last = false;
}

static void write_in_peer(void *context)
{
    sides *run = context;
    peer_ask(&run->peer, run->waits_for_each ? PEER_WRITE_AND_WAIT : PEER_WRITE);
    run->peer_ran_last = true;
}

static void verify(void *context)
{
    const sides *run = context;
    if (run->peer_ran_last)
        peer_ask(&run->peer, PEER_VERIFY_WRITES);
    else
        small_writes_verify_and_clear(&run->writes);
}

int main(int argc, char **argv)
{
    require(argc == 2);
    sides run = {0};
    if (!peer_start_release(&run.peer, argv[1]))
        return BENCH_SKIPPED;
    devbuf_env *env = bench_env();
    devbuf_device *device = bench_open(env, "cpu");
    run.writes = small_writes_create(device);

    bench_case test = {.name = "cpu: queued 64-byte write, against 0.1",
                       .ours = write_here,
                       .baseline = write_in_peer,
                       .after = verify,
                       .context = &run,
                       .operations = SMALL_WRITES,
                       .goal = TIMES_AS_LONG,
                       .target = 1.1,
                       .rounds = 21};
    bench_compare(&test);
    test.name = "cpu: queued 64-byte write and its wait, against 0.1";
    run.waits_for_each = true;
    bench_compare(&test);

    small_writes_deinit(&run.writes);
    devbuf_device_release(device);
    devbuf_env_release(env);
    peer_stop(&run.peer);
    return 0;
}
