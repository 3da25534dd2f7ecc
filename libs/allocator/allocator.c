#include <devbuf/allocator.h>

#include <devbuf/backend.h>
#include <devbuf/devbuf.h>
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
    void *probe; /* the backend's own view of the stream, to ask whether it is capturing */
} known_stream;

typedef struct known_gpu {
    struct known_gpu *next;
    int ordinal;
    devbuf_device *device;
    const devbuf_stream_ops *stream_ops;
    devbuf_pool *pool;
    devbuf_pool *graph_pool; /* its blocks are never released */
    _Atomic(known_stream *) streams;
} known_gpu;

/* The lists only grow, at their heads, so the lock is needed only to add to them. */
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
    char spec[32];
    uint32_t count = 0;
    snprintf(spec, sizeof spec, "cuda:%d", gpu->ordinal);
    devbuf_status status = env ? DEVBUF_OK : devbuf_env_create(NULL, &env);
    if (status == DEVBUF_OK && !devbuf_find_callbacks(env, "cuda"))
        status = devbuf_env_load_plugins(env, NULL);
    if (status == DEVBUF_OK)
        status = devbuf_device_count(env, "cuda", &count);
    if (status == DEVBUF_OK)
        status = devbuf_device_open(env, spec, &gpu->device);
    if (status != DEVBUF_OK)
        return status;
    gpu->stream_ops = devbuf_find_callbacks(env, "cuda")->streams;

    /* The frameworks reach a peer's memory after cudaDeviceEnablePeerAccess, which does not cover virtual memory. */
    devbuf_pool_options options = {sizeof options, .alignment = ALIGNMENT, .flags = count > 1 ? DEVBUF_POOL_SLABS : 0};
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

static known_stream *find_stream(known_gpu *gpu, const void *native)
{
    known_stream *stream = gpu->streams;
    while (stream && stream->native != native)
        stream = stream->next;
    return stream;
}

static known_stream *add_stream(known_gpu *gpu, void *native)
{
    known_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory");
        return NULL;
    }
    if (devbuf_queue_adopt(gpu->device, native, &stream->queue) != DEVBUF_OK ||
        gpu->stream_ops->adopt(gpu->device, native, &stream->probe) != DEVBUF_OK) {
        devbuf_queue_release(stream->queue);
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

static void *allocate(size_t size, int device, void *native_stream)
{
    if (size == 0)
        return NULL;
    devbuf_status status;
    known_gpu *gpu = need_gpu(device, &status);
    known_stream *stream = gpu ? need_stream(gpu, native_stream) : NULL;
    if (!stream)
        return NULL;

    devbuf_buffer *block = NULL;
    devbuf_native native = {sizeof native};
    bool capturing = gpu->stream_ops->check(stream->probe) == DEVBUF_ERR_UNSUPPORTED;
    status = capturing ? devbuf_pool_alloc(gpu->graph_pool, size, NULL, &block)
                       : devbuf_pool_alloc(gpu->pool, size, stream->queue, &block);
    if (status != DEVBUF_OK)
        return NULL;
    devbuf_buffer_native(block, &native);
    return (void *)(uintptr_t)(native.handle + native.offset);
}

static devbuf_buffer *find_block(const known_gpu *gpu, const void *memory)
{
    devbuf_buffer *block = NULL;
    if (gpu && memory)
        devbuf_pool_find(gpu->pool, (uintptr_t)memory, &block);
    return block;
}

void *devbuf_cupy_malloc(void *stream, size_t size, int device)
{
    return allocate(size, device, stream);
}

void devbuf_cupy_free(void *stream, void *memory, int device)
{
    (void)stream;
    devbuf_buffer_release(find_block(find_gpu(device), memory));
}

void *devbuf_torch_malloc(size_t size, int device, void *stream)
{
    void *memory = allocate(size, device, stream);
    if (!memory && size)
        fprintf(stderr, "devbuf: %s\n", devbuf_last_error());
    return memory;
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

/* The stream is most likely of the block's own GPU, but may be of any. NULL names a stream of each, so all count. */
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

void devbuf_torch_record_stream(void *memory, void *native_stream)
{
    for (known_gpu *gpu = gpus; gpu; gpu = gpu->next) {
        devbuf_buffer *block = find_block(gpu, memory);
        if (!block)
            continue;
        if (!note_use(gpu, native_stream, block)) {
            fprintf(stderr, "devbuf: a block will never be reused, as its stream cannot be followed: %s\n",
                    devbuf_last_error());
            devbuf_buffer_retain(block);
        }
        return;
    }
}

void devbuf_torch_reset(void)
{
    for (known_gpu *gpu = gpus; gpu; gpu = gpu->next)
        if (devbuf_pool_trim(gpu->pool, 0) != DEVBUF_OK)
            fprintf(stderr, "devbuf: %s\n", devbuf_last_error());
}

devbuf_status devbuf_allocator_pool(int device, devbuf_pool **out)
{
    if (!out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "devbuf_allocator_pool: the output is NULL");
    devbuf_status status;
    known_gpu *gpu = need_gpu(device, &status);
    *out = gpu ? gpu->pool : NULL;
    return status;
}
