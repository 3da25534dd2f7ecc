/* A machine with the ICD loader but no device. The argument is the text that the errors must contain. */
#include "support/support.h"

static const char *reason;

static void the_plugin_loads_offers_no_device_and_says_why(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    assert_non_null(devbuf_find_callbacks(env, "opencl"));

    uint32_t count = 1;
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_count(env, "opencl", &count), DEVBUF_ERR_UNAVAILABLE, reason);
    assert_int_equal(count, 0);
    assert_fails(devbuf_device_describe(env, "opencl", 0, &info), DEVBUF_ERR_UNAVAILABLE, reason);
    assert_fails(devbuf_device_open(env, "opencl", &device), DEVBUF_ERR_UNAVAILABLE, reason);
    assert_null(device);

    devbuf_device_release(open_device(env, "cpu"));
    devbuf_env_release(env);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    reason = argv[1];
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_plugin_loads_offers_no_device_and_says_why)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
