/* The model that the loading benchmarks share. */
#ifndef TESTS_TENSOR_BENCH_MODEL_H
#define TESTS_TENSOR_BENCH_MODEL_H

#include "libs/weights/files.h"
#include "measure.h"

#include <devbuf/weights.h>

#define MODEL_FILE "model.safetensors"

/* 1 GiB, in tensors of the size of a small language model's matrices. */
enum { MODEL_TENSORS = 128, TENSOR_BYTES = 8 << 20 };

/* Writes `count` tensors, each with its index as its seed, into a scratch folder that is removed at exit. */
void write_model(const char *path, size_t count, uint64_t bytes);

/* Opens the model, and loads all of it into new buffers. */
void load_model(const char *path, devbuf_device *device, devbuf_buffer **buffers, size_t count);

void verify_model(devbuf_buffer **buffers, size_t count);
void release_model(devbuf_buffer **buffers, size_t count);

#endif
