#include "stream.h"

#include "support/list.h"
#include "timer.h"

#include <stdlib.h>

enum {
    MAX_REGIONS = 256,       /* in one vkCmdCopyBuffer */
    MAX_WAITS = 2,           /* for this stream's work on its other queue, and for one other stream */
    MAX_IDLE_SUBMISSIONS = 4 /* kept for reuse on each queue */
};

/* A semaphore outlives its stream while other streams' submissions wait for it. */
typedef struct timeline {
    VkSemaphore semaphore;
    _Atomic uint32_t references;
} timeline;

/* A command buffer, and what it waits for. */
typedef struct submission {
    dvb_link link;
    VkCommandBuffer commands;
    uint64_t signals;
    uint32_t wait_count;
    timeline *awaited[MAX_WAITS];
    uint64_t awaited_values[MAX_WAITS];
} submission;

/* A stream's command buffers for one queue. */
typedef struct recorder {
    devbuf_vulkan_queue queue;
    VkCommandPool pool; /* made on first need */
    dvb_list submitted, idle;
    size_t idle_count;
} recorder;

struct vulkan_stream {
    const vulkan_context *context;
    timeline *timeline;
    recorder recorders[VULKAN_QUEUE_COUNT], *current;
    bool is_shared;
    VkResult failure;
    const char *failed_action;

    vulkan_point last; /* after the newest submission */
    submission *open;  /* being recorded, or NULL */
    vulkan_hazards hazards;
    vulkan_timer *timer; /* NULL unless there is a profile */

    /* Copies between the same two buffers gather here, and become one command. */
    VkBuffer copy_dst, copy_src;
    uint32_t region_count;
    VkBufferCopy regions[MAX_REGIONS];
};

/* Keeps the stream's first failure. */
static bool succeeds(vulkan_stream *stream, VkResult result, const char *action)
{
    if (result != VK_SUCCESS && stream->failure == VK_SUCCESS) {
        stream->failure = result;
        stream->failed_action = action;
    }
    return result == VK_SUCCESS;
}

devbuf_status vulkan_stream_status(const vulkan_stream *stream)
{
    return vulkan_status(stream->context->env, stream->failure, stream->failed_action);
}

/* ---- Semaphores ---- */

static void release_timeline(const vulkan_context *context, timeline *released)
{
    if (--released->references)
        return;
    context->DestroySemaphore(context->device, released->semaphore, NULL);
    free(released);
}

static void add_wait(submission *waiter, const vulkan_point *point)
{
    point->stream->timeline->references++;
    waiter->awaited[waiter->wait_count] = point->stream->timeline;
    waiter->awaited_values[waiter->wait_count++] = point->value;
}

static void release_waits(const vulkan_context *context, submission *waiter)
{
    while (waiter->wait_count)
        release_timeline(context, waiter->awaited[--waiter->wait_count]);
}

static void wait_for_idle_queues(const vulkan_stream *stream)
{
    for (size_t i = 0; i < VULKAN_QUEUE_COUNT; i++) {
        const devbuf_vulkan_queue *queue = &stream->recorders[i].queue;
        if (!queue->queue)
            continue;
        queue->lock(queue->user);
        stream->context->QueueWaitIdle(queue->queue);
        queue->unlock(queue->user);
    }
}

static VkResult wait_for(const vulkan_point *point, uint64_t timeout_ns)
{
    const vulkan_context *context = point->stream->context;
    const VkSemaphoreWaitInfo request = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                         .semaphoreCount = 1,
                                         .pSemaphores = &point->stream->timeline->semaphore,
                                         .pValues = &point->value};
    const VkResult result = point->value ? context->WaitSemaphores(context->device, &request, timeout_ns) : VK_SUCCESS;
    /* The caller frees the work's memory after a failure, so the work must have ended by then. */
    if (result != VK_SUCCESS && result != VK_TIMEOUT)
        wait_for_idle_queues(point->stream);
    return result;
}

