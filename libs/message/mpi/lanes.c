/* A message's bytes as pieces, and the staging memory for those that the CPU cannot reach. */
#include "engine.h"

static lane_set *lanes_of(const operation *op)
{
    return op->base.kind == DVM_SEND ? &comm_of(op)->send_lanes : &comm_of(op)->receive_lanes;
}

static bool is_for(const staging_lane *lane, const devbuf_device *device)
{
    return lane->memory && devbuf_buffer_device(lane->memory) == device;
}

/* One that is pinned for this device, or else one with no memory yet, or else any. */
static staging_lane *free_lane(lane_set *set, const devbuf_device *device)
{
    staging_lane *best = NULL;
    for (staging_lane *lane = set->lanes; lane < set->lanes + LANES; lane++) {
        if (lane->taken)
            continue;
        if (is_for(lane, device))
            return lane;
        if (!best || (best->memory && !lane->memory))
            best = lane;
    }
    return best;
}

static bool take_lane(operation *op)
{
    devbuf_device *device = devbuf_buffer_device(op->base.buffer);
    staging_lane *lane = free_lane(lanes_of(op), device);
    if (!lane) {
        dvm_list_append(&lanes_of(op)->waiting, &op->base.link);
        return false;
    }
    lane->taken = true;
    op->stream.lane = lane;
    if (is_for(lane, device))
        return true;
    unlock_engine(comm_of(op));
    devbuf_buffer_release(lane->memory);
    devbuf_status status = devbuf_buffer_alloc_host(device, SLOTS * WIRE_STAGED_PIECE_SIZE, 0, &lane->memory);
    lock_engine(comm_of(op));
    dvm_message_check(&op->base, status, "cannot stage a message");
    return true;
}

bool dvm_mpi_open_stream(operation *op, uint64_t size, uint64_t piece_size)
{
    if (size && !op->base.host && op->base.status == DEVBUF_OK && !take_lane(op))
        return false;
    op->stream.size = size;
    op->stream.piece_size = piece_size;
    op->moving = true;
    comm_of(op)->moving++;
    return true;
}

void dvm_mpi_close_stream(operation *op)
{
    comm_of(op)->moving -= op->moving;
    if (!op->stream.lane)
        return;
    op->stream.lane->taken = false;
    dvm_link *next = dvm_list_pop(&lanes_of(op)->waiting);
    if (next)
        dvm_mpi_wake((operation *)DVM_OWNER(next, devbuf_message, link));
}

void dvm_mpi_lanes_release(lane_set *set)
{
    for (int i = 0; i < LANES; i++) {
        devbuf_buffer_release(set->lanes[i].memory);
        set->lanes[i].memory = NULL;
    }
}

uint64_t dvm_mpi_piece_count(const operation *op)
{
    return (op->stream.size + op->stream.piece_size - 1) / op->stream.piece_size;
}

uint64_t dvm_mpi_piece_size(const operation *op, uint64_t piece)
{
    return dvm_min(op->stream.piece_size, op->stream.size - piece * op->stream.piece_size);
}

static uint64_t lane_offset(const operation *op, uint64_t piece)
{
    return piece % SLOTS * op->stream.piece_size;
}

unsigned char *dvm_mpi_piece_memory(const operation *op, uint64_t piece)
{
    if (op->base.host)
        return op->base.host + piece * op->stream.piece_size;
    return (unsigned char *)devbuf_buffer_host_pointer(op->stream.lane->memory) + lane_offset(op, piece);
}

void dvm_mpi_stage_piece(operation *op, uint64_t piece)
{
    if (op->base.host || op->base.status != DEVBUF_OK)
        return;
    devbuf_buffer *buffer = op->base.buffer, *staging = op->stream.lane->memory;
    uint64_t offset = op->base.offset + piece * op->stream.piece_size, size = dvm_mpi_piece_size(op, piece);
    bool sending = op->base.kind == DVM_SEND;
    unlock_engine(comm_of(op));
    devbuf_status status = sending ? devbuf_buffer_copy(staging, lane_offset(op, piece), buffer, offset, size)
                                   : devbuf_buffer_copy(buffer, offset, staging, lane_offset(op, piece), size);
    lock_engine(comm_of(op));
    dvm_message_check(&op->base, status, sending ? "cannot send" : "cannot receive");
}
