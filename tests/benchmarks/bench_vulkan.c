/* The Vulkan backend beside a hand-written loop (vulkan_loop.h). Usage: bench_vulkan SPEC [TEXT]
 * With TEXT, it runs only the rows that have it in their name.
 *
 * Both sides work on the same device memory, and every round's bytes are verified. */
#include "measure.h"
#include "support/units.h"
#include "vulkan_loop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_COUNT = 10000, BLOCK_SIZE = 4096 };
static const uint32_t FILL_WORD = 0x01020304;

typedef struct bench {
    const char *filter;
    devbuf_device *device;
    devbuf_queue *queue;
    vulkan_loop loop;
    uint64_t size, repeats;
    devbuf_buffer *dst, *src;
    VkBuffer dst_handle, src_handle;
    VkDeviceSize dst_offset, src_offset;
    loop_buffer staging;
    unsigned char *source, *received, *expected;
    devbuf_copy copies[BLOCK_COUNT];
    VkBufferCopy regions[BLOCK_COUNT];
} bench;

static void copy_by_hand(const bench *b, VkBuffer dst, VkDeviceSize dst_offset, VkBuffer src, VkDeviceSize src_offset)
{
    const VkBufferCopy region = {.srcOffset = src_offset, .dstOffset = dst_offset, .size = b->size};
    loop_begin(&b->loop);
    vkCmdCopyBuffer(b->loop.commands, src, dst, 1, &region);
    loop_finish(&b->loop);
}

static void write_ours(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++)
        must(devbuf_buffer_write(b->dst, 0, b->source, b->size));
}

static void write_by_hand(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++) {
        memcpy(b->staging.mapped, b->source, b->size);
        copy_by_hand(b, b->dst_handle, b->dst_offset, b->staging.handle, 0);
    }
}

static void read_ours(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++)
        must(devbuf_buffer_read(b->received, b->src, 0, b->size));
}

static void read_by_hand(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++) {
        copy_by_hand(b, b->staging.handle, 0, b->src_handle, b->src_offset);
        memcpy(b->received, b->staging.mapped, b->size);
    }
}

static void fill_ours(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++)
        must(devbuf_buffer_fill(b->dst, 0, b->size, &FILL_WORD, sizeof FILL_WORD));
}

static void fill_by_hand(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++) {
        loop_begin(&b->loop);
        vkCmdFillBuffer(b->loop.commands, b->dst_handle, b->dst_offset, b->size, FILL_WORD);
        loop_finish(&b->loop);
    }
}

static void copy_ours(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++)
        must(devbuf_buffer_copy(b->dst, 0, b->src, 0, b->size));
}

static void copy_baseline(void *context)
{
    const bench *b = context;
    for (uint64_t i = 0; i < b->repeats; i++)
        copy_by_hand(b, b->dst_handle, b->dst_offset, b->src_handle, b->src_offset);
}

static void scatter_singly(void *context)
{
    const bench *b = context;
    for (const devbuf_copy *copy = b->copies; copy < b->copies + BLOCK_COUNT; copy++)
        must(devbuf_queue_copy(b->queue, copy->dst, copy->dst_offset, copy->src, copy->src_offset, copy->size, NULL));
    must(devbuf_queue_finish(b->queue, DEVBUF_FOREVER));
}

static void scatter_as_batch(void *context)
{
    const bench *b = context;
    must(devbuf_queue_copy_batch(b->queue, b->copies, BLOCK_COUNT, NULL));
    must(devbuf_queue_finish(b->queue, DEVBUF_FOREVER));
}

/* The author knows that the copies are independent, and records no barrier between them. */
static void scatter_by_commands(void *context)
{
    const bench *b = context;
    loop_begin(&b->loop);
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        vkCmdCopyBuffer(b->loop.commands, b->src_handle, b->dst_handle, 1, &b->regions[i]);
    loop_finish(&b->loop);
}

static void scatter_by_regions(void *context)
{
    const bench *b = context;
    loop_begin(&b->loop);
    vkCmdCopyBuffer(b->loop.commands, b->src_handle, b->dst_handle, BLOCK_COUNT, b->regions);
    loop_finish(&b->loop);
}

static void spoil_device(void *context)
{
    const bench *b = context;
    must(devbuf_buffer_fill(b->dst, 0, b->size, "", 1));
}

static void spoil_host(void *context)
{
    const bench *b = context;
    memset(b->received, 0, b->size);
}

static void verify_host(void *context)
{
    const bench *b = context;
    require(memcmp(b->received, b->expected, b->size) == 0);
}

