/** @file
 * libdevbuf-weights: the tensors of safetensors and GGUF files, listed, loaded onto any device, and saved.
 *
 * Opening, loading and saving block until they are finished, and are not ordered with any queue. Every call that takes
 * a tensor's index gives NOT_FOUND for an unknown one. A file that exceeds one of the limits below, or DEVBUF_MAX_RANK,
 * is refused with FORMAT. */
#ifndef DEVBUF_WEIGHTS_H
#define DEVBUF_WEIGHTS_H

#include <devbuf/dlpack.h>
#include <devbuf/file.h>
#include <devbuf/load.h>

/** The largest header of one file, and the largest index. */
#define DEVBUF_WEIGHTS_MAX_HEADER_BYTES 100000000

/** The most tensors in a whole model. */
#define DEVBUF_WEIGHTS_MAX_TENSORS 1000000

/** The longest name of a tensor. */
#define DEVBUF_WEIGHTS_MAX_NAME_BYTES 65535

/** The deepest nesting of arrays and objects inside one metadata value. */
#define DEVBUF_WEIGHTS_MAX_NESTING 64

DEVBUF_BEGIN_DECLS

/** An open model. It holds no device memory, and any number of threads may use it at once. It keeps its files open
 * while the process has descriptors to spare, and otherwise opens them again as needed. A call that reads from a file
 * that has changed since the model was opened fails: with TRUNCATED if the file is now shorter, and otherwise with
 * IO. */
typedef struct devbuf_weights devbuf_weights;

/** Describes a tensor. The pointers that a model gives live as long as the model. */
typedef struct devbuf_tensor_info {
    size_t struct_size;             /**< The size of this struct. */
    const char *name;               /**< Unique in its model. */
    const char *dtype;              /**< As its format spells it: "F32", "BF16", "Q4_K". */
    const int64_t *shape;           /**< Slowest-varying dimension first, which is the reverse of GGUF's own order. */
    uint32_t rank;                  /**< The length of `shape`; 0 for a scalar. */
    int32_t ggml_type;              /**< The type's number in ggml; -1 if ggml has no such type. */
    devbuf_dlpack_type dlpack_type; /**< The type in DLPack; all 0 for a quantised type. */
    uint64_t bytes;                 /**< The size of its data. */
    const char *file;               /**< The path of the file that holds it. */
    uint64_t file_offset;           /**< Where its data starts in that file. */
} devbuf_tensor_info;

/** Options of a load or a save. */
typedef struct devbuf_weights_options {
    size_t struct_size;              /**< The size of this struct. */
    devbuf_progress_fn *on_progress; /**< As for devbuf_load(); may be NULL. */
    void *user;                      /**< Passed to `on_progress`. */

    /** The alignment of new buffers: a power of two, up to 1 GiB. The least is 256, or the device's own. */
    uint64_t alignment;

    /** 0 or DEVBUF_FILE_DIRECT. Without it, a load goes through the page cache, so that a restart is warm, unless the
     * model is over half of the memory that was available when it was opened. */
    uint64_t file_flags;
} devbuf_weights_options;

/** Opens a model. `path` is a safetensors file, a sharded model's index, a GGUF file, any part of a split one, or a
 * folder that holds one model; see docs/weights.md. Checks every header, and reads no tensor. NOT_FOUND is for a
 * missing file or shard, TRUNCATED for a file that ends early, VERSION for another GGUF version, UNSUPPORTED for an
 * unknown type or a big-endian file, INVALID for a folder of several models, and FORMAT for anything else that is not
 * as it should be. */
DEVBUF_API devbuf_status devbuf_weights_open(const char *path, devbuf_weights **out);

/** Opens the model that a `devbuf hold` keeps at this Unix socket, given as PATH or unix:PATH. Once this returns, the
 * holder is no longer needed, and its reloads change nothing here. The model keeps the holder's memory, and a few
 * descriptors, until it is released. Loading from it copies out of that memory; it has no file buffers (UNSUPPORTED).
 *
 * Fails with UNAVAILABLE if no holder is there, TIMEOUT if it is stopped or still loading, DENIED if it is another
 * user's, VERSION if it speaks another version, FORMAT for a damaged answer, and IO if the descriptor table is full. */
DEVBUF_API devbuf_status devbuf_weights_connect(const char *socket, uint64_t timeout_ns, devbuf_weights **out);

/** Adds a reference. */
DEVBUF_API devbuf_weights *devbuf_weights_retain(devbuf_weights *weights);

/** Removes a reference. The last one closes the model. Buffers that came from it stay valid. */
DEVBUF_API void devbuf_weights_release(devbuf_weights *weights);

/** The number of tensors. */
DEVBUF_API size_t devbuf_weights_tensor_count(const devbuf_weights *weights);

/** Describes a tensor, and reads nothing. Tensors are numbered in the order of their files, then of their bytes. */
DEVBUF_API devbuf_status devbuf_weights_get_tensor(const devbuf_weights *weights, size_t index,
                                                   devbuf_tensor_info *out);

/** Gives the index of the tensor with this name, or NOT_FOUND and SIZE_MAX. */
DEVBUF_API devbuf_status devbuf_weights_find(const devbuf_weights *weights, const char *name, size_t *out);

/** Loads the tensor indices[i] into a new, aligned buffer out[i], for each i below `count`. NULL `indices` means 0 to
 * count - 1. The buffers outlive the model. They are views of a few large allocations, each of which is freed with the
 * last of its views. After a failure or a cancellation every out[i] is NULL and no memory is held. The caller releases
 * each buffer. */
