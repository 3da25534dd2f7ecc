#include "context.h"

static void lock_mutex(void *mutex)
{
    pthread_mutex_lock(mutex);
}

static void unlock_mutex(void *mutex)
{
    pthread_mutex_unlock(mutex);
}

bool vulkan_context_has_family(const vulkan_context *context, uint32_t family)
{
    for (uint64_t i = 0; i < context->native.family_count; i++)
        if (context->families[i] == family)
            return true;
    return false;
}

static void add_family(vulkan_context *context, uint32_t family)
{
    if (!vulkan_context_has_family(context, family))
        context->families[context->native.family_count++] = family;
}

static devbuf_status find_functions(vulkan_context *context)
{
    const char *missing = NULL;
#define FIND(name)                                                                                                     \
    context->name = (PFN_vk##name)context->instance.GetDeviceProcAddr(context->device, "vk" #name);                    \
    missing = context->name ? missing : "vk" #name;
    VULKAN_DEVICE_FUNCTIONS(FIND)
    if (context->native.enabled & DEVBUF_VULKAN_EXTERNAL_MEMORY_HOST) {
        FIND(GetMemoryHostPointerPropertiesEXT)
    }
    if (context->native.enabled & DEVBUF_VULKAN_EXTERNAL_MEMORY_FD) {
        FIND(GetMemoryFdKHR)
    }
#undef FIND
    if (!missing)
        return DEVBUF_OK;
    if (context->owns_device)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_UNAVAILABLE, "the driver has no %s", missing);
    return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID,
                               "the VkDevice has no %s: it needs an instance of Vulkan 1.2, and each extension that "
                               "`enabled` names",
                               missing);
}

/* Completes the context once it has its device. */
static devbuf_status publish(vulkan_context *context, uint64_t enabled, bool has_transfer_queue)
{
    devbuf_vulkan_context *native = &context->native;
    native->struct_size = sizeof *native;
    native->get_instance_proc_addr = context->instance.GetInstanceProcAddr;
    native->instance = context->instance.handle;
    native->physical_device = context->gpu.handle;
    native->device = context->device;
    native->enabled = enabled;
    native->queue = &context->queues[VULKAN_MAIN_QUEUE];
    native->transfer_queue = has_transfer_queue ? &context->queues[VULKAN_TRANSFER_QUEUE] : NULL;
    native->families = context->families;
    return find_functions(context);
}

/* Asks for one queue of each of the context's families, and for all that the plugin can use. */
static devbuf_status create_device(vulkan_context *context)
{
    const uint64_t supported = context->gpu.supported;
    const float priority = 1;
    VkDeviceQueueCreateInfo queues[VULKAN_QUEUE_COUNT];
    for (uint64_t i = 0; i < context->native.family_count; i++)
        queues[i] = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = context->families[i],
                                              .queueCount = 1,
                                              .pQueuePriorities = &priority};
    const char *extensions[2];
    uint32_t extension_count = 0;
    if (supported & DEVBUF_VULKAN_EXTERNAL_MEMORY_HOST)
        extensions[extension_count++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    if (supported & DEVBUF_VULKAN_EXTERNAL_MEMORY_FD)
        extensions[extension_count++] = VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
    const VkPhysicalDeviceVulkan12Features features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                       .timelineSemaphore = VK_TRUE,
                                                       .hostQueryReset = VK_TRUE,
                                                       .bufferDeviceAddress =
                                                           (supported & DEVBUF_VULKAN_BUFFER_DEVICE_ADDRESS) != 0};
    const VkDeviceCreateInfo request = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                        .pNext = &features,
                                        .queueCreateInfoCount = (uint32_t)context->native.family_count,
                                        .pQueueCreateInfos = queues,
                                        .enabledExtensionCount = extension_count,
                                        .ppEnabledExtensionNames = extensions};
    const VkResult result = context->instance.CreateDevice(context->gpu.handle, &request, NULL, &context->device);
    context->owns_device = result == VK_SUCCESS;
    return vulkan_status(context->env, result, "create a device");
}

devbuf_status vulkan_context_create(vulkan_context *context, const vulkan_instance *instance, VkPhysicalDevice gpu,
                                    bool wants_transfer_queue)
{
    context->env = instance->env;
    context->instance = *instance;
    devbuf_status status = vulkan_gpu_inspect(instance, gpu, &context->gpu);
    if (status != DEVBUF_OK)
        return status;
    const uint32_t main_family = vulkan_gpu_compute_family(&context->gpu);
    const uint32_t transfer_family = wants_transfer_queue ? vulkan_gpu_transfer_family(&context->gpu) : VULKAN_NONE;
    if (main_family == VULKAN_NONE || !(context->gpu.supported & DEVBUF_VULKAN_TIMELINE_SEMAPHORE))
        return devbuf_backend_fail(context->env, DEVBUF_ERR_UNAVAILABLE, "%s has no %s",
                                   context->gpu.properties.deviceName,
                                   main_family == VULKAN_NONE ? "compute queue" : "timeline semaphores");
    add_family(context, main_family);
    if (transfer_family != VULKAN_NONE)
        add_family(context, transfer_family);

    status = create_device(context);
    if (status != DEVBUF_OK)
        return status;
    for (size_t i = 0; i < VULKAN_QUEUE_COUNT; i++)
        pthread_mutex_init(&context->queue_locks[i], NULL);
    status = publish(context, context->gpu.supported, transfer_family != VULKAN_NONE);
    for (uint64_t i = 0; i < context->native.family_count && status == DEVBUF_OK; i++) {
        devbuf_vulkan_queue *queue = &context->queues[i];
        *queue = (devbuf_vulkan_queue){.struct_size = sizeof *queue,
                                       .family = context->families[i],
                                       .lock = lock_mutex,
                                       .unlock = unlock_mutex,
                                       .user = &context->queue_locks[i]};
        context->GetDeviceQueue(context->device, queue->family, 0, &queue->queue);
    }
    return status;
}

