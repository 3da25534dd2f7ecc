/* The loader and its functions, found at run time, and the meaning of their results. */
#ifndef PLUGINS_VULKAN_DRIVER_H
#define PLUGINS_VULKAN_DRIVER_H

#include <devbuf/backend.h>
#include <devbuf/vulkan.h>
#include <pthread.h>

/* Keeps the plugin to one exported symbol, however it is compiled. */
#pragma GCC visibility push(hidden)

#define VULKAN_INSTANCE_FUNCTIONS(X)                                                                                   \
    X(DestroyInstance)                                                                                                 \
    X(EnumeratePhysicalDevices)                                                                                        \
    X(EnumerateDeviceExtensionProperties)                                                                              \
    X(GetPhysicalDeviceProperties)                                                                                     \
    X(GetPhysicalDeviceProperties2)                                                                                    \
    X(GetPhysicalDeviceFeatures2)                                                                                      \
    X(GetPhysicalDeviceMemoryProperties2)                                                                              \
    X(GetPhysicalDeviceQueueFamilyProperties)                                                                          \
    X(GetPhysicalDeviceExternalBufferProperties)                                                                       \
    X(CreateDevice)                                                                                                    \
    X(DestroyDevice)                                                                                                   \
    X(GetDeviceProcAddr)

#define VULKAN_MEMBER(name) PFN_vk##name name;

/* The plugin's own instance, or a runtime's. */
typedef struct vulkan_instance {
    devbuf_env *env;
    VkInstance handle;
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    VULKAN_INSTANCE_FUNCTIONS(VULKAN_MEMBER)
} vulkan_instance;

/* Fills in the functions of an instance whose first three members are set. */
devbuf_status vulkan_instance_find_functions(vulkan_instance *instance);

/* Gives the instance's devices, in an array that the caller frees. */
devbuf_status vulkan_instance_list(const vulkan_instance *instance, VkPhysicalDevice **devices, uint32_t *count);

/* The backend's state, one for each environment. */
typedef struct vulkan_driver {
    pthread_mutex_t start_lock;
    _Atomic long started_by; /* a process id; 0 until the fields below are filled */
    vulkan_instance instance;
    VkPhysicalDevice *devices;
    uint32_t device_count;
} vulkan_driver;

/* Does not open the loader yet. */
vulkan_driver *vulkan_driver_create(devbuf_env *env);
void vulkan_driver_destroy(void *driver);

/* Opens the loader, creates an instance and lists its devices, once. UNAVAILABLE says why there are none. */
devbuf_status vulkan_driver_start(vulkan_driver *driver);

/* The result's name, or its number if it is one that this plugin does not expect. */
typedef struct vulkan_result_name {
    char text[48];
} vulkan_result_name;
vulkan_result_name vulkan_name(VkResult result);

/* OK for success; otherwise sets the last error to "cannot <action> (<result>)". */
devbuf_status vulkan_status(devbuf_env *env, VkResult result, const char *action);

/* Sets the last error for a failed malloc. */
static inline devbuf_status vulkan_no_host_memory(devbuf_env *env)
{
    devbuf_backend_fail(env, DEVBUF_ERR_NO_MEMORY, "out of host memory");
    return DEVBUF_ERR_NO_MEMORY;
}

#pragma GCC visibility pop
#endif
