/* The model's dimensions, from the config.json of a Hugging Face folder. */
#ifndef GPT2_CONFIG_H
#define GPT2_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

typedef struct gpt2_config {
    uint32_t vocab_size;
    uint32_t max_positions; /* the longest sequence, prompt included */
    uint32_t layers;
    uint32_t width;     /* of the hidden state of one token */
    uint32_t heads;     /* of attention; they divide the width */
    uint32_t mlp_width; /* between the two layers of the feed-forward network */
    float epsilon;      /* of layer normalisation */
    int64_t eos_token;  /* ends the text; -1 if there is none */
    bool has_tied_head; /* the output head uses the matrix of token embeddings */
} gpt2_config;

/* Dies if the file does not describe a GPT-2 that this example can run. */
gpt2_config config_read(const char *folder);

#endif
