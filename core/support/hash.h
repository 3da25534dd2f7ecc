/* An intrusive hash table with 64-bit keys. Zeroed, it is empty; it must not move while it holds items.
 *
 * It uses linear hashing: the table grows by splitting one bucket at a time, so no call ever rehashes all items. The
 * buckets lie in segments of doubling size, which never move. Inserting allocates nothing and cannot fail. The owner
 * supplies new segments when it suits it, for example outside a spinlock; without them, chains only get longer. */
#ifndef CORE_SUPPORT_HASH_H
#define CORE_SUPPORT_HASH_H

#include "support/math.h"

#include <stdlib.h>

/* Sparse buckets cost little memory, and save the mispredicted branches of walking a chain. */
enum { DVB_HASH_MAX_SEGMENTS = 32, DVB_HASH_BUCKETS_PER_ITEM = 4 };

typedef struct dvb_hash_link {
    struct dvb_hash_link *next, **home; /* `home` is the pointer that leads to this link */
    uint64_t key;
} dvb_hash_link;

typedef struct dvb_hash {
    size_t count;
    size_t last_bucket;
    size_t mask; /* the bits that last_bucket needs */
    unsigned segment_count;
    dvb_hash_link *first_bucket;
    dvb_hash_link **segments[DVB_HASH_MAX_SEGMENTS]; /* segment i has the buckets from 2^i to 2^(i+1) - 1 */
} dvb_hash;

/* Buckets are chosen by the low bits, which one multiplication does not mix well enough. */
static inline size_t dvb_hash_of(uint64_t key)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    key *= golden_ratio;
    return (key ^ key >> 32) * golden_ratio >> 32;
}

static inline dvb_hash_link **dvb_hash_bucket_at(dvb_hash *table, size_t bucket)
{
    if (bucket == 0)
        return &table->first_bucket;
    const unsigned segment = 63U ^ (unsigned)__builtin_clzll(bucket);
    return &table->segments[segment][bucket ^ (size_t)1 << segment];
}

static inline dvb_hash_link **dvb_hash_bucket_for(dvb_hash *table, uint64_t key)
{
    /* A key whose bucket does not exist yet is in the bucket that will be split to make it. */
    const size_t bucket = dvb_hash_of(key) & table->mask;
    return dvb_hash_bucket_at(table, bucket & table->mask >> (bucket > table->last_bucket));
}

static inline dvb_hash_link *dvb_hash_find(dvb_hash *table, uint64_t key)
{
    dvb_hash_link *link = *dvb_hash_bucket_for(table, key);
    while (link && link->key != key)
        link = link->next;
    return link;
}

static inline dvb_hash_link *dvb_hash_find_next(dvb_hash_link *found)
{
    dvb_hash_link *link = found->next;
    while (link && link->key != found->key)
        link = link->next;
    return link;
}

static inline bool dvb_hash_is_crowded(const dvb_hash *table)
{
    return table->count * DVB_HASH_BUCKETS_PER_ITEM > table->last_bucket + 1;
}

static inline bool dvb_hash_has_spare_bucket(const dvb_hash *table)
{
    return table->last_bucket + 1 < (size_t)1 << table->segment_count;
}

/* Adds a bucket, and moves into it the items that belong there. */
static inline void dvb_hash_split(dvb_hash *table)
{
    const size_t bucket = ++table->last_bucket;
    table->mask |= bucket;
    const size_t half = table->mask / 2 + 1;
    dvb_hash_link **stays = dvb_hash_bucket_at(table, bucket - half), **moves = dvb_hash_bucket_at(table, bucket);
    for (dvb_hash_link *link = *stays; link; link = link->next) {
        dvb_hash_link ***end = dvb_hash_of(link->key) & half ? &moves : &stays;
        link->home = *end;
        **end = link;
        *end = &link->next;
    }
    *stays = *moves = NULL;
}

/* One more split than an item needs, so that a table that had to wait for a segment catches up. */
static __attribute__((noinline, unused)) void dvb_hash_make_room(dvb_hash *table)
{
    for (int i = 0; i <= DVB_HASH_BUCKETS_PER_ITEM && dvb_hash_is_crowded(table) && dvb_hash_has_spare_bucket(table);
         i++)
        dvb_hash_split(table);
}

/* Items may share a key. The newest is then found first, and dvb_hash_find_next leads to the others. */
static inline void dvb_hash_insert(dvb_hash *table, dvb_hash_link *link, uint64_t key)
{
    table->count++;
    if (dvb_hash_is_crowded(table))
        dvb_hash_make_room(table);
    dvb_hash_link **bucket = dvb_hash_bucket_for(table, key);
    *link = (dvb_hash_link){.next = *bucket, .home = bucket, .key = key};
    if (link->next)
        link->next->home = &link->next;
    *bucket = link;
}

/* Removes an item that is in the table. */
static inline void dvb_hash_unlink(dvb_hash *table, dvb_hash_link *link)
{
    *link->home = link->next;
    if (link->next)
        link->next->home = link->home;
    table->count--;
}

/* Removes and returns the key's item, or NULL if there is none. */
static inline dvb_hash_link *dvb_hash_remove(dvb_hash *table, uint64_t key)
{
    dvb_hash_link *link = dvb_hash_find(table, key);
    if (link)
        dvb_hash_unlink(table, link);
    return link;
}

/* The size in bytes of the segment that the table needs next, or 0 while it needs none. */
static inline size_t dvb_hash_segment_wanted(const dvb_hash *table)
{
    if (!dvb_hash_is_crowded(table) || dvb_hash_has_spare_bucket(table) ||
        table->segment_count == DVB_HASH_MAX_SEGMENTS)
        return 0;
    return sizeof(dvb_hash_link *) << table->segment_count;
}

/* Gives the table `size` bytes from malloc, which need not be zeroed. False if it no longer wants a segment of that
 * size, in which case the caller frees them. */
static inline bool dvb_hash_add_segment(dvb_hash *table, void *segment, size_t size)
{
    if (!segment || size != dvb_hash_segment_wanted(table))
        return false;
    table->segments[table->segment_count++] = segment;
    return true;
}

/* Call before inserting, where it is fine to call malloc. */
static inline void dvb_hash_grow(dvb_hash *table)
{
    const size_t size = dvb_hash_segment_wanted(table);
    void *segment = size ? malloc(size) : NULL;
    if (segment)
        table->segments[table->segment_count++] = segment;
}

/* Frees the segments, and leaves the table empty. The items are the owner's to free. */
static inline void dvb_hash_deinit(dvb_hash *table)
{
    for (unsigned i = 0; i < table->segment_count; i++)
        free(table->segments[i]);
    *table = (dvb_hash){0};
}

#endif
