/* The fake driver's entry points, its properties and its counts of commands. */
#include "fake_hooks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

fake_state fake;
real_functions real;
static void *lavapipe;

void fake_reset(fake_gpu gpu)
{
    fake = (fake_state){.gpu = gpu};
}

__attribute__((constructor)) static void start(void)
{
    const char *gpu = getenv("FAKE_VULKAN_GPU");
    fake_reset(gpu && strcmp(gpu, "mobile") == 0 ? FAKE_MOBILE : FAKE_DISCRETE);
    lavapipe = dlopen("libvulkan_lvp.so", RTLD_NOW | RTLD_LOCAL);
}

bool fake_must_fail(void)
{
    return --fake.calls_until_failure == 0;
}

void *fake_find_in_chain(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *item = chain;
    while (item && item->sType != type)
        item = item->pNext;
    return (void *)item;
}

/* Gives the fake's version of a function if there is one, and keeps lavapipe's for it to call. */
static PFN_vkVoidFunction replace(const char *name, PFN_vkVoidFunction function)
{
#define REPLACE(hook)                                                                                                  \
    if (function && strcmp(name, "vk" #hook) == 0) {                                                                   \
        real.hook = (PFN_vk##hook)function;                                                                            \
        return (PFN_vkVoidFunction)fake_##hook;                                                                        \
    }
    FAKE_HOOKS(REPLACE)
#undef REPLACE
    return function;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version);
PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name);

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version)
{
    const uint32_t newest_known = 5;
    *version = *version < newest_known ? *version : newest_known;
    if (!lavapipe)
        return VK_ERROR_INCOMPATIBLE_DRIVER;
    return ((VkResult(*)(uint32_t *))dlsym(lavapipe, __func__))(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name)
{
    return replace(name, ((PFN_vkGetInstanceProcAddr)dlsym(lavapipe, __func__))(instance, name));
}

PFN_vkVoidFunction fake_GetDeviceProcAddr(VkDevice device, const char *name)
{
    return replace(name, real.GetDeviceProcAddr(device, name));
}

static void disguise(VkPhysicalDeviceProperties *properties)
{
    const bool is_discrete = fake.gpu == FAKE_DISCRETE;
    strcpy(properties->deviceName, is_discrete ? "Fake discrete GPU" : "Fake mobile GPU");
    properties->deviceType =
        is_discrete ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    properties->apiVersion = fake.api_version ? fake.api_version : properties->apiVersion;
    properties->limits.maxMemoryAllocationCount = fake.max_allocations ? fake.max_allocations : 4096;
    properties->limits.nonCoherentAtomSize = 256;
    properties->limits.minStorageBufferOffsetAlignment = is_discrete ? 256 : 64;
}

void fake_GetPhysicalDeviceProperties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties *properties)
{
    real.GetPhysicalDeviceProperties(gpu, properties);
    disguise(properties);
}

void fake_GetPhysicalDeviceProperties2(VkPhysicalDevice gpu, VkPhysicalDeviceProperties2 *properties)
{
    real.GetPhysicalDeviceProperties2(gpu, properties);
    disguise(&properties->properties);
    VkPhysicalDeviceVulkan11Properties *identity =
        fake_find_in_chain(properties->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    if (identity)
        identity->deviceUUID[0] ^= fake.uuid_change;
}

/* The memory budget takes the place of an extension that the plugin has no use for. */
VkResult fake_EnumerateDeviceExtensionProperties(VkPhysicalDevice gpu, const char *layer, uint32_t *count,
                                                 VkExtensionProperties *extensions)
{
    const VkResult result = real.EnumerateDeviceExtensionProperties(gpu, layer, count, extensions);
    for (uint32_t i = 0; extensions && i < *count; i++)
        if (strcmp(extensions[i].extensionName, VK_EXT_LINE_RASTERIZATION_EXTENSION_NAME) == 0)
            strcpy(extensions[i].extensionName, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    return result;
}

VkResult fake_AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *request, VkCommandBuffer *out)
{
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : real.AllocateCommandBuffers(device, request, out);
}

VkResult fake_EndCommandBuffer(VkCommandBuffer commands)
{
    fake.ended_command_buffers++;
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : real.EndCommandBuffer(commands);
}

void fake_CmdCopyBuffer(VkCommandBuffer commands, VkBuffer src, VkBuffer dst, uint32_t count,
                        const VkBufferCopy *regions)
{
    fake.copy_commands++;
    real.CmdCopyBuffer(commands, src, dst, count, regions);
}

void fake_CmdFillBuffer(VkCommandBuffer commands, VkBuffer dst, VkDeviceSize offset, VkDeviceSize size, uint32_t word)
{
    fake.fill_commands++;
    real.CmdFillBuffer(commands, dst, offset, size, word);
}

void fake_CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags earlier, VkPipelineStageFlags later,
                             VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *barriers,
                             uint32_t buffer_count, const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                             const VkImageMemoryBarrier *images)
{
    fake.inner_barriers += earlier == VK_PIPELINE_STAGE_TRANSFER_BIT;
    fake.host_barriers +=
        later & VK_PIPELINE_STAGE_HOST_BIT && count && barriers->dstAccessMask & VK_ACCESS_HOST_READ_BIT;
    real.CmdPipelineBarrier(commands, earlier, later, flags, count, barriers, buffer_count, buffers, image_count,
                            images);
}
