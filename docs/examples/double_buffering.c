/* Streams batches through an OpenCL kernel. While the kernel works on one batch, the next is uploaded and the one
 * before is downloaded. Three queues share two sets of buffers, and requests say when a set is free again.
 *
 *     cc double_buffering.c $(pkg-config --cflags --libs devbuf OpenCL) -o double_buffering
 *     ./double_buffering [SPEC]
 */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <devbuf/devbuf.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 16, ITEMS = 4096, BATCH_BYTES = ITEMS * sizeof(uint32_t), SLOTS = 2 };

static const char *kernel_source = "__kernel void square(__global uint *out, __global const uint *in)\n"
                                   "{\n"
                                   "    size_t i = get_global_id(0);\n"
                                   "    out[i] = in[i] * in[i] + 1;\n"
                                   "}\n";

/* The buffers of one batch that is in flight. */
typedef struct batch_slot {
    devbuf_buffer *host_in, *device_in, *device_out, *host_out;
    cl_kernel kernel; /* with this slot's buffers as its arguments */
    devbuf_request downloaded;
} batch_slot;

typedef struct pipeline {
    devbuf_queue *upload, *compute, *download;
    batch_slot slots[SLOTS];
} pipeline;

static void must(devbuf_status status)
{
    if (status == DEVBUF_OK)
        return;
    fprintf(stderr, "double_buffering: %s\n", devbuf_last_error());
    exit(EXIT_FAILURE);
}

static devbuf_status from_opencl(cl_int code, const char *call)
{
    return code == CL_SUCCESS ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_DRIVER, "%s failed with %d", call, code);
}

static cl_program build_program(devbuf_device *device)
{
    void *context, *id;
    must(devbuf_device_native(device, &context, &id));
    cl_int code;
    cl_program program = clCreateProgramWithSource(context, 1, &kernel_source, NULL, &code);
    must(from_opencl(code, "clCreateProgramWithSource"));
    must(from_opencl(clBuildProgram(program, 0, NULL, "", NULL, NULL), "clBuildProgram"));
    return program;
}

/* These buffers start at offset 0 of their cl_mem. For a view or a pool's block, pass native.offset as well. */
static void set_argument(cl_kernel kernel, cl_uint index, devbuf_buffer *buffer)
{
    devbuf_native native = DEVBUF_INIT(devbuf_native);
    must(devbuf_buffer_native(buffer, &native));
    cl_mem mem = (cl_mem)(uintptr_t)native.handle;
    must(from_opencl(clSetKernelArg(kernel, index, sizeof mem, &mem), "clSetKernelArg"));
}

static void make_slot(batch_slot *slot, devbuf_device *device, devbuf_queue *compute, cl_program program)
{
    must(devbuf_buffer_alloc_host(device, BATCH_BYTES, 0, &slot->host_in));
    must(devbuf_buffer_alloc_host(device, BATCH_BYTES, 0, &slot->host_out));
    must(devbuf_buffer_alloc(device, BATCH_BYTES, NULL, &slot->device_in));
    must(devbuf_buffer_alloc(device, BATCH_BYTES, NULL, &slot->device_out));

    /* devbuf cannot see which buffers a kernel uses. After this, it frees these two only once the queue's kernels
     * have finished. */
    must(devbuf_queue_uses(compute, slot->device_in));
    must(devbuf_queue_uses(compute, slot->device_out));

    cl_int code;
    slot->kernel = clCreateKernel(program, "square", &code);
    must(from_opencl(code, "clCreateKernel"));
    set_argument(slot->kernel, 0, slot->device_out);
    set_argument(slot->kernel, 1, slot->device_in);
}

static void release_slot(batch_slot *slot)
{
    clReleaseKernel(slot->kernel);
    devbuf_buffer_release(slot->host_in);
    devbuf_buffer_release(slot->host_out);
    devbuf_buffer_release(slot->device_in);
    devbuf_buffer_release(slot->device_out);
}

/* Runs on the compute queue's thread. The upload may not have finished yet, but a kernel that is launched on
 * `command_queue` runs after it. */
static devbuf_status launch(void *kernel, void *command_queue, devbuf_status so_far)
{
    if (so_far != DEVBUF_OK)
        return so_far;
    const size_t items = ITEMS;
    return from_opencl(clEnqueueNDRangeKernel(command_queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
                       "clEnqueueNDRangeKernel");
}

static uint32_t input_of(uint32_t batch, uint32_t item)
{
    return batch * ITEMS + item;
}

/* Enqueues the batch's upload, kernel and download. Does not block. */
static void start_batch(pipeline *line, uint32_t batch)
{
    batch_slot *slot = &line->slots[batch % SLOTS];
    uint32_t *in = devbuf_buffer_host_pointer(slot->host_in);
    for (uint32_t i = 0; i < ITEMS; i++)
        in[i] = input_of(batch, i);

    devbuf_request uploaded, computed;
    must(devbuf_queue_copy(line->upload, slot->device_in, 0, slot->host_in, 0, BATCH_BYTES, &uploaded));
    must(devbuf_queue_after(line->compute, uploaded));
    must(devbuf_queue_call(line->compute, launch, slot->kernel, &computed));
    must(devbuf_queue_after(line->download, computed));
    must(devbuf_queue_copy(line->download, slot->host_out, 0, slot->device_out, 0, BATCH_BYTES, &slot->downloaded));
}

/* Waits for the batch, which frees its slot, and gives the number of wrong results. */
static unsigned finish_batch(pipeline *line, uint32_t batch)
{
    batch_slot *slot = &line->slots[batch % SLOTS];
    must(devbuf_request_wait(slot->downloaded, DEVBUF_FOREVER));
    const uint32_t *out = devbuf_buffer_host_pointer(slot->host_out);
    unsigned wrong = 0;
    for (uint32_t i = 0; i < ITEMS; i++)
        wrong += out[i] != input_of(batch, i) * input_of(batch, i) + 1;
    return wrong;
}

int main(int argc, char **argv)
{
    devbuf_env *env;
    devbuf_device *device;
    must(devbuf_env_create(NULL, &env));
    must(devbuf_env_load_plugins(env, NULL));
    must(devbuf_device_open(env, argc > 1 ? argv[1] : "opencl", &device));

    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    must(devbuf_device_get_info(device, &info));
    if (info.native_kind != DEVBUF_NATIVE_OPENCL)
        must(devbuf_fail(DEVBUF_ERR_INVALID, "%s is not an OpenCL device", info.spec));

    pipeline line = {0};
    must(devbuf_queue_create(device, NULL, &line.upload));
    must(devbuf_queue_create(device, NULL, &line.compute));
    must(devbuf_queue_create(device, NULL, &line.download));
    cl_program program = build_program(device);
    for (int i = 0; i < SLOTS; i++)
        make_slot(&line.slots[i], device, line.compute, program);

    unsigned wrong = 0;
    for (uint32_t step = 0; step < BATCHES + SLOTS; step++) {
        if (step >= SLOTS)
            wrong += finish_batch(&line, step - SLOTS);
        if (step < BATCHES)
            start_batch(&line, step);
    }
    printf("%d batches of %d numbers on %s: %u wrong\n", BATCHES, ITEMS, info.spec, wrong);

    for (int i = 0; i < SLOTS; i++)
        release_slot(&line.slots[i]);
    clReleaseProgram(program);
    devbuf_queue_release(line.upload);
    devbuf_queue_release(line.compute);
    devbuf_queue_release(line.download);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
