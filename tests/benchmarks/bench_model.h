/* The model that the loading benchmarks share. */
#ifndef TESTS_BENCHMARKS_BENCH_MODEL_H
#define TESTS_BENCHMARKS_BENCH_MODEL_H

#include "libs/weights/files.h"
#include "measure.h"

#include <devbuf/weights.h>

#define MODEL_FILE "model.safetensors"

/* 1 GiB, in tensors of the size of a small language model's matrices. */
enum { MODEL_TENSORS = 128, TENSOR_BYTES = 8 << 20, ROW_BYTES = 4096, TENSOR_ROWS = TENSOR_BYTES / ROW_BYTES };

/* The fourth eighth of the columns, as one of eight tensor-parallel ranks takes it. */
enum {
    SLICE_ROW_BYTES = ROW_BYTES / 8,
    SLICE_START_BYTES = 3 * SLICE_ROW_BYTES,
    SLICE_BYTES = TENSOR_ROWS * SLICE_ROW_BYTES
};

/* Enters a scratch folder that is removed at exit, unless that has been done. */
void enter_model_folder(void);

/* Writes `count` tensors, each with its index as its seed, into that folder. They are matrices if rows fit. */
void write_model(const char *path, size_t count, uint64_t bytes);

/* Opens the model, and loads all of it into new buffers. */
void load_model(const char *path, devbuf_device *device, devbuf_buffer **buffers, size_t count, uint64_t file_flags);

/* Makes a buffer for the slice of each of MODEL_TENSORS, as views of one allocation. */
void allocate_columns(devbuf_device *device, devbuf_buffer **buffers);

/* For MODEL_TENSORS buffers, of whole tensors or of their slices. */
void verify_and_release(devbuf_buffer **buffers);

void verify_model(devbuf_buffer **buffers, size_t count);
void release_model(devbuf_buffer **buffers, size_t count);

#endif
