#include "pieces.h"

#include "operation.h"

static dvb_mpi_staging *staging_of(const dvb_mpi_operation *op)
{
    return op->base.kind == DVB_MESSAGE_SEND ? &dvb_mpi_comm_of(op)->send_staging
                                             : &dvb_mpi_comm_of(op)->receive_staging;
}

static bool is_pinned_for(const dvb_mpi_staging_slot *slot, const devbuf_device *device)
{
    return slot->memory && devbuf_buffer_device(slot->memory) == device;
}

/* Prefers a slot whose memory is pinned for this device, and then one with no memory yet. NULL if all are taken. */
static dvb_mpi_staging_slot *find_free_slot(dvb_mpi_staging *staging, const devbuf_device *device)
{
    dvb_mpi_staging_slot *best = NULL;
    for (dvb_mpi_staging_slot *slot = staging->slots; slot < staging->slots + DVB_MPI_STAGING_SLOTS; slot++) {
        if (slot->is_taken)
            continue;
        if (is_pinned_for(slot, device))
            return slot;
        if (!best || (best->memory && !slot->memory))
            best = slot;
    }
    return best;
}

static bool take_slot(dvb_mpi_operation *op)
{
    devbuf_device *device = devbuf_buffer_device(op->base.buffer);
    dvb_mpi_staging_slot *slot = find_free_slot(staging_of(op), device);
    if (!slot) {
        dvb_list_append(&staging_of(op)->waiting, &op->base.link);
        return false;
    }
    slot->is_taken = true;
    op->pieces.staging_slot = slot;
    if (is_pinned_for(slot, device))
        return true;
    dvb_mpi_unlock(dvb_mpi_comm_of(op));
    devbuf_buffer_release(slot->memory);
    devbuf_status status =
        devbuf_buffer_alloc_host(device, DVB_MPI_SLOTS * DVB_WIRE_STAGED_PIECE_SIZE, 0, &slot->memory);
    dvb_mpi_lock(dvb_mpi_comm_of(op));
    dvb_message_check(&op->base, status, "cannot stage a message");
    return true;
}

bool dvb_mpi_pieces_open(dvb_mpi_operation *op, uint64_t size, uint64_t piece_size)
{
    if (size && !op->base.host && op->base.status == DEVBUF_OK && !take_slot(op))
        return false;
    op->pieces.size = size;
    op->pieces.piece_size = piece_size;
    op->pieces.is_open = true;
    dvb_mpi_comm_of(op)->transferring_count++;
    return true;
}

void dvb_mpi_pieces_close(dvb_mpi_operation *op)
{
    dvb_mpi_comm_of(op)->transferring_count -= op->pieces.is_open;
    if (!op->pieces.staging_slot)
        return;
    op->pieces.staging_slot->is_taken = false;
    dvb_link *next = dvb_list_pop(&staging_of(op)->waiting);
    if (next)
        dvb_mpi_wake(DVB_CONTAINER(next, dvb_mpi_operation, base.link));
}

void dvb_mpi_staging_deinit(dvb_mpi_staging *staging)
{
    for (int i = 0; i < DVB_MPI_STAGING_SLOTS; i++) {
        devbuf_buffer_release(staging->slots[i].memory);
        staging->slots[i].memory = NULL;
    }
}

uint64_t dvb_mpi_piece_count(const dvb_mpi_operation *op)
{
    return (op->pieces.size + op->pieces.piece_size - 1) / op->pieces.piece_size;
}

uint64_t dvb_mpi_piece_size(const dvb_mpi_operation *op, uint64_t piece)
{
    return dvb_min(op->pieces.piece_size, op->pieces.size - piece * op->pieces.piece_size);
}

static uint64_t offset_in_slot(const dvb_mpi_operation *op, uint64_t piece)
{
    return piece % DVB_MPI_SLOTS * op->pieces.piece_size;
}

unsigned char *dvb_mpi_piece_memory(const dvb_mpi_operation *op, uint64_t piece)
{
    if (op->base.host)
        return op->base.host + piece * op->pieces.piece_size;
    return (unsigned char *)devbuf_buffer_host_pointer(op->pieces.staging_slot->memory) + offset_in_slot(op, piece);
}

void dvb_mpi_copy_piece(dvb_mpi_operation *op, uint64_t piece)
{
    if (op->base.host || op->base.status != DEVBUF_OK)
        return;
    devbuf_buffer *buffer = op->base.buffer, *staging = op->pieces.staging_slot->memory;
    uint64_t offset = op->base.offset + piece * op->pieces.piece_size, size = dvb_mpi_piece_size(op, piece);
    bool sending = op->base.kind == DVB_MESSAGE_SEND;
    dvb_mpi_unlock(dvb_mpi_comm_of(op));
    devbuf_status status = sending ? devbuf_buffer_copy(staging, offset_in_slot(op, piece), buffer, offset, size)
                                   : devbuf_buffer_copy(buffer, offset, staging, offset_in_slot(op, piece), size);
    dvb_mpi_lock(dvb_mpi_comm_of(op));
    dvb_message_check(&op->base, status, sending ? "cannot send" : "cannot receive");
}
