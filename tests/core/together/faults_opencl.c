/* Fails each call of the OpenCL driver. */
#include "faults.h"
#include "plugins/opencl/spy.h"

static void arm(uint64_t nth)
{
    spy.fail_code = CL_OUT_OF_RESOURCES;
    spy.fail_countdown = (int)nth;
}

static bool disarm(void)
{
    return atomic_exchange(&spy.fail_countdown, 0) <= 0;
}

static int64_t count_objects(void)
{
    return spy.contexts + spy.queues + spy.mems + spy.svm_blocks + spy.events + spy.mappings;
}

TEST(a_request_with_every_feature_survives_a_failing_driver)
{
    const driver_faults driver = {
        .arm = arm, .disarm = disarm, .objects = count_objects, .text = "CL_OUT_OF_RESOURCES"};
    assert_true(fail_each_driver_call(serve_one_request, a_run_of_the_workload(device_under_test()), &driver) > 10);
}
