#include "runtime.h"

static void lock_queue(void *user)
{
    runtime_queue *queue = user;
    pthread_mutex_lock(&queue->lock);
    queue->times_locked++;
}

static void unlock_queue(void *user)
{
    pthread_mutex_unlock(&((runtime_queue *)user)->lock);
}

void runtime_init(runtime *self, uint32_t family_count)
{
    devbuf_vulkan_context *context = &self->context;
    *self = (runtime){.context = {.struct_size = sizeof *context,
                                  .get_instance_proc_addr = vkGetInstanceProcAddr,
                                  .enabled = DEVBUF_VULKAN_TIMELINE_SEMAPHORE,
                                  .queue = &self->queues[0].native}};
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
    assert_vk(vkCreateInstance(&instance, NULL, &context->instance));
    assert_vk(vkEnumeratePhysicalDevices(context->instance, &(uint32_t){1}, &context->physical_device));
    uint32_t available = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(context->physical_device, &available, NULL);
    assert_true(family_count <= available);

    const float priority = 1;
    VkDeviceQueueCreateInfo queues[RUNTIME_MAX_QUEUES];
    for (uint32_t i = 0; i < family_count; i++)
        queues[i] = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = i,
                                              .queueCount = 1,
                                              .pQueuePriorities = &priority};
    const VkPhysicalDeviceVulkan12Features features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                       .timelineSemaphore = VK_TRUE};
    const VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .pNext = &features,
                                       .queueCreateInfoCount = family_count,
                                       .pQueueCreateInfos = queues};
    assert_vk(vkCreateDevice(context->physical_device, &device, NULL, &context->device));
    for (uint32_t i = 0; i < family_count; i++) {
        runtime_queue *queue = &self->queues[i];
        pthread_mutex_init(&queue->lock, NULL);
        queue->native = (devbuf_vulkan_queue){.struct_size = sizeof queue->native,
                                              .family = i,
                                              .lock = lock_queue,
                                              .unlock = unlock_queue,
                                              .user = queue};
        vkGetDeviceQueue(context->device, i, 0, &queue->native.queue);
    }
}

void runtime_deinit(runtime *self)
{
    vkDestroyDevice(self->context.device, NULL);
    vkDestroyInstance(self->context.instance, NULL);
}

runtime_work runtime_begin(devbuf_device *device, const devbuf_vulkan_queue *queue)
{
    void *context = NULL;
    assert_ok(devbuf_device_native(device, &context, NULL));
    runtime_work work = {.device = ((const devbuf_vulkan_context *)context)->device, .queue = queue};
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = queue->family};
    assert_vk(vkCreateCommandPool(work.device, &pool, NULL, &work.pool));
    const VkCommandBufferAllocateInfo one = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = work.pool, .commandBufferCount = 1};
    assert_vk(vkAllocateCommandBuffers(work.device, &one, &work.commands));
    assert_vk(vkBeginCommandBuffer(work.commands,
                                   &(VkCommandBufferBeginInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    return work;
}

void runtime_copy(const runtime_work *work, devbuf_buffer *dst, devbuf_buffer *src)
{
    VkBuffer to = VK_NULL_HANDLE, from = VK_NULL_HANDLE;
    VkBufferCopy region = {.size = devbuf_buffer_size(src)};
    assert_ok(devbuf_vulkan_buffer(dst, &to, &region.dstOffset));
    assert_ok(devbuf_vulkan_buffer(src, &from, &region.srcOffset));
    vkCmdCopyBuffer(work->commands, from, to, 1, &region);
}

void runtime_submit(const runtime_work *work)
{
    const VkSubmitInfo request = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &work->commands};
    assert_vk(vkEndCommandBuffer(work->commands));
    work->queue->lock(work->queue->user);
    const VkResult result = vkQueueSubmit(work->queue->queue, 1, &request, VK_NULL_HANDLE);
    work->queue->unlock(work->queue->user);
    assert_vk(result);
}

void runtime_free(const runtime_work *work)
{
    vkDestroyCommandPool(work->device, work->pool, NULL);
}

const devbuf_vulkan_queue *native_queue_of(devbuf_queue *queue)
{
    void *native = NULL;
    assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &native));
    return native;
}
