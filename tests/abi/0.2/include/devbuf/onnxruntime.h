/** @file
 * libdevbuf-onnxruntime: an OrtAllocator that takes ONNX Runtime's CPU memory from a pool.
 * It needs neither ONNX Runtime's headers nor its library. To use it:
 *
 *     ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory_info);
 *     devbuf_ort_allocator_create(pool, memory_info, &allocator);
 *     ort->RegisterAllocator(env, allocator);
 *     ort->AddSessionConfigEntry(options, DEVBUF_ORT_SESSION_KEY, "1"); */
#ifndef DEVBUF_ONNXRUNTIME_H
#define DEVBUF_ONNXRUNTIME_H

#include <devbuf/pool.h>

/** The key of a session's configuration entry. A session without it ignores the allocator, and gives no warning. */
#define DEVBUF_ORT_SESSION_KEY "session.use_env_allocators"

DEVBUF_BEGIN_DECLS

struct OrtAllocator;
struct OrtMemoryInfo;

/** Makes an allocator, which devbuf_ort_allocator_destroy() frees. It holds `pool`, and borrows `memory_info` for its
 * whole life. UNSUPPORTED unless the pool's blocks have host addresses: any DEVBUF_POOL_HOST pool will do, and so will
 * a pool of the cpu backend. */
DEVBUF_API devbuf_status devbuf_ort_allocator_create(devbuf_pool *pool, const struct OrtMemoryInfo *memory_info,
                                                     struct OrtAllocator **out);

/** Frees the allocator. Call it after releasing every session and value that used it, and unregistering it. Accepts
 * NULL. */
DEVBUF_API void devbuf_ort_allocator_destroy(struct OrtAllocator *allocator);

/** Counts the requests that the pool refused. ONNX Runtime ends the process when an allocator fails during a run, so
 * those are served from the heap. */
DEVBUF_API uint64_t devbuf_ort_allocator_spills(const struct OrtAllocator *allocator);

DEVBUF_END_DECLS
#endif
