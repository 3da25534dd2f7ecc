/* A suballocator, like a small Vulkan Memory Allocator: a driver may allow only 4,096 allocations, so buffers share
 * blocks. An arena has blocks of one memory type, divided into extents. Free extents are in lists by size, and merge
 * with their neighbours, so allocating and freeing take constant time. */
#ifndef PLUGINS_VULKAN_ARENA_H
#define PLUGINS_VULKAN_ARENA_H

#include "block.h"
#include "support/list.h"

#pragma GCC visibility push(hidden)

enum { VULKAN_SIZE_CLASSES = 128 };

typedef struct vulkan_extent vulkan_extent;

typedef struct vulkan_arena {
    vulkan_budget *budget;
    vulkan_block_request request; /* for a new block, but for its size */
    uint64_t alignment, max_shared_block;

    pthread_mutex_t lock; /* guards the fields below and all extents, and is never held across a driver call */
    dvb_list free_extents[VULKAN_SIZE_CLASSES];
    uint64_t shared_bytes, free_bytes; /* in the blocks that buffers share */
    vulkan_extent *spare;              /* all of an empty block that is kept for the next allocation; or NULL */
} vulkan_arena;

/* Some bytes of a block. */
typedef struct vulkan_allocation {
    const vulkan_block *block;
    uint64_t offset;
    vulkan_extent *extent;
} vulkan_allocation;

/* Sizes and offsets are multiples of `alignment`. In a block of host memory, addresses are aligned instead of offsets.
 */
void vulkan_arena_init(vulkan_arena *arena, vulkan_budget *budget, const vulkan_block_request *request,
                       uint64_t alignment);

/* Every allocation must have been freed. */
void vulkan_arena_deinit(vulkan_arena *arena);

devbuf_status vulkan_arena_alloc(vulkan_arena *arena, uint64_t size, vulkan_allocation *out);
void vulkan_arena_free(vulkan_arena *arena, const vulkan_allocation *allocation);

/* Gives the spare block back to the driver. False if there was none. */
bool vulkan_arena_trim(vulkan_arena *arena);

/* The bytes of its blocks that are not in use. */
uint64_t vulkan_arena_free_bytes(vulkan_arena *arena);

#pragma GCC visibility pop
#endif
