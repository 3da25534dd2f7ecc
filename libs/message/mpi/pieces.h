/* A message's bytes travel as pieces, a few of them at a time. MPI reads and writes host memory directly. Memory that
 * the CPU cannot reach is copied, piece by piece, through a staging slot of pinned memory. */
#ifndef MESSAGE_MPI_PIECES_H
#define MESSAGE_MPI_PIECES_H

#include "support/list.h"

#include <devbuf/buffer.h>

enum {
    DVB_MPI_PIECES_IN_FLIGHT = 4, /* for each message */
    DVB_MPI_STAGING_SLOTS = 4     /* how many messages are staged at once, in each direction */
};

typedef struct dvb_mpi_operation dvb_mpi_operation;

/* Pinned memory for one message's pieces in flight. It is allocated on first use, and kept. */
typedef struct dvb_mpi_staging_slot {
    devbuf_buffer *memory;
    bool is_taken;
} dvb_mpi_staging_slot;

/* Sends and receives each have their own staging, so that waiting for a slot cannot deadlock: a receive asks for its
 * bytes only once it has a slot, and a send takes a slot only once it has been asked. */
typedef struct dvb_mpi_staging {
    dvb_mpi_staging_slot slots[DVB_MPI_STAGING_SLOTS];
    dvb_list waiting; /* operations that need a slot */
} dvb_mpi_staging;

typedef struct dvb_mpi_pieces {
    uint64_t size, piece_size;
    uint64_t posted, finished; /* counts of pieces */
    dvb_mpi_staging_slot *staging_slot;
    bool is_open;
    bool sender_failed; /* the sender could not read a piece, so that one and all later ones are empty */
} dvb_mpi_pieces;

/* Prepares to move `size` bytes. Returns false if no staging slot is free, and then wakes the operation once one is.
 * If a slot's memory cannot be allocated, this records the failure in the operation and returns true. */
bool dvb_mpi_pieces_open(dvb_mpi_operation *op, uint64_t size, uint64_t piece_size);

/* Gives the staging slot back. Does nothing if the pieces were never opened. */
void dvb_mpi_pieces_close(dvb_mpi_operation *op);

uint64_t dvb_mpi_piece_count(const dvb_mpi_operation *op);
uint64_t dvb_mpi_piece_size(const dvb_mpi_operation *op, uint64_t piece);

/* The address at which MPI reads or writes a piece. */
unsigned char *dvb_mpi_piece_memory(const dvb_mpi_operation *op, uint64_t piece);

/* Copies a piece between the staging slot and the user's buffer, and lets go of the lock meanwhile. Does nothing for an
 * operation that is not staged or has failed. */
void dvb_mpi_copy_piece(dvb_mpi_operation *op, uint64_t piece);

/* Frees the slots' memory. Call without the lock, once no operation is left. */
void dvb_mpi_staging_deinit(dvb_mpi_staging *staging);

#endif