DEVBUF_API devbuf_status devbuf_weights_load(const devbuf_weights *weights, devbuf_device *device,
                                             const size_t *indices, size_t count, const devbuf_weights_options *options,
                                             devbuf_buffer **out);

/** As devbuf_weights_load, but read-only and with no copy. For a connected model the buffers are the holder's memory;
 * the model then holds `device` until it is released. Otherwise they are the mapped files, as host buffers, which are
 * only as aligned as the file is, and raise SIGBUS if it shrinks.
 *
 * Fails with UNSUPPORTED, and never copies silently, where the device's kernels could not reach that memory. */
DEVBUF_API devbuf_status devbuf_weights_attach(const devbuf_weights *weights, devbuf_device *device,
                                               const size_t *indices, size_t count, devbuf_buffer **out);

/** As devbuf_weights_load, but into the start of the caller's buffers, on any devices. RANGE, with nothing read, if one
 * is too small. The options' alignment has no effect. After a later failure or a cancellation, the tensors' bytes are
 * undefined. */
DEVBUF_API devbuf_status devbuf_weights_load_into(const devbuf_weights *weights, devbuf_buffer *const *buffers,
                                                  const size_t *indices, size_t count,
                                                  const devbuf_weights_options *options);

/** Makes a read-only buffer of the tensor's bytes in its file, as devbuf_buffer_from_file does. Copy from it to load
 * through a queue, or to load a slice. `file_flags` is 0 or DEVBUF_FILE_DIRECT. The buffer outlives the model.
 *
 * Buffers of one file share descriptors. For that, the model may keep a reference to `device` until it is released.
 * The file is checked for changes now, and not when the buffer is read. */
DEVBUF_API devbuf_status devbuf_weights_file_buffer(const devbuf_weights *weights, devbuf_device *device, size_t index,
                                                    uint32_t file_flags, devbuf_buffer **out);

/** Tells where entries `start` to start + count - 1 of one dimension lie in the tensor: the source offset and the rows
 * that copy them into a dense buffer of width * count bytes. Dimensions are numbered as in `shape`. Reads nothing.
 * An empty slice has no rows. Fails with RANGE for entries outside the dimension, and with INVALID if there is no such
 * dimension or if the slice would cut a quantised block or a byte. */
DEVBUF_API devbuf_status devbuf_weights_slice(const devbuf_weights *weights, size_t index, uint32_t dimension,
                                              uint64_t start, uint64_t count, uint64_t *offset, devbuf_rows *rows);

/** Types of metadata value. */
enum {
    DEVBUF_VALUE_INT = 1,  /**< A signed integer. */
    DEVBUF_VALUE_UINT = 2, /**< An unsigned integer. */
    DEVBUF_VALUE_REAL = 3, /**< A floating-point number. */
    DEVBUF_VALUE_BOOL = 4, /**< 0 or 1. */
    DEVBUF_VALUE_TEXT = 5, /**< A string. */
    DEVBUF_VALUE_ARRAY = 6 /**< Values to read with devbuf_value_element(). */
};

/** A value of the metadata. Fields that its type does not use are zero. The pointers live as long as the model. */
typedef struct devbuf_value {
    size_t struct_size;   /**< The size of this struct. */
    uint32_t type;        /**< A `DEVBUF_VALUE_*` value. */
    int64_t integer;      /**< For INT and BOOL; cast it for UINT. */
    double real;          /**< For REAL. */
    const char *text;     /**< For TEXT. Ends with a NUL, and may hold others; a GGUF file's need not be UTF-8. */
    uint64_t length;      /**< Of a text in bytes, or of an array in elements. */
    const void *elements; /**< For devbuf_value_element only. */
} devbuf_value;

/** Gives a key of the metadata, which lives as long as the model. An index past the last key is NOT_FOUND.
 *
 * The metadata is GGUF's keys, or safetensors' `__metadata__`, in the order of the files. The first call of this or of
 * devbuf_weights_get_value() reads it all, so it blocks and can fail as a load does. */
DEVBUF_API devbuf_status devbuf_weights_get_key(const devbuf_weights *weights, size_t index, const char **out);

/** Gives a key's value, or NOT_FOUND. Where several files have the key, the first gives its value. Blocks and fails as
 * devbuf_weights_get_key() does. */
DEVBUF_API devbuf_status devbuf_weights_get_value(const devbuf_weights *weights, const char *key, devbuf_value *out);

/** Gives one element of an array, in constant time. NOT_FOUND past its end, and INVALID if it is no array. */
DEVBUF_API devbuf_status devbuf_value_element(const devbuf_value *array, uint64_t index, devbuf_value *out);

/** Writes a safetensors file from the start of buffers on any devices, and is finished when it returns. It is not
 * ordered with any queue. Of each info it reads name, dtype, rank and shape; the first one's struct_size is the size
 * of each. `metadata` is keys and values in turn, ended by NULL, or is NULL. The options' alignment has no effect.
 *
 * The file appears whole and durable, or the old one stays, whatever fails and even if the process is killed. A
 * symbolic link at `path` is replaced, and its target left alone.
 *
 * Fails with UNSUPPORTED for a type that safetensors lacks, RANGE for a buffer that is too small, INVALID for a
 * repeated name or key or for text that is not UTF-8, NOT_FOUND for a missing folder, and IO for a full disk. */
DEVBUF_API devbuf_status devbuf_weights_save(const char *path, const devbuf_tensor_info *infos,
                                             devbuf_buffer *const *buffers, size_t count, const char *const *metadata,
                                             const devbuf_weights_options *options);

DEVBUF_END_DECLS
#endif
