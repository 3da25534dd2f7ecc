/* What the fake driver's files share: the functions that it replaces, and lavapipe's own versions of them. */
#ifndef TESTS_PLUGINS_VULKAN_FAKE_HOOKS_H
#define TESTS_PLUGINS_VULKAN_FAKE_HOOKS_H

#include "fake.h"

#pragma GCC visibility push(hidden)

#define FAKE_HOOKS(X)                                                                                                  \
    X(GetDeviceProcAddr)                                                                                               \
    X(GetPhysicalDeviceProperties)                                                                                     \
    X(GetPhysicalDeviceProperties2)                                                                                    \
    X(EnumerateDeviceExtensionProperties)                                                                              \
    X(GetPhysicalDeviceMemoryProperties)                                                                               \
    X(GetPhysicalDeviceMemoryProperties2)                                                                              \
    X(CreateBuffer)                                                                                                    \
    X(GetBufferMemoryRequirements)                                                                                     \
    X(GetMemoryHostPointerPropertiesEXT)                                                                               \
    X(AllocateMemory)                                                                                                  \
    X(FreeMemory)                                                                                                      \
    X(BindBufferMemory)                                                                                                \
    X(GetMemoryFdKHR)                                                                                                  \
    X(MapMemory)                                                                                                       \
    X(FlushMappedMemoryRanges)                                                                                         \
    X(InvalidateMappedMemoryRanges)                                                                                    \
    X(GetPhysicalDeviceQueueFamilyProperties)                                                                          \
    X(CreateDevice)                                                                                                    \
    X(DestroyDevice)                                                                                                   \
    X(GetDeviceQueue)                                                                                                  \
    X(QueueSubmit)                                                                                                     \
    X(QueueWaitIdle)                                                                                                   \
    X(CreateSemaphore)                                                                                                 \
    X(DestroySemaphore)                                                                                                \
    X(WaitSemaphores)                                                                                                  \
    X(CreateCommandPool)                                                                                               \
    X(AllocateCommandBuffers)                                                                                          \
    X(EndCommandBuffer)                                                                                                \
    X(CmdCopyBuffer)                                                                                                   \
    X(CmdFillBuffer)                                                                                                   \
    X(CmdPipelineBarrier)

/* Atomic, because a function may be looked up again while another thread calls it. */
typedef struct real_functions {
#define FAKE_MEMBER(name) _Atomic(PFN_vk##name)(name);
    FAKE_HOOKS(FAKE_MEMBER)
#undef FAKE_MEMBER
} real_functions;

extern real_functions real;

#define FAKE_DECLARE(name) __typeof__(vk##name) fake_##name;
FAKE_HOOKS(FAKE_DECLARE)
#undef FAKE_DECLARE

/* Counts a call that may fail, and tells whether it is the one to. */
bool fake_must_fail(void);

/* The struct of this type in a pNext chain, or NULL. */
void *fake_find_in_chain(const void *chain, VkStructureType type);

#pragma GCC visibility pop
#endif
