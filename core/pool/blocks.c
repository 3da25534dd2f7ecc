/* The host memory for a pool's bookkeeping. */
#include "pool/pool.h"

#include <stdlib.h>

enum { BLOCKS_PER_CHUNK = 128 };

typedef struct dvb_block_chunk {
    struct dvb_block_chunk *next;
    dvb_block blocks[BLOCKS_PER_CHUNK];
} dvb_block_chunk;

bool dvb_pool_add_spares(devbuf_pool *pool)
{
    dvb_block_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return false;
    chunk->next = pool->chunks;
    pool->chunks = chunk;
    for (size_t i = BLOCKS_PER_CHUNK; i-- > 0;) {
        dvb_block *block = &chunk->blocks[i];
        *block = (dvb_block){.bin = DVB_NO_BIN, .buffer = {.owner = &block->buffer, .dispose = dvb_pool_dispose}};
        dvb_pool_keep_spare(pool, block);
    }
    return true;
}

void dvb_pool_free_blocks(devbuf_pool *pool)
{
    while (pool->chunks) {
        dvb_block_chunk *chunk = pool->chunks;
        pool->chunks = chunk->next;
        free(chunk);
    }
}
