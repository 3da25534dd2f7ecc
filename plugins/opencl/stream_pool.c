#include "stream_pool.h"

void opencl_stream_pool_init(opencl_stream_pool *pool, opencl_context *context, unsigned count)
{
    *pool = (opencl_stream_pool){.context = context, .count = count};
    for (unsigned i = 0; i < count; i++)
        pthread_mutex_init(&pool->entries[i].lock, NULL);
}

void opencl_stream_pool_deinit(opencl_stream_pool *pool)
{
    for (unsigned i = 0; i < pool->count; i++) {
        opencl_stream_deinit(&pool->entries[i].stream);
        pthread_mutex_destroy(&pool->entries[i].lock);
    }
}

static devbuf_status run_on(opencl_stream *stream, opencl_context *context, opencl_enqueue_fn *enqueue, void *argument)
{
    devbuf_status status = stream->queue ? DEVBUF_OK : opencl_stream_init(stream, context);
    if (status != DEVBUF_OK)
        return status;
    status = enqueue(stream, argument);

    /* Even a blocking write needs this wait: it may return once its source is copied, before its bytes arrive. */
    const devbuf_status outcome = opencl_batch_wait(stream->batch);
    opencl_batch_clear(stream->batch);
    return outcome != DEVBUF_OK ? outcome : status;
}

devbuf_status opencl_stream_pool_run(opencl_stream_pool *pool, opencl_enqueue_fn *enqueue, void *argument)
{
    /* Taking the first free stream means that a program with one thread needs only one command queue. */
    unsigned i = 0;
    while (i < pool->count && pthread_mutex_trylock(&pool->entries[i].lock) != 0)
        i++;
    if (i == pool->count) {
        i = atomic_fetch_add(&pool->next, 1) % pool->count;
        pthread_mutex_lock(&pool->entries[i].lock);
    }
    const devbuf_status status = run_on(&pool->entries[i].stream, pool->context, enqueue, argument);
    pthread_mutex_unlock(&pool->entries[i].lock);
    return status;
}
