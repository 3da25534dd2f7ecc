/* A paged KV cache that holds more sequences than its device has room for.
 *
 *     kv_swap DEVICE SWAP_FILE [REMOTE_DEVICE]
 *
 * The sequences take turns. One that must make room is swapped out to a tier: host memory, a file, or a remote device.
 * All three are buffers, so one function swaps to and from any of them. On the device, each layer has an array of
 * blocks, and a sequence owns scattered ones. In a tier, a sequence's blocks lie end to end with their layers together,
 * so the file and the network see one large transfer. In place of attention, each turn appends one block of known
 * bytes, and all blocks are checked at the end. */
#include <devbuf/devbuf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LAYERS = 8,
    BLOCK_BYTES = 4096, /* the keys and values of one block of tokens, in one layer */
    SEQUENCES = 7,
    MAX_BLOCKS = 12, /* of one sequence */
    DEVICE_BLOCKS = 2 * MAX_BLOCKS,
    MAX_TIERS = 3
};

static const uint64_t LAYER_BYTES = (uint64_t)DEVICE_BLOCKS * BLOCK_BYTES;
static const uint64_t SWAPPED_BLOCK_BYTES = (uint64_t)LAYERS * BLOCK_BYTES;
static const uint64_t TIER_BYTES = (uint64_t)SEQUENCES * MAX_BLOCKS * LAYERS * BLOCK_BYTES;

typedef struct tier {
    const char *name;
    devbuf_buffer *buffer;
    unsigned blocks_out, blocks_in;
} tier;

typedef struct sequence {
    unsigned id, block_count;
    unsigned block_table[MAX_BLOCKS]; /* where its blocks are on the device, unless it is swapped out */
    tier *swapped_to;
} sequence;

typedef struct cache {
    devbuf_queue *queue;
    devbuf_buffer *blocks;
    unsigned free_blocks[DEVICE_BLOCKS], free_count;
    tier tiers[MAX_TIERS];
    unsigned tier_count, swap_count;
    sequence sequences[SEQUENCES];
} cache;

static void check(devbuf_status status)
{
    if (status == DEVBUF_OK)
        return;
    fprintf(stderr, "kv_swap: %s\n", devbuf_last_error());
    exit(1);
}

/* One entry of the batch moves one block of every layer. Nothing here waits: the queue keeps the order, so a block
 * may be given to another sequence as soon as its swap is enqueued. */
static void enqueue_swap(cache *kv, const sequence *seq, const tier *place, bool is_outward)
{
    const devbuf_rows outward = {
        .width = BLOCK_BYTES, .count = LAYERS, .dst_pitch = BLOCK_BYTES, .src_pitch = LAYER_BYTES};
    const devbuf_rows inward = {
        .width = BLOCK_BYTES, .count = LAYERS, .dst_pitch = LAYER_BYTES, .src_pitch = BLOCK_BYTES};
    devbuf_rows_copy copies[MAX_BLOCKS];
    for (unsigned i = 0; i < seq->block_count; i++) {
        const uint64_t on_device = (uint64_t)seq->block_table[i] * BLOCK_BYTES;
        const uint64_t in_tier = (seq->id * MAX_BLOCKS + i) * SWAPPED_BLOCK_BYTES;
        if (is_outward)
            copies[i] = (devbuf_rows_copy){.dst = place->buffer,
                                           .dst_offset = in_tier,
                                           .src = kv->blocks,
                                           .src_offset = on_device,
                                           .rows = outward};
        else
            copies[i] = (devbuf_rows_copy){.dst = kv->blocks,
                                           .dst_offset = on_device,
                                           .src = place->buffer,
                                           .src_offset = in_tier,
                                           .rows = inward};
    }
    check(devbuf_queue_copy_rows_batch(kv->queue, copies, seq->block_count, NULL));
}

/* A real cache would choose the tier by how soon the sequence is needed again. This one uses each in turn. */
static void swap_out(cache *kv, sequence *seq)
{
    seq->swapped_to = &kv->tiers[kv->swap_count++ % kv->tier_count];
    seq->swapped_to->blocks_out += seq->block_count;
    enqueue_swap(kv, seq, seq->swapped_to, true);
    for (unsigned i = 0; i < seq->block_count; i++)
        kv->free_blocks[kv->free_count++] = seq->block_table[i];
}

/* Takes a free block for `seq`. To get one, it swaps out the sequence whose turn is furthest away. */
static unsigned take_block(cache *kv, const sequence *seq)
{
    for (unsigned distance = SEQUENCES - 1; kv->free_count == 0; distance--) {
        sequence *other = &kv->sequences[(seq->id + distance) % SEQUENCES];
        if (!other->swapped_to && other->block_count)
            swap_out(kv, other);
    }
    return kv->free_blocks[--kv->free_count];
}

static void swap_in(cache *kv, sequence *seq)
{
    if (!seq->swapped_to)
        return;
    for (unsigned i = 0; i < seq->block_count; i++)
        seq->block_table[i] = take_block(kv, seq);
    enqueue_swap(kv, seq, seq->swapped_to, false);
    seq->swapped_to->blocks_in += seq->block_count;
    seq->swapped_to = NULL;
}

