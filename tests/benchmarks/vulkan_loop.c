#include "vulkan_loop.h"

#include "measure.h"

#define must_vk(call) require((call) == VK_SUCCESS)

vulkan_loop loop_create(devbuf_device *device)
{
    void *context = NULL;
    must(devbuf_device_native(device, &context, NULL));
    vulkan_loop loop = {.context = context};
    VkDevice handle = loop.context->device;
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = loop.context->queue->family};
    must_vk(vkCreateCommandPool(handle, &pool, NULL, &loop.pool));
    const VkCommandBufferAllocateInfo one = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = loop.pool, .commandBufferCount = 1};
    must_vk(vkAllocateCommandBuffers(handle, &one, &loop.commands));
    must_vk(
        vkCreateFence(handle, &(VkFenceCreateInfo){.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &loop.fence));
    return loop;
}

void loop_destroy(const vulkan_loop *loop)
{
    vkDestroyFence(loop->context->device, loop->fence, NULL);
    vkDestroyCommandPool(loop->context->device, loop->pool, NULL);
}

loop_buffer loop_buffer_create(const vulkan_loop *loop, uint64_t size)
{
    VkDevice device = loop->context->device;
    loop_buffer buffer = {0};
    const VkBufferCreateInfo request = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                        .size = size,
                                        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    must_vk(vkCreateBuffer(device, &request, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
    vkGetPhysicalDeviceMemoryProperties(loop->context->physical_device, &memory);
    const VkMemoryPropertyFlags wanted = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    uint32_t type = 0;
    while (type < memory.memoryTypeCount &&
           !(needs.memoryTypeBits >> type & 1 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted))
        type++;
    require(type < memory.memoryTypeCount);
    const VkMemoryAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type};
    must_vk(vkAllocateMemory(device, &allocation, NULL, &buffer.memory));
    must_vk(vkBindBufferMemory(device, buffer.handle, buffer.memory, 0));
    must_vk(vkMapMemory(device, buffer.memory, 0, VK_WHOLE_SIZE, 0, &buffer.mapped));
    return buffer;
}

void loop_buffer_destroy(const vulkan_loop *loop, const loop_buffer *buffer)
{
    vkDestroyBuffer(loop->context->device, buffer->handle, NULL);
    vkFreeMemory(loop->context->device, buffer->memory, NULL);
}

void loop_begin(const vulkan_loop *loop)
{
    const VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    must_vk(vkBeginCommandBuffer(loop->commands, &once));
}

void loop_finish(const vulkan_loop *loop)
{
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                     .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(loop->commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                         NULL, 0, NULL);
    must_vk(vkEndCommandBuffer(loop->commands));
    const VkSubmitInfo request = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &loop->commands};
    const devbuf_vulkan_queue *queue = loop->context->queue;
    queue->lock(queue->user);
    must_vk(vkQueueSubmit(queue->queue, 1, &request, loop->fence));
    queue->unlock(queue->user);
    must_vk(vkWaitForFences(loop->context->device, 1, &loop->fence, VK_TRUE, UINT64_MAX));
    must_vk(vkResetFences(loop->context->device, 1, &loop->fence));
}
