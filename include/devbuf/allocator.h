/* libdevbuf-allocator: the allocator hooks of PyTorch and CuPy, on one devbuf pool for each GPU.
 *
 * The hooks have no place for state, so this library keeps its own until the process ends. `device` is a CUDA ordinal,
 * and `stream` a CUstream or cudaStream_t of its primary context, which must never be destroyed once a hook has seen
 * it; NULL is the legacy stream. No hook waits for the GPU unless memory has run out.
 *
 * Allocating 0 bytes gives NULL. So does a failure, and devbuf_last_error() then says why. Memory allocated while its
 * stream captures a graph is never reused, since the graph may be replayed at any time. */
#ifndef DEVBUF_ALLOCATOR_H
#define DEVBUF_ALLOCATOR_H

#include <devbuf/pool.h>

DEVBUF_BEGIN_DECLS

/* For torch.cuda.memory.CUDAPluggableAllocator. PyTorch does not check for NULL and has no other way to hear of a
 * failure, so these print theirs on standard error. */
DEVBUF_API void *devbuf_torch_malloc(size_t size, int device, void *stream);
DEVBUF_API void devbuf_torch_free(void *memory, size_t size, int device, void *stream);
DEVBUF_API void devbuf_torch_record_stream(void *memory, void *stream);
DEVBUF_API void devbuf_torch_reset(void);

/* For cupy.cuda.CFunctionAllocator, whose `param` is the stream that the memory is used on. */
DEVBUF_API void *devbuf_cupy_malloc(void *stream, size_t size, int device);
DEVBUF_API void devbuf_cupy_free(void *stream, void *memory, int device);

/* Borrows the GPU's pool, for its statistics or to trim it. */
DEVBUF_API devbuf_status devbuf_allocator_pool(int device, devbuf_pool **out);

DEVBUF_END_DECLS
#endif
