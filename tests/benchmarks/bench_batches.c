/* 64 MiB of blocks from random places in 256 MiB, as one batch: within `cpu`, and from a discrete device to a remote
 * one on a Unix socket. Our time includes building the batch's array. */
#include "blocks.h"
#include "plugins/remote/served.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void memcpy_loop(void *context)
{
    const block_batch *self = context;
    unsigned char *dst = devbuf_buffer_host_pointer(self->dst), *src = devbuf_buffer_host_pointer(self->src);
    for (uint64_t i = 0; i < MOVED / self->block; i++)
        memcpy(dst + self->to[i] * self->block, src + self->from[i] * self->block, self->block);
}

static void gather_by_hand(void *context)
{
    const block_batch *self = context;
    for (uint64_t i = 0; i < MOVED / self->block; i++)
        must(devbuf_buffer_read(self->scratch + i * self->block, self->src, self->from[i] * self->block, self->block));
    must(devbuf_buffer_write(self->dst, 0, self->scratch, MOVED));
}

/* A remote destination is dense, since that is all that the baseline's one copy can write. */
static void compare(block_batch *self, devbuf_device *to, devbuf_device *from)
{
    const bool is_remote = to != from;
    must(devbuf_queue_create(to, NULL, &self->queue));
    must(devbuf_buffer_alloc(to, is_remote ? MOVED : REGION, NULL, &self->dst));
    must(devbuf_buffer_alloc(from, REGION, NULL, &self->src));
    must(devbuf_buffer_write(self->src, 0, self->source_bytes, REGION));
    for (uint64_t block = 4 * KIB; block <= MIB; block *= 16) {
        blocks_choose(self, block, is_remote);
        char name[80];
        snprintf(name, sizeof name, "blocks of %s %s", devbuf_size_format(self->block).text,
                 is_remote ? "to remote / gathering, then one copy" : "on cpu / a memcpy loop");
        bench_compare(&(bench_case){.name = name,
                                    .ours = blocks_run,
                                    .baseline = is_remote ? gather_by_hand : memcpy_loop,
                                    .before = blocks_spoil,
                                    .after = blocks_verify,
                                    .context = self,
                                    .goal = TIMES_AS_FAST,
                                    .target = is_remote ? 0.9 : 1.4});
    }
    devbuf_buffer_release(self->dst);
    devbuf_buffer_release(self->src);
    devbuf_queue_release(self->queue);
}

int main(void)
{
    static block_batch self;
    self.source_bytes = bench_bytes(REGION, 1);
    self.scratch = bench_bytes(MOVED, 2);
    served server = served_start(OVER_UNIX, ARGUMENTS("--device", "cpu"));
    devbuf_env *env = bench_env();
    devbuf_device *cpu = bench_open(env, "cpu"), *discrete = bench_open(env, "cpu?strict=on");
    devbuf_device *remote = bench_open(env, spec_of(server.at, "", "").chars);
    compare(&self, cpu, cpu);
    compare(&self, remote, discrete);

    devbuf_device_release(remote);
    devbuf_device_release(discrete);
    devbuf_device_release(cpu);
    devbuf_env_release(env);
    free(self.source_bytes);
    free(self.scratch);
    return served_end(&server, SIGTERM) != 0;
}
