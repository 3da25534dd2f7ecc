/* The fake driver's queues, which all lead to lavapipe's only one.
 *
 * The transfer queue holds its submissions back until something waits for a semaphore. Work on the main queue that
 * forgot such a wait therefore overtakes them, and gives wrong bytes. */
#include "fake_hooks.h"
#include "support/list.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <vulkan/vk_icd.h>

/* How long a thread that waits for held work leaves others to overtake it. */
enum { HOLD_MICROSECONDS = 100 };

typedef struct fake_device fake_device;

typedef struct fake_queue {
    VK_LOADER_DATA loader_data; /* the loader keeps its table in every dispatchable handle */
    fake_device *device;
    uint32_t family;
} fake_queue;

/* The plugin submits one command buffer at a time, which signals one value. */
typedef struct held_submission {
    dvb_link link;
    VkCommandBuffer commands;
    VkSemaphore semaphore;
    uint64_t value;
} held_submission;

struct fake_device {
    dvb_link link;
    VkDevice handle;
    VkQueue real_queue;
    fake_queue queues[FAKE_FAMILY_COUNT];
    dvb_list held;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the devices and their real queues */
static dvb_list devices;

static fake_device *device_of(VkDevice handle)
{
    DVB_LIST_FOR_EACH(device, &devices, fake_device, link) {
        if (device->handle == handle)
            return device;
    }
    abort();
}

void fake_GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice gpu, uint32_t *count, VkQueueFamilyProperties *out)
{
    (void)gpu;
    const VkQueueFlags video_decode = 0x20; /* older headers have no name for it */
    const VkQueueFlags flags[] = {[FAKE_MAIN_FAMILY] =
                                      VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT,
                                  [FAKE_VIDEO_FAMILY] = video_decode | VK_QUEUE_TRANSFER_BIT,
                                  [FAKE_TRANSFER_FAMILY] = VK_QUEUE_TRANSFER_BIT};
    const uint32_t available = fake.gpu == FAKE_DISCRETE ? FAKE_FAMILY_COUNT : 1;
    *count = out && *count < available ? *count : available;
    for (uint32_t i = 0; out && i < *count; i++)
        out[i] = (VkQueueFamilyProperties){.queueFlags = flags[i], .queueCount = 1};
}

VkResult fake_CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *request,
                           const VkAllocationCallbacks *allocator, VkDevice *out)
{
    VkDeviceQueueCreateInfo only_queue = request->pQueueCreateInfos[0];
    only_queue.queueFamilyIndex = 0;
    VkDeviceCreateInfo changed = *request;
    changed.queueCreateInfoCount = 1;
    changed.pQueueCreateInfos = &only_queue;
    fake_device *device = fake_must_fail() ? NULL : calloc(1, sizeof *device);
    const VkResult result = device ? real.CreateDevice(gpu, &changed, allocator, out) : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result != VK_SUCCESS) {
        free(device);
        return result;
    }
    device->handle = *out;
    for (uint32_t family = 0; family < FAKE_FAMILY_COUNT; family++)
        device->queues[family] =
            (fake_queue){.loader_data = {.loaderMagic = ICD_LOADER_MAGIC}, .device = device, .family = family};
    pthread_mutex_lock(&lock);
    dvb_list_append(&devices, &device->link);
    pthread_mutex_unlock(&lock);
    return VK_SUCCESS;
}

void fake_DestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator)
{
    pthread_mutex_lock(&lock);
    fake_device *device = device_of(handle);
    dvb_list_remove(&devices, &device->link);
    pthread_mutex_unlock(&lock);
    real.DestroyDevice(handle, allocator);
    free(device);
}

void fake_GetDeviceQueue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *out)
{
    pthread_mutex_lock(&lock);
    fake_device *device = device_of(handle);
    real.GetDeviceQueue(handle, 0, index, &device->real_queue);
    *out = (VkQueue)&device->queues[family];
    pthread_mutex_unlock(&lock);
}

