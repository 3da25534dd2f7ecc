#include <devbuf/allocator.h>

#include "tags.h"

#include <devbuf/devbuf.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* PyTorch's own allocator gives this alignment, and kernels may count on it. */
enum { ALIGNMENT = 512 };

typedef struct known_stream {
    struct known_stream *next;
    void *native;
    devbuf_queue *queue;
} known_stream;

typedef struct tagged_pool {
    struct tagged_pool *next;
    const char *tag; /* interned */
    devbuf_pool *pool;
} tagged_pool;

typedef struct known_gpu {
    struct known_gpu *next;
    int ordinal;
    devbuf_device *device;
    devbuf_pool *pool;
    devbuf_pool *graph_pool; /* for single tensors allocated during a capture, which are never released */
    _Atomic(tagged_pool *) tagged_pools;
    _Atomic(known_stream *) streams;
} known_gpu;

/* The lists only grow, at their heads, so the hooks read them without a lock, which a dvb_list would not allow. */
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static devbuf_env *env;
static _Atomic(known_gpu *) gpus;

static known_gpu *find_gpu(int ordinal)
{
    known_gpu *gpu = gpus;
    while (gpu && gpu->ordinal != ordinal)
        gpu = gpu->next;
    return gpu;
}

static devbuf_status open_gpu(known_gpu *gpu)
{
    char spec[64];
    uint32_t count = 0;
    snprintf(spec, sizeof spec, "cuda:%d?peer_ranges=on", gpu->ordinal);
    devbuf_status status = env ? DEVBUF_OK : devbuf_env_create(NULL, &env);
    if (status == DEVBUF_OK && !devbuf_find_callbacks(env, "cuda"))
        status = devbuf_env_load_plugins(env, NULL);
    if (status == DEVBUF_OK)
        status = devbuf_device_count(env, "cuda", &count);
    if (status == DEVBUF_OK)
        status = devbuf_device_open(env, spec, &gpu->device);
    if (status != DEVBUF_OK)
        return status;

    /* The frameworks reach a peer's memory after cudaDeviceEnablePeerAccess, which does not cover virtual memory. Only
     * tagged pools, which must be able to sleep, pay for opening each mapping to every peer. */
    devbuf_pool_options options = {
        .struct_size = sizeof options, .alignment = ALIGNMENT, .flags = count > 1 ? DEVBUF_POOL_SLABS : 0};
    status = devbuf_pool_create(gpu->device, &options, &gpu->pool);
    return status == DEVBUF_OK ? devbuf_pool_create(gpu->device, &options, &gpu->graph_pool) : status;
}

static known_gpu *add_gpu(int ordinal, devbuf_status *status)
{
    known_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        *status = devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory");
        return NULL;
    }
    gpu->ordinal = ordinal;
    *status = open_gpu(gpu);
    if (*status != DEVBUF_OK) {
        devbuf_pool_release(gpu->pool);
        devbuf_device_release(gpu->device);
        free(gpu);
        return NULL;
    }
    gpu->next = gpus;
    gpus = gpu;
    return gpu;
}

static known_gpu *need_gpu(int ordinal, devbuf_status *status)
{
    *status = DEVBUF_OK;
    known_gpu *gpu = find_gpu(ordinal);
    if (gpu)
        return gpu;
    pthread_mutex_lock(&adding);
    gpu = find_gpu(ordinal);
    if (!gpu)
        gpu = add_gpu(ordinal, status);
    pthread_mutex_unlock(&adding);
    return gpu;
}

static devbuf_pool *find_pool(known_gpu *gpu, const char *tag)
{
    if (!tag)
        return gpu->pool;
    const tagged_pool *tagged = gpu->tagged_pools;
    while (tagged && tagged->tag != tag)
        tagged = tagged->next;
    return tagged ? tagged->pool : NULL;
}

static devbuf_pool *add_pool(known_gpu *gpu, const char *tag, devbuf_status *status)
{
    tagged_pool *tagged = malloc(sizeof *tagged);
    if (!tagged) {
        *status = devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory");
        return NULL;
    }
    *tagged = (tagged_pool){.next = gpu->tagged_pools, .tag = tag};
    const devbuf_pool_options options = {.struct_size = sizeof options, .alignment = ALIGNMENT};
    *status = devbuf_pool_create(gpu->device, &options, &tagged->pool);
    if (*status != DEVBUF_OK) {
        free(tagged);
        return NULL;
    }
    gpu->tagged_pools = tagged;
    return tagged->pool;
}

