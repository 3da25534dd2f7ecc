/* Reads a holder's catalog: a sealed memfd with the model's metadata, as a GGUF header, and a table of its tensors. */
#ifndef WEIGHTS_CATALOG_H
#define WEIGHTS_CATALOG_H

#include "model.h"

/* Fills an empty model whose `held` is empty too, and takes over the catalog's descriptor, even if it fails. The
 * metadata is left for its first use. `*block_count` is how many blocks the tensors lie in. */
devbuf_status dvb_read_catalog(devbuf_weights *model, const devbuf_shared *catalog, uint32_t *block_count);

#endif
