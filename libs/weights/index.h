/* The index of a sharded safetensors model: JSON whose "weight_map" gives the file of each tensor. */
#ifndef WEIGHTS_INDEX_H
#define WEIGHTS_INDEX_H

#include "model.h"

typedef struct dvb_index dvb_index;

/* Reads the index alone. */
devbuf_status dvb_index_parse(const dvb_model_file *file, dvb_index **out);
void dvb_index_free(dvb_index *index);

size_t dvb_index_shard_count(const dvb_index *index);
bool dvb_index_has_shard(const dvb_index *index, const char *name);

/* True if at least one of its shards is in the folder of `index_path`. */
bool dvb_index_has_shard_beside(const dvb_index *index, const char *index_path);

/* Reads the index and every shard that it names. Errors start with the path of the file at fault. */
devbuf_status dvb_read_index(devbuf_weights *model, const dvb_model_file *file);

#endif
