#include "gpu.h"

#include "support/math.h"

#include <stdlib.h>

/* A cache line, which is also the least alignment that Vulkan promises for a mapping. */
enum { MIN_ALIGNMENT = 64 };

/* A driver may list an extension for external memory, and yet allow it for no buffer. */
static bool allows_external(const vulkan_instance *instance, const vulkan_gpu *gpu,
                            VkExternalMemoryHandleTypeFlagBits handle_type, VkExternalMemoryFeatureFlags wanted)
{
    const bool has_address = gpu->supported & DEVBUF_VULKAN_BUFFER_DEVICE_ADDRESS;
    const VkPhysicalDeviceExternalBufferInfo question = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = VULKAN_BUFFER_USAGE | (has_address ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0),
        .handleType = handle_type};
    VkExternalBufferProperties answer = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    instance->GetPhysicalDeviceExternalBufferProperties(gpu->handle, &question, &answer);
    return (answer.externalMemoryProperties.externalMemoryFeatures & wanted) == wanted;
}

static void read_features(const vulkan_instance *instance, vulkan_gpu *gpu)
{
    VkPhysicalDeviceVulkan12Features v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &v12};
    instance->GetPhysicalDeviceFeatures2(gpu->handle, &features);
    gpu->supported |= (v12.timelineSemaphore ? DEVBUF_VULKAN_TIMELINE_SEMAPHORE : 0) |
                      (v12.bufferDeviceAddress ? DEVBUF_VULKAN_BUFFER_DEVICE_ADDRESS : 0);
}

static void note_extension(const vulkan_instance *instance, vulkan_gpu *gpu, const char *name)
{
    if (strcmp(name, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) == 0)
        gpu->reports_budget = true;
    if (strcmp(name, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME) == 0 &&
        allows_external(instance, gpu, VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
                        VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT))
        gpu->supported |= DEVBUF_VULKAN_EXTERNAL_MEMORY_HOST;
    if (strcmp(name, VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME) == 0 &&
        allows_external(instance, gpu, VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT,
                        VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT | VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT))
        gpu->supported |= DEVBUF_VULKAN_EXTERNAL_MEMORY_FD;
}

static devbuf_status read_extensions(const vulkan_instance *instance, vulkan_gpu *gpu)
{
    uint32_t count = 0;
    VkResult result = instance->EnumerateDeviceExtensionProperties(gpu->handle, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    if (!extensions)
        return vulkan_no_host_memory(instance->env);
    if (result == VK_SUCCESS)
        result = instance->EnumerateDeviceExtensionProperties(gpu->handle, NULL, &count, extensions);
    for (uint32_t i = 0; i < count && result == VK_SUCCESS; i++)
        note_extension(instance, gpu, extensions[i].extensionName);
    free(extensions);
    return vulkan_status(instance->env, result, "list its extensions");
}

/* The largest buffer is a limit of Vulkan 1.3. Older headers cannot name it, and older devices do not have it. */
static uint64_t max_buffer_size(const vulkan_instance *instance, const vulkan_gpu *gpu)
{
#ifdef VK_VERSION_1_3
    VkPhysicalDeviceMaintenance4Properties limits = {.sType =
                                                         VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &limits};
    if (gpu->properties.apiVersion >= VK_API_VERSION_1_3)
        instance->GetPhysicalDeviceProperties2(gpu->handle, &all);
    if (limits.maxBufferSize)
        return limits.maxBufferSize;
#endif
    (void)instance, (void)gpu;
    return UINT64_MAX;
}

static void read_limits(const vulkan_instance *instance, vulkan_gpu *gpu)
{
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceVulkan11Properties v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                              .pNext =
                                                  gpu->supported & DEVBUF_VULKAN_EXTERNAL_MEMORY_HOST ? &host : NULL};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &v11};
    instance->GetPhysicalDeviceProperties2(gpu->handle, &all);

    const VkPhysicalDeviceLimits *limits = &gpu->properties.limits;
    gpu->alignment = dvb_max(MIN_ALIGNMENT,
                             dvb_max(limits->minStorageBufferOffsetAlignment, limits->minUniformBufferOffsetAlignment));
    gpu->max_block = dvb_min(dvb_min(v11.maxMemoryAllocationSize, max_buffer_size(instance, gpu)), DVB_MAX_SIZE);
    gpu->import_unit = host.minImportedHostPointerAlignment;
    memcpy(gpu->uuid, v11.deviceUUID, sizeof gpu->uuid);
    memcpy(gpu->driver_uuid, v11.driverUUID, sizeof gpu->driver_uuid);
}

