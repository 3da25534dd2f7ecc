/** @file
 * Sharing a device, its queues and its buffers between a Vulkan runtime and the `vulkan` backend.
 *
 * | Call                                    | Its native value                |
 * |-----------------------------------------|---------------------------------|
 * | devbuf_device_adopt, _native            | devbuf_vulkan_context *         |
 * | devbuf_queue_adopt, _native, _call      | devbuf_vulkan_queue *           |
 * | devbuf_buffer_wrap, _native             | a VkBuffer and an offset in it  |
 *
 * This header needs the Khronos headers, and no library besides libdevbuf. devbuf/devbuf.h does not include it. */
#ifndef DEVBUF_VULKAN_H
#define DEVBUF_VULKAN_H

#include <devbuf/buffer.h>
#include <vulkan/vulkan_core.h>

DEVBUF_BEGIN_DECLS

/** What was enabled when the VkDevice was created, which Vulkan cannot be asked afterwards. */
enum {
    DEVBUF_VULKAN_TIMELINE_SEMAPHORE = 1 << 0,    /**< The feature timelineSemaphore; required. */
    DEVBUF_VULKAN_BUFFER_DEVICE_ADDRESS = 1 << 1, /**< The feature bufferDeviceAddress: buffers get addresses. */
    DEVBUF_VULKAN_EXTERNAL_MEMORY_HOST = 1 << 2,  /**< VK_EXT_external_memory_host: host memory can be pinned. */
    DEVBUF_VULKAN_EXTERNAL_MEMORY_FD = 1 << 3     /**< VK_KHR_external_memory_fd: buffers can be exported. */
};

/** A VkQueue and the lock that guards it. Vulkan lets one thread at a time use a queue, and devbuf submits from threads
 * of its own. So devbuf and the runtime both hold this lock around each vkQueueSubmit, vkQueueBindSparse and
 * vkQueueWaitIdle, and the locks of all queues around vkDeviceWaitIdle. Do not call devbuf while holding it. */
typedef struct devbuf_vulkan_queue {
    size_t struct_size;         /**< The size of this struct. */
    VkQueue queue;              /**< The queue. */
    uint32_t family;            /**< The index of its family. */
    void (*lock)(void *user);   /**< Takes the lock. Called on any thread. */
    void (*unlock)(void *user); /**< Gives it up, on the same thread. */
    void *user;                 /**< Passed to both. */
} devbuf_vulkan_queue;

/** A device of Vulkan 1.2 or later, from an instance that was created with such an apiVersion.
 *
 * devbuf_device_adopt copies this struct and what it points to. The handles and the locks must outlive the
 * devbuf_device. What devbuf_device_native gives is read-only, and is valid while the devbuf_device lives. */
typedef struct devbuf_vulkan_context {
    size_t struct_size;                               /**< The size of this struct. */
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; /**< Where devbuf gets every Vulkan function. */
    VkInstance instance;                              /**< The instance. */
    VkPhysicalDevice physical_device;                 /**< The physical device of `device`. */
    VkDevice device;                                  /**< The logical device. */
    uint64_t enabled;                                 /**< `DEVBUF_VULKAN_*` bits. */

    const devbuf_vulkan_queue *queue;          /**< Where the runtime's shaders run. */
    const devbuf_vulkan_queue *transfer_queue; /**< Optional: for copies between the host and the device. */

    /** Optional: more queue families that will use devbuf's buffers. Where there is more than one family in all,
     * buffers are VK_SHARING_MODE_CONCURRENT among them. The list may repeat the families of the two queues. */
    const uint32_t *families;
    uint64_t family_count; /**< The length of `families`. */
} devbuf_vulkan_context;

/** Borrows the VkBuffer that holds a buffer's bytes. Other buffers may share it, so always add `*offset`.
 *
 * It has the transfer, storage, uniform and indirect usages, and a device address if that feature is enabled.
 * Fails as devbuf_buffer_native does, and with DEVBUF_ERR_INVALID for a buffer of another backend. */
static inline devbuf_status devbuf_vulkan_buffer(const devbuf_buffer *buffer, VkBuffer *handle, VkDeviceSize *offset)
{
    devbuf_native native = {sizeof native, 0, 0, 0};
    if (!handle || !offset)
        return devbuf_fail(DEVBUF_ERR_INVALID, "%s is NULL", handle ? "offset" : "handle");
    devbuf_status status = devbuf_buffer_native(buffer, &native);
    if (status == DEVBUF_OK && native.kind != DEVBUF_NATIVE_VULKAN)
        status = devbuf_fail(DEVBUF_ERR_INVALID, "the buffer is not on a Vulkan device");
    *handle = status == DEVBUF_OK ? (VkBuffer)native.handle : VK_NULL_HANDLE;
    *offset = status == DEVBUF_OK ? native.offset : 0;
    return status;
}

/** As devbuf_buffer_wrap, for `size` bytes from `offset` of the runtime's VkBuffer.
 *
 * Vulkan cannot be asked about a VkBuffer, so the caller ensures that it belongs to this device, is bound to memory,
 * holds those bytes and has both transfer usages. If the context has several families, it must be concurrent among
 * them. */
static inline devbuf_status devbuf_vulkan_wrap(devbuf_device *device, VkBuffer handle, VkDeviceSize offset,
                                               uint64_t size, devbuf_release_fn *on_release, void *user,
                                               devbuf_buffer **out)
{
    const devbuf_native native = {sizeof native, DEVBUF_NATIVE_VULKAN, (uint64_t)handle, offset};
    return devbuf_buffer_wrap(device, &native, size, on_release, user, out);
}

DEVBUF_END_DECLS
#endif