/* The tag is interned, or NULL for the default pool. `*status` changes only on a failure. */
static devbuf_pool *need_pool(known_gpu *gpu, const char *tag, devbuf_status *status)
{
    devbuf_pool *pool = find_pool(gpu, tag);
    if (pool)
        return pool;
    pthread_mutex_lock(&adding);
    pool = find_pool(gpu, tag);
    if (!pool)
        pool = add_pool(gpu, tag, status);
    pthread_mutex_unlock(&adding);
    return pool;
}

static known_stream *find_stream(known_gpu *gpu, const void *native)
{
    known_stream *stream = gpu->streams;
    while (stream && stream->native != native)
        stream = stream->next;
    return stream;
}

static bool is_replaced(known_gpu *gpu, const known_stream *stream)
{
    return find_stream(gpu, stream->native) != stream;
}

static known_stream *add_stream(known_gpu *gpu, void *native)
{
    known_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory");
        return NULL;
    }
    if (devbuf_queue_adopt(gpu->device, native, &stream->queue) != DEVBUF_OK) {
        free(stream);
        return NULL;
    }
    stream->native = native;
    stream->next = gpu->streams;
    gpu->streams = stream;
    return stream;
}

static known_stream *need_stream(known_gpu *gpu, void *native)
{
    known_stream *stream = find_stream(gpu, native);
    if (stream)
        return stream;
    pthread_mutex_lock(&adding);
    stream = find_stream(gpu, native);
    if (!stream)
        stream = add_stream(gpu, native);
    pthread_mutex_unlock(&adding);
    return stream;
}

/* A queue stays failed after one passing error of the driver's, but the framework goes on using the stream. So the
 * stream gets a new entry, which hides the old one. The old queue is kept, as it still guards the blocks that it gave
 * out. */
static known_stream *replace_queue(known_gpu *gpu, const known_stream *failed)
{
    pthread_mutex_lock(&adding);
    known_stream *stream = find_stream(gpu, failed->native);
    if (stream == failed) {
        fprintf(stderr, "devbuf: replacing the queue of stream %p, which failed: %s\n", failed->native,
                devbuf_last_error());
        stream = add_stream(gpu, failed->native);
    }
    pthread_mutex_unlock(&adding);
    return stream;
}

/* Finds a working queue for the stream, and tells whether the stream is capturing a graph. NULL on a failure. */
static devbuf_queue *need_queue(known_gpu *gpu, void *native, bool *is_capturing)
{
    const known_stream *stream = need_stream(gpu, native);
    if (!stream)
        return NULL;
    devbuf_status status = devbuf_queue_check(stream->queue);
    if (status != DEVBUF_OK && status != DEVBUF_ERR_UNSUPPORTED && status != DEVBUF_ERR_DEVICE_LOST) {
        stream = replace_queue(gpu, stream);
        if (!stream)
            return NULL;
        status = devbuf_queue_check(stream->queue);
    }
    *is_capturing = status == DEVBUF_ERR_UNSUPPORTED;
    return status == DEVBUF_OK || *is_capturing ? stream->queue : NULL;
}

static void *address_of(const devbuf_buffer *block)
{
    devbuf_native native = {.struct_size = sizeof native};
    devbuf_buffer_native(block, &native);
    return (void *)(uintptr_t)(native.handle + native.offset);
}

static devbuf_status trim_pool(known_gpu *gpu, devbuf_pool *pool, uint64_t keep_bytes)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    devbuf_status status = devbuf_pool_get_stats(pool, &stats);
    if (status != DEVBUF_OK)
        return status;
    /* A queue that is capturing or has failed refuses to wait, and its blocks are left for a later trim. */
    if (stats.pending_bytes && stats.reserved_bytes > keep_bytes)
        for (const known_stream *stream = gpu->streams; stream; stream = stream->next)
            devbuf_queue_finish(stream->queue, DEVBUF_FOREVER);
    return devbuf_pool_trim(pool, keep_bytes);
}

/* Trims the default pool and the tagged ones, but for `spared`, which may be NULL. */
static devbuf_status trim(known_gpu *gpu, const devbuf_pool *spared, uint64_t keep_bytes)
{
    devbuf_status status = gpu->pool == spared ? DEVBUF_OK : trim_pool(gpu, gpu->pool, keep_bytes);
    for (const tagged_pool *tagged = gpu->tagged_pools; tagged && status == DEVBUF_OK; tagged = tagged->next)
        if (tagged->pool != spared)
            status = trim_pool(gpu, tagged->pool, keep_bytes);
    return status;
}

