/* The cpu plugin has no driver, so its program fails the calls of the mock backend instead. */
#include "faults.h"

TEST(a_request_with_every_feature_survives_a_failing_or_lost_backend)
{
    const run r = a_run_of_the_workload("mock");
    assert_true(fail_each_host_request(serve_one_request, r) > 30);
    assert_true(fail_each_mock_call(serve_one_request, r, DEVBUF_ERR_NO_MEMORY) > 10);
    assert_true(fail_each_mock_call(serve_one_request, r, DEVBUF_ERR_DRIVER) > 10);
    assert_true(fail_each_mock_call(serve_one_request, r, DEVBUF_ERR_DEVICE_LOST) > 10);
}
