/* The baseline of bench_vulkan.c: Vulkan as one would write it by hand, with one command buffer, one fence and a
 * staging buffer that are all reused. It borrows the VkDevice that devbuf opened, so that both sides have the same
 * driver. */
#ifndef TESTS_BENCHMARKS_VULKAN_LOOP_H
#define TESTS_BENCHMARKS_VULKAN_LOOP_H

#include <devbuf/vulkan.h>

typedef struct loop_buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    void *mapped;
} loop_buffer;

typedef struct vulkan_loop {
    const devbuf_vulkan_context *context;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
} vulkan_loop;

vulkan_loop loop_create(devbuf_device *device);
void loop_destroy(const vulkan_loop *loop);

/* A staging buffer: mapped, coherent and cached. */
loop_buffer loop_buffer_create(const vulkan_loop *loop, uint64_t size);
void loop_buffer_destroy(const vulkan_loop *loop, const loop_buffer *buffer);

/* Record commands between these two. The second submits them and waits. */
void loop_begin(const vulkan_loop *loop);
void loop_finish(const vulkan_loop *loop);

#endif
