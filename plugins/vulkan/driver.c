#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

vulkan_result_name vulkan_name(VkResult result)
{
#define NAMED(constant)                                                                                                \
    {                                                                                                                  \
        .result = (constant), .name = #constant                                                                        \
    }
    static const struct {
        VkResult result;
        const char *name;
    } known[] = {
        NAMED(VK_ERROR_OUT_OF_HOST_MEMORY),
        NAMED(VK_ERROR_OUT_OF_DEVICE_MEMORY),
        NAMED(VK_ERROR_INITIALIZATION_FAILED),
        NAMED(VK_ERROR_DEVICE_LOST),
        NAMED(VK_ERROR_MEMORY_MAP_FAILED),
        NAMED(VK_ERROR_LAYER_NOT_PRESENT),
        NAMED(VK_ERROR_EXTENSION_NOT_PRESENT),
        NAMED(VK_ERROR_FEATURE_NOT_PRESENT),
        NAMED(VK_ERROR_INCOMPATIBLE_DRIVER),
        NAMED(VK_ERROR_TOO_MANY_OBJECTS),
        NAMED(VK_ERROR_UNKNOWN),
        NAMED(VK_ERROR_INVALID_EXTERNAL_HANDLE),
    };
#undef NAMED
    vulkan_result_name name;
    snprintf(name.text, sizeof name.text, "Vulkan result %d", (int)result);
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].result == result)
            snprintf(name.text, sizeof name.text, "%s", known[i].name);
    return name;
}

devbuf_status vulkan_status(devbuf_env *env, VkResult result, const char *action)
{
    if (result == VK_SUCCESS)
        return DEVBUF_OK;
    if (result == VK_ERROR_DEVICE_LOST)
        return devbuf_backend_fail(env, DEVBUF_ERR_DEVICE_LOST, "the device is lost, and cannot %s (%s)", action,
                                   vulkan_name(result).text);
    const bool is_shortage = result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
                             result == VK_ERROR_TOO_MANY_OBJECTS || result == VK_ERROR_MEMORY_MAP_FAILED;
    return devbuf_backend_fail(env, is_shortage ? DEVBUF_ERR_NO_MEMORY : DEVBUF_ERR_DRIVER, "the driver cannot %s (%s)",
                               action, vulkan_name(result).text);
}

devbuf_status vulkan_instance_find_functions(vulkan_instance *instance)
{
    const char *missing = NULL;
#define FIND(name)                                                                                                     \
    instance->name = (PFN_vk##name)instance->GetInstanceProcAddr(instance->handle, "vk" #name);                        \
    missing = instance->name ? missing : "vk" #name;
    VULKAN_INSTANCE_FUNCTIONS(FIND)
#undef FIND
    if (missing)
        return devbuf_backend_fail(instance->env, DEVBUF_ERR_UNAVAILABLE,
                                   "the instance has no %s; devbuf needs Vulkan 1.2", missing);
    return DEVBUF_OK;
}

devbuf_status vulkan_instance_list(const vulkan_instance *instance, VkPhysicalDevice **devices, uint32_t *count)
{
    *devices = NULL;
    *count = 0;
    VkResult result = instance->EnumeratePhysicalDevices(instance->handle, count, NULL);
    if (result == VK_ERROR_INITIALIZATION_FAILED || (result == VK_SUCCESS && *count == 0))
        return devbuf_backend_fail(instance->env, DEVBUF_ERR_UNAVAILABLE, "no installed Vulkan driver has a device");
    if (result == VK_SUCCESS) {
        *devices = calloc(*count, sizeof(VkPhysicalDevice));
        result = *devices ? instance->EnumeratePhysicalDevices(instance->handle, count, *devices)
                          : VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    if (result == VK_SUCCESS || result == VK_INCOMPLETE)
        return DEVBUF_OK;
    free(*devices);
    *devices = NULL;
    return vulkan_status(instance->env, result, "list its devices");
}

vulkan_driver *vulkan_driver_create(devbuf_env *env)
{
    vulkan_driver *driver = malloc(sizeof *driver);
    if (driver)
        *driver = (vulkan_driver){.start_lock = PTHREAD_MUTEX_INITIALIZER, .instance = {.env = env}};
    return driver;
}

/* The loader stays loaded, since the program may use it too. A forked child has none of the driver's threads, so it
 * leaves the instance alone. */
void vulkan_driver_destroy(void *user)
{
    vulkan_driver *driver = user;
    if (driver->started_by == getpid())
        driver->instance.DestroyInstance(driver->instance.handle, NULL);
    pthread_mutex_destroy(&driver->start_lock);
    free(driver->devices);
    free(driver);
}

static devbuf_status create_instance(vulkan_instance *instance)
{
    void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return devbuf_backend_fail(instance->env, DEVBUF_ERR_UNAVAILABLE, "there is no Vulkan loader: %s", dlerror());
    instance->GetInstanceProcAddr = (PFN_vkGetInstanceProcAddr)dlsym(library, "vkGetInstanceProcAddr");
    const PFN_vkCreateInstance create =
        instance->GetInstanceProcAddr ? (PFN_vkCreateInstance)instance->GetInstanceProcAddr(NULL, "vkCreateInstance")
                                      : NULL;
    if (!create)
        return devbuf_backend_fail(instance->env, DEVBUF_ERR_UNAVAILABLE, "libvulkan.so.1 has no vkCreateInstance");

    const VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "devbuf", .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo request = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                          .pApplicationInfo = &application};
    const VkResult result = create(&request, NULL, &instance->handle);
    if (result == VK_SUCCESS)
        return DEVBUF_OK;
    instance->handle = NULL;
    return devbuf_backend_fail(instance->env, DEVBUF_ERR_UNAVAILABLE, "%s (%s)",
                               result == VK_ERROR_INCOMPATIBLE_DRIVER ? "no Vulkan driver is installed"
                                                                      : "the Vulkan loader does not start",
                               vulkan_name(result).text);
}

static devbuf_status start(vulkan_driver *driver)
{
    vulkan_instance *instance = &driver->instance;
    devbuf_status status = create_instance(instance);
    if (status != DEVBUF_OK)
        return status;
    status = vulkan_instance_find_functions(instance);
    if (status == DEVBUF_OK)
        status = vulkan_instance_list(instance, &driver->devices, &driver->device_count);
    if (status == DEVBUF_OK)
        driver->started_by = getpid();
    else if (instance->DestroyInstance)
        instance->DestroyInstance(instance->handle, NULL);
    return status;
}

devbuf_status vulkan_driver_start(vulkan_driver *driver)
{
    devbuf_status status = DEVBUF_OK;
    if (!driver->started_by) {
        pthread_mutex_lock(&driver->start_lock);
        if (!driver->started_by)
            status = start(driver);
        pthread_mutex_unlock(&driver->start_lock);
    }
    if (status == DEVBUF_OK && driver->started_by != getpid())
        return devbuf_backend_fail(driver->instance.env, DEVBUF_ERR_UNAVAILABLE,
                                   "the driver was started before this process was forked; create a new environment");
    return status;
}
