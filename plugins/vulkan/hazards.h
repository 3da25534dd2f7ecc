/* The bytes that a stream's commands have touched since its last barrier.
 *
 * A barrier empties the GPU's pipeline, which takes longer than a small copy. So a small copy gets a barrier only if it
 * writes bytes that are in use, or reads bytes that are being written. When in doubt, the answer is a barrier. */
#ifndef PLUGINS_VULKAN_HAZARDS_H
#define PLUGINS_VULKAN_HAZARDS_H

#include "driver.h"

#pragma GCC visibility push(hidden)

enum { VULKAN_HAZARD_SLOTS = 1024 };

/* A byte of a VkBuffer. */
typedef struct vulkan_place {
    VkBuffer buffer;
    uint64_t offset;
    bool may_be_aliased; /* another VkBuffer may be bound to the same memory */
} vulkan_place;

typedef struct vulkan_access {
    uint64_t epoch; /* the slot is empty unless this is the table's epoch */
    VkBuffer buffer;
    uint64_t offset;
    uint32_t size;
    bool is_write;
} vulkan_access;

/* A hash table of accesses, by buffer and by the aligned cells of it that they touch. Clear it before its first use. */
typedef struct vulkan_hazards {
    uint64_t epoch;
    uint32_t count;
    bool has_untracked_work;
    vulkan_access slots[VULKAN_HAZARD_SLOTS];
} vulkan_hazards;

/* Forgets everything, as is right after a barrier. */
void vulkan_hazards_clear(vulkan_hazards *hazards);

/* Both note the next command, and tell whether it needs a barrier before it. The first is for a command whose bytes are
 * not given. */
bool vulkan_hazards_add_untracked(vulkan_hazards *hazards);
bool vulkan_hazards_add_copy(vulkan_hazards *hazards, vulkan_place dst, vulkan_place src, uint64_t size);

#pragma GCC visibility pop
#endif