static void verify_device(void *context)
{
    const bench *b = context;
    must(devbuf_buffer_read(b->received, b->dst, 0, b->size));
    verify_host(context);
}

static void compare(bench *b, const char *what, bench_fn *ours, bench_fn *baseline)
{
    char name[80];
    snprintf(name, sizeof name, "%s, %s", what, devbuf_size_format(b->size).text);
    if (strstr(name, b->filter))
        bench_compare(&(bench_case){.name = name,
                                    .ours = ours,
                                    .baseline = baseline,
                                    .before = ours == read_ours ? spoil_host : spoil_device,
                                    .after = ours == read_ours ? verify_host : verify_device,
                                    .context = b,
                                    .operations = b->repeats,
                                    .goal = TIMES_AS_FAST,
                                    .target = 0.9,
                                    .rounds = b->size > 64 * DVB_MIB ? 9 : 21});
}

static void set_up(bench *b, uint64_t size)
{
    b->size = size;
    b->repeats = size > DVB_MIB ? 1 : 100;
    b->source = bench_bytes(size, 1);
    b->expected = bench_bytes(size, 1);
    b->received = bench_bytes(size, 2);
    b->staging = loop_buffer_create(&b->loop, size);
    memset(b->staging.mapped, 0, size);
    must(devbuf_buffer_alloc(b->device, size, NULL, &b->dst));
    must(devbuf_buffer_alloc(b->device, size, NULL, &b->src));
    must(devbuf_buffer_write(b->src, 0, b->source, size));
    must(devbuf_vulkan_buffer(b->dst, &b->dst_handle, &b->dst_offset));
    must(devbuf_vulkan_buffer(b->src, &b->src_handle, &b->src_offset));
}

static void tear_down(const bench *b)
{
    devbuf_buffer_release(b->dst);
    devbuf_buffer_release(b->src);
    loop_buffer_destroy(&b->loop, &b->staging);
    free(b->source);
    free(b->expected);
    free(b->received);
}

static void compare_transfers(bench *b, uint64_t size)
{
    set_up(b, size);
    compare(b, "write", write_ours, write_by_hand);
    compare(b, "read", read_ours, read_by_hand);
    compare(b, "copy", copy_ours, copy_baseline);
    for (uint64_t offset = 0; offset < size; offset += sizeof FILL_WORD)
        memcpy(b->expected + offset, &FILL_WORD, sizeof FILL_WORD);
    compare(b, "fill", fill_ours, fill_by_hand);
    tear_down(b);
}

static void shuffle(uint64_t *offsets, uint64_t seed)
{
    for (uint64_t i = 0; i < BLOCK_COUNT; i++) {
        const uint64_t other = random_below(&seed, i + 1);
        offsets[i] = offsets[other];
        offsets[other] = i * BLOCK_SIZE;
    }
}

static void compare_scattered(bench *b)
{
    static uint64_t to[BLOCK_COUNT], from[BLOCK_COUNT];
    set_up(b, (uint64_t)BLOCK_COUNT * BLOCK_SIZE);
    shuffle(to, 1);
    shuffle(from, 2);
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        b->copies[i] =
            (devbuf_copy){.dst = b->dst, .dst_offset = to[i], .src = b->src, .src_offset = from[i], .size = BLOCK_SIZE};
        b->regions[i] = (VkBufferCopy){
            .srcOffset = b->src_offset + from[i], .dstOffset = b->dst_offset + to[i], .size = BLOCK_SIZE};
        memcpy(b->expected + to[i], b->source + from[i], BLOCK_SIZE);
    }
    compare(b, "10,000 queued scattered copies", scatter_singly, scatter_by_commands);
    compare(b, "10,000 scattered copies in a batch", scatter_as_batch, scatter_by_regions);
    tear_down(b);
}

int main(int argc, char **argv)
{
    static bench b;
    require(argc == 2 || argc == 3);
    devbuf_env *env = bench_env();
    if (devbuf_device_count(env, "vulkan", &(uint32_t){0}) != DEVBUF_OK) {
        puts(devbuf_last_error());
        return BENCH_SKIPPED;
    }
    b.filter = argc == 3 ? argv[2] : "";
    b.device = bench_open(env, argv[1]);
    b.loop = loop_create(b.device);
    must(devbuf_queue_create(b.device, NULL, &b.queue));
    compare_transfers(&b, DVB_MIB);
    compare_transfers(&b, 256 * DVB_MIB);
    compare_scattered(&b);
    devbuf_queue_release(b.queue);
    loop_destroy(&b.loop);
    devbuf_device_release(b.device);
    devbuf_env_release(env);
    return 0;
}
