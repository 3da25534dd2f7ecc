#include "kernels.h"

#include "util.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

/* The kernels are read when the program starts. Define this in order to run it from another folder. */
#ifndef KERNEL_FILE
#define KERNEL_FILE "kernels.cl"
#endif

enum { GROUP_SIZE = 32 };

struct gpt2_kernels {
    cl_program program;
};

/* A kernel that has its arguments, and waits in a queue for its launch. */
typedef struct pending_launch {
    cl_kernel kernel;
    size_t items;
} pending_launch;

static void must_cl(cl_int code, const char *call)
{
    if (code != CL_SUCCESS)
        die("%s failed with the OpenCL error %d", call, code);
}

gpt2_kernels *kernels_build(devbuf_device *device, const gpt2_config *config)
{
    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    must(devbuf_device_get_info(device, &info));
    if (info.native_kind != DEVBUF_NATIVE_OPENCL)
        die("%s is not an OpenCL device; \"devbuf list\" shows which there are", info.spec);

    /* The program must belong to the same context as the buffers. */
    void *context, *id;
    must(devbuf_device_native(device, &context, &id));
    char *source = read_text_file(KERNEL_FILE);
    cl_int code;
    cl_program program = clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, &code);
    must_cl(code, "clCreateProgramWithSource");
    free(source);

    char options[128], log[4096] = "";
    snprintf(options, sizeof options, "-DWIDTH=%u -DHEADS=%u -DEPSILON=%.9ef", config->width, config->heads,
             config->epsilon);
    if (clBuildProgram(program, 0, NULL, options, NULL, NULL) != CL_SUCCESS) {
        clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        die("%s does not build:\n%s", KERNEL_FILE, log);
    }
    gpt2_kernels *kernels = allocate(1, sizeof *kernels);
    kernels->program = program;
    return kernels;
}

void kernels_release(gpt2_kernels *kernels)
{
    clReleaseProgram(kernels->program);
    free(kernels);
}

static void set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    must_cl(clSetKernelArg(kernel, index, size, value), "clSetKernelArg");
}

static cl_kernel make_kernel(cl_program program, const kernel_call *call)
{
    cl_int code;
    cl_kernel kernel = clCreateKernel(program, call->name, &code);
    must_cl(code, "clCreateKernel");
    cl_uint next = 0, count;
    must_cl(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL), "clGetKernelInfo");

    set_argument(kernel, next++, sizeof call->items, &call->items);
    for (int i = 0; i < MAX_KERNEL_BUFFERS && call->buffers[i]; i++) {
        devbuf_native native = DEVBUF_INIT(devbuf_native);
        must(devbuf_buffer_native(call->buffers[i], &native));
        cl_mem mem = (cl_mem)(uintptr_t)native.handle;
        set_argument(kernel, next++, sizeof mem, &mem);
        set_argument(kernel, next++, sizeof native.offset, &native.offset);
    }
    for (int i = 0; i < MAX_KERNEL_NUMBERS && next < count; i++)
        set_argument(kernel, next++, sizeof call->numbers[i], &call->numbers[i]);
    return kernel;
}

/* Runs on the queue's thread, once all earlier work is on the command queue. If that work has failed, it only cleans
 * up. */
static devbuf_status launch(void *user, void *command_queue, devbuf_status so_far)
{
    pending_launch *pending = user;
    const size_t group = GROUP_SIZE, items = (pending->items + group - 1) / group * group;
    cl_int code = CL_SUCCESS;
    if (so_far == DEVBUF_OK)
        code = clEnqueueNDRangeKernel(command_queue, pending->kernel, 1, NULL, &items, &group, 0, NULL, NULL);
    clReleaseKernel(pending->kernel);
    free(pending);
    if (code != CL_SUCCESS)
        return devbuf_fail(DEVBUF_ERR_DRIVER, "clEnqueueNDRangeKernel failed with the OpenCL error %d", code);
    return so_far;
}

void kernels_launch(const gpt2_kernels *kernels, devbuf_queue *queue, const kernel_call *call)
{
    /* devbuf cannot see which buffers a kernel uses. Once told, it does not free their memory under the kernel. */
    for (int i = 0; i < MAX_KERNEL_BUFFERS && call->buffers[i]; i++)
        must(devbuf_queue_uses(queue, call->buffers[i]));

    pending_launch *pending = allocate(1, sizeof *pending);
    *pending = (pending_launch){.kernel = make_kernel(kernels->program, call), .items = call->items};
    must(devbuf_queue_call(queue, launch, pending, NULL));
}
