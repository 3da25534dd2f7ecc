#include "blocking.h"

#include "commands.h"

#include <stdlib.h>

/* Staging memory has two slots, so that the CPU copies one while the device copies the other. */
enum { SLOT_COUNT = 2, SLOT_SIZE = 1 << 20 };

/* A write or a read of host memory that is not pinned. Its rows are staged without their gaps, and a chunk is as many
 * of those bytes as a slot holds. */
typedef struct staged_transfer {
    vulkan_device *device;
    const vulkan_borrowed_stream *borrowed;
    bool is_write;
    uint8_t *host;
    vulkan_place on_device;
    uint64_t width, total, host_pitch, device_pitch;
    vulkan_point copied[SLOT_COUNT]; /* when the device is done with each slot */
} staged_transfer;

/* The part of one row that lies in one chunk. */
typedef struct piece {
    uint64_t size, host_offset, device_offset, staging_offset;
} piece;

static uint64_t chunk_end(const staged_transfer *transfer, uint64_t chunk)
{
    return dvb_min((chunk + 1) * SLOT_SIZE, transfer->total);
}

static uint64_t staging_offset_of(const staged_transfer *transfer, uint64_t position)
{
    return transfer->borrowed->staging.offset + position % ((uint64_t)SLOT_COUNT * SLOT_SIZE);
}

static piece piece_at(const staged_transfer *transfer, uint64_t position)
{
    const uint64_t row = position / transfer->width, column = position % transfer->width;
    return (piece){.size = dvb_min(transfer->width - column, SLOT_SIZE - position % SLOT_SIZE),
                   .host_offset = row * transfer->host_pitch + column,
                   .device_offset = row * transfer->device_pitch + column,
                   .staging_offset = staging_offset_of(transfer, position)};
}

/* Where staging memory is not coherent, flushes the CPU's writes to a chunk, or drops its stale copy of one. */
static devbuf_status synchronize_cache(const staged_transfer *transfer, uint64_t chunk)
{
    const vulkan_context *context = &transfer->device->context;
    const vulkan_block *block = transfer->borrowed->staging.block;
    if (transfer->device->trusts_coherence && vulkan_type_has(&context->gpu, block->type, VULKAN_COHERENT))
        return DEVBUF_OK;
    const VkMappedMemoryRange range = {.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
                                       .memory = block->memory,
                                       .offset = staging_offset_of(transfer, chunk * SLOT_SIZE),
                                       .size = dvb_round_up(chunk_end(transfer, chunk) - chunk * SLOT_SIZE,
                                                            context->gpu.properties.limits.nonCoherentAtomSize)};
    const VkResult result = transfer->is_write ? context->FlushMappedMemoryRanges(context->device, 1, &range)
                                               : context->InvalidateMappedMemoryRanges(context->device, 1, &range);
    return vulkan_status(context->env, result, "synchronize the CPU's cache");
}

static void copy_on_cpu(const staged_transfer *transfer, uint64_t chunk)
{
    for (uint64_t position = chunk * SLOT_SIZE; position < chunk_end(transfer, chunk);) {
        const piece next = piece_at(transfer, position);
        uint8_t *staged = transfer->borrowed->staging.block->mapped + next.staging_offset;
        uint8_t *host = transfer->host + next.host_offset;
        memcpy(transfer->is_write ? staged : host, transfer->is_write ? host : staged, next.size);
        position += next.size;
    }
}

static devbuf_status start_on_device(staged_transfer *transfer, uint64_t chunk)
{
    vulkan_stream *stream = transfer->borrowed->stream;
    vulkan_stream_begin_group(stream);
    for (uint64_t position = chunk * SLOT_SIZE; position < chunk_end(transfer, chunk);) {
        const piece next = piece_at(transfer, position);
        const vulkan_place staged = {.buffer = transfer->borrowed->staging.block->buffer,
                                     .offset = next.staging_offset};
        const vulkan_place on_device = vulkan_advance(transfer->on_device, next.device_offset);
        vulkan_group_copy(stream, transfer->is_write ? on_device : staged, transfer->is_write ? staged : on_device,
                          next.size);
        position += next.size;
    }
    return vulkan_stream_flush(stream, &transfer->copied[chunk % SLOT_COUNT]);
}

static devbuf_status start_chunk(staged_transfer *transfer, uint64_t chunk)
{
    devbuf_status status = DEVBUF_OK;
    if (transfer->is_write) {
        copy_on_cpu(transfer, chunk);
        status = synchronize_cache(transfer, chunk);
    }
    return status == DEVBUF_OK ? start_on_device(transfer, chunk) : status;
}

static devbuf_status finish_chunk(const staged_transfer *transfer, uint64_t chunk)
{
    devbuf_status status = vulkan_stream_wait(&transfer->copied[chunk % SLOT_COUNT], UINT64_MAX);
    if (status != DEVBUF_OK || transfer->is_write)
        return status;
    status = synchronize_cache(transfer, chunk);
    if (status == DEVBUF_OK)
        copy_on_cpu(transfer, chunk);
    return status;
}