devbuf_status vulkan_gpu_inspect(const vulkan_instance *instance, VkPhysicalDevice handle, vulkan_gpu *gpu)
{
    *gpu = (vulkan_gpu){.handle = handle, .family_count = VULKAN_MAX_FAMILIES};
    instance->GetPhysicalDeviceProperties(handle, &gpu->properties);
    const uint32_t version = gpu->properties.apiVersion;
    if (version < VK_API_VERSION_1_2)
        return devbuf_backend_fail(instance->env, DEVBUF_ERR_UNAVAILABLE, "%s has Vulkan %u.%u, and devbuf needs 1.2",
                                   gpu->properties.deviceName, VK_VERSION_MAJOR(version), VK_VERSION_MINOR(version));

    VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    instance->GetPhysicalDeviceMemoryProperties2(handle, &memory);
    gpu->memory = memory.memoryProperties;
    uint32_t family_count = 0;
    instance->GetPhysicalDeviceQueueFamilyProperties(handle, &family_count, NULL);
    gpu->family_count = (uint32_t)dvb_min(family_count, VULKAN_MAX_FAMILIES);
    instance->GetPhysicalDeviceQueueFamilyProperties(handle, &gpu->family_count, gpu->families);
    read_features(instance, gpu);
    const devbuf_status status = read_extensions(instance, gpu);
    if (status == DEVBUF_OK)
        read_limits(instance, gpu);
    return status;
}

bool vulkan_gpu_is_unified(const vulkan_gpu *gpu)
{
    return gpu->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
           gpu->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

/* How well a memory type suits a purpose: higher is better, and 0 means not at all. */
static uint64_t rate_type(const vulkan_gpu *gpu, uint32_t type, vulkan_purpose purpose)
{
    /* Any other property marks memory for a special use, such as protected content or debugging. */
    const VkMemoryPropertyFlags ordinary =
        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VULKAN_COHERENT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    if (gpu->memory.memoryTypes[type].propertyFlags & ~ordinary)
        return 0;
    const bool is_local = vulkan_type_has(gpu, type, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    const bool is_visible = vulkan_type_has(gpu, type, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
    const bool is_cached = vulkan_type_has(gpu, type, VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    const bool is_coherent = vulkan_type_has(gpu, type, VULKAN_COHERENT);
    switch (purpose) {
    case VULKAN_FOR_DEVICE: {
        /* The largest heap wins, which rules out a discrete GPU's small mappable window. */
        const uint64_t heap_size = gpu->memory.memoryHeaps[gpu->memory.memoryTypes[type].heapIndex].size;
        const uint64_t access = vulkan_gpu_is_unified(gpu) ? 2 * is_coherent + (is_coherent && is_cached) : !is_visible;
        return is_local ? 1 + 4 * dvb_min(heap_size, DVB_MAX_SIZE) + access : 0;
    }
    case VULKAN_FOR_HOST:
        return is_coherent && is_cached ? 1 + !is_local : 0;
    case VULKAN_FOR_WRITE_COMBINED:
        return is_coherent ? 1 + 2 * !is_local + !is_cached : 0;
    default:
        return is_visible ? 1 + 4 * is_cached + 2 * is_coherent + !is_local : 0;
    }
}

uint32_t vulkan_gpu_choose_type(const vulkan_gpu *gpu, vulkan_purpose purpose, uint32_t allowed)
{
    /* Drivers list faster types first, so the first one wins a tie. */
    uint32_t best = VULKAN_NONE;
    uint64_t best_rating = 0;
    for (uint32_t type = 0; type < gpu->memory.memoryTypeCount; type++) {
        const uint64_t rating = allowed >> type & 1 ? rate_type(gpu, type, purpose) : 0;
        if (rating > best_rating) {
            best = type;
            best_rating = rating;
        }
    }
    return best;
}

static uint32_t find_family(const vulkan_gpu *gpu, VkQueueFlags wanted, VkQueueFlags unwanted)
{
    for (uint32_t i = 0; i < gpu->family_count; i++)
        if (gpu->families[i].queueCount && (gpu->families[i].queueFlags & (wanted | unwanted)) == wanted)
            return i;
    return VULKAN_NONE;
}

uint32_t vulkan_gpu_compute_family(const vulkan_gpu *gpu)
{
    /* A family without graphics does not wait behind the desktop's frames. */
    const uint32_t family = find_family(gpu, VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT);
    return family != VULKAN_NONE ? family : find_family(gpu, VK_QUEUE_COMPUTE_BIT, 0);
}

uint32_t vulkan_gpu_transfer_family(const vulkan_gpu *gpu)
{
    /* Video engines can copy too, so every other ability is ruled out. */
    const VkQueueFlags harmless = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    return find_family(gpu, VK_QUEUE_TRANSFER_BIT, ~harmless);
}

uint64_t vulkan_gpu_heap_room(const vulkan_instance *instance, const vulkan_gpu *gpu, uint32_t heap)
{
    if (!gpu->reports_budget)
        return UINT64_MAX;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                                .pNext = &budget};
    instance->GetPhysicalDeviceMemoryProperties2(gpu->handle, &memory);
    return budget.heapBudget[heap] - dvb_min(budget.heapUsage[heap], budget.heapBudget[heap]);
}
