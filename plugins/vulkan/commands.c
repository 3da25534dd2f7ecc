#include "commands.h"

#include "support/units.h"

#include <stdlib.h>

/* Below this size, work is not worth the extra submission that a move to the other queue takes. */
static const uint64_t MIN_BYTES_TO_CHANGE_QUEUE = DVB_MIB;

/* A fill with an eight-byte pattern starts from a seed in the command buffer. The seed is doubled up to the size of a
 * tile, which stays in the device's cache, and the tile is copied over the rest. */
enum { WORD = 4, SEED_SIZE = 4096, TILE_SIZE = 1 << 20 };

static vulkan_place place_in(const void *obj, uint64_t offset)
{
    return vulkan_advance(((const vulkan_object *)obj)->start, offset);
}

static bool find_host_side(vulkan_device *device, const devbuf_op *op, uint64_t pitch, vulkan_place *out)
{
    const bool knows_host_obj = op->struct_size >= offsetof(devbuf_op, host_offset) + sizeof op->host_offset;
    if (!knows_host_obj || !op->host_obj)
        return vulkan_find_allocated(device, op->host, (vulkan_op_rows(op) - 1) * pitch + op->size, out);
    *out = place_in(op->host_obj, op->host_offset);
    return true;
}

bool vulkan_command_prepare(vulkan_device *device, const devbuf_op *op, vulkan_command *out)
{
    *out = (vulkan_command){.op = op};
    if (op->dst)
        out->dst = place_in(op->dst, op->dst_offset);
    if (op->src)
        out->src = place_in(op->src, op->src_offset);
    if (vulkan_op_is_write(op))
        return find_host_side(device, op, op->src_pitch, &out->src);
    if (vulkan_op_is_read(op))
        return find_host_side(device, op, op->dst_pitch, &out->dst);
    return op->kind == DEVBUF_OP_FILL || op->kind == DEVBUF_OP_COPY || op->kind == DEVBUF_OP_COPY_ROWS;
}

/* The byte that a fill puts at this distance from its start. */
static uint8_t pattern_at(const devbuf_op *fill, uint64_t distance)
{
    return fill->pattern[distance & (fill->pattern_size - 1)];
}

static void fill_odd_bytes(const vulkan_device *device, vulkan_stream *stream, const vulkan_command *fill,
                           uint64_t from, uint64_t to)
{
    for (uint64_t i = from; i < to; i++) {
        const vulkan_place byte = {.buffer = device->byte_table.buffer, .offset = pattern_at(fill->op, i)};
        vulkan_group_copy(stream, vulkan_advance(fill->dst, i), byte, 1);
    }
}

/* Repeats the first `filled` bytes at `start` until `size` are filled. */
static void repeat_seed(vulkan_stream *stream, vulkan_place start, uint64_t filled, uint64_t size)
{
    for (uint64_t source_size = 0; filled < size; filled += source_size) {
        if (source_size < TILE_SIZE) {
            source_size = filled;
            vulkan_stream_begin_group(stream);
        }
        vulkan_group_copy(stream, vulkan_advance(start, filled), start, dvb_min(source_size, size - filled));
    }
}

static void record_fill(const vulkan_device *device, vulkan_stream *stream, const vulkan_command *fill)
{
    const devbuf_op *op = fill->op;
    const uint64_t head = dvb_min(-fill->dst.offset % WORD, op->size), middle = dvb_round_down(op->size - head, WORD);
    vulkan_stream_begin_group(stream);
    fill_odd_bytes(device, stream, fill, 0, head);
    fill_odd_bytes(device, stream, fill, head + middle, op->size);
    if (!middle)
        return;

    const vulkan_place start = vulkan_advance(fill->dst, head);
    const uint64_t seed_size = op->pattern_size <= WORD ? WORD : dvb_min(middle, SEED_SIZE);
    uint32_t seed[SEED_SIZE / WORD];
    for (uint64_t i = 0; i < seed_size; i++)
        ((uint8_t *)seed)[i] = pattern_at(op, head + i);
    if (op->pattern_size <= WORD) {
        vulkan_group_fill(stream, start, middle, seed[0]);
    } else {
        vulkan_group_update(stream, start, seed, seed_size);
        repeat_seed(stream, start, seed_size, middle);
    }
}

/* A DMA engine is as fast as the bus and leaves the shaders free, but it is far slower than the device's own memory. */
static void choose_queue(vulkan_stream *stream, const vulkan_command *commands, size_t count)
{
    uint64_t bus_bytes = 0, device_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const devbuf_op *op = commands[i].op;
        *(vulkan_op_has_host_side(op) ? &bus_bytes : &device_bytes) += vulkan_op_rows(op) * op->size;
    }
    if (dvb_max(bus_bytes, device_bytes) >= MIN_BYTES_TO_CHANGE_QUEUE)
        vulkan_stream_prefer_queue(stream, bus_bytes >= device_bytes);
}

static void record_rows(vulkan_stream *stream, const vulkan_command *command)
{
    const devbuf_op *op = command->op;
    for (uint64_t row = 0; row < vulkan_op_rows(op); row++)
        vulkan_group_copy(stream, vulkan_advance(command->dst, row * op->dst_pitch),
                          vulkan_advance(command->src, row * op->src_pitch), op->size);
}

void vulkan_commands_record(const vulkan_device *device, vulkan_stream *stream, const vulkan_command *commands,
                            size_t count)
{
    choose_queue(stream, commands, count);
    if (commands->op->kind == DEVBUF_OP_FILL) {
        record_fill(device, stream, commands);
    } else if (count == 1 && vulkan_op_rows(commands->op) == 1) {
        vulkan_stream_copy(stream, commands->dst, commands->src, commands->op->size);
    } else {
        vulkan_stream_begin_group(stream);
        for (size_t i = 0; i < count; i++)
            record_rows(stream, &commands[i]);
    }
}

vulkan_command *vulkan_commands_prepare_batch(vulkan_device *device, const devbuf_op *const *ops, size_t count)
{
    vulkan_command *commands = count ? malloc(count * sizeof *commands) : NULL;
    for (size_t i = 0; i < count && commands; i++) {
        if (ops[i]->kind == DEVBUF_OP_FILL || !vulkan_command_prepare(device, ops[i], &commands[i])) {
            free(commands);
            return NULL;
        }
    }
    return commands;
}
