/* Usage: bench_nixl shared-memory|tcp COMMAND OF THE PEER...
 * Reads blocks from another process's memory, against NIXL. Both sides move the same blocks, and the time of each
 * includes making its request from the blocks' numbers. */
#include "blocks.h"
#include "other_process.h"
#include "peer.h"
#include "plugins/remote/served.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEED = 1 };

typedef struct sides {
    block_batch batch;
    bench_peer nixl;
    bool nixl_ran_last;
} sides;

static void export_source(void)
{
    export_random_bytes(REGION, SEED);
}

/* An idle agent's progress thread takes a whole core, so NIXL's processes are stopped while devbuf runs. */
static void ask_nixl(const sides *run, char command)
{
    require(kill(-run->nixl.process, SIGCONT) == 0);
    peer_ask(&run->nixl, command);
    require(kill(-run->nixl.process, SIGSTOP) == 0);
}

static void read_with_devbuf(void *context)
{
    sides *run = context;
    blocks_run(&run->batch);
    run->nixl_ran_last = false;
}

static void read_with_nixl(void *context)
{
    sides *run = context;
    ask_nixl(run, PEER_LOAD);
    run->nixl_ran_last = true;
}

static void verify_and_spoil(void *context)
{
    sides *run = context;
    if (run->nixl_ran_last) {
        ask_nixl(run, PEER_VERIFY_AND_FREE);
    } else {
        blocks_verify(&run->batch);
        blocks_spoil(&run->batch);
    }
}

/* The file has 32-bit numbers: the size of a block, the destination's blocks, and then the source's. */
static void tell_blocks_to_nixl(const sides *run)
{
    const block_batch *batch = &run->batch;
    const size_t count = MOVED / batch->block;
    FILE *file = fopen("blocks", "wb");
    require(file && fwrite(&(uint32_t){(uint32_t)batch->block}, sizeof(uint32_t), 1, file) == 1);
    require(fwrite(batch->to, sizeof(uint32_t), count, file) == count);
    require(fwrite(batch->from, sizeof(uint32_t), count, file) == count && fclose(file) == 0);
    ask_nixl(run, PEER_PREPARE_BLOCKS);
}

/* The queue is on the source's device. This releases `src`. */
static void compare(sides *run, devbuf_device *device, devbuf_buffer *src, const char *routes)
{
    block_batch *batch = &run->batch;
    batch->src = src;
    must(devbuf_queue_create(device, NULL, &batch->queue));
    blocks_spoil(batch);
    for (uint64_t block = 4 * KIB; block <= MIB; block *= 16) {
        blocks_choose(batch, block, false);
        tell_blocks_to_nixl(run);
        bench_compare(&(bench_case){.name = text_of("blocks of %s, %s", devbuf_size_format(block).text, routes).chars,
                                    .ours = read_with_devbuf,
                                    .baseline = read_with_nixl,
                                    .after = verify_and_spoil,
                                    .context = run,
                                    .goal = TIMES_AS_FAST,
                                    .target = 1,
                                    .rounds = 9});
    }
    devbuf_queue_release(batch->queue);
    devbuf_buffer_release(src);
}

static void compare_remote(sides *run, devbuf_env *env, transport over, const char *routes)
{
    served server = served_start(over, ARGUMENTS("--device", "cpu"));
    devbuf_device *remote = bench_open(env, spec_of(server.at, "", "").chars);
    devbuf_buffer *src = NULL;
    must(devbuf_buffer_alloc(remote, REGION, NULL, &src));
    must(devbuf_buffer_write(src, 0, run->batch.source_bytes, REGION));
    compare(run, remote, src, routes);
    devbuf_device_release(remote);
    require(served_end(&server, SIGTERM) == 0);
}

int main(int argc, char **argv)
{
    require(argc > 2);
    const bool uses_tcp = strcmp(argv[1], "tcp") == 0;
    const pid_t exporter = uses_tcp ? 0 : start_other(export_source);
    static sides run;
    require(peer_start(&run.nixl, argv + 2));

    devbuf_env *env = bench_env();
    devbuf_device *cpu = bench_open(env, "cpu");
    run.batch.source_bytes = bench_bytes(REGION, SEED);
    must(devbuf_buffer_alloc(cpu, REGION, NULL, &run.batch.dst));
    if (uses_tcp) {
        compare_remote(&run, env, OVER_TLS, "remote on TLS / NIXL on plain TCP");
    } else {
        puts("devbuf copies from an imported buffer with helper threads. NIXL lets UCX choose its route.");
        compare(&run, cpu, import_random_bytes(cpu, &(uint8_t *){NULL}), "an imported buffer / NIXL on one host");
        stop_other(exporter);
        compare_remote(&run, env, OVER_UNIX, "remote on a Unix socket / NIXL on one host");
    }

    require(kill(-run.nixl.process, SIGCONT) == 0);
    peer_stop(&run.nixl);
    devbuf_buffer_release(run.batch.dst);
    devbuf_device_release(cpu);
    devbuf_env_release(env);
    free(run.batch.source_bytes);
    return 0;
}