/* The GPU may be full only because its other pools keep memory that has been freed. */
static devbuf_status take_block(known_gpu *gpu, devbuf_pool *pool, size_t size, devbuf_queue *queue,
                                devbuf_buffer **out)
{
    devbuf_status status = devbuf_pool_alloc(pool, size, queue, out);
    if (status != DEVBUF_ERR_NO_MEMORY || (pool == gpu->pool && !gpu->tagged_pools))
        return status;
    status = trim(gpu, pool, 0);
    return status == DEVBUF_OK ? devbuf_pool_alloc(pool, size, queue, out) : status;
}

/* Allocates a block for use in the stream's order. `*status` is NO_MEMORY only if the pool has run out. */
static void *allocate(size_t size, int device, void *native_stream, devbuf_status *status)
{
    *status = DEVBUF_OK;
    known_gpu *gpu = size ? need_gpu(device, status) : NULL;
    const char *tag = dvb_tag_current();
    devbuf_pool *pool = gpu ? need_pool(gpu, tag, status) : NULL;
    if (!pool)
        return NULL;
    bool is_capturing = false;
    devbuf_queue *queue = need_queue(gpu, native_stream, &is_capturing);
    devbuf_buffer *block = NULL;
    if (!queue)
        *status = DEVBUF_ERR_UNAVAILABLE;
    else if (is_capturing)
        *status = take_block(gpu, tag ? pool : gpu->graph_pool, size, NULL, &block);
    else
        *status = take_block(gpu, pool, size, queue, &block);
    if (is_capturing && tag)
        devbuf_buffer_retain(block); /* It sleeps with its tag, but its free must not let it be reused. */
    return block ? address_of(block) : NULL;
}

static void print_last_error(void)
{
    fprintf(stderr, "devbuf: %s\n", devbuf_last_error());
}

static devbuf_buffer *find_block(const known_gpu *gpu, const void *memory)
{
    devbuf_buffer *block = NULL;
    if (!gpu || !memory)
        return NULL;
    devbuf_pool_find(gpu->pool, (uintptr_t)memory, &block);
    for (const tagged_pool *tagged = gpu->tagged_pools; tagged && !block; tagged = tagged->next)
        devbuf_pool_find(tagged->pool, (uintptr_t)memory, &block);
    return block;
}

void *devbuf_cupy_malloc(void *stream, size_t size, int device)
{
    devbuf_status status;
    return allocate(size, device, stream, &status);
}

void devbuf_cupy_free(void *stream, void *memory, int device)
{
    (void)stream;
    devbuf_buffer_release(find_block(find_gpu(device), memory));
}

void *devbuf_torch_malloc(size_t size, int device, void *stream)
{
    devbuf_status status;
    void *memory = allocate(size, device, stream, &status);
    if (status != DEVBUF_OK)
        print_last_error();
    return memory;
}

/* Throws through the caller's own C++ runtime, so that C programs need not link one. Returns only if there is none. */
static void throw_runtime_error(const char *text)
{
    void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime)
        return;
    /* This is std::__throw_runtime_error(const char *), which is part of libstdc++'s stable ABI. */
    void (*throw_error)(const char *) = (void (*)(const char *))dlsym(runtime, "_ZSt21__throw_runtime_errorPKc");
    dlclose(runtime);
    if (throw_error)
        throw_error(text);
}

void *devbuf_torch_malloc_or_throw(size_t size, int device, void *stream)
{
    devbuf_status status;
    void *memory = allocate(size, device, stream, &status);
    if (status == DEVBUF_OK)
        return memory;
    /* Libraries that retry with a smaller batch look for PyTorch's own first words. */
    char text[1024];
    snprintf(text, sizeof text, "%sdevbuf: %s", status == DEVBUF_ERR_NO_MEMORY ? "CUDA out of memory. " : "",
             devbuf_last_error());
    throw_runtime_error(text);
    print_last_error();
    return NULL;
}

void devbuf_torch_free(void *memory, size_t size, int device, void *stream)
{
    (void)size;
    devbuf_cupy_free(stream, memory, device);
}

