/* The GPT-2 example's KV cache on its own, because the devices that can grow one in place do not run its kernels. */
#include "kv_cache.h"
#include "support/support.h"

enum { LAYERS = 2, WIDTH = 768, POSITIONS = 1024, TOKENS_A_STEP = 100, STEPS = 5 };

static void the_cache_takes_memory_as_it_fills_and_keeps_its_bytes(void **state)
{
    (void)state;
    const uint64_t key_bytes = WIDTH * sizeof(float), row_bytes = 2 * key_bytes;
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, device_under_test());
    const uint64_t page = info_of(device).page_size, qkv_bytes = 3 * key_bytes * TOKENS_A_STEP;
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *qkv = make_buffer(device, qkv_bytes, 1);
    kv_cache cache = kv_cache_create(device, &(gpt2_config){.layers = LAYERS, .width = WIDTH}, POSITIONS);

    for (uint32_t length = 0; length < STEPS * TOKENS_A_STEP; length += TOKENS_A_STEP) {
        const uint64_t layer_bytes = page ? (length * row_bytes + page - 1) / page * page : POSITIONS * row_bytes;
        assert_int_equal(counters_of(device).live_bytes - qkv_bytes, LAYERS * layer_bytes);
        for (uint32_t layer = 0; layer < LAYERS; layer++)
            kv_cache_append(&cache, queue, layer, length, TOKENS_A_STEP, qkv);
    }
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    unsigned char *rows = make_bytes(qkv_bytes, 1);
    for (uint64_t position = 0; position < (uint64_t)STEPS * TOKENS_A_STEP; position += 7)
        assert_buffer_equals(cache.layers[position % LAYERS], position * row_bytes,
                             rows + position % TOKENS_A_STEP * 3 * key_bytes + key_bytes, row_bytes);

    free(rows);
    kv_cache_release(&cache);
    devbuf_buffer_release(qkv);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    devbuf_env_release(env);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_cache_takes_memory_as_it_fills_and_keeps_its_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
