/* libdevbuf-weights: the tensors of safetensors and GGUF files, listed and loaded onto any device. */
#ifndef DEVBUF_WEIGHTS_H
#define DEVBUF_WEIGHTS_H

#include <devbuf/dlpack.h>
#include <devbuf/load.h>

/* Past these, or DEVBUF_MAX_RANK, a file is refused with DEVBUF_ERR_FORMAT. */
#define DEVBUF_WEIGHTS_MAX_HEADER_BYTES 100000000 /* of one file, or of an index */
#define DEVBUF_WEIGHTS_MAX_TENSORS 1000000        /* of the whole model */
#define DEVBUF_WEIGHTS_MAX_NAME_BYTES 65535
#define DEVBUF_WEIGHTS_MAX_NESTING 64 /* arrays and objects inside one metadata value */

DEVBUF_BEGIN_DECLS

/* An open model. It keeps its files open, and holds no device memory. */
typedef struct devbuf_weights devbuf_weights;

/* The pointers live as long as the model. */
typedef struct devbuf_tensor_info {
    size_t struct_size;
    const char *name;
    const char *dtype;    /* as its format spells it: "F32", "BF16", "Q4_K" */
    const int64_t *shape; /* slowest-varying dimension first, which is the reverse of GGUF's own order */
    uint32_t rank;
    int32_t ggml_type;              /* -1 if ggml has no such type */
    devbuf_dlpack_type dlpack_type; /* all 0 for a quantised type */
    uint64_t bytes;
    const char *file;
    uint64_t file_offset;
} devbuf_tensor_info;

typedef struct devbuf_weights_options {
    size_t struct_size;
    devbuf_progress_fn *on_progress; /* as for devbuf_load */
    void *user;
    uint64_t alignment; /* of new buffers: a power of two, up to 1 GiB; the least is 256, or the device's own */
} devbuf_weights_options;

/* `path` is a safetensors file, a sharded model's index, a GGUF file, any part of a split one, or a folder that holds
 * one model. Reads and checks every header, and no tensor. Fails with NOT_FOUND for a missing file or shard,
 * TRUNCATED for a file that ends early, VERSION for another GGUF version, UNSUPPORTED for an unknown type or a
 * big-endian file, INVALID for a folder of several models, and FORMAT for anything else that is not as it should be. */
DEVBUF_API devbuf_status devbuf_weights_open(const char *path, devbuf_weights **out);
DEVBUF_API devbuf_weights *devbuf_weights_retain(devbuf_weights *weights);
DEVBUF_API void devbuf_weights_release(devbuf_weights *weights);

/* Tensors are numbered in the order of their files, then of their bytes. An unknown index or name is NOT_FOUND. */
DEVBUF_API size_t devbuf_weights_tensor_count(const devbuf_weights *weights);
DEVBUF_API devbuf_status devbuf_weights_get_tensor(const devbuf_weights *weights, size_t index,
                                                   devbuf_tensor_info *out);
DEVBUF_API devbuf_status devbuf_weights_find(const devbuf_weights *weights, const char *name, size_t *out);

/* Loads the tensor indices[i] into a new, aligned buffer out[i], for each i below `count`. NULL `indices` means 0 to
 * count - 1. The buffers outlive the model. They are views of a few large allocations, each of which is freed with
 * the last of its views. After a failure or a cancellation every out[i] is NULL and no memory is held. */
DEVBUF_API devbuf_status devbuf_weights_load(const devbuf_weights *weights, devbuf_device *device,
                                             const size_t *indices, size_t count, const devbuf_weights_options *options,
                                             devbuf_buffer **out);

/* The same, into the start of the caller's buffers, on any devices. RANGE, with nothing read, if one is too small.
 * The options' alignment has no effect. After a later failure or a cancellation, the tensors' bytes are undefined. */
DEVBUF_API devbuf_status devbuf_weights_load_into(const devbuf_weights *weights, devbuf_buffer *const *buffers,
                                                  const size_t *indices, size_t count,
                                                  const devbuf_weights_options *options);

DEVBUF_END_DECLS
#endif
