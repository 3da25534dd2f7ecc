#include "decoder.h"

#include "util.h"

gpt2_decoder decoder_create(const gpt2_model *model, const gpt2_kernels *kernels, const uint32_t *prompt,
                            uint32_t prompt_length, uint32_t max_length)
{
    devbuf_device *device = devbuf_buffer_device(model->token_embeddings);
    gpt2_decoder decoder = {.model = model, .kernels = kernels, .length = prompt_length};
    devbuf_queue_options named = DEVBUF_INIT(devbuf_queue_options);
    named.name = "compute";
    must(devbuf_queue_create(device, &named, &decoder.queue));
    if (model->is_streamed)
        decoder.stream = layer_stream_create(device, &model->layers[0]);

    /* Only this queue touches the activations, so a released block can be reused before its kernels have run. Without
     * the flag, a device that shares memory with the CPU would need new blocks for all the work that is enqueued. */
    devbuf_pool_options options = DEVBUF_INIT(devbuf_pool_options);
    options.flags = DEVBUF_POOL_QUEUE_ORDERED;
    must(devbuf_pool_create(device, &options, &decoder.activations));

    decoder.cache = kv_cache_create(device, &model->config, max_length);
    must(devbuf_buffer_alloc(device, max_length * sizeof *prompt, NULL, &decoder.tokens));
    devbuf_buffer_set_label(decoder.tokens, "tokens");
    must(devbuf_buffer_write(decoder.tokens, 0, prompt, prompt_length * sizeof *prompt));
    return decoder;
}

void decoder_release(gpt2_decoder *decoder)
{
    devbuf_queue_release(decoder->queue);
    layer_stream_release(decoder->stream);
    devbuf_buffer_release(decoder->tokens);
    kv_cache_release(&decoder->cache);
    devbuf_pool_release(decoder->activations);
}

/* How many tokens the current step takes in. Each activation has a row for each of them. */
static uint32_t step_rows(const gpt2_decoder *decoder)
{
    return decoder->length - decoder->position;
}

static uint64_t float_count(const devbuf_buffer *buffer)
{
    return devbuf_buffer_size(buffer) / sizeof(float);
}

static devbuf_buffer *new_activation(const gpt2_decoder *decoder, uint64_t rows, uint64_t columns)
{
    devbuf_buffer *buffer;
    must(devbuf_pool_alloc(decoder->activations, rows * columns * sizeof(float), decoder->queue, &buffer));
    devbuf_buffer_set_label(buffer, "activations");
    return buffer;
}

static void launch(const gpt2_decoder *decoder, kernel_call call)
{
    kernels_launch(decoder->kernels, decoder->queue, &call);
}

/* The next four functions each enqueue one operation, and give a new activation that the caller releases. */

static devbuf_buffer *embed(const gpt2_decoder *decoder)
{
    const gpt2_model *model = decoder->model;
    devbuf_buffer *out = new_activation(decoder, step_rows(decoder), model->config.width);
    launch(decoder,
           (kernel_call){.name = "embed",
                         .items = float_count(out),
                         .buffers = {out, decoder->tokens, model->token_embeddings, model->position_embeddings},
                         .numbers = {decoder->position}});
    return out;
}

static devbuf_buffer *layer_norm(const gpt2_decoder *decoder, devbuf_buffer *in, const gpt2_parameters *parameters)
{
    devbuf_buffer *out = new_activation(decoder, step_rows(decoder), decoder->model->config.width);
    launch(decoder, (kernel_call){.name = "layer_norm",
                                  .items = step_rows(decoder),
                                  .buffers = {out, in, parameters->weight, parameters->bias}});
    return out;
}

static devbuf_buffer *linear(const gpt2_decoder *decoder, devbuf_buffer *in, const gpt2_parameters *parameters)
{
    const uint32_t outputs = (uint32_t)float_count(parameters->bias);
    const uint32_t inputs = (uint32_t)(float_count(parameters->weight) / outputs);
    devbuf_buffer *out = new_activation(decoder, step_rows(decoder), outputs);
    launch(decoder, (kernel_call){.name = "linear",
                                  .items = float_count(out),
                                  .buffers = {out, in, parameters->weight, parameters->bias},
                                  .numbers = {inputs, outputs}});
    return out;
}

