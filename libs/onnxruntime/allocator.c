#include "ort_abi.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct adapter {
    dvb_ort_table table;
    devbuf_pool *pool;
    const struct OrtMemoryInfo *memory_info;
    _Atomic uint64_t spills;
} adapter;

static void *allocate(struct OrtAllocator *allocator, size_t size)
{
    adapter *self = (adapter *)allocator;
    if (size == 0)
        return NULL;
    devbuf_buffer *block = NULL;
    if (devbuf_pool_alloc(self->pool, size, NULL, &block) == DEVBUF_OK)
        return devbuf_buffer_host_pointer(block);

    atomic_fetch_add_explicit(&self->spills, 1, memory_order_relaxed);
    void *memory = NULL;
    return posix_memalign(&memory, DVB_ORT_ALIGNMENT, size) == 0 ? memory : NULL;
}

static void deallocate(struct OrtAllocator *allocator, void *memory)
{
    if (!memory)
        return;
    devbuf_buffer *block = NULL;
    devbuf_status status = devbuf_pool_find(((adapter *)allocator)->pool, (uintptr_t)memory, &block);
    if (status == DEVBUF_ERR_NOT_FOUND)
        free(memory);
    devbuf_buffer_release(block);
}

static const struct OrtMemoryInfo *memory_info_of(const struct OrtAllocator *allocator)
{
    return ((const adapter *)allocator)->memory_info;
}

/* ONNX Runtime frees by pointer, so the pool must be able to find its blocks by their host addresses. */
static devbuf_status check_pool(devbuf_pool *pool)
{
    devbuf_buffer *block = NULL, *found = NULL;
    devbuf_status status = devbuf_pool_alloc(pool, 1, NULL, &block);
    if (status != DEVBUF_OK)
        return status;
    void *address = devbuf_buffer_host_pointer(block);
    bool usable = address && devbuf_pool_find(pool, (uintptr_t)address, &found) == DEVBUF_OK;
    devbuf_buffer_release(block);
    if (usable)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "ONNX Runtime needs blocks with host addresses; use DEVBUF_POOL_HOST");
}

devbuf_status devbuf_ort_allocator_create(devbuf_pool *pool, const struct OrtMemoryInfo *memory_info,
                                          struct OrtAllocator **out)
{
    if (out)
        *out = NULL;
    if (!pool || !memory_info || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "ONNX Runtime allocator: the pool, memory info or output is NULL");
    devbuf_status status = check_pool(pool);
    if (status != DEVBUF_OK)
        return status;
    adapter *self = malloc(sizeof *self);
    if (!self)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "ONNX Runtime allocator: out of host memory");
    *self =
        (adapter){.table = {.version = DVB_ORT_VERSION, .alloc = allocate, .free = deallocate, .info = memory_info_of},
                  .pool = devbuf_pool_retain(pool),
                  .memory_info = memory_info};
    *out = (struct OrtAllocator *)self;
    return DEVBUF_OK;
}

void devbuf_ort_allocator_destroy(struct OrtAllocator *allocator)
{
    if (allocator)
        devbuf_pool_release(((adapter *)allocator)->pool);
    free(allocator);
}

uint64_t devbuf_ort_allocator_spills(const struct OrtAllocator *allocator)
{
    return allocator ? atomic_load_explicit(&((const adapter *)allocator)->spills, memory_order_relaxed) : 0;
}