/* The caller holds the lock. */
static void release_held(fake_device *device)
{
    while (device->held.first) {
        held_submission *held = DVB_ITEM(dvb_list_pop(&device->held), held_submission, link);
        const VkTimelineSemaphoreSubmitInfo value = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                     .signalSemaphoreValueCount = 1,
                                                     .pSignalSemaphoreValues = &held->value};
        const VkSubmitInfo request = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                      .pNext = &value,
                                      .commandBufferCount = 1,
                                      .pCommandBuffers = &held->commands,
                                      .signalSemaphoreCount = 1,
                                      .pSignalSemaphores = &held->semaphore};
        if (real.QueueSubmit(device->real_queue, 1, &request, VK_NULL_HANDLE) != VK_SUCCESS)
            abort();
        free(held);
    }
}

static VkResult hold(fake_device *device, const VkSubmitInfo *request)
{
    const VkTimelineSemaphoreSubmitInfo *values = request->pNext;
    held_submission *held = malloc(sizeof *held);
    if (!held)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    *held = (held_submission){.commands = request->pCommandBuffers[0],
                              .semaphore = request->pSignalSemaphores[0],
                              .value = values->pSignalSemaphoreValues[0]};
    dvb_list_append(&device->held, &held->link);
    return VK_SUCCESS;
}

VkResult fake_QueueSubmit(VkQueue handle, uint32_t count, const VkSubmitInfo *requests, VkFence fence)
{
    const fake_queue *queue = (fake_queue *)handle;
    if (fake.is_lost || fake_must_fail())
        return fake.is_lost ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_HOST_MEMORY;
    fake.submissions[queue->family]++;
    fake.semaphore_waits += requests->waitSemaphoreCount;
    const bool can_be_held = queue->family == FAKE_TRANSFER_FAMILY && !requests->waitSemaphoreCount;

    pthread_mutex_lock(&lock);
    if (requests->waitSemaphoreCount)
        release_held(queue->device);
    const VkResult result = can_be_held ? hold(queue->device, requests)
                                        : real.QueueSubmit(queue->device->real_queue, count, requests, fence);
    pthread_mutex_unlock(&lock);
    return result;
}

VkResult fake_QueueWaitIdle(VkQueue handle)
{
    fake_device *device = ((fake_queue *)handle)->device;
    pthread_mutex_lock(&lock);
    release_held(device);
    const VkResult result = real.QueueWaitIdle(device->real_queue);
    pthread_mutex_unlock(&lock);
    return fake.is_lost ? VK_ERROR_DEVICE_LOST : result;
}

VkResult fake_WaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *request, uint64_t timeout)
{
    if (fake.is_lost || fake_must_fail())
        return fake.is_lost ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_HOST_MEMORY;
    pthread_mutex_lock(&lock);
    fake_device *device = device_of(handle);
    if (device->held.first) {
        pthread_mutex_unlock(&lock);
        usleep(HOLD_MICROSECONDS);
        pthread_mutex_lock(&lock);
        release_held(device);
    }
    pthread_mutex_unlock(&lock);
    return real.WaitSemaphores(handle, request, timeout);
}

VkResult fake_CreateSemaphore(VkDevice device, const VkSemaphoreCreateInfo *request,
                              const VkAllocationCallbacks *allocator, VkSemaphore *out)
{
    const VkResult result =
        fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : real.CreateSemaphore(device, request, allocator, out);
    fake.live_semaphores += result == VK_SUCCESS;
    return result;
}

void fake_DestroySemaphore(VkDevice device, VkSemaphore semaphore, const VkAllocationCallbacks *allocator)
{
    fake.live_semaphores--;
    real.DestroySemaphore(device, semaphore, allocator);
}

VkResult fake_CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *request,
                                const VkAllocationCallbacks *allocator, VkCommandPool *out)
{
    VkCommandPoolCreateInfo changed = *request;
    changed.queueFamilyIndex = 0;
    return fake_must_fail() ? VK_ERROR_OUT_OF_HOST_MEMORY : real.CreateCommandPool(device, &changed, allocator, out);
}
