/* Turns devbuf's operations into a stream's commands. */
#ifndef PLUGINS_VULKAN_COMMANDS_H
#define PLUGINS_VULKAN_COMMANDS_H

#include "memory.h"

#pragma GCC visibility push(hidden)

/* An operation with both of its sides in VkBuffers. */
typedef struct vulkan_command {
    const devbuf_op *op;
    vulkan_place dst, src;
} vulkan_command;

static inline bool vulkan_op_is_write(const devbuf_op *op)
{
    return op->kind == DEVBUF_OP_WRITE || op->kind == DEVBUF_OP_WRITE_ROWS;
}

static inline bool vulkan_op_is_read(const devbuf_op *op)
{
    return op->kind == DEVBUF_OP_READ || op->kind == DEVBUF_OP_READ_ROWS;
}

static inline bool vulkan_op_has_host_side(const devbuf_op *op)
{
    return vulkan_op_is_write(op) || vulkan_op_is_read(op);
}

static inline uint64_t vulkan_op_rows(const devbuf_op *op)
{
    const bool has_rows =
        op->kind == DEVBUF_OP_WRITE_ROWS || op->kind == DEVBUF_OP_READ_ROWS || op->kind == DEVBUF_OP_COPY_ROWS;
    return has_rows ? op->rows : 1;
}

/* False if the device cannot do the operation by itself: its host memory is not pinned, or its kind is unknown. */
bool vulkan_command_prepare(vulkan_device *device, const devbuf_op *op, vulkan_command *out);

/* The same for a batch of copies, in an array that the caller frees. NULL unless the device can do them all. */
vulkan_command *vulkan_commands_prepare_batch(vulkan_device *device, const devbuf_op *const *ops, size_t count);

/* Records one command, or a batch of independent copies with no barrier between them. */
void vulkan_commands_record(const vulkan_device *device, vulkan_stream *stream, const vulkan_command *commands,
                            size_t count);

#pragma GCC visibility pop
#endif
