/* The Vulkan backend. Loading it opens no loader: that waits until a device is counted or opened. */
#include "blocking.h"
#include "memory.h"
#include "queue.h"
#include "share.h"

DEVBUF_PLUGIN(env)
{
    vulkan_driver *driver = vulkan_driver_create(env);
    if (!driver)
        return vulkan_no_host_memory(env);

    const devbuf_callbacks callbacks = {
        .struct_size = sizeof callbacks,
        .create = vulkan_create,
        .destroy = vulkan_destroy,
        .malloc = vulkan_malloc,
        .free = vulkan_free,
        .memcpy_cpu_to_device = vulkan_upload,
        .memcpy_device_to_cpu = vulkan_download,
        .flags = DEVBUF_BACKEND_THREAD_SAFE | DEVBUF_BACKEND_SHARED_OBJECTS,
        .user = driver,
        .release_user = vulkan_driver_destroy,
        .devices = &vulkan_device_ops,
        .memory = &vulkan_memory_ops,
        .streams = &vulkan_stream_ops,
        .run = vulkan_run,
        .run_batch = vulkan_run_batch,
        .sharing = &vulkan_share_ops,
    };
    const devbuf_status status = DEVBUF_INSTALL(env, "vulkan", &callbacks);
    if (status != DEVBUF_OK)
        vulkan_driver_destroy(driver);
    return status;
}
