/* The CUDA backend. Loading it touches no driver: that waits until a device is counted or opened. */
#include "operation.h"
#include "range.h"
#include "sharing.h"
#include "stream.h"

DEVBUF_PLUGIN(env)
{
    cuda_driver *driver = cuda_driver_create(env);
    if (!driver)
        return devbuf_backend_fail(env, DEVBUF_ERR_NO_MEMORY, "out of host memory");

    devbuf_callbacks callbacks = {
        .struct_size = sizeof callbacks,
        .create = cuda_create,
        .destroy = cuda_destroy,
        .malloc = cuda_malloc,
        .free = cuda_free,
        .memcpy_cpu_to_device = cuda_upload,
        .memcpy_device_to_cpu = cuda_download,
        .flags = DEVBUF_BACKEND_THREAD_SAFE | DEVBUF_BACKEND_SHARED_OBJECTS,
        .user = driver,
        .release_user = cuda_driver_destroy,
        .devices = &cuda_device_ops,
        .memory = &cuda_memory_ops,
        .streams = &cuda_stream_ops,
        .ranges = &cuda_range_ops,
        .run = cuda_run,
        .run_batch = cuda_run_batch,
        .sharing = &cuda_share_ops,
    };
    devbuf_status status = DEVBUF_INSTALL(env, "cuda", &callbacks);
    if (status != DEVBUF_OK)
        cuda_driver_destroy(driver);
    return status;
}
