/* Fails each call of the fake Vulkan driver. */
#include "faults.h"
#include "plugins/vulkan/fake.h"

static void arm(uint64_t nth)
{
    fake.calls_until_failure = (int64_t)nth;
}

static bool disarm(void)
{
    return atomic_exchange(&fake.calls_until_failure, 0) <= 0;
}

static int64_t count_objects(void)
{
    return fake.live_allocations + fake.live_semaphores;
}

TEST(a_request_with_every_feature_survives_a_failing_driver)
{
    const driver_faults driver = {
        .arm = arm, .disarm = disarm, .objects = count_objects, .text = "VK_ERROR_OUT_OF_HOST_MEMORY"};
    assert_true(fail_each_driver_call(serve_one_request, a_run_of_the_workload(device_under_test()), &driver) > 10);
}
