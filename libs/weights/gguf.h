/* The reader of GGUF files. */
#ifndef WEIGHTS_GGUF_H
#define WEIGHTS_GGUF_H

#include "model.h"

/* What a GGUF file says about the split model that it is a part of. All 0 for a whole model. */
typedef struct dvb_split {
    uint64_t number; /* from 0 */
    uint64_t parts, tensors;
} dvb_split;

/* Checks the file's header, and appends its tensors to the model. */
devbuf_status dvb_read_gguf(devbuf_weights *model, const dvb_model_file *file, dvb_split *split);

typedef struct dvb_gguf_word {
    char text[32];
} dvb_gguf_word;

/* Gives the start of one key's text, "true" or "false" for a boolean, and otherwise "". It reads the header only as far
 * as that key. */
devbuf_status dvb_gguf_find_word(const dvb_model_file *file, const char *key, dvb_gguf_word *out);

#endif
