/* A fixed number of bits that are read and changed in runs. Each word is atomic, so threads may change different bits
 * at once, and read while others change them. */
#ifndef CORE_BASE_BITMAP_H
#define CORE_BASE_BITMAP_H

#include "support/math.h"

enum { DVB_WORD_BITS = 64 };

/* The indices from `first` up to, but not including, `end`. */
typedef struct dvb_run {
    uint64_t first, end;
} dvb_run;

typedef struct dvb_bitmap {
    _Atomic uint64_t *words;
} dvb_bitmap;

/* All bits start as false. Returns false if there is no memory. A zeroed bitmap may be deinitialised too. */
bool dvb_bitmap_init(dvb_bitmap *bitmap, uint64_t count);
void dvb_bitmap_deinit(dvb_bitmap *bitmap);

void dvb_bitmap_set(dvb_bitmap *bitmap, dvb_run run, bool value);

/* The first index in the run whose bit has this value, or the run's end. */
static inline uint64_t dvb_bitmap_find(const dvb_bitmap *bitmap, dvb_run run, bool value)
{
    for (uint64_t at = run.first; at < run.end; at = dvb_round_up(at + 1, DVB_WORD_BITS)) {
        const uint64_t word = bitmap->words[at / DVB_WORD_BITS];
        const uint64_t matches = (value ? word : ~word) >> at % DVB_WORD_BITS;
        if (matches)
            return dvb_min(at + (uint64_t)__builtin_ctzll(matches), run.end);
    }
    return run.end;
}

/* Moves `run` on to the next run of bits with this value that starts at or after its end, and stops at `limit`. False
 * if there is none. To visit all such runs from some index on, start with `{.end = index}`. */
bool dvb_bitmap_next_run(const dvb_bitmap *bitmap, bool value, uint64_t limit, dvb_run *run);

#endif
