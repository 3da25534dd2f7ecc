/* The element types of both file formats. */
#ifndef WEIGHTS_DTYPE_H
#define WEIGHTS_DTYPE_H

#include <devbuf/dlpack.h>

/* `block_length` elements are stored together in `block_bytes`. */
typedef struct dvb_dtype {
    const char *name;
    int32_t ggml_type;
    uint16_t block_length, block_bytes;
    devbuf_dlpack_type dlpack_type;
} dvb_dtype;

/* NULL if the format has no such type. */
const dvb_dtype *dvb_dtype_of_safetensors(const char *name);
const dvb_dtype *dvb_dtype_of_gguf(uint32_t id);

#endif
