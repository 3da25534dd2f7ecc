/* Writes the catalog that libs/weights/catalog.h reads. */
#ifndef SERVER_CATALOG_WRITER_H
#define SERVER_CATALOG_WRITER_H

#include <devbuf/share.h>
#include <devbuf/weights.h>

typedef struct server_tensor_place {
    uint32_t block;
    uint64_t offset;
} server_tensor_place;

/* Makes the sealed catalog of a model whose tensors lie at `places`. The caller closes `out->fd`. */
devbuf_status server_catalog_write(const devbuf_weights *weights, const server_tensor_place *places,
                                   uint32_t block_count, devbuf_shared *out);

#endif
