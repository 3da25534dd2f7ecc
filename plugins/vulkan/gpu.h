/* What a physical device offers, and which of its memory types and queue families serve each purpose. */
#ifndef PLUGINS_VULKAN_GPU_H
#define PLUGINS_VULKAN_GPU_H

#include "driver.h"

#pragma GCC visibility push(hidden)

enum { VULKAN_MAX_FAMILIES = 32 };

/* In place of a memory type or a queue family that the device does not have. */
#define VULKAN_NONE UINT32_MAX

#define VULKAN_BUFFER_USAGE                                                                                            \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |        \
     VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT)

/* Memory that the CPU may use at any time, with no flush. */
#define VULKAN_COHERENT (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

typedef struct vulkan_gpu {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint8_t uuid[VK_UUID_SIZE], driver_uuid[VK_UUID_SIZE];
    uint64_t supported;   /* DEVBUF_VULKAN_* */
    bool reports_budget;  /* it has VK_EXT_memory_budget */
    uint64_t alignment;   /* of offsets that a shader can bind */
    uint64_t max_block;   /* the lesser of the largest allocation and the largest buffer */
    uint64_t import_unit; /* of the address and the size of imported host memory */
    uint32_t family_count;
    VkQueueFamilyProperties families[VULKAN_MAX_FAMILIES];
} vulkan_gpu;

/* UNAVAILABLE if the device is older than Vulkan 1.2. */
devbuf_status vulkan_gpu_inspect(const vulkan_instance *instance, VkPhysicalDevice handle, vulkan_gpu *gpu);

/* True if the device's memory is the host's, so that the CPU does not reach it across a bus. */
bool vulkan_gpu_is_unified(const vulkan_gpu *gpu);

static inline bool vulkan_type_has(const vulkan_gpu *gpu, uint32_t type, VkMemoryPropertyFlags flags)
{
    return (gpu->memory.memoryTypes[type].propertyFlags & flags) == flags;
}

typedef enum vulkan_purpose {
    VULKAN_FOR_DEVICE,         /* device memory */
    VULKAN_FOR_HOST,           /* pinned memory that the program reads and writes: coherent and cached */
    VULKAN_FOR_WRITE_COMBINED, /* pinned memory that the program only writes: coherent, and uncached if possible */
    VULKAN_FOR_STAGING,        /* the plugin's own: cached if possible, even if it then needs flushes */
    VULKAN_PURPOSE_COUNT
} vulkan_purpose;

/* The best of the memory types whose bits are set in `allowed`, or VULKAN_NONE. */
uint32_t vulkan_gpu_choose_type(const vulkan_gpu *gpu, vulkan_purpose purpose, uint32_t allowed);

/* A family that runs shaders, and one that only copies, which is how a GPU offers its DMA engines. Either may be
 * VULKAN_NONE. */
uint32_t vulkan_gpu_compute_family(const vulkan_gpu *gpu);
uint32_t vulkan_gpu_transfer_family(const vulkan_gpu *gpu);

/* What the driver says that this process could still allocate from a heap. UINT64_MAX if it does not say. */
uint64_t vulkan_gpu_heap_room(const vulkan_instance *instance, const vulkan_gpu *gpu, uint32_t heap);

#pragma GCC visibility pop
#endif
