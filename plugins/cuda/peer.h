/* Peer access between the contexts of two GPUs. It covers memory from cuMemAlloc; for ranges, see cuda_range_admit. */
#ifndef PLUGINS_CUDA_PEER_H
#define PLUGINS_CUDA_PEER_H

#include "device.h"

#pragma GCC visibility push(hidden)

/* A set of GPUs is one bit for each ordinal, so those with a higher ordinal are never in one. */
enum { CUDA_MAX_PEERS = 64 };

/* The set of other GPUs that could reach this one's memory. */
CUresult cuda_find_peers(const cuda_device *device, uint64_t *out);

/* OK if the two copy to each other directly, and UNSUPPORTED if not. The first call for a pair turns peer access on,
 * which can wait for the device; without `may_block` it answers TIMEOUT instead. */
devbuf_status cuda_connect_peers(const cuda_device *a, const cuda_device *b, bool may_block);

/* For a device that closes. Its context may end with it, and peer access ends with the context. */
void cuda_forget_peers(const cuda_device *device);

#pragma GCC visibility pop
#endif
