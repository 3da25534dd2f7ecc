/* The FILE route: moves bytes between files and memory that the CPU can reach, in few system calls and with many reads
 * in flight.
 *
 * Short rows that lie close together in a file become one request, which passes through a bounce buffer. So does a
 * direct request that is not aligned. Reads that have to wait for the disk are started together and finished later. */
#ifndef CORE_TRANSFER_FILE_IO_H
#define CORE_TRANSFER_FILE_IO_H

#include "transfer/transfer.h"

/* Runs the transfers on this thread, in any order. Each has a file on one side and a host pointer on the other. */
devbuf_status dvb_file_io_run(const dvb_transfer *transfers, size_t count);

#endif
