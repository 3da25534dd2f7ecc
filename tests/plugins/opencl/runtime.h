/* A fixture that plays an inference runtime with its own OpenCL context, command queue, memory and kernels. */
#ifndef TESTS_PLUGINS_OPENCL_RUNTIME_H
#define TESTS_PLUGINS_OPENCL_RUNTIME_H

#include "support/support.h"

#include <CL/cl.h>

#define assert_cl(call) assert_int_equal((call), CL_SUCCESS)

enum { GROUP_SIZE = 16 };

typedef struct runtime {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_program program; /* NULL unless the setup builds kernels */
    devbuf_env *env;
    devbuf_device *device; /* adopted, with the options of device_under_test() */
} runtime;

/* A cmocka group's setup and teardown; the state is a runtime on the first device. */
int runtime_start(void **state);
int runtime_stop(void **state);

/* As runtime_start, with kernels.cl built. */
int runtime_start_with_kernels(void **state);

/* The first platform's device of that number, or NULL. */
cl_device_id device_id(cl_uint index);
cl_context make_context(cl_uint count, const cl_device_id *ids);
cl_command_queue make_command_queue(cl_context context, cl_device_id id, cl_command_queue_properties properties);

/* Builds the kernels in a .cl file of this folder. */
cl_program build_program(cl_context context, const char *file, const char *options);

/* A cl_mem with random_fill's bytes. */
cl_mem make_mem(cl_context context, size_t size, uint64_t seed);
cl_mem make_sub_buffer(cl_mem parent, size_t origin, size_t size);

devbuf_native native_of_mem(cl_mem mem, uint64_t offset);
devbuf_native native_of(const devbuf_buffer *buffer);
cl_mem mem_of(const devbuf_buffer *buffer);
devbuf_buffer *wrap_mem(devbuf_device *device, cl_mem mem, uint64_t offset, uint64_t size);
devbuf_queue *adopt_queue(devbuf_device *device, cl_command_queue queue);

/* Every kernel of the tests takes each buffer as a cl_mem and a byte offset. The list ends with NULL. */
cl_kernel make_kernel(cl_program program, const char *name, devbuf_buffer *const *buffers);

/* Launches `items` work-items and releases the kernel. Safe on any thread. */
cl_int launch(cl_command_queue queue, cl_kernel kernel, size_t items);

/* Launches dst[i] = 3 * src[i] + 1 on the words of two buffers. */
void launch_scale(const runtime *rt, cl_command_queue queue, devbuf_buffer *dst, devbuf_buffer *src);

/* The bytes of random_fill after that kernel has run on them `times` times, to be freed. */
unsigned char *scaled_bytes(uint64_t size, uint64_t seed, int times);
void assert_buffer_is_scaled(devbuf_buffer *buffer, uint64_t seed, int times);

#endif
