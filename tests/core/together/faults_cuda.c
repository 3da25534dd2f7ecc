/* Fails each call of the simulated CUDA driver. */
#include "fake-cuda/fake_cuda.h"
#include "faults.h"

static void arm(uint64_t nth)
{
    fake_cuda_fail(NULL, (unsigned)nth, CUDA_ERROR_OUT_OF_MEMORY);
}

static bool disarm(void)
{
    return !fake_cuda_fail(NULL, 0, CUDA_SUCCESS);
}

static int64_t count_objects(void)
{
    return (int64_t)fake_cuda_count().objects;
}

TEST(a_request_with_every_feature_survives_a_failing_driver)
{
    assert_int_equal(cuInit(0), CUDA_SUCCESS); /* The weak controls alone would not make the linker keep it. */
    if (!fake_cuda_fail)
        skip(); /* A real driver cannot be made to fail. */
    const driver_faults driver = {
        .arm = arm, .disarm = disarm, .objects = count_objects, .text = "CUDA_ERROR_OUT_OF_MEMORY"};
    assert_true(fail_each_driver_call(serve_one_request, a_run_of_the_workload(device_under_test()), &driver) > 20);
}
