/* A machine with no Vulkan driver. */
#include "harness/fixture.h"

TEST(counting_and_opening_say_that_there_is_no_driver)
{
    uint32_t count = 1;
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_count(the.env, "vulkan", &count), DEVBUF_ERR_UNAVAILABLE, "no Vulkan");
    assert_int_equal(count, 0);
    assert_fails(devbuf_device_open(the.env, "vulkan:0", &device), DEVBUF_ERR_UNAVAILABLE, "no Vulkan");
}
