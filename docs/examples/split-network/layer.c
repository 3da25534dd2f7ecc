/* One dense layer, output = relu(weights * input) / 16, as queued work. A real runtime has its own kernels here. */
#include "network.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

static const char *const source =
    "kernel void dense(global int *output, global const int *input, global const int *weights) {"
    "    int unit = get_global_id(0), width = get_global_size(0), row = get_global_id(1) * width, sum = 0;"
    "    for (int i = 0; i < width; i++)"
    "        sum += weights[unit * width + i] * input[row + i];"
    "    output[row + unit] = max(sum, 0) / 16;"
    "}";

struct layer {
    int32_t weights[WIDTH * WIDTH];
    devbuf_buffer *device_weights;
    cl_kernel kernel; /* NULL on the CPU */
};

typedef struct launch {
    layer *self;
    devbuf_buffer *output, *input;
} launch;

static devbuf_status cl_status(cl_int code)
{
    return code == CL_SUCCESS ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_DRIVER, "OpenCL error %d", code);
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

static cl_kernel build_kernel(devbuf_device *device)
{
    void *context = NULL;
    const char *sources[] = {source};
    cl_int code = CL_SUCCESS;
    check(devbuf_device_native(device, &context, NULL));
    cl_program program = clCreateProgramWithSource(context, 1, sources, NULL, &code);
    check(cl_status(code));
    check(cl_status(clBuildProgram(program, 0, NULL, "", NULL, NULL)));
    cl_kernel kernel = clCreateKernel(program, "dense", &code);
    check(cl_status(code));
    clReleaseProgram(program);
    return kernel;
}

layer *layer_create(devbuf_device *device, int depth)
{
    layer *self = allocate(sizeof *self);
    for (int i = 0; i < WIDTH * WIDTH; i++)
        self->weights[i] = (i * i / 3 + 5 * depth) % 17 - 8;
    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    check(devbuf_device_get_info(device, &info));
    if (info.native_kind == DEVBUF_NATIVE_OPENCL) {
        self->kernel = build_kernel(device);
        check(devbuf_buffer_alloc(device, sizeof self->weights, NULL, &self->device_weights));
        check(devbuf_buffer_write(self->device_weights, 0, self->weights, sizeof self->weights));
    }
    return self;
}

void layer_destroy(layer *self)
{
    if (self->kernel)
        clReleaseKernel(self->kernel);
    devbuf_buffer_release(self->device_weights);
    free(self);
}

/* Every buffer here is a whole allocation, so its native offset is 0. */
static devbuf_status launch_kernel(const launch *work, cl_command_queue stream)
{
    devbuf_buffer *arguments[] = {work->output, work->input, work->self->device_weights};
    for (cl_uint i = 0; i < 3; i++) {
        devbuf_native native = DEVBUF_INIT(devbuf_native);
        check(devbuf_buffer_native(arguments[i], &native));
        cl_mem memory = (cl_mem)(uintptr_t)native.handle;
        check(cl_status(clSetKernelArg(work->self->kernel, i, sizeof(cl_mem), &memory)));
    }
    const size_t range[] = {WIDTH, BATCH};
    return cl_status(clEnqueueNDRangeKernel(stream, work->self->kernel, 2, NULL, range, NULL, 0, NULL, NULL));
}

static devbuf_status compute_on_cpu(const launch *work)
{
    int32_t input[WIDTH * BATCH], output[WIDTH * BATCH];
    check(devbuf_buffer_read(input, work->input, 0, BATCH_BYTES));
    for (int row = 0; row < WIDTH * BATCH; row += WIDTH) {
        for (int unit = 0; unit < WIDTH; unit++) {
            int32_t sum = 0;
            for (int i = 0; i < WIDTH; i++)
                sum += work->self->weights[unit * WIDTH + i] * input[row + i];
            output[row + unit] = sum > 0 ? sum / 16 : 0;
        }
    }
    return devbuf_buffer_write(work->output, 0, output, BATCH_BYTES);
}

static devbuf_status run(void *user, void *native_stream, devbuf_status so_far)
{
    launch *work = user;
    if (so_far == DEVBUF_OK)
        so_far = work->self->kernel ? launch_kernel(work, native_stream) : compute_on_cpu(work);
    devbuf_buffer_release(work->output);
    devbuf_buffer_release(work->input);
    free(work);
    return so_far;
}

devbuf_request layer_enqueue(layer *self, devbuf_queue *queue, devbuf_buffer *output, devbuf_buffer *input)
{
    launch *work = allocate(sizeof *work);
    *work = (launch){.self = self, .output = devbuf_buffer_retain(output), .input = devbuf_buffer_retain(input)};
    devbuf_request done;
    check(devbuf_queue_uses(queue, output));
    check(devbuf_queue_uses(queue, input));
    check(devbuf_queue_call(queue, run, work, &done));
    return done;
}
