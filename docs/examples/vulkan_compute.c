/* A Vulkan runtime in small. It creates its own device, lets devbuf adopt it, and runs a compute shader on buffers from
 * a pool. Uploads, shaders and downloads are steps of one queue, so the runtime records no barrier and waits once.
 *
 *     glslangValidator -V --vn shader_code -o vulkan_compute.spv.h vulkan_compute.comp
 *     cc vulkan_compute.c $(pkg-config --cflags --libs devbuf vulkan) -pthread -o vulkan_compute
 *     ./vulkan_compute [SPEC]
 */
#include <devbuf/devbuf.h>
#include <devbuf/vulkan.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vulkan_compute.spv.h"

enum { STEPS = 8, COUNT = 1 << 16, BYTES = COUNT * sizeof(uint32_t), GROUP_SIZE = 64, BINDINGS = 2, MAX_LISTED = 16 };

#define CHECK(call) require((call) == DEVBUF_OK, #call, devbuf_last_error())
#define CHECK_VK(call) require((call) >= VK_SUCCESS, #call, "Vulkan gave an error")

static void require(bool holds, const char *what, const char *why)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

typedef struct runtime {
    devbuf_vulkan_context context;
    devbuf_vulkan_queue queue;
    pthread_mutex_t queue_lock;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorPool descriptors;
    VkCommandPool commands;
} runtime;

static void lock(void *mutex)
{
    pthread_mutex_lock(mutex);
}

static void unlock(void *mutex)
{
    pthread_mutex_unlock(mutex);
}

/* Creates a device on the GPU with this index, and describes it for devbuf. */
static void create_device(runtime *rt, uint32_t index)
{
    devbuf_vulkan_context *context = &rt->context;
    *context = (devbuf_vulkan_context)DEVBUF_INIT(devbuf_vulkan_context);
    context->get_instance_proc_addr = vkGetInstanceProcAddr;
    context->enabled = DEVBUF_VULKAN_TIMELINE_SEMAPHORE;
    context->queue = &rt->queue;
    rt->queue = (devbuf_vulkan_queue)DEVBUF_INIT(devbuf_vulkan_queue);
    rt->queue.lock = lock;
    rt->queue.unlock = unlock;
    rt->queue.user = &rt->queue_lock;

    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
    VkPhysicalDevice gpus[MAX_LISTED];
    uint32_t count = MAX_LISTED;
    CHECK_VK(vkCreateInstance(&instance, NULL, &context->instance));
    CHECK_VK(vkEnumeratePhysicalDevices(context->instance, &count, gpus));
    require(index < count, "the spec", "Vulkan has no device with that index");
    context->physical_device = gpus[index];

    VkQueueFamilyProperties families[MAX_LISTED];
    vkGetPhysicalDeviceQueueFamilyProperties(context->physical_device, &count, NULL);
    count = count < MAX_LISTED ? count : MAX_LISTED;
    vkGetPhysicalDeviceQueueFamilyProperties(context->physical_device, &count, families);
    while (rt->queue.family < count && !(families[rt->queue.family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        rt->queue.family++;
    require(rt->queue.family < count, "the device", "it has no compute queue");

    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = rt->queue.family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkPhysicalDeviceVulkan12Features features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                       .timelineSemaphore = VK_TRUE};
    const VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .pNext = &features,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue};
    CHECK_VK(vkCreateDevice(context->physical_device, &device, NULL, &context->device));
    vkGetDeviceQueue(context->device, rt->queue.family, 0, &rt->queue.queue);
}

/* Plain Vulkan: nothing here involves devbuf. */
static void create_pipeline(runtime *rt)
{
    VkDevice device = rt->context.device;
    VkDescriptorSetLayoutBinding bindings[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){.binding = i,
                                                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                                     .descriptorCount = 1,
                                                     .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo set_layout = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = BINDINGS, .pBindings = bindings};
    CHECK_VK(vkCreateDescriptorSetLayout(device, &set_layout, NULL, &rt->set_layout));
    const VkPipelineLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &rt->set_layout};
    CHECK_VK(vkCreatePipelineLayout(device, &layout, NULL, &rt->layout));

    const VkShaderModuleCreateInfo shader = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = sizeof shader_code, .pCode = shader_code};
    VkComputePipelineCreateInfo pipeline = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                            .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                      .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                      .pName = "main"},
                                            .layout = rt->layout};
    CHECK_VK(vkCreateShaderModule(device, &shader, NULL, &pipeline.stage.module));
    CHECK_VK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &pipeline, NULL, &rt->pipeline));
    vkDestroyShaderModule(device, pipeline.stage.module, NULL);

    const VkDescriptorPoolSize size = {.type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .descriptorCount = STEPS * BINDINGS};
    const VkDescriptorPoolCreateInfo descriptors = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                                    .maxSets = STEPS,
                                                    .poolSizeCount = 1,
                                                    .pPoolSizes = &size};
    CHECK_VK(vkCreateDescriptorPool(device, &descriptors, NULL, &rt->descriptors));
    const VkCommandPoolCreateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                              .queueFamilyIndex = rt->queue.family};
    CHECK_VK(vkCreateCommandPool(device, &commands, NULL, &rt->commands));
}

