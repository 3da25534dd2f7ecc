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

/* True for ggml's block types, such as Q4_K. */
static inline bool dvb_dtype_is_quantised(const dvb_dtype *dtype)
{
    return dtype->dlpack_type.bits == 0;
}

/* NULL if the format has no such type. */
const dvb_dtype *dvb_dtype_of_safetensors(const char *name);
const dvb_dtype *dvb_dtype_of_gguf(uint32_t id);

#endif
