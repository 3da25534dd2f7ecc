#include "base/file_scratch.h"

#include <stdlib.h>
#include <sys/mman.h>

void dvb_file_scratch_pool_init(dvb_file_scratch_pool *pool)
{
    *pool = (dvb_file_scratch_pool){0};
    dvb_slots_init(&pool->slots, DVB_FILE_SCRATCH_COUNT);
}

void dvb_file_scratch_pool_deinit(dvb_file_scratch_pool *pool)
{
    for (size_t i = 0; i < DVB_FILE_SCRATCH_COUNT; i++) {
        dvb_aio_deinit(&pool->items[i].aio);
        free(pool->items[i].bounce);
    }
    dvb_slots_deinit(&pool->slots);
}

dvb_file_scratch *dvb_file_scratch_take(dvb_file_scratch_pool *pool)
{
    dvb_file_scratch *scratch = &pool->items[dvb_slots_take(&pool->slots)];
    if (scratch->bounce)
        return scratch;
    scratch->bounce = aligned_alloc(DVB_BOUNCE_SIZE, DVB_BOUNCE_SIZE);
    if (!scratch->bounce) {
        dvb_file_scratch_return(pool, scratch);
        return NULL;
    }
    /* In one huge page, a direct read is one piece of physical memory for the disk, and not hundreds. */
    madvise(scratch->bounce, DVB_BOUNCE_SIZE, MADV_HUGEPAGE);
    return scratch;
}

void dvb_file_scratch_return(dvb_file_scratch_pool *pool, dvb_file_scratch *scratch)
{
    dvb_slots_return(&pool->slots, (unsigned)(scratch - pool->items));
}