static void destroy_runtime(const runtime *rt)
{
    VkDevice device = rt->context.device;
    vkDestroyCommandPool(device, rt->commands, NULL);
    vkDestroyDescriptorPool(device, rt->descriptors, NULL);
    vkDestroyPipeline(device, rt->pipeline, NULL);
    vkDestroyPipelineLayout(device, rt->layout, NULL);
    vkDestroyDescriptorSetLayout(device, rt->set_layout, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(rt->context.instance, NULL);
}

/* Submits the shader after all of the queue's work so far. */
static void launch(const runtime *rt, devbuf_queue *queue, devbuf_buffer *x, devbuf_buffer *y)
{
    VkDevice device = rt->context.device;
    VkDescriptorBufferInfo buffers[BINDINGS] = {{.range = BYTES}, {.range = BYTES}};
    CHECK(devbuf_vulkan_buffer(x, &buffers[0].buffer, &buffers[0].offset));
    CHECK(devbuf_vulkan_buffer(y, &buffers[1].buffer, &buffers[1].offset));

    const VkDescriptorSetAllocateInfo one_set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                                 .descriptorPool = rt->descriptors,
                                                 .descriptorSetCount = 1,
                                                 .pSetLayouts = &rt->set_layout};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .descriptorCount = BINDINGS,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = buffers};
    CHECK_VK(vkAllocateDescriptorSets(device, &one_set, &write.dstSet));
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);

    const VkCommandBufferAllocateInfo one_buffer = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = rt->commands, .commandBufferCount = 1};
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands;
    CHECK_VK(vkAllocateCommandBuffers(device, &one_buffer, &commands));
    CHECK_VK(vkBeginCommandBuffer(commands, &begin));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, rt->pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, rt->layout, 0, 1, &write.dstSet, 0, NULL);
    vkCmdDispatch(commands, COUNT / GROUP_SIZE, 1, 1);
    CHECK_VK(vkEndCommandBuffer(commands));

    /* This call submits devbuf's earlier work, so make it before every launch. */
    void *stream = NULL;
    CHECK(devbuf_queue_native(queue, DEVBUF_FOREVER, &stream));
    const devbuf_vulkan_queue *native = stream;
    const VkSubmitInfo submit = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    native->lock(native->user);
    CHECK_VK(vkQueueSubmit(native->queue, 1, &submit, VK_NULL_HANDLE));
    native->unlock(native->user);
}

/* Replaces each value x with 3x + its step, and returns how many results are wrong. */
static uint32_t compute(const runtime *rt, devbuf_device *device)
{
    devbuf_pool *pool = NULL;
    devbuf_queue *queue = NULL;
    devbuf_buffer *host = NULL;
    CHECK(devbuf_pool_create(device, NULL, &pool));
    CHECK(devbuf_queue_create(device, NULL, &queue));
    CHECK(devbuf_buffer_alloc_host(device, (uint64_t)STEPS * BYTES, 0, &host));
    uint32_t *values = devbuf_buffer_host_pointer(host);
    for (uint32_t i = 0; i < STEPS * COUNT; i++)
        values[i] = i;

    for (uint32_t step = 0; step < STEPS; step++) {
        devbuf_buffer *x = NULL, *y = NULL;
        CHECK(devbuf_pool_alloc(pool, BYTES, queue, &x));
        CHECK(devbuf_pool_alloc(pool, BYTES, queue, &y));
        CHECK(devbuf_queue_copy(queue, x, 0, host, (uint64_t)step * BYTES, BYTES, NULL));
        CHECK(devbuf_queue_fill(queue, y, 0, BYTES, &step, sizeof step, NULL));
        launch(rt, queue, x, y);
        CHECK(devbuf_queue_copy(queue, host, (uint64_t)step * BYTES, y, 0, BYTES, NULL));
        /* They were allocated for this queue, so the pool reuses them only after its work so far. */
        devbuf_buffer_release(x);
        devbuf_buffer_release(y);
    }
    CHECK(devbuf_queue_finish(queue, DEVBUF_FOREVER));

    uint32_t wrong = 0;
    for (uint32_t i = 0; i < STEPS * COUNT; i++)
        wrong += values[i] != 3 * i + i / COUNT;
    devbuf_queue_release(queue);
    devbuf_buffer_release(host);
    devbuf_pool_release(pool);
    return wrong;
}

int main(int argc, char **argv)
{
    const char *spec = argc > 1 ? argv[1] : "vulkan:0";
    const char *colon = strchr(spec, ':');
    runtime rt = {.queue_lock = PTHREAD_MUTEX_INITIALIZER};
    create_device(&rt, colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0);
    create_pipeline(&rt);

    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    CHECK(devbuf_env_create(NULL, &env));
    CHECK(devbuf_env_load_plugins(env, NULL));
    CHECK(devbuf_device_adopt(env, spec, &rt.context, NULL, &device));
    const uint32_t wrong = compute(&rt, device);
    printf("%s: %u of %d results are wrong\n", spec, wrong, STEPS * COUNT);

    devbuf_device_release(device);
    devbuf_env_release(env);
    destroy_runtime(&rt);
    return wrong != 0;
}
