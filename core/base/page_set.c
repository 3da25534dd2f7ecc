#include "base/page_set.h"

/* The words that have a bit of the run, which are the indices of their bits on the next level. */
static dvb_run words_touched(dvb_run run)
{
    return (dvb_run){.first = run.first / DVB_WORD_BITS, .end = dvb_round_up(run.end, DVB_WORD_BITS) / DVB_WORD_BITS};
}

static bool all_are_set(const dvb_bitmap *level, uint64_t first, uint64_t end)
{
    return dvb_bitmap_find(level, (dvb_run){.first = first, .end = end}, false) == end;
}

static bool is_full(const dvb_bitmap *level, uint64_t word)
{
    return level->words[word] == UINT64_MAX;
}

bool dvb_page_set_init(dvb_page_set *set, uint64_t page_count)
{
    *set = (dvb_page_set){0};
    for (dvb_run all = {.end = page_count};; all = words_touched(all)) {
        if (!dvb_bitmap_init(&set->levels[set->level_count++], all.end))
            return false;
        if (all.end < DVB_WORD_BITS)
            return true;
    }
}

void dvb_page_set_deinit(dvb_page_set *set)
{
    for (size_t i = 0; i < set->level_count; i++)
        dvb_bitmap_deinit(&set->levels[i]);
}

void dvb_page_set_add(dvb_page_set *set, dvb_run pages)
{
    dvb_run run = pages;
    for (dvb_bitmap *level = set->levels; level < set->levels + set->level_count && run.first < run.end; level++) {
        dvb_bitmap_set(level, run, true);
        run = words_touched(run);
        if (!is_full(level, run.first))
            run.first++;
        if (!is_full(level, run.end - 1))
            run.end--;
    }
}

void dvb_page_set_remove(dvb_page_set *set, dvb_run pages)
{
    dvb_run run = pages;
    for (size_t i = 0; i < set->level_count && run.first < run.end; i++, run = words_touched(run))
        dvb_bitmap_set(&set->levels[i], run, false);
}

bool dvb_page_set_has_all(const dvb_page_set *set, dvb_run pages)
{
    /* Each level answers for the partial words at both ends, and leaves the whole words to the next. */
    dvb_run run = pages;
    for (const dvb_bitmap *level = set->levels;; level++) {
        const uint64_t head = dvb_round_up(run.first, DVB_WORD_BITS), tail = dvb_round_down(run.end, DVB_WORD_BITS);
        if (head >= tail)
            return all_are_set(level, run.first, run.end);
        if (!all_are_set(level, run.first, head) || !all_are_set(level, tail, run.end))
            return false;
        run = (dvb_run){.first = head / DVB_WORD_BITS, .end = tail / DVB_WORD_BITS};
    }
}
