/* Runs without the simulator in reach. */
#include "support/support.h"

#include <dlfcn.h>

static void the_plugin_loads_and_says_why_it_has_no_device(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    devbuf_device *device = NULL;
    uint32_t count = 9;
    assert_non_null(devbuf_find_callbacks(env, "cuda"));
    assert_fails(devbuf_device_count(env, "cuda", &count), DEVBUF_ERR_UNAVAILABLE, "no NVIDIA driver: libcuda.so.1");
    assert_int_equal(count, 0);
    assert_fails(devbuf_device_open(env, "cuda:0", &device), DEVBUF_ERR_UNAVAILABLE, "no NVIDIA driver");
    assert_null(device);
    devbuf_env_release(env);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_plugin_loads_and_says_why_it_has_no_device)};
    return dlopen("libcuda.so.1", RTLD_LAZY) ? 77 : cmocka_run_group_tests(tests, NULL, NULL);
}
