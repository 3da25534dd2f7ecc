/* What a Vulkan runtime would do beside devbuf: create a device, and submit commands of its own. */
#ifndef TESTS_PLUGINS_VULKAN_RUNTIME_H
#define TESTS_PLUGINS_VULKAN_RUNTIME_H

#include "harness/fixture.h"

#include <devbuf/vulkan.h>
#include <pthread.h>
#include <stdatomic.h>

#define assert_vk(call) assert_int_equal(call, VK_SUCCESS)

enum { RUNTIME_MAX_QUEUES = 3 };

typedef struct runtime_queue {
    devbuf_vulkan_queue native;
    pthread_mutex_t lock;
    atomic_int times_locked;
} runtime_queue;

typedef struct runtime {
    devbuf_vulkan_context context; /* its `queue` is the first family's */
    runtime_queue queues[RUNTIME_MAX_QUEUES];
} runtime;

/* Creates an instance, and a device with one queue of each of the first `family_count` families. */
void runtime_init(runtime *self, uint32_t family_count);
void runtime_deinit(runtime *self);

/* One command buffer, with no barrier but those that the test records. */
typedef struct runtime_work {
    VkDevice device;
    const devbuf_vulkan_queue *queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
} runtime_work;

runtime_work runtime_begin(devbuf_device *device, const devbuf_vulkan_queue *queue);
void runtime_copy(const runtime_work *work, devbuf_buffer *dst, devbuf_buffer *src);
void runtime_submit(const runtime_work *work);

/* The work must have finished. */
void runtime_free(const runtime_work *work);

/* Takes the queue's native stream. */
const devbuf_vulkan_queue *native_queue_of(devbuf_queue *queue);

#endif
