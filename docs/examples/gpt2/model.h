/* The model's weights, in device memory or in their files. */
#ifndef GPT2_MODEL_H
#define GPT2_MODEL_H

#include "config.h"

#include <devbuf/buffer.h>

/* The parameters of a linear layer, or of a layer normalisation. */
typedef struct gpt2_parameters {
    devbuf_buffer *weight, *bias;
} gpt2_parameters;

enum { LAYER_TENSORS = 12 };

/* The same buffers by name, and as an array for code that treats them all alike. */
typedef union gpt2_layer {
    struct {
        gpt2_parameters attention_norm, attention_in, attention_out;
        gpt2_parameters mlp_norm, mlp_in, mlp_out;
    };
    devbuf_buffer *tensors[LAYER_TENSORS];
} gpt2_layer;

typedef struct gpt2_model {
    gpt2_config config;
    devbuf_buffer *token_embeddings, *position_embeddings;
    gpt2_layer *layers;
    bool is_streamed; /* the layers are file buffers, which kernels cannot read; see layer_stream.h */
    gpt2_parameters final_norm;
    devbuf_buffer *head; /* a row for each token of the vocabulary */
} gpt2_model;

/* Where the tensors come from. */
typedef struct gpt2_source {
    const char *folder;
    const char *holder; /* the socket of a `devbuf hold`, or NULL to use the folder's files */
    bool is_streamed;   /* the layers stay in their files */
    bool is_attached;   /* kernels read the tensors where they are, so that many decoders share one copy */
} gpt2_source;

/* Loads the source's tensors. Dies if one is missing, is not F32, or has another shape than `config` implies. */
gpt2_model model_load(const gpt2_source *source, const gpt2_config *config, devbuf_device *device);
void model_release(gpt2_model *model);
void layer_release(const gpt2_layer *layer);

#endif
