#include "bench_model.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void enter_model_folder(void)
{
    static bool in_scratch_folder;
    if (!in_scratch_folder) {
        enter_scratch_folder();
        in_scratch_folder = atexit(leave_scratch_folder) == 0;
    }
}

void write_model(const char *path, size_t count, uint64_t bytes)
{
    enter_model_folder();
    sample *tensors = make_samples(count, bytes);
    for (size_t i = 0; bytes % ROW_BYTES == 0 && i < count; i++) {
        tensors[i].rank = 2;
        tensors[i].shape[0] = bytes / ROW_BYTES;
        tensors[i].shape[1] = ROW_BYTES / sizeof(float);
    }
    if (strstr(path, ".gguf"))
        write_gguf(path, tensors, count, (gguf_form){0});
    else
        write_safetensors(path, tensors, count);
    free(tensors);

    /* Otherwise the kernel would be writing it out during the first rounds. */
    int fd = open(path, O_RDONLY);
    require(fd >= 0 && fsync(fd) == 0 && close(fd) == 0);
}

void load_model(const char *path, devbuf_device *device, devbuf_buffer **buffers, size_t count, uint64_t file_flags)
{
    const devbuf_weights_options options = {.struct_size = sizeof options, .file_flags = file_flags};
    devbuf_weights *weights = NULL;
    must(devbuf_weights_open(path, &weights));
    must(devbuf_weights_load(weights, device, NULL, count, &options, buffers));
    devbuf_weights_release(weights);
}

void verify_model(devbuf_buffer **buffers, size_t count)
{
    uint64_t bytes = devbuf_buffer_size(buffers[0]);
    unsigned char *got = bench_bytes(bytes, 0), *expected = bench_bytes(bytes, 0);
    for (size_t i = 0; i < count; i++) {
        must(devbuf_buffer_read(got, buffers[i], 0, bytes));
        random_fill(expected, bytes, i);
        require(memcmp(got, expected, bytes) == 0);
    }
    free(got);
    free(expected);
}

void release_model(devbuf_buffer **buffers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        devbuf_buffer_release(buffers[i]);
        buffers[i] = NULL;
    }
}

void allocate_columns(devbuf_device *device, devbuf_buffer **buffers)
{
    devbuf_buffer *all = NULL;
    must(devbuf_buffer_alloc(device, (uint64_t)MODEL_TENSORS * SLICE_BYTES, NULL, &all));
    for (uint64_t i = 0; i < MODEL_TENSORS; i++)
        must(devbuf_buffer_view(all, i * SLICE_BYTES, SLICE_BYTES, &buffers[i]));
    devbuf_buffer_release(all);
}

static void verify_columns(devbuf_buffer **buffers)
{
    unsigned char *got = bench_bytes(SLICE_BYTES, 0), *whole = bench_bytes(TENSOR_BYTES, 0);
    for (size_t i = 0; i < MODEL_TENSORS; i++) {
        must(devbuf_buffer_read(got, buffers[i], 0, SLICE_BYTES));
        random_fill(whole, TENSOR_BYTES, i);
        for (size_t row = 0; row < TENSOR_ROWS; row++)
            require(memcmp(got + row * SLICE_ROW_BYTES, whole + row * ROW_BYTES + SLICE_START_BYTES, SLICE_ROW_BYTES) ==
                    0);
    }
    free(got);
    free(whole);
}

void verify_and_release(devbuf_buffer **buffers)
{
    if (devbuf_buffer_size(buffers[0]) == SLICE_BYTES)
        verify_columns(buffers);
    else
        verify_model(buffers, MODEL_TENSORS);
    release_model(buffers, MODEL_TENSORS);
}
