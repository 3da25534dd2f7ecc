/* The readers of each kind of file. They append to the model. */
#ifndef WEIGHTS_READERS_H
#define WEIGHTS_READERS_H

#include "model.h"

/* What a GGUF file says about the split model that it is a part of. All 0 for a whole model. */
typedef struct dvb_split {
    uint64_t number; /* from 0 */
    uint64_t parts, tensors;
} dvb_split;

devbuf_status dvb_read_safetensors(devbuf_weights *model, const dvb_file *file);
devbuf_status dvb_read_gguf(devbuf_weights *model, const dvb_file *file, dvb_split *split);

/* Opens and reads one file of several, which must have this format. Its errors start with its path. */
devbuf_status dvb_read_shard(devbuf_weights *model, const char *path, dvb_format format, dvb_split *split);

/* Reads the index and every shard that it names. Its errors start with the path of the file at fault. */
devbuf_status dvb_read_index(devbuf_weights *model, const dvb_file *file);

#endif