static devbuf_buffer *attention(gpt2_decoder *decoder, devbuf_buffer *qkv, uint32_t layer_index)
{
    const gpt2_config *config = &decoder->model->config;
    kv_cache_append(&decoder->cache, decoder->queue, layer_index, decoder->position, step_rows(decoder), qkv);
    devbuf_buffer *out = new_activation(decoder, step_rows(decoder), config->width);
    launch(decoder, (kernel_call){.name = "attention",
                                  .items = (uint64_t)step_rows(decoder) * config->heads,
                                  .buffers = {out, qkv, decoder->cache.layers[layer_index]},
                                  .numbers = {decoder->position}});
    return out;
}

/* Releases the activation in `*slot`, and stores `next` there. Releasing never waits for the kernels that use it. */
static void replace(devbuf_buffer **slot, devbuf_buffer *next)
{
    devbuf_buffer_release(*slot);
    *slot = next;
}

static void add_attention(gpt2_decoder *decoder, devbuf_buffer *hidden, const gpt2_layer *layer, uint32_t layer_index)
{
    devbuf_buffer *x = layer_norm(decoder, hidden, &layer->attention_norm);
    replace(&x, linear(decoder, x, &layer->attention_in));
    replace(&x, attention(decoder, x, layer_index));
    replace(&x, linear(decoder, x, &layer->attention_out));
    launch(decoder, (kernel_call){.name = "add", .items = float_count(x), .buffers = {hidden, x}});
    devbuf_buffer_release(x);
}

static void add_mlp(const gpt2_decoder *decoder, devbuf_buffer *hidden, const gpt2_layer *layer)
{
    devbuf_buffer *x = layer_norm(decoder, hidden, &layer->mlp_norm);
    replace(&x, linear(decoder, x, &layer->mlp_in));
    launch(decoder, (kernel_call){.name = "gelu", .items = float_count(x), .buffers = {x}});
    replace(&x, linear(decoder, x, &layer->mlp_out));
    launch(decoder, (kernel_call){.name = "add", .items = float_count(x), .buffers = {hidden, x}});
    devbuf_buffer_release(x);
}

static void append_best_token(const gpt2_decoder *decoder, devbuf_buffer *hidden)
{
    const gpt2_model *model = decoder->model;
    devbuf_buffer *normalised = layer_norm(decoder, hidden, &model->final_norm);
    devbuf_buffer *logits = new_activation(decoder, 1, model->config.vocab_size);
    launch(decoder, (kernel_call){.name = "score_tokens",
                                  .items = model->config.vocab_size,
                                  .buffers = {logits, normalised, model->head},
                                  .numbers = {step_rows(decoder) - 1}});
    launch(decoder, (kernel_call){.name = "pick_token",
                                  .items = 1,
                                  .buffers = {decoder->tokens, logits},
                                  .numbers = {model->config.vocab_size, decoder->length}});
    devbuf_buffer_release(normalised);
    devbuf_buffer_release(logits);
}

devbuf_request decoder_step(gpt2_decoder *decoder)
{
    devbuf_buffer *hidden = embed(decoder);
    for (uint32_t i = 0; i < decoder->model->config.layers; i++) {
        const gpt2_layer *layer = &decoder->model->layers[i];
        if (decoder->stream)
            layer = layer_stream_next(decoder->stream, layer, decoder->queue);
        add_attention(decoder, hidden, layer, i);
        add_mlp(decoder, hidden, layer);
    }
    append_best_token(decoder, hidden);
    devbuf_buffer_release(hidden);
    decoder->position = decoder->length++;

    devbuf_request done;
    must(devbuf_queue_mark(decoder->queue, &done));
    return done;
}
