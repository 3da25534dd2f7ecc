/* One file of a model that has several. */
#ifndef WEIGHTS_SHARD_H
#define WEIGHTS_SHARD_H

#include "gguf.h"

/* Opens a file that must have this format, and appends its tensors to the model. Errors start with its path.
 * `split` is set for a GGUF file, and may otherwise be NULL. */
devbuf_status dvb_read_shard(devbuf_weights *model, const char *path, dvb_format format, dvb_split *split);

#endif
