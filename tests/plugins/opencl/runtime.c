#include "runtime.h"

#include <stdio.h>

cl_device_id device_id(cl_uint index)
{
    cl_platform_id platform;
    cl_device_id ids[8];
    cl_uint count;
    assert_cl(clGetPlatformIDs(1, &platform, NULL));
    assert_cl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 8, ids, &count));
    return index < count ? ids[index] : NULL;
}

cl_context make_context(cl_uint count, const cl_device_id *ids)
{
    cl_int code;
    cl_context context = clCreateContext(NULL, count, ids, NULL, NULL, &code);
    assert_cl(code);
    return context;
}

cl_command_queue make_command_queue(cl_context context, cl_device_id id, cl_command_queue_properties properties)
{
    cl_int code;
    cl_command_queue queue = clCreateCommandQueue(context, id, properties, &code);
    assert_cl(code);
    return queue;
}

int runtime_start(void **state)
{
    runtime *rt = *state = calloc(1, sizeof *rt);
    assert_non_null(rt);
    rt->id = device_id(0);
    rt->context = make_context(1, &rt->id);
    rt->queue = make_command_queue(rt->context, rt->id, 0);
    rt->env = make_env();
    assert_ok(devbuf_device_adopt(rt->env, device_under_test(), rt->context, rt->id, &rt->device));
    return 0;
}

int runtime_start_with_kernels(void **state)
{
    runtime_start(state);
    runtime *rt = *state;
    rt->program = build_program(rt->context, "kernels.cl", "");
    return 0;
}

int runtime_stop(void **state)
{
    runtime *rt = *state;
    devbuf_device_release(rt->device);
    devbuf_env_release(rt->env);
    if (rt->program)
        assert_cl(clReleaseProgram(rt->program));
    assert_cl(clReleaseCommandQueue(rt->queue));
    assert_cl(clReleaseContext(rt->context));
    free(rt);
    return 0;
}

/* Tests run in the project's root. The paths are relative because build options cannot hold a space. */
cl_program build_program(cl_context context, const char *file, const char *options)
{
    char source[256], all_options[256], log[8192] = "";
    snprintf(source, sizeof source, "#include \"%s\"\n", file);
    snprintf(all_options, sizeof all_options, "-Werror -I include -I tests/plugins/opencl %s", options);
    cl_int code;
    cl_program program = clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, &code);
    assert_cl(code);
    if (clBuildProgram(program, 0, NULL, all_options, NULL, NULL) != CL_SUCCESS) {
        clGetProgramBuildInfo(program, device_id(0), CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        fail_msg("%s does not build:\n%s", file, log);
    }
    return program;
}

cl_mem make_mem(cl_context context, size_t size, uint64_t seed)
{
    unsigned char *bytes = make_bytes(size, seed);
    cl_int code;
    cl_mem mem = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, size, bytes, &code);
    free(bytes);
    assert_cl(code);
    return mem;
}

cl_mem make_sub_buffer(cl_mem parent, size_t origin, size_t size)
{
    cl_int code;
    cl_mem mem = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                   &(cl_buffer_region){.origin = origin, .size = size}, &code);
    assert_cl(code);
    return mem;
}

devbuf_native native_of_mem(cl_mem mem, uint64_t offset)
{
    return (devbuf_native){
        .struct_size = sizeof(devbuf_native), .kind = DEVBUF_NATIVE_OPENCL, .handle = (uintptr_t)mem, .offset = offset};
}

devbuf_native native_of(const devbuf_buffer *buffer)
{
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_native(buffer, &native));
    assert_int_equal(native.kind, DEVBUF_NATIVE_OPENCL);
    return native;
}

cl_mem mem_of(const devbuf_buffer *buffer)
{
    return (cl_mem)(uintptr_t)native_of(buffer).handle;
}

devbuf_buffer *wrap_mem(devbuf_device *device, cl_mem mem, uint64_t offset, uint64_t size)
{
    devbuf_native native = native_of_mem(mem, offset);
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_wrap(device, &native, size, NULL, NULL, &buffer));
    return buffer;
}

devbuf_queue *adopt_queue(devbuf_device *device, cl_command_queue queue)
{
    devbuf_queue *adopted = NULL;
    assert_ok(devbuf_queue_adopt(device, queue, &adopted));
    return adopted;
}

cl_kernel make_kernel(cl_program program, const char *name, devbuf_buffer *const *buffers)
{
    cl_int code;
    cl_kernel kernel = clCreateKernel(program, name, &code);
    assert_cl(code);
    for (cl_uint i = 0; buffers[i]; i++) {
        cl_mem mem = mem_of(buffers[i]);
        cl_ulong offset = native_of(buffers[i]).offset;
        assert_cl(clSetKernelArg(kernel, 2 * i, sizeof mem, &mem));
        assert_cl(clSetKernelArg(kernel, 2 * i + 1, sizeof offset, &offset));
    }
    return kernel;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, size_t items)
{
    const size_t group = GROUP_SIZE;
    cl_int code = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL);
    clReleaseKernel(kernel);
    return code;
}

void launch_scale(const runtime *rt, cl_command_queue queue, devbuf_buffer *dst, devbuf_buffer *src)
{
    cl_kernel kernel = make_kernel(rt->program, "scale", (devbuf_buffer *[]){dst, src, NULL});
    assert_cl(launch(queue, kernel, devbuf_buffer_size(dst) / sizeof(uint32_t)));
}

unsigned char *scaled_bytes(uint64_t size, uint64_t seed, int times)
{
    uint32_t *words = (uint32_t *)make_bytes(size, seed);
    for (uint64_t i = 0; i < size / sizeof *words; i++)
        for (int time = 0; time < times; time++)
            words[i] = 3 * words[i] + 1;
    return (unsigned char *)words;
}

void assert_buffer_is_scaled(devbuf_buffer *buffer, uint64_t seed, int times)
{
    unsigned char *expected = scaled_bytes(devbuf_buffer_size(buffer), seed, times);
    assert_buffer_equals(buffer, 0, expected, devbuf_buffer_size(buffer));
    free(expected);
}