static devbuf_status run_staged(vulkan_device *device, const vulkan_command *command)
{
    vulkan_borrowed_stream *borrowed = NULL;
    devbuf_status status = vulkan_borrow_stream(device, &borrowed);
    if (status != DEVBUF_OK)
        return status;
    const devbuf_op *op = command->op;
    const bool is_write = vulkan_op_is_write(op);
    staged_transfer transfer = {.device = device,
                                .borrowed = borrowed,
                                .is_write = is_write,
                                .host = op->host,
                                .on_device = is_write ? command->dst : command->src,
                                .width = op->size,
                                .total = op->size * vulkan_op_rows(op),
                                .host_pitch = is_write ? op->src_pitch : op->dst_pitch,
                                .device_pitch = is_write ? op->dst_pitch : op->src_pitch};
    if (!borrowed->staging.extent)
        status = vulkan_device_alloc(device, VULKAN_FOR_STAGING, (uint64_t)SLOT_COUNT * SLOT_SIZE, &borrowed->staging);
    vulkan_stream_prefer_queue(borrowed->stream, true);

    const uint64_t chunk_count = (transfer.total + SLOT_SIZE - 1) / SLOT_SIZE;
    for (uint64_t started = 0, finished = 0; status == DEVBUF_OK && finished < chunk_count;) {
        const bool can_start = started < chunk_count && started - finished < SLOT_COUNT;
        status = can_start ? start_chunk(&transfer, started++) : finish_chunk(&transfer, finished++);
    }
    vulkan_return_stream(device, borrowed, status != DEVBUF_OK);
    return status;
}

static devbuf_status run_on_device(vulkan_device *device, const vulkan_command *commands, size_t count)
{
    vulkan_borrowed_stream *borrowed = NULL;
    devbuf_status status = vulkan_borrow_stream(device, &borrowed);
    if (status != DEVBUF_OK)
        return status;
    /* Small work would otherwise stay on whichever queue the last borrower left the stream, behind long shaders. */
    vulkan_stream_prefer_queue(borrowed->stream, true);
    vulkan_commands_record(device, borrowed->stream, commands, count);
    vulkan_point end;
    status = vulkan_stream_flush(borrowed->stream, &end);
    if (status == DEVBUF_OK)
        status = vulkan_stream_wait(&end, UINT64_MAX);
    vulkan_return_stream(device, borrowed, status != DEVBUF_OK);
    return status;
}

/* Does a write or a read in place if the device memory is mapped, and for a read also cached. False if it is not. */
static bool run_in_place(const vulkan_device *device, const devbuf_op *op)
{
    const bool is_write = vulkan_op_is_write(op);
    const vulkan_object *object = is_write ? op->dst : op->src;
    const uint32_t type = device->arenas[VULKAN_FOR_DEVICE].request.type;
    if (!object->host ||
        (!is_write && !vulkan_type_has(&device->context.gpu, type, VK_MEMORY_PROPERTY_HOST_CACHED_BIT)))
        return false;
    uint8_t *dst = is_write ? object->host + op->dst_offset : op->host;
    const uint8_t *src = is_write ? op->host : object->host + op->src_offset;
    for (uint64_t row = 0; row < vulkan_op_rows(op); row++)
        devbuf_services_of(device->owner)
            ->host_copy(device->owner, dst + row * op->dst_pitch, src + row * op->src_pitch, op->size);
    return true;
}

/* Runs a write or a read whose host side is only a pointer, which may lead into registered memory. */
static devbuf_status run_by_pointer(vulkan_device *device, vulkan_command *command)
{
    const devbuf_op *op = command->op;
    const bool is_write = vulkan_op_is_write(op);
    const uint64_t pitch = is_write ? op->src_pitch : op->dst_pitch;
    vulkan_object *pinned = vulkan_borrow_pinned(device, op->host, (vulkan_op_rows(op) - 1) * pitch + op->size);
    if (!pinned)
        return run_staged(device, command);
    *(is_write ? &command->src : &command->dst) =
        vulkan_advance(pinned->start, (uint64_t)((uint8_t *)op->host - pinned->host));
    const devbuf_status status = run_on_device(device, command, 1);
    vulkan_return_pinned(pinned);
    return status;
}

static devbuf_status run(vulkan_device *device, const devbuf_op *op)
{
    if (vulkan_op_has_host_side(op) && run_in_place(device, op))
        return DEVBUF_OK;
    vulkan_command command;
    if (vulkan_command_prepare(device, op, &command))
        return run_on_device(device, &command, 1);
    return vulkan_op_has_host_side(op) ? run_by_pointer(device, &command) : DEVBUF_ERR_UNSUPPORTED;
}

devbuf_status vulkan_run_batch(const devbuf_device *owner, const devbuf_op *const *ops, size_t count)
{
    vulkan_device *device = devbuf_backend_state(owner);
    vulkan_command *commands = vulkan_commands_prepare_batch(device, ops, count);
    const devbuf_status status = commands ? run_on_device(device, commands, count) : DEVBUF_ERR_UNSUPPORTED;
    free(commands);
    return status;
}

devbuf_status vulkan_run(const devbuf_device *owner, const devbuf_op *op)
{
    return run(devbuf_backend_state(owner), op);
}

/* A program may call the two copies directly, with no core to check their arguments. */
static devbuf_status run_checked(const vulkan_object *object, uint64_t offset, const devbuf_op *op)
{
    if (!devbuf_range_fits(offset, op->size, object->size))
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE, "the bytes are not all inside the object");
    return op->size ? run(object->device, op) : DEVBUF_OK;
}

devbuf_status vulkan_upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    const devbuf_op op = {.struct_size = sizeof op,
                          .kind = DEVBUF_OP_WRITE,
                          .dst = obj,
                          .dst_offset = offset,
                          .host = (void *)src,
                          .size = size};
    return run_checked(obj, offset, &op);
}

devbuf_status vulkan_download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    const devbuf_op op = {
        .struct_size = sizeof op, .kind = DEVBUF_OP_READ, .src = obj, .src_offset = offset, .host = dst, .size = size};
    return run_checked(obj, offset, &op);
}
