/* GPT-2's forward pass for one sequence. Tokens stay on the device, so one step can be enqueued before the last has
 * run. */
#ifndef GPT2_DECODER_H
#define GPT2_DECODER_H

#include "kernels.h"
#include "kv_cache.h"
#include "layer_stream.h"
#include "model.h"

#include <devbuf/pool.h>

typedef struct gpt2_decoder {
    const gpt2_model *model;
    const gpt2_kernels *kernels;
    devbuf_queue *queue;
    devbuf_pool *activations;
    layer_stream *stream; /* NULL unless the model is streamed */
    kv_cache cache;
    devbuf_buffer *tokens; /* the sequence, as uint32_t */
    uint32_t length;       /* of the sequence, once the enqueued steps have run */
    uint32_t position;     /* of the first token that no step has taken in yet */
} gpt2_decoder;

/* Starts a sequence that may grow to `max_length` tokens. The model and the kernels must outlive the decoder. */
gpt2_decoder decoder_create(const gpt2_model *model, const gpt2_kernels *kernels, const uint32_t *prompt,
                            uint32_t prompt_length, uint32_t max_length);

/* Blocks until the enqueued steps have run. */
void decoder_release(gpt2_decoder *decoder);

/* Enqueues a step that appends the most likely token to `tokens`, and gives the step's request. The first step takes
 * in the whole prompt, and each later one only the newest token. Does not block. */
devbuf_request decoder_step(gpt2_decoder *decoder);

#endif
