/* Makes the OpenCL mistake that its argument names, and exits with 0. It shows that under_oclgrind.sh fails a test
 * whenever Oclgrind reports something. */
#include "runtime.h"

static void a_kernel_overruns_its_source(void **state)
{
    const runtime *rt = *state;
    devbuf_buffer *dst = make_buffer(rt->device, GROUP_SIZE * 4, 1), *src = make_buffer(rt->device, 60, 2);
    launch_scale(rt, rt->queue, dst, src);
    assert_cl(clFinish(rt->queue));
    devbuf_buffer_release(dst);
    devbuf_buffer_release(src);
    devbuf_device_release(open_device(rt->env, "opencl")); /* a new context must not wipe the report */
}

static void a_call_has_a_bad_argument(void **state)
{
    const runtime *rt = *state;
    assert_null(clCreateBuffer(rt->context, CL_MEM_READ_WRITE, 0, NULL, NULL));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_overruns_its_source),
        cmocka_unit_test(a_call_has_a_bad_argument),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, runtime_start_with_kernels, runtime_stop);
}
