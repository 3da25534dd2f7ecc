/* Many copies in one driver call: cuMemcpyBatchAsync. */
#ifndef PLUGINS_CUDA_BATCH_H
#define PLUGINS_CUDA_BATCH_H

#include "device.h"

#pragma GCC visibility push(hidden)

/* The driver spends about half a microsecond on an entry, so a call of this size holds it for some milliseconds. */
enum { CUDA_MAX_BATCH = 4096 };

/* False on drivers before 12.8, and for the legacy stream. */
bool cuda_can_batch(const cuda_driver *cu, CUstream stream);

/* Starts all the copies. If one of them cannot be part of a batch, it starts none and answers UNSUPPORTED. Needs
 * cuda_can_batch, and the device's scope. */
devbuf_status cuda_start_batch(const cuda_driver *cu, CUstream stream, const devbuf_op *const *ops, size_t count);

#pragma GCC visibility pop
#endif
