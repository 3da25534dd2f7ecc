/* The keys and values of all tokens so far, so that a step computes only those of its own tokens. */
#ifndef GPT2_KV_CACHE_H
#define GPT2_KV_CACHE_H

#include "config.h"

#include <devbuf/queue.h>

/* Each layer has a buffer with a row for each position: the key, then the value. It fills from its start, and grows
 * in place where the device can. Elsewhere it is allocated whole. */
typedef struct kv_cache {
    uint32_t layer_count;
    uint64_t key_bytes; /* of one position's key, and of its value */
    devbuf_buffer **layers;
} kv_cache;

kv_cache kv_cache_create(devbuf_device *device, const gpt2_config *config, uint32_t positions);
void kv_cache_release(kv_cache *cache);

/* Enqueues a copy of `count` tokens' keys and values into the layer's buffer, from `position` on. Each row of `qkv` is
 * a query, a key and a value. */
void kv_cache_append(kv_cache *cache, devbuf_queue *queue, uint32_t layer, uint32_t position, uint32_t count,
                     devbuf_buffer *qkv);

#endif