devbuf_status vulkan_stream_wait(const vulkan_point *point, uint64_t timeout_ns)
{
    const VkResult result = wait_for(point, timeout_ns);
    return result == VK_TIMEOUT ? DEVBUF_ERR_TIMEOUT
                                : vulkan_status(point->stream->context->env, result, "finish its work");
}

/* ---- Command buffers ---- */

static submission *submission_at(dvb_link *link)
{
    return DVB_ITEM(link, submission, link);
}

static void destroy_submission(const vulkan_context *context, const recorder *owner, submission *ended)
{
    release_waits(context, ended);
    context->FreeCommandBuffers(context->device, owner->pool, 1, &ended->commands);
    free(ended);
}

/* Only the recording thread reclaims command buffers, so their pools need no lock. */
static void reclaim_finished(vulkan_stream *stream, recorder *owner)
{
    const vulkan_context *context = stream->context;
    uint64_t reached = 0;
    if (!owner->submitted.first ||
        !succeeds(stream, context->GetSemaphoreCounterValue(context->device, stream->timeline->semaphore, &reached),
                  "read a semaphore"))
        return;
    while (owner->submitted.first && submission_at(owner->submitted.first)->signals <= reached) {
        submission *finished = submission_at(dvb_list_pop(&owner->submitted));
        if (owner->idle_count == MAX_IDLE_SUBMISSIONS) {
            destroy_submission(context, owner, finished);
            continue;
        }
        release_waits(context, finished);
        dvb_list_insert_after(&owner->idle, NULL, &finished->link);
        owner->idle_count++;
    }
}

static submission *create_submission(vulkan_stream *stream, recorder *owner)
{
    const vulkan_context *context = stream->context;
    if (!owner->pool) {
        const VkCommandPoolCreateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                                 .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT |
                                                          VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                                 .queueFamilyIndex = owner->queue.family};
        VkCommandPool pool = VK_NULL_HANDLE;
        if (!succeeds(stream, context->CreateCommandPool(context->device, &request, NULL, &pool),
                      "create a command pool"))
            return NULL;
        owner->pool = pool;
    }
    const VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                 .commandPool = owner->pool,
                                                 .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                                 .commandBufferCount = 1};
    submission *created = calloc(1, sizeof *created);
    const VkResult result = created ? context->AllocateCommandBuffers(context->device, &request, &created->commands)
                                    : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (succeeds(stream, result, "allocate a command buffer"))
        return created;
    free(created);
    return NULL;
}

static void record_copies(vulkan_stream *stream)
{
    if (stream->region_count)
        stream->context->CmdCopyBuffer(stream->open->commands, stream->copy_src, stream->copy_dst, stream->region_count,
                                       stream->regions);
    stream->region_count = 0;
}

static void record_barrier(vulkan_stream *stream, VkPipelineStageFlags earlier, VkPipelineStageFlags later)
{
    const VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT |
                         (later & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT : 0)};
    record_copies(stream);
    stream->context->CmdPipelineBarrier(stream->open->commands, earlier, later, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static bool open_submission(vulkan_stream *stream)
{
    recorder *owner = stream->current;
    if (!owner->idle.first)
        reclaim_finished(stream, owner);
    submission *opened = submission_at(dvb_list_pop(&owner->idle));
    owner->idle_count -= opened != NULL;
    stream->open = opened ? opened : create_submission(stream, owner);

    const VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (!stream->open ||
        !succeeds(stream, stream->context->BeginCommandBuffer(stream->open->commands, &once), "begin a command buffer"))
        return false;
    if (stream->last.value && stream->last.queue != owner->queue.queue)
        add_wait(stream->open, &stream->last);
    record_barrier(stream, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT);
    if (stream->timer)
        vulkan_timer_begin(stream->timer, stream->open->commands, owner->queue.family, stream->last.value + 1);
    vulkan_hazards_clear(&stream->hazards);
    return stream->failure == VK_SUCCESS;
}

/* Sees to it that a command buffer is open. False if the stream has failed. */
static bool can_record(vulkan_stream *stream)
{
    return stream->failure == VK_SUCCESS && (stream->open || open_submission(stream));
}

static VkResult send_to_queue(const vulkan_stream *stream, const submission *sent)
{
    VkSemaphore awaited[MAX_WAITS];
    VkPipelineStageFlags stages[MAX_WAITS];
    for (uint32_t i = 0; i < sent->wait_count; i++) {
        awaited[i] = sent->awaited[i]->semaphore;
        stages[i] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    }
    const VkTimelineSemaphoreSubmitInfo values = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                  .waitSemaphoreValueCount = sent->wait_count,
                                                  .pWaitSemaphoreValues = sent->awaited_values,
                                                  .signalSemaphoreValueCount = 1,
                                                  .pSignalSemaphoreValues = &sent->signals};
    const VkSubmitInfo request = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                  .pNext = &values,
                                  .waitSemaphoreCount = sent->wait_count,
                                  .pWaitSemaphores = awaited,
                                  .pWaitDstStageMask = stages,
                                  .commandBufferCount = 1,
                                  .pCommandBuffers = &sent->commands,
                                  .signalSemaphoreCount = 1,
                                  .pSignalSemaphores = &stream->timeline->semaphore};
    const devbuf_vulkan_queue *queue = &stream->current->queue;
    queue->lock(queue->user);
    const VkResult result = stream->context->QueueSubmit(queue->queue, 1, &request, VK_NULL_HANDLE);
    queue->unlock(queue->user);
    return result;
}

