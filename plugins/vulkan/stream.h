/* An in-order stream, which a VkQueue is not: an open command buffer, and a timeline semaphore that counts the
 * submitted ones.
 *
 * Each command buffer starts with a barrier against all earlier work on its queue, and ends with one towards all later
 * work and the host. A stream may move between the device's two queues, and then waits for its own semaphore.
 *
 * One thread at a time may call these, except vulkan_stream_wait. The first failure sticks: commands are then dropped,
 * and every flush reports it. */
#ifndef PLUGINS_VULKAN_STREAM_H
#define PLUGINS_VULKAN_STREAM_H

#include "context.h"
#include "hazards.h"

#pragma GCC visibility push(hidden)

typedef struct vulkan_stream vulkan_stream;

/* A point in a stream's submitted work. */
typedef struct vulkan_point {
    const vulkan_stream *stream;
    VkQueue queue; /* the one that signals it */
    uint64_t value;
} vulkan_point;

/* With `adopted`, the stream is shared from the start, and runs on that queue. */
devbuf_status vulkan_stream_create(const vulkan_context *context, const devbuf_vulkan_queue *adopted,
                                   vulkan_stream **out);

/* Waits for what was submitted, and drops what was not. */
void vulkan_stream_destroy(vulkan_stream *stream);

/* Puts later commands on the transfer queue or on the main one, unless the stream is shared or there is only one. */
void vulkan_stream_prefer_queue(vulkan_stream *stream, bool wants_transfer_queue);

/* Moves the stream to the main queue for good, and submits its work. What the runtime then submits to the returned
 * queue counts as part of the stream. */
const devbuf_vulkan_queue *vulkan_stream_share(vulkan_stream *stream);

/* A copy that follows all earlier commands. */
void vulkan_stream_copy(vulkan_stream *stream, vulkan_place dst, vulkan_place src, uint64_t size);

/* Starts a group of commands that follow all earlier ones, but may run in any order among themselves. */
void vulkan_stream_begin_group(vulkan_stream *stream);

/* Members of the group. The offsets and sizes of the last two are multiples of 4; `size` of an update is at most
 * 64 KiB, and its bytes are copied. */
void vulkan_group_copy(vulkan_stream *stream, vulkan_place dst, vulkan_place src, uint64_t size);
void vulkan_group_fill(vulkan_stream *stream, vulkan_place dst, uint64_t size, uint32_t word);
void vulkan_group_update(vulkan_stream *stream, vulkan_place dst, const void *bytes, uint64_t size);

/* Makes later work wait for another stream. False, with nothing done, if that is on another VkDevice. */
bool vulkan_stream_follow(vulkan_stream *stream, const vulkan_point *point);

/* The stream's failure, as the last error; or OK. */
devbuf_status vulkan_stream_status(const vulkan_stream *stream);

/* Submits all work so far, and gives the point after it. If it fails, none of the stream's work is still running. */
devbuf_status vulkan_stream_flush(vulkan_stream *stream, vulkan_point *out);

/* OK once the point is reached, TIMEOUT if that takes longer than `timeout_ns`, or a failure once the work has ended.
 */
devbuf_status vulkan_stream_wait(const vulkan_point *point, uint64_t timeout_ns);

/* The two timestamp slots of devbuf_stream_ops. The second may run beside the stream's other calls. */
bool vulkan_stream_enable_timestamps(vulkan_stream *stream);
void vulkan_stream_timestamps(const vulkan_point *point, uint64_t *start_ns, uint64_t *end_ns);

#pragma GCC visibility pop
#endif
