/* A block is one allocation of the driver's, with one VkBuffer over all of it. Drivers do not refuse to exceed their
 * heaps or their number of allocations, although the result is undefined, so each block is counted against both. */
#ifndef PLUGINS_VULKAN_BLOCK_H
#define PLUGINS_VULKAN_BLOCK_H

#include "context.h"

#pragma GCC visibility push(hidden)

/* What the blocks of one device hold. */
typedef struct vulkan_budget {
    const vulkan_context *context;
    uint64_t device_limit; /* for all blocks of device memory together */

    pthread_mutex_t lock; /* guards the fields below, and is never held across a driver call */
    uint32_t block_count;
    uint64_t device_bytes;
    uint64_t heap_bytes[VK_MAX_MEMORY_HEAPS];
} vulkan_budget;

typedef enum vulkan_block_kind {
    VULKAN_BLOCK_DEVICE,
    VULKAN_BLOCK_HOST,
    VULKAN_BLOCK_INTERNAL,  /* small, and granted even from a full heap, so that the device can still be read */
    VULKAN_BLOCK_IMPORTED,  /* device memory that its exporter has counted */
    VULKAN_BLOCK_REGISTERED /* the caller's host memory, which takes nothing from a heap */
} vulkan_block_kind;

typedef struct vulkan_block_request {
    vulkan_block_kind kind;
    uint64_t size;
    uint32_t type; /* the memory type; for registered memory, the driver decides */
    bool is_mapped, is_exportable;
    void *registered;       /* the first byte of registered memory */
    int imported_fd;        /* stays open */
    uint64_t imported_size; /* the exporter's allocation_size */
} vulkan_block_request;

typedef struct vulkan_block {
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint8_t *mapped; /* or NULL */
    vulkan_block_kind kind;
    uint32_t type;
    uint64_t size, allocation_size; /* of the buffer, and of its memory */
} vulkan_block;

/* NO_MEMORY says which limit was reached. UNSUPPORTED if the driver does not take the registered memory. */
devbuf_status vulkan_block_init(vulkan_block *block, vulkan_budget *budget, const vulkan_block_request *request);
void vulkan_block_deinit(vulkan_block *block, vulkan_budget *budget);

/* Gives a bit for each memory type that can hold the plugin's buffers. */
devbuf_status vulkan_block_allowed_types(const vulkan_context *context, uint32_t *out);

/* How many more bytes blocks of this kind and memory type may take. */
uint64_t vulkan_budget_room(vulkan_budget *budget, vulkan_block_kind kind, uint32_t type);

#pragma GCC visibility pop
#endif