static devbuf_status check_family(const vulkan_context *context, uint32_t family, const char *what)
{
    if (family < context->gpu.family_count)
        return DEVBUF_OK;
    return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID,
                               "%s names the queue family %u, but the device's last is %u", what, family,
                               context->gpu.family_count - 1);
}

devbuf_status vulkan_context_read_queue(const vulkan_context *context, const devbuf_vulkan_queue *given,
                                        const char *what, devbuf_vulkan_queue *out)
{
    if (!given)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID, "%s is NULL: give a devbuf_vulkan_queue", what);
    if (given->struct_size < sizeof *given)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID,
                                   "%s has a struct_size of %zu: set it to sizeof(devbuf_vulkan_queue)", what,
                                   given->struct_size);
    if (!given->queue || !given->lock || !given->unlock)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID, "%s has no %s", what,
                                   given->queue ? "lock and unlock; devbuf submits from its own threads" : "VkQueue");
    const devbuf_status status = check_family(context, given->family, what);
    if (status != DEVBUF_OK)
        return status;
    const VkQueueFlags can_copy = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT;
    if (!(context->gpu.families[given->family].queueFlags & can_copy))
        return devbuf_backend_fail(context->env, DEVBUF_ERR_INVALID, "%s is of the family %u, which cannot copy", what,
                                   given->family);
    *out = *given;
    out->struct_size = sizeof *out;
    return DEVBUF_OK;
}

static devbuf_status check_handles(devbuf_env *env, const devbuf_vulkan_context *given)
{
    if (!given)
        return devbuf_backend_fail(env, DEVBUF_ERR_INVALID, "the native context is NULL: give a devbuf_vulkan_context");
    if (given->struct_size < sizeof *given)
        return devbuf_backend_fail(env, DEVBUF_ERR_INVALID,
                                   "struct_size is %zu: set it to sizeof(devbuf_vulkan_context)", given->struct_size);
    const struct {
        const char *name;
        bool is_set;
    } members[] = {
        {.name = "get_instance_proc_addr", .is_set = given->get_instance_proc_addr},
        {.name = "instance", .is_set = given->instance},
        {.name = "physical_device", .is_set = given->physical_device},
        {.name = "device", .is_set = given->device},
        {.name = "families", .is_set = given->families || !given->family_count},
    };
    for (size_t i = 0; i < sizeof members / sizeof *members; i++)
        if (!members[i].is_set)
            return devbuf_backend_fail(env, DEVBUF_ERR_INVALID, "the context's %s is NULL", members[i].name);
    if (!(given->enabled & DEVBUF_VULKAN_TIMELINE_SEMAPHORE))
        return devbuf_backend_fail(env, DEVBUF_ERR_INVALID,
                                   "the device needs the feature timelineSemaphore: enable it, and add "
                                   "DEVBUF_VULKAN_TIMELINE_SEMAPHORE to `enabled`");
    return DEVBUF_OK;
}

static devbuf_status adopt_queue(vulkan_context *context, const devbuf_vulkan_queue *given, const char *what, int slot)
{
    const devbuf_status status = vulkan_context_read_queue(context, given, what, &context->queues[slot]);
    if (status == DEVBUF_OK)
        add_family(context, context->queues[slot].family);
    return status;
}

devbuf_status vulkan_context_adopt(vulkan_context *context, devbuf_env *env, const devbuf_vulkan_context *given,
                                   bool wants_transfer_queue)
{
    devbuf_status status = check_handles(env, given);
    if (status != DEVBUF_OK)
        return status;
    context->env = env;
    context->device = given->device;
    context->instance =
        (vulkan_instance){.env = env, .handle = given->instance, .GetInstanceProcAddr = given->get_instance_proc_addr};
    status = vulkan_instance_find_functions(&context->instance);
    if (status == DEVBUF_OK)
        status = vulkan_gpu_inspect(&context->instance, given->physical_device, &context->gpu);
    if (status == DEVBUF_OK)
        status = adopt_queue(context, given->queue, "the context's queue", VULKAN_MAIN_QUEUE);
    if (status == DEVBUF_OK && given->transfer_queue)
        status = adopt_queue(context, given->transfer_queue, "the context's transfer_queue", VULKAN_TRANSFER_QUEUE);
    for (uint64_t i = 0; i < given->family_count && status == DEVBUF_OK; i++) {
        status = check_family(context, given->families[i], "the context's list of families");
        if (status == DEVBUF_OK)
            add_family(context, given->families[i]);
    }
    if (status != DEVBUF_OK)
        return status;
    const bool has_transfer_queue =
        wants_transfer_queue && given->transfer_queue && given->transfer_queue->queue != given->queue->queue;
    return publish(context, given->enabled & context->gpu.supported, has_transfer_queue);
}

void vulkan_context_deinit(vulkan_context *context)
{
    if (!context->owns_device)
        return;
    context->instance.DestroyDevice(context->device, NULL);
    for (size_t i = 0; i < VULKAN_QUEUE_COUNT; i++)
        pthread_mutex_destroy(&context->queue_locks[i]);
}
