/* The index of a sharded safetensors model: JSON whose "weight_map" gives the file of each tensor. */
#ifndef WEIGHTS_INDEX_H
#define WEIGHTS_INDEX_H

#include "model.h"

/* Reads the index and every shard that it names. Errors start with the path of the file at fault. */
devbuf_status dvb_read_index(devbuf_weights *model, const dvb_file *file);

#endif
