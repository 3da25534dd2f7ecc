/* Two drivers at once: PoCL with two devices, and Oclgrind with one. */
#include "support/support.h"

#include <stdio.h>

static void devices_are_numbered_across_platforms_and_copy_to_each_other(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    uint32_t count = 0, simulated = 0;
    assert_ok(devbuf_device_count(env, "opencl", &count));
    assert_int_equal(count, 3);

    devbuf_buffer *previous = NULL;
    for (uint32_t step = 0; step <= count; step++) {
        char spec[64];
        snprintf(spec, sizeof spec, "opencl:%u?share_objects=off", step % count); /* one call at a time */
        devbuf_device *device = open_device(env, spec);
        simulated += step < count && strstr(info_of(device).name, "Oclgrind");
        devbuf_buffer *buffer = make_buffer(device, MIB, step);
        if (previous)
            assert_ok(devbuf_buffer_copy(buffer, 0, previous, 0, MIB));
        assert_buffer_has_seed(buffer, 0);
        devbuf_buffer_release(previous);
        devbuf_device_release(device);
        previous = buffer;
    }
    assert_int_equal(simulated, 1);
    devbuf_buffer_release(previous);
    devbuf_env_release(env);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(devices_are_numbered_across_platforms_and_copy_to_each_other)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
