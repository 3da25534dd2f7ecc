/* A model onto OpenCL buffers that exist and are touched, against reading the file and then clEnqueueWriteBuffer. */
#include "bench_model.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct sides {
    devbuf_buffer *buffers[MODEL_TENSORS];
    devbuf_buffer *wrapped[MODEL_TENSORS]; /* `objects` as devbuf buffers, for clearing and verifying them */
    cl_mem objects[MODEL_TENSORS];
    cl_command_queue queue;
    unsigned char *host; /* touched too, and reused by every round */
    uint64_t data_start;
    devbuf_buffer **loaded;
} sides;

static void load_with_devbuf(void *context)
{
    sides *run = context;
    devbuf_weights *weights = NULL;
    must(devbuf_weights_open(MODEL_FILE, &weights));
    must(devbuf_weights_load_into(weights, run->buffers, NULL, MODEL_TENSORS, NULL));
    devbuf_weights_release(weights);
    run->loaded = run->buffers;
}

static void read_then_write(void *context)
{
    sides *run = context;
    int fd = open(MODEL_FILE, O_RDONLY);
    require(pread(fd, run->host, GIB, (off_t)run->data_start) == (ssize_t)GIB && close(fd) == 0);
    for (size_t i = 0; i < MODEL_TENSORS; i++)
        require(clEnqueueWriteBuffer(run->queue, run->objects[i], CL_FALSE, 0, TENSOR_BYTES,
                                     run->host + i * TENSOR_BYTES, 0, NULL, NULL) == CL_SUCCESS);
    require(clFinish(run->queue) == CL_SUCCESS);
    run->loaded = run->wrapped;
}

static void spoil(devbuf_buffer **buffers)
{
    for (size_t i = 0; i < MODEL_TENSORS; i++)
        must(devbuf_buffer_fill(buffers[i], 0, TENSOR_BYTES, "spoiled", 8));
}

static void verify_and_spoil(void *context)
{
    sides *run = context;
    verify_model(run->loaded, MODEL_TENSORS);
    spoil(run->loaded);
}

static void compare(devbuf_env *env, const char *name, const char *spec, double target, sides *run)
{
    devbuf_device *device = bench_open(env, spec);
    void *context = NULL, *id = NULL;
    must(devbuf_device_native(device, &context, &id));
    run->queue = clCreateCommandQueue(context, id, 0, NULL);
    for (size_t i = 0; i < MODEL_TENSORS; i++) {
        run->objects[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, TENSOR_BYTES, NULL, NULL);
        devbuf_native native = {
            .struct_size = sizeof native, .kind = DEVBUF_NATIVE_OPENCL, .handle = (uintptr_t)run->objects[i]};
        must(devbuf_buffer_wrap(device, &native, TENSOR_BYTES, NULL, NULL, &run->wrapped[i]));
        must(devbuf_buffer_alloc(device, TENSOR_BYTES, NULL, &run->buffers[i]));
    }
    spoil(run->buffers);
    spoil(run->wrapped);

    bench_compare(&(bench_case){.name = name,
                                .ours = load_with_devbuf,
                                .baseline = read_then_write,
                                .before = NULL,
                                .after = verify_and_spoil,
                                .context = run,
                                .goal = TIMES_AS_FAST,
                                .target = target,
                                .rounds = 9});

    release_model(run->buffers, MODEL_TENSORS);
    release_model(run->wrapped, MODEL_TENSORS);
    for (size_t i = 0; i < MODEL_TENSORS; i++)
        clReleaseMemObject(run->objects[i]);
    clReleaseCommandQueue(run->queue);
    devbuf_device_release(device);
}

int main(void)
{
    devbuf_env *env = bench_env();
    uint32_t devices = 0;
    if (devbuf_device_count(env, "opencl", &devices) != DEVBUF_OK || devices == 0)
        return BENCH_SKIPPED;

    write_model(MODEL_FILE, MODEL_TENSORS, TENSOR_BYTES);
    devbuf_weights *weights = NULL;
    devbuf_tensor_info first = {.struct_size = sizeof first};
    must(devbuf_weights_open(MODEL_FILE, &weights));
    must(devbuf_weights_get_tensor(weights, 0, &first));
    devbuf_weights_release(weights);

    sides run = {.host = bench_bytes(GIB, 0), .data_start = first.file_offset};
    compare(env, "load 1 GiB onto opencl", "opencl", 1.8, &run);
    compare(env, "load 1 GiB onto opencl, zero_copy=off", "opencl?zero_copy=off", 1.05, &run);
    free(run.host);
    devbuf_env_release(env);
    return 0;
}
