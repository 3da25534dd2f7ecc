/* The side of release 0.1 in the benchmarks; see peer.h. It calls only what 0.1 has. */
#include "bench_model.h"
#include "peer.h"
#include "small_writes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* 0.1 has no slices, so its way is a range for each row. */
static void load_columns(devbuf_device *device, devbuf_buffer **buffers)
{
    devbuf_weights *weights = NULL;
    must(devbuf_weights_open(MODEL_FILE, &weights));
    allocate_columns(device, buffers);
    static devbuf_file_range ranges[MODEL_TENSORS * TENSOR_ROWS];
    const int fd = open(MODEL_FILE, O_RDONLY);
    for (size_t i = 0; i < MODEL_TENSORS; i++) {
        devbuf_tensor_info tensor = {.struct_size = sizeof tensor};
        must(devbuf_weights_get_tensor(weights, i, &tensor));
        for (uint64_t row = 0; row < TENSOR_ROWS; row++)
            ranges[i * TENSOR_ROWS + row] =
                (devbuf_file_range){.dst = buffers[i],
                                    .dst_offset = row * SLICE_ROW_BYTES,
                                    .fd = fd,
                                    .file_offset = tensor.file_offset + row * ROW_BYTES + SLICE_START_BYTES,
                                    .size = SLICE_ROW_BYTES};
    }
    must(devbuf_load(ranges, sizeof ranges / sizeof *ranges, NULL));
    close(fd);
    devbuf_weights_release(weights);
}

int main(void)
{
    /* A newer library would mean that the baseline's build was not found. */
    require(!dlsym(RTLD_DEFAULT, "devbuf_weights_slice") && !dlsym(RTLD_DEFAULT, "devbuf_buffer_from_file"));
    devbuf_env *env = bench_env();
    devbuf_device *device = bench_open(env, "cpu");
    devbuf_buffer *buffers[MODEL_TENSORS] = {0};
    small_writes writes = small_writes_create(device);
    char folder[PATH_MAX];
    for (int command; (command = getchar()) != EOF;) {
        if (command == PEER_LOAD)
            load_model(MODEL_FILE, device, buffers, MODEL_TENSORS, 0);
        else if (command == PEER_LOAD_COLUMNS)
            load_columns(device, buffers);
        else if (command == PEER_VERIFY_AND_FREE)
            verify_and_release(buffers);
        else if (command == PEER_WRITE || command == PEER_WRITE_AND_WAIT)
            small_writes_run(&writes, command == PEER_WRITE_AND_WAIT);
        else if (command == PEER_VERIFY_WRITES)
            small_writes_verify_and_clear(&writes);
        require(write(STDIN_FILENO, &(char){(char)command}, 1) == 1);
        if (command == PEER_IS_READY)
            require(fgets(folder, sizeof folder, stdin) && chdir(strtok(folder, "\n")) == 0);
    }
    small_writes_deinit(&writes);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
