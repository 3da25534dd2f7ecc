/* A VkDevice with its functions and its queues: created here, or adopted from the runtime. */
#ifndef PLUGINS_VULKAN_CONTEXT_H
#define PLUGINS_VULKAN_CONTEXT_H

#include "gpu.h"

#pragma GCC visibility push(hidden)

#define VULKAN_DEVICE_FUNCTIONS(X)                                                                                     \
    X(GetDeviceQueue)                                                                                                  \
    X(QueueSubmit)                                                                                                     \
    X(QueueWaitIdle)                                                                                                   \
    X(CreateBuffer)                                                                                                    \
    X(DestroyBuffer)                                                                                                   \
    X(GetBufferMemoryRequirements)                                                                                     \
    X(AllocateMemory)                                                                                                  \
    X(FreeMemory)                                                                                                      \
    X(BindBufferMemory)                                                                                                \
    X(MapMemory)                                                                                                       \
    X(FlushMappedMemoryRanges)                                                                                         \
    X(InvalidateMappedMemoryRanges)                                                                                    \
    X(CreateSemaphore)                                                                                                 \
    X(DestroySemaphore)                                                                                                \
    X(GetSemaphoreCounterValue)                                                                                        \
    X(WaitSemaphores)                                                                                                  \
    X(CreateCommandPool)                                                                                               \
    X(DestroyCommandPool)                                                                                              \
    X(AllocateCommandBuffers)                                                                                          \
    X(FreeCommandBuffers)                                                                                              \
    X(BeginCommandBuffer)                                                                                              \
    X(EndCommandBuffer)                                                                                                \
    X(CreateQueryPool)                                                                                                 \
    X(DestroyQueryPool)                                                                                                \
    X(ResetQueryPool)                                                                                                  \
    X(GetQueryPoolResults)                                                                                             \
    X(CmdResetQueryPool)                                                                                               \
    X(CmdWriteTimestamp)                                                                                               \
    X(CmdPipelineBarrier)                                                                                              \
    X(CmdCopyBuffer)                                                                                                   \
    X(CmdFillBuffer)                                                                                                   \
    X(CmdUpdateBuffer)

enum { VULKAN_MAIN_QUEUE, VULKAN_TRANSFER_QUEUE, VULKAN_QUEUE_COUNT };

/* It points into itself, so it must not move. */
typedef struct vulkan_context {
    devbuf_env *env;
    vulkan_instance instance;
    vulkan_gpu gpu;
    VkDevice device;
    bool owns_device;

    devbuf_vulkan_context native; /* what the runtime sees; its pointers lead to the members below */
    devbuf_vulkan_queue queues[VULKAN_QUEUE_COUNT];
    pthread_mutex_t queue_locks[VULKAN_QUEUE_COUNT]; /* unused if the device is adopted */
    uint32_t families[VULKAN_MAX_FAMILIES];

    VULKAN_DEVICE_FUNCTIONS(VULKAN_MEMBER)

    /* These are set only if their extensions are enabled. */
    PFN_vkGetMemoryHostPointerPropertiesEXT GetMemoryHostPointerPropertiesEXT;
    PFN_vkGetMemoryFdKHR GetMemoryFdKHR;
} vulkan_context;

/* Both fill a zeroed context, which needs vulkan_context_deinit even if they fail. */
devbuf_status vulkan_context_create(vulkan_context *context, const vulkan_instance *instance, VkPhysicalDevice gpu,
                                    bool wants_transfer_queue);
devbuf_status vulkan_context_adopt(vulkan_context *context, devbuf_env *env, const devbuf_vulkan_context *given,
                                   bool wants_transfer_queue);
void vulkan_context_deinit(vulkan_context *context);

/* Checks a queue that the runtime gave, and copies it. `what` names it in an error. */
devbuf_status vulkan_context_read_queue(const vulkan_context *context, const devbuf_vulkan_queue *given,
                                        const char *what, devbuf_vulkan_queue *out);

/* True if queues of this family may use the context's buffers. */
bool vulkan_context_has_family(const vulkan_context *context, uint32_t family);

#pragma GCC visibility pop
#endif
