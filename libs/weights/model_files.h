/* Reads all the files that belong with one file. Errors start with the path of the file at fault. */
#ifndef WEIGHTS_MODEL_FILES_H
#define WEIGHTS_MODEL_FILES_H

#include "model.h"

/* Reads a safetensors file alone, an index with its shards, or a GGUF file with its other parts. */
devbuf_status dvb_read_file(devbuf_weights *model, const char *path);

/* Reads a set of numbered shards in order, given the path of any one, such as m-00002-of-00003.safetensors. */
devbuf_status dvb_read_shard_set(devbuf_weights *model, const char *any_shard, dvb_format format);

#endif
