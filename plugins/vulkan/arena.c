#include "arena.h"

#include "support/units.h"

#include <stdlib.h>

static const uint64_t MIN_BLOCK = 4 * DVB_MIB, MAX_BLOCK = 256 * DVB_MIB, MAX_SPARE_BLOCK = 32 * DVB_MIB;

enum { CLASSES_PER_DOUBLING = 4, MAX_FIT_SEARCH = 8 };

typedef struct arena_block {
    vulkan_block block;
    dvb_list extents; /* in the order of their offsets */
    bool is_shared;   /* otherwise it has one extent, and ends with it */
} arena_block;

struct vulkan_extent {
    arena_block *owner;
    dvb_link in_block, in_class;
    uint64_t offset, size;
    bool is_free;
};

void vulkan_arena_init(vulkan_arena *arena, vulkan_budget *budget, const vulkan_block_request *request,
                       uint64_t alignment)
{
    const VkPhysicalDeviceMemoryProperties *memory = &budget->context->gpu.memory;
    const uint64_t capacity = request->kind == VULKAN_BLOCK_DEVICE
                                  ? budget->device_limit
                                  : memory->memoryHeaps[memory->memoryTypes[request->type].heapIndex].size;
    *arena = (vulkan_arena){.budget = budget,
                            .request = *request,
                            .alignment = alignment,
                            .max_shared_block = dvb_round_up(dvb_min(MAX_BLOCK, capacity / 8), alignment),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* `size` is from 4 bytes to MAX_BLOCK. */
static size_t class_of(uint64_t size)
{
    const size_t log = 63U - (size_t)__builtin_clzll(size);
    return log * CLASSES_PER_DOUBLING + (size >> (log - 2)) % CLASSES_PER_DOUBLING;
}

static void list_as_free(vulkan_arena *arena, vulkan_extent *extent)
{
    extent->is_free = true;
    arena->free_bytes += extent->size;
    dvb_list_insert_after(&arena->free_extents[class_of(extent->size)], NULL, &extent->in_class);
}

static void unlist(vulkan_arena *arena, vulkan_extent *extent)
{
    extent->is_free = false;
    arena->free_bytes -= extent->size;
    dvb_list_remove(&arena->free_extents[class_of(extent->size)], &extent->in_class);
    if (arena->spare == extent)
        arena->spare = NULL;
}

/* Every extent of a higher class is large enough. In the size's own class, only the first few are tried. */
static vulkan_extent *find_free(const vulkan_arena *arena, uint64_t size)
{
    int tried = 0;
    DVB_LIST_FOR_EACH(extent, &arena->free_extents[class_of(size)], vulkan_extent, in_class) {
        if (extent->size >= size)
            return extent;
        if (++tried == MAX_FIT_SEARCH)
            break;
    }
    for (size_t i = class_of(size) + 1; i < VULKAN_SIZE_CLASSES; i++)
        if (arena->free_extents[i].first)
            return DVB_ITEM(arena->free_extents[i].first, vulkan_extent, in_class);
    return NULL;
}

/* Frees what lies past `size` in an extent that was just taken. With no host memory for that, the extent stays whole.
 */
static void split(vulkan_arena *arena, vulkan_extent *extent, uint64_t size)
{
    vulkan_extent *rest = extent->size > size ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (vulkan_extent){.owner = extent->owner, .offset = extent->offset + size, .size = extent->size - size};
    extent->size = size;
    dvb_list_insert_after(&extent->owner->extents, &extent->in_block, &rest->in_block);
    list_as_free(arena, rest);
}

/* Makes a block with one extent, of at least `size` bytes, which is in use. */
static devbuf_status create_block(const vulkan_arena *arena, uint64_t size, vulkan_extent **out)
{
    /* Vulkan aligns a mapping to only 64 bytes, so host memory may have to start further in. */
    const bool aligns_addresses = arena->request.kind == VULKAN_BLOCK_HOST;
    vulkan_block_request request = arena->request;
    request.size = size + (aligns_addresses ? arena->alignment : 0);
    arena_block *owner = calloc(1, sizeof *owner);
    vulkan_extent *extent = malloc(sizeof *extent);
    const devbuf_status status = owner && extent ? vulkan_block_init(&owner->block, arena->budget, &request)
                                                 : vulkan_no_host_memory(arena->budget->context->env);
    if (status != DEVBUF_OK) {
        free(owner);
        free(extent);
        return status;
    }
    const uint64_t padding = aligns_addresses ? -(uintptr_t)owner->block.mapped & (arena->alignment - 1) : 0;
    *extent = (vulkan_extent){.owner = owner, .offset = padding, .size = size};
    dvb_list_append(&owner->extents, &extent->in_block);
    *out = extent;
    return DEVBUF_OK;
}

static void destroy_block(const vulkan_arena *arena, vulkan_extent *only_extent)
{
    vulkan_block_deinit(&only_extent->owner->block, arena->budget);
    free(only_extent->owner);
    free(only_extent);
}

/* Each new block doubles the arena, up to a limit. Where memory is short, smaller ones are tried. */
static devbuf_status grow(vulkan_arena *arena, uint64_t size, uint64_t shared_bytes, vulkan_extent **out)
{
    uint64_t block_size = dvb_min(dvb_max(dvb_max(MIN_BLOCK, shared_bytes), 2 * size), arena->max_shared_block);
    devbuf_status status = create_block(arena, block_size, out);
    while (status == DEVBUF_ERR_NO_MEMORY && block_size > size) {
        block_size = dvb_max(dvb_round_down(block_size / 2, arena->alignment), size);
        status = create_block(arena, block_size, out);
    }
    if (status != DEVBUF_OK)
        return status;
    pthread_mutex_lock(&arena->lock);
    (*out)->owner->is_shared = true;
    arena->shared_bytes += block_size;
    split(arena, *out, size);
    pthread_mutex_unlock(&arena->lock);
    return DEVBUF_OK;
}

devbuf_status vulkan_arena_alloc(vulkan_arena *arena, uint64_t size, vulkan_allocation *out)
{
    size = dvb_round_up(dvb_min(size, DVB_MAX_SIZE), arena->alignment);
    pthread_mutex_lock(&arena->lock);
    vulkan_extent *extent = size <= arena->max_shared_block ? find_free(arena, size) : NULL;
    if (extent) {
        unlist(arena, extent);
        split(arena, extent, size);
    }
    const uint64_t shared_bytes = arena->shared_bytes;
    pthread_mutex_unlock(&arena->lock);

    if (!extent) {
        const devbuf_status status = size > arena->max_shared_block / 2 ? create_block(arena, size, &extent)
                                                                        : grow(arena, size, shared_bytes, &extent);
        if (status != DEVBUF_OK)
            return status;
    }
    *out = (vulkan_allocation){.block = &extent->owner->block, .offset = extent->offset, .extent = extent};
    return DEVBUF_OK;
}

static void merge_if_free(vulkan_arena *arena, vulkan_extent *extent, dvb_link *link)
{
    vulkan_extent *neighbour = DVB_ITEM(link, vulkan_extent, in_block);
    if (!neighbour || !neighbour->is_free)
        return;
    unlist(arena, neighbour);
    extent->offset = dvb_min(extent->offset, neighbour->offset);
    extent->size += neighbour->size;
    dvb_list_remove(&extent->owner->extents, link);
    free(neighbour);
}

void vulkan_arena_free(vulkan_arena *arena, const vulkan_allocation *allocation)
{
    vulkan_extent *extent = allocation->extent;
    bool keeps_block = false;
    if (extent->owner->is_shared) {
        pthread_mutex_lock(&arena->lock);
        merge_if_free(arena, extent, extent->in_block.previous);
        merge_if_free(arena, extent, extent->in_block.next);
        const bool is_empty = !extent->in_block.previous && !extent->in_block.next;
        if (is_empty && !arena->spare && extent->size <= MAX_SPARE_BLOCK)
            arena->spare = extent;
        keeps_block = !is_empty || arena->spare == extent;
        if (keeps_block)
            list_as_free(arena, extent);
        else
            arena->shared_bytes -= extent->size;
        pthread_mutex_unlock(&arena->lock);
    }
    if (!keeps_block)
        destroy_block(arena, extent);
}

bool vulkan_arena_trim(vulkan_arena *arena)
{
    pthread_mutex_lock(&arena->lock);
    vulkan_extent *spare = arena->spare;
    if (spare) {
        unlist(arena, spare);
        arena->shared_bytes -= spare->size;
    }
    pthread_mutex_unlock(&arena->lock);
    if (!spare)
        return false;
    destroy_block(arena, spare);
    return true;
}

uint64_t vulkan_arena_free_bytes(vulkan_arena *arena)
{
    pthread_mutex_lock(&arena->lock);
    const uint64_t bytes = arena->free_bytes;
    pthread_mutex_unlock(&arena->lock);
    return bytes;
}

void vulkan_arena_deinit(vulkan_arena *arena)
{
    vulkan_arena_trim(arena);
    pthread_mutex_destroy(&arena->lock);
}
