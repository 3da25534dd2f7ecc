/* Turns devbuf's operations into the driver's commands. */
#ifndef PLUGINS_CUDA_OPERATION_H
#define PLUGINS_CUDA_OPERATION_H

#include "memory.h"

#pragma GCC visibility push(hidden)

/* Starts the operation, and answers as the stream group's `submit`. Needs the device's scope. */
devbuf_status cuda_start(cuda_device *device, CUstream stream, const devbuf_op *op, bool may_block);

/* True for a write, read or copy of one run of bytes on one device. */
bool cuda_is_plain_copy(const devbuf_op *op);

/* Describes the bytes at `op->host`. The driver is asked only about memory that this device did not pin itself. Needs
 * the device's scope. */
cuda_host_bytes cuda_host_side(const cuda_driver *cu, const devbuf_op *op);

/* How many commands beyond the first cuda_start makes of the operation. */
unsigned cuda_extra_commands(const devbuf_op *op);

/* The table's blocking calls. */
devbuf_status cuda_run(const devbuf_device *owner, const devbuf_op *op);
devbuf_status cuda_run_batch(const devbuf_device *owner, const devbuf_op *const *ops, size_t count);
devbuf_status cuda_upload(void *obj, const void *src, uint64_t offset, uint64_t size);
devbuf_status cuda_download(void *obj, void *dst, uint64_t offset, uint64_t size);

#pragma GCC visibility pop
#endif
