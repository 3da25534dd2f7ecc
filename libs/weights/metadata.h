/* A model's metadata. Opening a model only skips it, because a tokenizer takes megabytes that most callers never ask
 * for. The first call that needs it reads the headers again. Any thread may call. */
#ifndef WEIGHTS_METADATA_H
#define WEIGHTS_METADATA_H

#include "support/list.h"

#include <devbuf/weights.h>

typedef struct dvb_metadata dvb_metadata;

/* NULL if there is no memory. */
dvb_metadata *dvb_metadata_create(void);
void dvb_metadata_destroy(dvb_metadata *metadata);

/* As devbuf_weights_get_key and devbuf_weights_get_value. `files` is the model's list of dvb_model_file. */
devbuf_status dvb_metadata_key(dvb_metadata *metadata, const dvb_list *files, size_t index, const char **out);
devbuf_status dvb_metadata_value(dvb_metadata *metadata, const dvb_list *files, const char *key, devbuf_value *out);

#endif