static bool note_use_on(known_gpu *gpu, void *native_stream, devbuf_buffer *block)
{
    const known_stream *stream = need_stream(gpu, native_stream);
    return stream && devbuf_queue_uses(stream->queue, block) == DEVBUF_OK;
}

/* PyTorch does not say which GPU the stream belongs to. So the block's own GPU is tried first, and then the others.
 * NULL is a valid stream on every GPU, so that one is noted on all of them. */
static bool note_use(known_gpu *home, void *native_stream, devbuf_buffer *block)
{
    bool noted = note_use_on(home, native_stream, block);
    for (known_gpu *gpu = gpus; gpu; gpu = gpu->next) {
        if (gpu == home)
            continue;
        if (native_stream)
            noted = noted || note_use_on(gpu, native_stream, block);
        else
            noted = noted && note_use_on(gpu, native_stream, block);
    }
    return noted;
}

static void keep_for_ever(devbuf_buffer *block)
{
    fprintf(stderr, "devbuf: a block will never be reused, as its stream cannot be followed: %s\n",
            devbuf_last_error());
    devbuf_buffer_retain(block);
}

void devbuf_torch_record_stream(void *memory, void *native_stream)
{
    for (known_gpu *gpu = gpus; gpu; gpu = gpu->next) {
        devbuf_buffer *block = find_block(gpu, memory);
        if (!block)
            continue;
        if (!note_use(gpu, native_stream, block))
            keep_for_ever(block);
        return;
    }
}

static bool note_use_on_every_stream(known_gpu *gpu, devbuf_buffer *block)
{
    bool noted = true;
    for (const known_stream *user = gpu->streams; user && noted; user = user->next)
        noted = is_replaced(gpu, user) || devbuf_queue_uses(user->queue, block) == DEVBUF_OK;
    return noted;
}

/* PyTorch keeps a graph's segments for as long as the graph lives, so a capture needs no special care here. */
void *devbuf_torch_segment_malloc(size_t size, int device, void *stream)
{
    devbuf_status status = DEVBUF_OK;
    known_gpu *gpu = size ? need_gpu(device, &status) : NULL;
    const char *tag = dvb_tag_current();
    devbuf_pool *pool = gpu ? need_pool(gpu, tag, &status) : NULL;
    devbuf_buffer *block = NULL;
    if (pool && need_stream(gpu, stream) && need_stream(gpu, NULL))
        status = take_block(gpu, pool, size, NULL, &block);
    /* A sleep waits only for the streams that are known to use a block. */
    if (block && tag && !note_use_on_every_stream(gpu, block)) {
        devbuf_buffer_release(block);
        return NULL;
    }
    if (size && !block && status != DEVBUF_ERR_NO_MEMORY)
        print_last_error();
    return block ? address_of(block) : NULL;
}

/* PyTorch frees a segment as it would with cudaFree, which waits for every stream. A graph may have used the segment on
 * a stream other than its own. */
void devbuf_torch_segment_free(void *memory, size_t size, int device, void *stream)
{
    (void)size;
    (void)stream;
    known_gpu *gpu = find_gpu(device);
    devbuf_buffer *block = find_block(gpu, memory);
    if (!block)
        return;
    if (!note_use_on_every_stream(gpu, block))
        keep_for_ever(block);
    devbuf_buffer_release(block);
}

void devbuf_torch_reset(void)
{
    for (known_gpu *gpu = gpus; gpu; gpu = gpu->next)
        if (trim(gpu, NULL, 0) != DEVBUF_OK)
            print_last_error();
}

devbuf_status devbuf_allocator_trim(int device, uint64_t keep_bytes)
{
    devbuf_status status;
    known_gpu *gpu = need_gpu(device, &status);
    return gpu ? trim(gpu, NULL, keep_bytes) : status;
}

devbuf_status devbuf_allocator_tagged_pool(int device, const char *tag, devbuf_pool **out)
{
    if (!out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "cannot give an allocator's pool: the output is NULL");
    const char *interned = NULL;
    devbuf_status status = dvb_tag_intern(tag, &interned);
    known_gpu *gpu = status == DEVBUF_OK ? need_gpu(device, &status) : NULL;
    *out = gpu ? need_pool(gpu, interned, &status) : NULL;
    return status;
}

devbuf_status devbuf_allocator_pool(int device, devbuf_pool **out)
{
    return devbuf_allocator_tagged_pool(device, NULL, out);
}