/* Submits the open command buffer, if there is one. After a failure it stays open, until the stream is destroyed. */
static void submit(vulkan_stream *stream)
{
    submission *sent = stream->open;
    if (!sent || stream->failure != VK_SUCCESS)
        return;
    record_barrier(stream, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                   VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT);
    sent->signals = stream->last.value + 1;
    if (stream->timer)
        vulkan_timer_end(stream->timer, sent->commands, sent->signals);
    if (!succeeds(stream, stream->context->EndCommandBuffer(sent->commands), "record commands") ||
        !succeeds(stream, send_to_queue(stream, sent), "submit commands"))
        return;
    stream->last.queue = stream->current->queue.queue;
    stream->last.value = sent->signals;
    stream->open = NULL;
    dvb_list_append(&stream->current->submitted, &sent->link);
}

devbuf_status vulkan_stream_flush(vulkan_stream *stream, vulkan_point *out)
{
    /* The runtime's work needs a signal after it, and a barrier towards the host, even if devbuf has added nothing. */
    if (stream->is_shared)
        can_record(stream);
    submit(stream);
    *out = stream->last;
    if (stream->failure != VK_SUCCESS)
        wait_for_idle_queues(stream);
    return vulkan_stream_status(stream);
}

/* ---- Queues ---- */

static void move_to(vulkan_stream *stream, recorder *destination)
{
    if (stream->current == destination)
        return;
    submit(stream);
    if (stream->failure == VK_SUCCESS)
        stream->current = destination;
}

void vulkan_stream_prefer_queue(vulkan_stream *stream, bool wants_transfer_queue)
{
    if (!stream->is_shared && stream->context->native.transfer_queue)
        move_to(stream, &stream->recorders[wants_transfer_queue ? VULKAN_TRANSFER_QUEUE : VULKAN_MAIN_QUEUE]);
}

const devbuf_vulkan_queue *vulkan_stream_share(vulkan_stream *stream)
{
    recorder *main_recorder = &stream->recorders[VULKAN_MAIN_QUEUE];
    move_to(stream, main_recorder);
    /* The runtime's work can follow the transfer queue's only through a submission that waits for it. */
    if (stream->last.value && stream->last.queue != main_recorder->queue.queue)
        can_record(stream);
    submit(stream);
    stream->is_shared = true;
    return &main_recorder->queue;
}

bool vulkan_stream_follow(vulkan_stream *stream, const vulkan_point *point)
{
    if (point->stream->context != stream->context)
        return false;
    /* On the same queue, the barriers at the ends of the command buffers are enough. A semaphore's wait holds up its
     * whole command buffer, so it starts a new one. */
    const bool needs_wait = point->value && point->queue != stream->current->queue.queue;
    if (needs_wait)
        submit(stream);
    if (can_record(stream) && needs_wait)
        add_wait(stream->open, point);
    return true;
}

