/* Turns devbuf's operations into the driver's commands. */
#ifndef PLUGINS_CUDA_OPERATION_H
#define PLUGINS_CUDA_OPERATION_H

#include "memory.h"

#pragma GCC visibility push(hidden)

/* These two answer as the stream group's submit and submit_batch, and need the device's scope. */
devbuf_status cuda_start(cuda_device *device, CUstream stream, const devbuf_op *op, bool may_block);
devbuf_status cuda_start_batch(const cuda_device *device, CUstream stream, const devbuf_op *const *ops, size_t count);

/* How many commands beyond the first cuda_start makes of the operation. */
unsigned cuda_extra_commands(const devbuf_op *op);

/* The table's blocking calls. */
devbuf_status cuda_run(const devbuf_device *owner, const devbuf_op *op);
devbuf_status cuda_upload(void *obj, const void *src, uint64_t offset, uint64_t size);
devbuf_status cuda_download(void *obj, void *dst, uint64_t offset, uint64_t size);

#pragma GCC visibility pop
#endif
