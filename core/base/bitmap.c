#include "base/bitmap.h"

#include <stdlib.h>

bool dvb_bitmap_init(dvb_bitmap *bitmap, uint64_t count)
{
    bitmap->words = calloc(count / DVB_WORD_BITS + 1, sizeof *bitmap->words);
    return bitmap->words;
}

void dvb_bitmap_deinit(dvb_bitmap *bitmap)
{
    free(bitmap->words);
    bitmap->words = NULL;
}

void dvb_bitmap_set(dvb_bitmap *bitmap, dvb_run run, bool value)
{
    for (uint64_t at = run.first, count; at < run.end; at += count) {
        count = dvb_min(run.end - at, DVB_WORD_BITS - at % DVB_WORD_BITS);
        const uint64_t mask = UINT64_MAX >> (DVB_WORD_BITS - count) << at % DVB_WORD_BITS;
        if (value)
            bitmap->words[at / DVB_WORD_BITS] |= mask;
        else
            bitmap->words[at / DVB_WORD_BITS] &= ~mask;
    }
}

bool dvb_bitmap_next_run(const dvb_bitmap *bitmap, bool value, uint64_t limit, dvb_run *run)
{
    run->first = dvb_bitmap_find(bitmap, (dvb_run){.first = run->end, .end = limit}, value);
    run->end = dvb_bitmap_find(bitmap, (dvb_run){.first = run->first, .end = limit}, !value);
    return run->first < run->end;
}
