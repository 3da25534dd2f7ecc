#include "bench_model.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void write_model(const char *path, size_t count, uint64_t bytes)
{
    static bool in_scratch_folder;
    if (!in_scratch_folder) {
        enter_scratch_folder();
        in_scratch_folder = atexit(leave_scratch_folder) == 0;
    }
    sample *tensors = make_samples(count, bytes);
    if (strstr(path, ".gguf"))
        write_gguf(path, tensors, count, (gguf_form){0});
    else
        write_safetensors(path, tensors, count);
    free(tensors);

    /* Otherwise the kernel would be writing it out during the first rounds. */
    int fd = open(path, O_RDONLY);
    require(fd >= 0 && fsync(fd) == 0 && close(fd) == 0);
}

void load_model(const char *path, devbuf_device *device, devbuf_buffer **buffers, size_t count)
{
    devbuf_weights *weights = NULL;
    must(devbuf_weights_open(path, &weights));
    must(devbuf_weights_load(weights, device, NULL, count, NULL, buffers));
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