/* ---- Commands ---- */

void vulkan_group_copy(vulkan_stream *stream, vulkan_place dst, vulkan_place src, uint64_t size)
{
    if (!can_record(stream))
        return;
    if (stream->region_count == MAX_REGIONS || dst.buffer != stream->copy_dst || src.buffer != stream->copy_src)
        record_copies(stream);
    stream->copy_dst = dst.buffer;
    stream->copy_src = src.buffer;
    stream->regions[stream->region_count++] =
        (VkBufferCopy){.srcOffset = src.offset, .dstOffset = dst.offset, .size = size};
}

void vulkan_group_fill(vulkan_stream *stream, vulkan_place dst, uint64_t size, uint32_t word)
{
    if (can_record(stream))
        stream->context->CmdFillBuffer(stream->open->commands, dst.buffer, dst.offset, size, word);
}

void vulkan_group_update(vulkan_stream *stream, vulkan_place dst, const void *bytes, uint64_t size)
{
    if (can_record(stream))
        stream->context->CmdUpdateBuffer(stream->open->commands, dst.buffer, dst.offset, size, bytes);
}

void vulkan_stream_begin_group(vulkan_stream *stream)
{
    if (can_record(stream) && vulkan_hazards_add_untracked(&stream->hazards))
        record_barrier(stream, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT);
}

void vulkan_stream_copy(vulkan_stream *stream, vulkan_place dst, vulkan_place src, uint64_t size)
{
    if (can_record(stream) && vulkan_hazards_add_copy(&stream->hazards, dst, src, size))
        record_barrier(stream, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT);
    vulkan_group_copy(stream, dst, src, size);
}

/* ---- Timestamps ---- */

bool vulkan_stream_enable_timestamps(vulkan_stream *stream)
{
    stream->timer = vulkan_timer_create(stream->context);
    return stream->timer;
}

void vulkan_stream_timestamps(const vulkan_point *point, uint64_t *start_ns, uint64_t *end_ns)
{
    vulkan_timer_read(point->stream->timer, point->value, start_ns, end_ns);
}

/* ---- Life ---- */

devbuf_status vulkan_stream_create(const vulkan_context *context, const devbuf_vulkan_queue *adopted,
                                   vulkan_stream **out)
{
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo request = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    vulkan_stream *stream = calloc(1, sizeof *stream);
    timeline *created = malloc(sizeof *created);
    const VkResult result = stream && created
                                ? context->CreateSemaphore(context->device, &request, NULL, &created->semaphore)
                                : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result != VK_SUCCESS) {
        free(stream);
        free(created);
        return vulkan_status(context->env, result, "create a semaphore");
    }
    atomic_init(&created->references, 1);
    stream->context = context;
    stream->timeline = created;
    stream->last.stream = stream;
    stream->is_shared = adopted != NULL;
    stream->current = &stream->recorders[VULKAN_MAIN_QUEUE];
    stream->current->queue = adopted ? *adopted : *context->native.queue;
    if (!adopted && context->native.transfer_queue) {
        stream->current = &stream->recorders[VULKAN_TRANSFER_QUEUE];
        stream->current->queue = *context->native.transfer_queue;
    }
    *out = stream;
    return DEVBUF_OK;
}

void vulkan_stream_destroy(vulkan_stream *stream)
{
    const vulkan_context *context = stream->context;
    wait_for(&stream->last, UINT64_MAX);
    if (stream->open)
        destroy_submission(context, stream->current, stream->open);
    for (recorder *owner = stream->recorders; owner < stream->recorders + VULKAN_QUEUE_COUNT; owner++) {
        while (owner->submitted.first)
            destroy_submission(context, owner, submission_at(dvb_list_pop(&owner->submitted)));
        while (owner->idle.first)
            destroy_submission(context, owner, submission_at(dvb_list_pop(&owner->idle)));
        context->DestroyCommandPool(context->device, owner->pool, NULL);
    }
    vulkan_timer_destroy(stream->timer);
    release_timeline(context, stream->timeline);
    free(stream);
}
