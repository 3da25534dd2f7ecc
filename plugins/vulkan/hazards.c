#include "hazards.h"

#include "support/hash.h"

enum {
    CELL_SIZE = 16 << 10,
    MAX_TRACKED_SIZE = 64 << 10,
    MAX_ACCESSES = VULKAN_HAZARD_SLOTS / 2, /* which keeps the probes short */
    MAX_PROBES = 32
};

void vulkan_hazards_clear(vulkan_hazards *hazards)
{
    hazards->epoch++;
    hazards->count = 0;
    hazards->has_untracked_work = false;
}

bool vulkan_hazards_add_untracked(vulkan_hazards *hazards)
{
    const bool needs_barrier = hazards->count || hazards->has_untracked_work;
    vulkan_hazards_clear(hazards);
    hazards->has_untracked_work = true;
    return needs_barrier;
}

static bool conflict(const vulkan_access *a, const vulkan_access *b)
{
    return a->buffer == b->buffer && (a->is_write || b->is_write) && a->offset < b->offset + b->size &&
           b->offset < a->offset + a->size;
}

/* Two accesses that share a byte share a cell, so the later one meets the earlier one on its way to an empty slot. */
static bool add_to_cell(vulkan_hazards *hazards, const vulkan_access *access, uint64_t cell)
{
    const size_t first = dvb_hash_of((uint64_t)access->buffer + (cell << 24));
    for (size_t i = 0; i < MAX_PROBES; i++) {
        vulkan_access *slot = &hazards->slots[(first + i) % VULKAN_HAZARD_SLOTS];
        if (slot->epoch != hazards->epoch) {
            *slot = *access;
            return ++hazards->count <= MAX_ACCESSES;
        }
        if (conflict(slot, access))
            return false;
    }
    return false;
}

/* False if the access conflicts with an earlier one, or the table has no room for it. */
static bool add_access(vulkan_hazards *hazards, vulkan_place place, uint64_t size, bool is_write)
{
    const vulkan_access access = {.epoch = hazards->epoch,
                                  .buffer = place.buffer,
                                  .offset = place.offset,
                                  .size = (uint32_t)size,
                                  .is_write = is_write};
    for (uint64_t cell = place.offset / CELL_SIZE; cell <= (place.offset + size - 1) / CELL_SIZE; cell++)
        if (!add_to_cell(hazards, &access, cell))
            return false;
    return true;
}

bool vulkan_hazards_add_copy(vulkan_hazards *hazards, vulkan_place dst, vulkan_place src, uint64_t size)
{
    if (size > MAX_TRACKED_SIZE || dst.may_be_aliased || src.may_be_aliased)
        return vulkan_hazards_add_untracked(hazards);
    if (!hazards->has_untracked_work && add_access(hazards, src, size, false) && add_access(hazards, dst, size, true))
        return false;
    /* An empty table always has room, and a copy does not overlap itself. */
    vulkan_hazards_clear(hazards);
    add_access(hazards, src, size, false);
    add_access(hazards, dst, size, true);
    return true;
}
