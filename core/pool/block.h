/* A block is a range of a pool's memory. Free blocks are kept in bins by size: this is TLSF (two-level segregated fit),
 * in which every step takes constant time. */
#ifndef CORE_POOL_BLOCK_H
#define CORE_POOL_BLOCK_H

#include "buffer/buffer.h"

enum {
    DVB_MIN_BLOCK = 256,
    DVB_BIN_BITS = 5, /* each power of two is cut into 32 classes */
    DVB_BINS_PER_GROUP = 1 << DVB_BIN_BITS,
    DVB_BIN_GROUPS = 51,
    DVB_NO_BIN = UINT16_MAX
};

/* How many blocks a search looks at: on the fast path, and before the pool grows. Only an allocation that is about to
 * fail looks at all of them. */
enum { DVB_QUICK_TRIES = 4, DVB_CAREFUL_TRIES = 64 };

typedef enum dvb_block_state {
    DVB_BLOCK_FREE,
    DVB_BLOCK_LIVE,
    DVB_BLOCK_PENDING,  /* released, and still in use by queues */
    DVB_BLOCK_REUSABLE, /* pending too, but on one queue only, which may have it again at once */
    DVB_BLOCK_HOLE,     /* addresses with no memory */
    DVB_BLOCK_MOVING    /* a thread is working on it outside the pool's lock */
} dvb_block_state;

typedef struct dvb_block {
    struct dvb_block *before, *after; /* its neighbours in the region */
    union {
        struct {
            struct dvb_block *next, **home; /* in a bin, or among the spares; `home` is the pointer that leads to it */
        };
        dvb_hash_link by_address; /* while it is live and indexed */
    };
    uint64_t extent; /* its size, from buffer.offset on; buffer.size is what was asked for */
    uint8_t state;   /* dvb_block_state */
    bool is_indexed;
    uint16_t bin;
    bool is_closing_uses; /* its release is changing its uses outside the pool's lock */
    devbuf_buffer buffer;
    union {
        dvb_link link; /* among the holes, the strays, or those being given back */
        uint64_t trace_id;
    };

    /* While it is pending. */
    struct dvb_pending_list *list;
    dvb_heap_node by_sequence;
    dvb_heap_node by_age; /* its key is dvb_pending.release_count at its release */
} dvb_block;

static inline dvb_block *dvb_block_at(dvb_link *link)
{
    return DVB_ITEM(link, dvb_block, link);
}

/* For a block of a range. */
static inline dvb_run dvb_block_pages(const dvb_block *block)
{
    return dvb_memory_pages_touched(block->buffer.memory, block->buffer.offset, block->extent);
}

/* The block may be NULL. */
static inline bool dvb_block_is(const dvb_block *block, dvb_block_state state)
{
    return block && block->state == state;
}

/* Zeroed, they are empty. */
typedef struct dvb_bins {
    uint64_t used_groups;
    uint32_t used_bins[DVB_BIN_GROUPS];
    dvb_block *first[DVB_BIN_GROUPS * DVB_BINS_PER_GROUP];
} dvb_bins;

static inline void dvb_chain_push(dvb_block **head, dvb_block *block)
{
    block->next = *head;
    block->home = head;
    if (*head)
        (*head)->home = &block->next;
    *head = block;
}

static inline void dvb_chain_remove(dvb_block *block)
{
    *block->home = block->next;
    if (block->next)
        block->next->home = block->home;
}

static inline unsigned dvb_bin_of(uint64_t extent)
{
    const uint64_t units = extent / DVB_MIN_BLOCK;
    const unsigned shift = 63U - (unsigned)__builtin_clzll(units | DVB_BINS_PER_GROUP) - DVB_BIN_BITS;
    return shift * DVB_BINS_PER_GROUP + (unsigned)(units >> shift);
}

static inline void dvb_bins_insert(dvb_bins *bins, dvb_block *block)
{
    const unsigned bin = dvb_bin_of(block->extent);
    block->bin = (uint16_t)bin;
    dvb_chain_push(&bins->first[bin], block);
    bins->used_bins[bin / DVB_BINS_PER_GROUP] |= 1U << bin % DVB_BINS_PER_GROUP;
    bins->used_groups |= UINT64_C(1) << bin / DVB_BINS_PER_GROUP;
}

/* Does nothing to a block that is in no bin. */
static inline void dvb_bins_remove(dvb_bins *bins, dvb_block *block)
{
    const unsigned bin = block->bin, group = bin / DVB_BINS_PER_GROUP;
    if (bin == DVB_NO_BIN)
        return;
    block->bin = DVB_NO_BIN;
    dvb_chain_remove(block);
    bins->used_bins[group] &= ~((uint32_t)!bins->first[bin] << bin % DVB_BINS_PER_GROUP);
    bins->used_groups &= ~((uint64_t)!bins->used_bins[group] << group);
}

/* A block of at least `extent`. Up to `tries` of its own class come first, which wastes less than the next class. */
static inline dvb_block *dvb_bins_find(const dvb_bins *bins, uint64_t extent, size_t tries)
{
    const unsigned bin = dvb_bin_of(extent);
    for (dvb_block *block = bins->first[bin]; block && tries; block = block->next, tries--)
        if (block->extent >= extent)
            return block;
    unsigned group = bin / DVB_BINS_PER_GROUP;
    uint32_t larger = bins->used_bins[group] & ~1U << bin % DVB_BINS_PER_GROUP;
    if (!larger) {
        const uint64_t larger_groups = bins->used_groups & ~UINT64_C(1) << group;
        if (!larger_groups)
            return NULL;
        group = (unsigned)__builtin_ctzll(larger_groups);
        larger = bins->used_bins[group];
    }
    return bins->first[group * DVB_BINS_PER_GROUP + (unsigned)__builtin_ctz(larger)];
}

/* The highest bin in use below `bin`, or DVB_NO_BIN; start from DVB_NO_BIN. */
static inline unsigned dvb_bins_below(const dvb_bins *bins, unsigned bin)
{
    if (bin == DVB_NO_BIN)
        bin = (64U - (unsigned)__builtin_clzll(bins->used_groups | 1)) * DVB_BINS_PER_GROUP;
    while (bin > 0)
        if (bins->first[--bin])
            return bin;
    return DVB_NO_BIN;
}

#endif
