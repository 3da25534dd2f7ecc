/* A set of page numbers that can tell in logarithmic time, and without a lock, whether it has all of a run.
 *
 * It is a hierarchical bitmap. Level 0 has a bit for each page, and a bit of a higher level says that a whole word of
 * the level below is full. One thread at a time may change it, while any number read it. */
#ifndef CORE_BASE_PAGE_SET_H
#define CORE_BASE_PAGE_SET_H

#include "base/bitmap.h"

enum { DVB_MAX_PAGE_LEVELS = 11 }; /* enough for any 64-bit count */

typedef struct dvb_page_set {
    size_t level_count;
    dvb_bitmap levels[DVB_MAX_PAGE_LEVELS];
} dvb_page_set;

/* It starts empty. Returns false if there is no memory; deinitialise it in either case. */
bool dvb_page_set_init(dvb_page_set *set, uint64_t page_count);
void dvb_page_set_deinit(dvb_page_set *set);

void dvb_page_set_add(dvb_page_set *set, dvb_run pages);
void dvb_page_set_remove(dvb_page_set *set, dvb_run pages);
bool dvb_page_set_has_all(const dvb_page_set *set, dvb_run pages);

/* The set as one bit for each page, for reading only. */
static inline const dvb_bitmap *dvb_page_set_bits(const dvb_page_set *set)
{
    return &set->levels[0];
}

#endif
