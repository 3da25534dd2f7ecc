/** @file
 * libdevbuf-allocator: the allocator hooks of PyTorch and CuPy, on one devbuf pool for each GPU and tag.
 *
 * The hooks have no place for state, so this library keeps its own until the process ends. `device` is a CUDA ordinal.
 * `stream` is a CUstream or cudaStream_t of its primary context or of a green context, and must never be destroyed once
 * a hook has seen it; NULL is the legacy stream. Allocating and freeing do not wait for the GPU unless memory has run
 * out or the driver has failed.
 *
 * Allocating 0 bytes gives NULL. So does a failure, and devbuf_last_error() then says why. */
#ifndef DEVBUF_ALLOCATOR_H
#define DEVBUF_ALLOCATOR_H

#include <devbuf/pool.h>

DEVBUF_BEGIN_DECLS

/** For a torch.cuda.MemPool, which asks for whole segments and divides them itself. A freed segment is reused once the
 * work so far has finished on the legacy stream and on every other stream of that GPU that a hook has seen. PyTorch
 * takes NULL to mean that memory has run out, so any other failure is printed on standard error. Free it with
 * devbuf_torch_segment_free(). */
DEVBUF_API void *devbuf_torch_segment_malloc(size_t size, int device, void *stream);

/** Gives back a segment of devbuf_torch_segment_malloc(). `size` and `stream` are ignored, and so is unknown memory. */
DEVBUF_API void devbuf_torch_segment_free(void *memory, size_t size, int device, void *stream);

/** For replacing PyTorch's allocator, which then asks for each tensor. The stream may reuse a freed block at once, and
 * other streams once its work has finished. Memory allocated while its stream captures a graph is never reused, since
 * the graph may be replayed at any time. A failure is also printed on standard error. */
DEVBUF_API void *devbuf_torch_malloc(size_t size, int device, void *stream);

/** Gives back a block of devbuf_torch_malloc(). `size` and `stream` are ignored, and so is unknown memory. */
DEVBUF_API void devbuf_torch_free(void *memory, size_t size, int device, void *stream);

/** As devbuf_torch_malloc, but a failure throws std::runtime_error, because a replaced allocator's result is not
 * checked for NULL. Only C++ may call it. In a process that has not loaded libstdc++, it is devbuf_torch_malloc. */
DEVBUF_API void *devbuf_torch_malloc_or_throw(size_t size, int device, void *stream);

/** Makes the block's reuse wait for this stream too. Ignores unknown memory. */
DEVBUF_API void devbuf_torch_record_stream(void *memory, void *stream);

/** Does devbuf_allocator_trim(device, 0) for every GPU in use. A failure is printed on standard error. */
DEVBUF_API void devbuf_torch_reset(void);

/** For cupy.cuda.CFunctionAllocator, whose `param` is the stream that the memory is used on. It reuses memory as
 * devbuf_torch_malloc() does, and prints no failed allocation. */
DEVBUF_API void *devbuf_cupy_malloc(void *stream, size_t size, int device);

/** Gives back a block of devbuf_cupy_malloc(). `stream` is ignored, and so is unknown memory. */
DEVBUF_API void devbuf_cupy_free(void *stream, void *memory, int device);

/** Borrows the GPU's default pool, for its statistics. Opens the GPU on first need, and can fail as
 * devbuf_device_open() does. */
DEVBUF_API devbuf_status devbuf_allocator_pool(int device, devbuf_pool **out);

/** Chooses the pool for this thread's later allocations, on every GPU. NULL is the default pool. The text is copied,
 * and an empty one is INVALID. A block may be freed under any tag. PyTorch hands a MemPool's segments out again without
 * asking, so use each MemPool with one tag only, and not while that tag sleeps. */
DEVBUF_API devbuf_status devbuf_allocator_set_tag(const char *tag);

/** Borrows the pool of a tag, which is made on first need, for devbuf_pool_sleep and devbuf_pool_wake. It is one range
 * that the GPU's peers can reach. A sleep waits for the streams that the hooks know to use a block: synchronise any
 * other stream first. */
DEVBUF_API devbuf_status devbuf_allocator_tagged_pool(int device, const char *tag, devbuf_pool **out);

/** As devbuf_pool_trim on each of the GPU's pools, but it blocks: if freed blocks may still be in use, it first waits
 * for the work on every stream that is not capturing a graph. */
DEVBUF_API devbuf_status devbuf_allocator_trim(int device, uint64_t keep_bytes);

DEVBUF_END_DECLS
#endif
