/* Times a stream's submissions for a profile, with a ring of timestamp queries. A submission is known by the value that
 * it signals. One that finds the ring full, or runs on a queue without timestamps, is not timed. */
#ifndef PLUGINS_VULKAN_TIMER_H
#define PLUGINS_VULKAN_TIMER_H

#include "context.h"

#pragma GCC visibility push(hidden)

typedef struct vulkan_timer vulkan_timer;

/* NULL if it cannot be made. */
vulkan_timer *vulkan_timer_create(const vulkan_context *context);

/* Accepts NULL. The stream's work must have finished. */
void vulkan_timer_destroy(vulkan_timer *timer);

/* Call these around a submission's commands. */
void vulkan_timer_begin(vulkan_timer *timer, VkCommandBuffer commands, uint32_t family, uint64_t submission);
void vulkan_timer_end(vulkan_timer *timer, VkCommandBuffer commands, uint64_t submission);

/* Gives the times of the finished submissions since the last call, up to this one; 0 for those that are unknown. */
void vulkan_timer_read(vulkan_timer *timer, uint64_t submission, uint64_t *start_ns, uint64_t *end_ns);

#pragma GCC visibility pop
#endif
