#include "blocks.h"

static void number_blocks(uint32_t *blocks, uint64_t count, uint64_t shuffle_seed)
{
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t other = shuffle_seed ? random_below(&shuffle_seed, i + 1) : i;
        blocks[i] = blocks[other];
        blocks[other] = i;
    }
}

void blocks_choose(block_batch *self, uint64_t block, bool is_dense)
{
    self->block = block;
    number_blocks(self->from, REGION / block, 1);
    number_blocks(self->to, REGION / block, is_dense ? 0 : 2);
}

void blocks_run(void *context)
{
    block_batch *self = context;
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

void blocks_spoil(void *context)
{
    const block_batch *self = context;
    must(devbuf_buffer_fill(self->dst, 0, devbuf_buffer_size(self->dst), "?", 1));
}

void blocks_verify(void *context)
{
    const block_batch *self = context;
    const unsigned char *got = devbuf_buffer_host_pointer(self->dst);
    if (!got) {
        must(devbuf_buffer_read(self->scratch, self->dst, 0, MOVED));
        got = self->scratch;
    }
    for (uint64_t i = 0; i < MOVED / self->block; i++)
        require(memcmp(got + self->to[i] * self->block, self->source_bytes + self->from[i] * self->block,
                       self->block) == 0);
}
