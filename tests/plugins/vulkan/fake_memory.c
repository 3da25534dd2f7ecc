/* The fake driver's memory types, which all become lavapipe's only one. */
#include "fake_hooks.h"

#include <stdlib.h>
#include <string.h>

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define VISIBLE VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
#define COHERENT (VISIBLE | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define CACHED (VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT)

enum { LOCAL_HEAP, HOST_HEAP, WINDOW_HEAP };

static const VkPhysicalDeviceMemoryProperties memory_of[] = {
    [FAKE_DISCRETE] =
        {.memoryTypeCount = 5,
         .memoryTypes = {[FAKE_TYPE_PLAIN_HOST] = {.heapIndex = HOST_HEAP},
                         [FAKE_TYPE_WINDOW] = {.propertyFlags = LOCAL | COHERENT, .heapIndex = WINDOW_HEAP},
                         [FAKE_TYPE_LOCAL] = {.propertyFlags = LOCAL, .heapIndex = LOCAL_HEAP},
                         [FAKE_TYPE_UNCACHED_HOST] = {.propertyFlags = COHERENT, .heapIndex = HOST_HEAP},
                         [FAKE_TYPE_CACHED_HOST] = {.propertyFlags = COHERENT | CACHED, .heapIndex = HOST_HEAP}},
         .memoryHeapCount = 3,
         .memoryHeaps = {[LOCAL_HEAP] = {.size = FAKE_HEAP_SIZE, .flags = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
                         [HOST_HEAP] = {.size = 2 * FAKE_HEAP_SIZE},
                         [WINDOW_HEAP] = {.size = 256 * DVB_MIB, .flags = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}},
    [FAKE_MOBILE] = {.memoryTypeCount = 3,
                     .memoryTypes = {[FAKE_MOBILE_LAZY] = {.propertyFlags =
                                                               LOCAL | VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT},
                                     [FAKE_MOBILE_CACHED] = {.propertyFlags = LOCAL | CACHED},
                                     [FAKE_MOBILE_COHERENT] = {.propertyFlags = LOCAL | COHERENT}},
                     .memoryHeapCount = 1,
                     .memoryHeaps = {{.size = FAKE_HEAP_SIZE, .flags = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}},
};

/* What the fake's VkDeviceMemory points to. */
typedef struct allocation {
    VkDeviceMemory real;
    uint64_t size, skew; /* the bytes start at `skew` in lavapipe's memory */
    VkMemoryType type;
    uint8_t *mapped, *cache; /* the CPU sees `cache` instead if the type is not coherent */
} allocation;

static _Atomic uint64_t heap_usage[VK_MAX_MEMORY_HEAPS];

static allocation *allocation_of(VkDeviceMemory memory)
{
    return (allocation *)(uintptr_t)memory;
}

void fake_GetPhysicalDeviceMemoryProperties(VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties *memory)
{
    (void)gpu;
    *memory = memory_of[fake.gpu];
}

void fake_GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties2 *memory)
{
    fake_GetPhysicalDeviceMemoryProperties(gpu, &memory->memoryProperties);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
        fake_find_in_chain(memory->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    for (uint32_t i = 0; budget && i < memory->memoryProperties.memoryHeapCount; i++) {
        budget->heapBudget[i] = fake.heap_budget ? fake.heap_budget : memory->memoryProperties.memoryHeaps[i].size;
        budget->heapUsage[i] = heap_usage[i];
    }
}

VkResult fake_CreateBuffer(VkDevice device, const VkBufferCreateInfo *request, const VkAllocationCallbacks *allocator,
                           VkBuffer *out)
{
    fake.exclusive_buffers += request->sharingMode == VK_SHARING_MODE_EXCLUSIVE;
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : real.CreateBuffer(device, request, allocator, out);
}

void fake_GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs)
{
    real.GetBufferMemoryRequirements(device, buffer, needs);
    needs->memoryTypeBits = (1U << memory_of[fake.gpu].memoryTypeCount) - 1;
}

VkResult fake_GetMemoryHostPointerPropertiesEXT(VkDevice device, VkExternalMemoryHandleTypeFlagBits type,
                                                const void *pointer, VkMemoryHostPointerPropertiesEXT *properties)
{
    const VkResult result = real.GetMemoryHostPointerPropertiesEXT(device, type, pointer, properties);
    properties->memoryTypeBits = 1U << (fake.gpu == FAKE_DISCRETE ? FAKE_TYPE_CACHED_HOST : FAKE_MOBILE_CACHED);
    return result;
}

VkResult fake_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *request,
                             const VkAllocationCallbacks *allocator, VkDeviceMemory *out)
{
    allocation *made = fake_must_fail() ? NULL : malloc(sizeof *made);
    if (!made)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    *made = (allocation){.size = request->allocationSize,
                         .type = memory_of[fake.gpu].memoryTypes[request->memoryTypeIndex]};
    const bool is_imported = fake_find_in_chain(request->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
    made->skew = made->type.heapIndex == HOST_HEAP && !is_imported ? 64 : 0;

    VkMemoryAllocateInfo changed = *request;
    changed.memoryTypeIndex = 0;
    changed.allocationSize += made->skew;
    const VkResult result = real.AllocateMemory(device, &changed, allocator, &made->real);
    if (result != VK_SUCCESS) {
        free(made);
        return result;
    }
    fake.live_allocations++;
    fake.allocations_of_type[request->memoryTypeIndex]++;
    heap_usage[made->type.heapIndex] += made->size;
    *out = (VkDeviceMemory)(uintptr_t)made;
    return VK_SUCCESS;
}

void fake_FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator)
{
    allocation *freed = allocation_of(memory);
    real.FreeMemory(device, freed->real, allocator);
    fake.live_allocations--;
    heap_usage[freed->type.heapIndex] -= freed->size;
    free(freed->cache);
    free(freed);
}

VkResult fake_GetMemoryFdKHR(VkDevice device, const VkMemoryGetFdInfoKHR *request, int *fd)
{
    VkMemoryGetFdInfoKHR changed = *request;
    changed.memory = allocation_of(request->memory)->real;
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : real.GetMemoryFdKHR(device, &changed, fd);
}

VkResult fake_BindBufferMemory(VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset)
{
    const allocation *bound = allocation_of(memory);
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY
                            : real.BindBufferMemory(device, buffer, bound->real, offset + bound->skew);
}

VkResult fake_MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                        VkMemoryMapFlags flags, void **out)
{
    (void)size;
    allocation *mapped = allocation_of(memory);
    if (fake_must_fail() ||
        real.MapMemory(device, mapped->real, mapped->skew, VK_WHOLE_SIZE, flags, (void **)&mapped->mapped))
        return VK_ERROR_MEMORY_MAP_FAILED;
    if ((mapped->type.propertyFlags & COHERENT) != COHERENT && !(mapped->cache = aligned_alloc(256, mapped->size)))
        return VK_ERROR_MEMORY_MAP_FAILED;
    *out = (mapped->cache ? mapped->cache : mapped->mapped) + offset;
    return VK_SUCCESS;
}

static VkResult synchronize(const VkMappedMemoryRange *ranges, uint32_t count, bool is_flush)
{
    for (const VkMappedMemoryRange *range = ranges; range < ranges + count; range++) {
        const allocation *mapped = allocation_of(range->memory);
        if (mapped->cache)
            memcpy((is_flush ? mapped->mapped : mapped->cache) + range->offset,
                   (is_flush ? mapped->cache : mapped->mapped) + range->offset,
                   range->size == VK_WHOLE_SIZE ? mapped->size - range->offset : range->size);
    }
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : VK_SUCCESS;
}

VkResult fake_FlushMappedMemoryRanges(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void)device;
    fake.flushes++;
    return synchronize(ranges, count, true);
}

VkResult fake_InvalidateMappedMemoryRanges(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void)device;
    fake.invalidations++;
    return synchronize(ranges, count, false);
}
