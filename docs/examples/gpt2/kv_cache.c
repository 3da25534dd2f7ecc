#include "kv_cache.h"

#include "util.h"

#include <stdlib.h>

kv_cache kv_cache_create(devbuf_device *device, const gpt2_config *config, uint32_t positions)
{
    kv_cache cache = {.layer_count = config->layers,
                      .key_bytes = config->width * sizeof(float),
                      .layers = allocate(config->layers, sizeof *cache.layers)};
    const uint64_t size = 2 * cache.key_bytes * positions;
    for (uint32_t i = 0; i < cache.layer_count; i++) {
        /* A reserved buffer has its final address from the start, and takes memory only as it fills. */
        const devbuf_status status = devbuf_buffer_reserve(device, size, NULL, &cache.layers[i]);
        must(status == DEVBUF_ERR_UNSUPPORTED ? devbuf_buffer_alloc(device, size, NULL, &cache.layers[i]) : status);
        devbuf_buffer_set_label(cache.layers[i], "KV cache");
    }
    return cache;
}

void kv_cache_release(kv_cache *cache)
{
    for (uint32_t i = 0; i < cache->layer_count; i++)
        devbuf_buffer_release(cache->layers[i]);
    free(cache->layers);
}

void kv_cache_append(kv_cache *cache, devbuf_queue *queue, uint32_t layer, uint32_t position, uint32_t count,
                     devbuf_buffer *qkv)
{
    const uint64_t query_bytes = cache->key_bytes, row_bytes = 2 * cache->key_bytes;
    /* Most steps stay inside a page that is committed already, and then this costs next to nothing. */
    if (devbuf_buffer_flags(cache->layers[layer]) & DEVBUF_BUFFER_RESERVED)
        must(devbuf_buffer_commit(cache->layers[layer], position * row_bytes, count * row_bytes));
    const devbuf_rows rows = {
        .width = row_bytes, .count = count, .dst_pitch = row_bytes, .src_pitch = query_bytes + row_bytes};
    must(devbuf_queue_copy_rows(queue, cache->layers[layer], position * row_bytes, qkv, query_bytes, &rows, NULL));
}
