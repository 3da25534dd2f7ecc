#include "timer.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { RING_SIZE = 2048, START = 0, END = 1 };

/* Any value will do that is longer than the first submission. */
static const uint64_t FIRST_TIME = UINT64_C(1) << 50;

struct vulkan_timer {
    const vulkan_context *context;
    VkQueryPool queries; /* two for each place in the ring */
    struct {
        _Atomic uint64_t submission;
        uint32_t valid_bits;
    } ring[RING_SIZE];

    /* The reading thread writes these. A counter with few bits wraps, so each end is measured from the one before. */
    _Atomic uint64_t last_read;
    uint64_t last_ticks, last_ns;
};

vulkan_timer *vulkan_timer_create(const vulkan_context *context)
{
    const VkQueryPoolCreateInfo request = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = 2 * RING_SIZE};
    vulkan_timer *timer = calloc(1, sizeof *timer);
    if (!timer || context->CreateQueryPool(context->device, &request, NULL, &timer->queries) != VK_SUCCESS) {
        free(timer);
        return NULL;
    }
    timer->context = context;
    return timer;
}

void vulkan_timer_destroy(vulkan_timer *timer)
{
    if (timer)
        timer->context->DestroyQueryPool(timer->context->device, timer->queries, NULL);
    free(timer);
}

static uint32_t query_of(uint64_t submission, uint32_t which)
{
    return (uint32_t)(submission % RING_SIZE) * 2 + which;
}

static bool is_timed(const vulkan_timer *timer, uint64_t submission)
{
    return timer->ring[submission % RING_SIZE].submission == submission;
}

static void write_timestamp(const vulkan_timer *timer, VkCommandBuffer commands, uint32_t query)
{
    timer->context->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timer->queries, query);
}

void vulkan_timer_begin(vulkan_timer *timer, VkCommandBuffer commands, uint32_t family, uint64_t submission)
{
    /* A queue that only copies cannot reset queries, and the host may do so only on a device that we have created. */
    const vulkan_context *context = timer->context;
    const VkQueueFamilyProperties *properties = &context->gpu.families[family];
    const bool queue_can_reset = properties->queueFlags & (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT);
    if (!properties->timestampValidBits || submission - timer->last_read > RING_SIZE ||
        (!queue_can_reset && !context->owns_device))
        return;
    if (queue_can_reset)
        context->CmdResetQueryPool(commands, timer->queries, query_of(submission, START), 2);
    else
        context->ResetQueryPool(context->device, timer->queries, query_of(submission, START), 2);
    timer->ring[submission % RING_SIZE].valid_bits = properties->timestampValidBits;
    timer->ring[submission % RING_SIZE].submission = submission;
    write_timestamp(timer, commands, query_of(submission, START));
}

void vulkan_timer_end(vulkan_timer *timer, VkCommandBuffer commands, uint64_t submission)
{
    if (is_timed(timer, submission))
        write_timestamp(timer, commands, query_of(submission, END));
}

static bool read_ticks(const vulkan_timer *timer, uint64_t submission, uint32_t which, uint64_t *ticks)
{
    const vulkan_context *context = timer->context;
    return is_timed(timer, submission) &&
           context->GetQueryPoolResults(context->device, timer->queries, query_of(submission, which), 1, sizeof *ticks,
                                        ticks, sizeof *ticks, VK_QUERY_RESULT_64_BIT) == VK_SUCCESS;
}

static uint64_t to_ns(const vulkan_timer *timer, uint64_t submission, uint64_t ticks)
{
    const uint64_t mask = UINT64_MAX >> (64 - timer->ring[submission % RING_SIZE].valid_bits);
    const double ns = (double)(ticks & mask) * timer->context->gpu.properties.limits.timestampPeriod;
    return ns < (double)FIRST_TIME ? (uint64_t)ns : 0; /* Otherwise the counter went back, as it may between queues. */
}

void vulkan_timer_read(vulkan_timer *timer, uint64_t submission, uint64_t *start_ns, uint64_t *end_ns)
{
    uint64_t start = 0, end = 0;
    *start_ns = *end_ns = 0;
    if (submission <= timer->last_read)
        return;
    if (read_ticks(timer, submission, END, &end)) {
        timer->last_ns =
            timer->last_ns ? timer->last_ns + to_ns(timer, submission, end - timer->last_ticks) : FIRST_TIME;
        timer->last_ticks = end;
        *end_ns = timer->last_ns;
        if (read_ticks(timer, timer->last_read + 1, START, &start))
            *start_ns = *end_ns - to_ns(timer, submission, end - start);
    }
    timer->last_read = submission;
}
