/* The command line. */
#ifndef GPT2_OPTIONS_H
#define GPT2_OPTIONS_H

#include "config.h"
#include "model.h"

typedef struct gpt2_options {
    const char *device;
    uint32_t new_tokens; /* the most to generate */
    uint32_t *prompt;    /* to be freed */
    uint32_t prompt_length;
    gpt2_source source;
} gpt2_options;

/* Ends the program after --help, or if the arguments are wrong. */
gpt2_options options_parse(int argc, char **argv);

/* Dies if the prompt has a token that the model lacks, or if the sequence would get too long for the model. */
void options_check(const gpt2_options *options, const gpt2_config *config);

#endif
