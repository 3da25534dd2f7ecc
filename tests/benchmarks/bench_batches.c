/* 64 MiB of blocks from random places in 256 MiB, as one batch: within `cpu`, and from a discrete device to a remote
 * one on a Unix socket. Our time includes building the batch's array. */
#include "measure.h"
#include "plugins/remote/served.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define REGION (256 * MIB)
#define MOVED (64 * MIB)
#define MAX_BLOCKS (REGION / (4 * KIB))

typedef struct bench {
    devbuf_queue *queue;
    devbuf_buffer *dst, *src;
    unsigned char *source_bytes, *scratch;
    uint64_t block;
    uint32_t to[MAX_BLOCKS], from[MAX_BLOCKS];
    devbuf_copy copies[MOVED / (4 * KIB)];
} bench;

static void number_blocks(uint32_t *blocks, uint64_t count, uint64_t shuffle_seed)
{
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t other = shuffle_seed ? random_below(&shuffle_seed, i + 1) : i;
        blocks[i] = blocks[other];
        blocks[other] = i;
    }
}

static void run_batch(void *context)
{
    bench *self = context;
    const uint64_t block = self->block, count = MOVED / block;
    for (uint64_t i = 0; i < count; i++)
        self->copies[i] = (devbuf_copy){.dst = self->dst,
                                        .dst_offset = self->to[i] * block,
                                        .src = self->src,
                                        .src_offset = self->from[i] * block,
                                        .size = block};
    must(devbuf_queue_copy_batch(self->queue, self->copies, count, NULL));
    must(devbuf_queue_finish(self->queue, DEVBUF_FOREVER));
}

static void memcpy_loop(void *context)
{
    const bench *self = context;
    unsigned char *dst = devbuf_buffer_host_pointer(self->dst), *src = devbuf_buffer_host_pointer(self->src);
    for (uint64_t i = 0; i < MOVED / self->block; i++)
        memcpy(dst + self->to[i] * self->block, src + self->from[i] * self->block, self->block);
}

static void gather_by_hand(void *context)
{
    const bench *self = context;
    for (uint64_t i = 0; i < MOVED / self->block; i++)
        must(devbuf_buffer_read(self->scratch + i * self->block, self->src, self->from[i] * self->block, self->block));
    must(devbuf_buffer_write(self->dst, 0, self->scratch, MOVED));
}

static void spoil(void *context)
{
    const bench *self = context;
    must(devbuf_buffer_fill(self->dst, 0, devbuf_buffer_size(self->dst), "?", 1));
}

static void verify(void *context)
{
    const bench *self = context;
    const unsigned char *got = devbuf_buffer_host_pointer(self->dst);
    if (!got) {
        must(devbuf_buffer_read(self->scratch, self->dst, 0, MOVED));
        got = self->scratch;
    }
    for (uint64_t i = 0; i < MOVED / self->block; i++)
        require(memcmp(got + self->to[i] * self->block, self->source_bytes + self->from[i] * self->block,
                       self->block) == 0);
}

/* A remote destination is dense, since that is all that the baseline's one copy can write. */
static void compare(bench *self, devbuf_device *to, devbuf_device *from)
{
    const bool is_remote = to != from;
    must(devbuf_queue_create(to, NULL, &self->queue));
    must(devbuf_buffer_alloc(to, is_remote ? MOVED : REGION, NULL, &self->dst));
    must(devbuf_buffer_alloc(from, REGION, NULL, &self->src));
    must(devbuf_buffer_write(self->src, 0, self->source_bytes, REGION));
    for (self->block = 4 * KIB; self->block <= MIB; self->block *= 16) {
        number_blocks(self->from, REGION / self->block, 1);
        number_blocks(self->to, REGION / self->block, is_remote ? 0 : 2);
        char name[80];
        snprintf(name, sizeof name, "blocks of %s %s", devbuf_size_format(self->block).text,
                 is_remote ? "to remote / gathering, then one copy" : "on cpu / a memcpy loop");
        bench_compare(&(bench_case){.name = name,
                                    .ours = run_batch,
                                    .baseline = is_remote ? gather_by_hand : memcpy_loop,
                                    .before = spoil,
                                    .after = verify,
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
    static bench self;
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
