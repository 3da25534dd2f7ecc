/* A batch that moves 64 MiB of blocks between random places in two regions of 256 MiB, as for a KV cache. */
#ifndef TESTS_BENCHMARKS_BLOCKS_H
#define TESTS_BENCHMARKS_BLOCKS_H

#include "measure.h"

#define REGION (256 * MIB)
#define MOVED (64 * MIB)
#define MAX_BLOCKS (REGION / (4 * KIB))

typedef struct block_batch {
    devbuf_queue *queue;
    devbuf_buffer *dst, *src;
    unsigned char *source_bytes; /* what `src` holds */
    unsigned char *scratch;      /* MOVED bytes; needed only where `dst` has no host pointer */
    uint64_t block;
    uint32_t to[MAX_BLOCKS], from[MAX_BLOCKS];
    devbuf_copy copies[MOVED / (4 * KIB)];
} block_batch;

/* Picks the blocks of this size. With `is_dense` they arrive side by side, at the start of `dst`. */
void blocks_choose(block_batch *self, uint64_t block, bool is_dense);

/* These take a block_batch. The time of a run includes building the batch's array. */
bench_fn blocks_run, blocks_spoil, blocks_verify;

#endif