static uint32_t content_of(const sequence *seq, unsigned block, unsigned layer)
{
    return 1U << 24 | seq->id << 16 | block << 8 | layer;
}

static uint64_t offset_of(const sequence *seq, unsigned block, unsigned layer)
{
    return layer * LAYER_BYTES + (uint64_t)seq->block_table[block] * BLOCK_BYTES;
}

static void append_block(cache *kv, sequence *seq)
{
    const unsigned block = seq->block_count;
    seq->block_table[block] = take_block(kv, seq);
    seq->block_count++;
    for (unsigned layer = 0; layer < LAYERS; layer++) {
        const uint32_t word = content_of(seq, block, layer);
        check(devbuf_queue_fill(kv->queue, kv->blocks, offset_of(seq, block, layer), BLOCK_BYTES, &word, sizeof word,
                                NULL));
    }
}

static unsigned count_wrong_words(cache *kv, const sequence *seq)
{
    static uint32_t words[MAX_BLOCKS][LAYERS][BLOCK_BYTES / sizeof(uint32_t)];
    for (unsigned block = 0; block < seq->block_count; block++)
        for (unsigned layer = 0; layer < LAYERS; layer++)
            check(devbuf_queue_read(kv->queue, words[block][layer], kv->blocks, offset_of(seq, block, layer),
                                    BLOCK_BYTES, NULL));
    check(devbuf_queue_finish(kv->queue, DEVBUF_FOREVER));
    unsigned wrong = 0;
    for (unsigned block = 0; block < seq->block_count; block++)
        for (unsigned layer = 0; layer < LAYERS; layer++)
            for (size_t i = 0; i < BLOCK_BYTES / sizeof(uint32_t); i++)
                wrong += words[block][layer][i] != content_of(seq, block, layer);
    return wrong;
}

static devbuf_buffer **add_tier(cache *kv, const char *name)
{
    kv->tiers[kv->tier_count].name = name;
    return &kv->tiers[kv->tier_count++].buffer;
}

static void open_tiers(cache *kv, devbuf_env *env, devbuf_device *device, const char *path, const char *remote_spec)
{
    check(devbuf_buffer_alloc_host(device, TIER_BYTES, 0, add_tier(kv, "host")));

    const int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0) {
        perror(path);
        exit(1);
    }
    unlink(path); /* The buffer keeps the file open, and nothing is left behind after a crash. */
    check(devbuf_buffer_from_file(device, fd, 0, TIER_BYTES, DEVBUF_FILE_WRITABLE | DEVBUF_FILE_DIRECT,
                                  add_tier(kv, "file")));
    close(fd);

    if (remote_spec) {
        devbuf_device *remote = NULL;
        check(devbuf_device_open(env, remote_spec, &remote));
        check(devbuf_buffer_alloc(remote, TIER_BYTES, NULL, add_tier(kv, "remote")));
        devbuf_device_release(remote);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fprintf(stderr, "usage: kv_swap DEVICE SWAP_FILE [REMOTE_DEVICE]\n");
        return 2;
    }
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    cache kv = {0};
    check(devbuf_env_create(NULL, &env));
    check(devbuf_env_load_plugins(env, NULL));
    check(devbuf_device_open(env, argv[1], &device));
    check(devbuf_queue_create(device, NULL, &kv.queue));
    check(devbuf_buffer_alloc(device, LAYERS * LAYER_BYTES, NULL, &kv.blocks));
    open_tiers(&kv, env, device, argv[2], argv[3]);
    for (; kv.free_count < DEVICE_BLOCKS; kv.free_count++)
        kv.free_blocks[kv.free_count] = kv.free_count;
    for (unsigned id = 0; id < SEQUENCES; id++)
        kv.sequences[id].id = id;

    for (unsigned turn = 0; turn < SEQUENCES * MAX_BLOCKS; turn++) {
        swap_in(&kv, &kv.sequences[turn % SEQUENCES]);
        append_block(&kv, &kv.sequences[turn % SEQUENCES]);
    }
    unsigned wrong = 0;
    for (unsigned id = 0; id < SEQUENCES; id++) {
        swap_in(&kv, &kv.sequences[id]);
        wrong += count_wrong_words(&kv, &kv.sequences[id]);
    }

    for (unsigned i = 0; i < kv.tier_count; i++) {
        printf("%s: %u blocks out, %u in\n", kv.tiers[i].name, kv.tiers[i].blocks_out, kv.tiers[i].blocks_in);
        devbuf_buffer_release(kv.tiers[i].buffer);
    }
    printf("%d blocks in room for %d: %u wrong words\n", SEQUENCES * MAX_BLOCKS, DEVICE_BLOCKS, wrong);
    devbuf_buffer_release(kv.blocks);
    devbuf_queue_release(kv.queue);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return wrong != 0;
}
