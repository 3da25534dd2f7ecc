/* What a client frees goes back to the served device, and not only to the client's quota. */
#include "fixture.h"

static void both_ends_of_a_copy_go_back_to_the_device(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu?capacity=2MiB"), "");
    devbuf_buffer *src = make_buffer(remote.device, MIB, 1), *dst = make_blank_buffer(remote.device, MIB);
    assert_ok(devbuf_buffer_copy(dst, 0, src, 0, MIB));
    assert_buffer_has_seed(dst, 1);
    devbuf_buffer_release(src);
    devbuf_buffer_release(dst);
    devbuf_buffer_release(make_blank_buffer(remote.device, 2 * MIB));
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_ends_of_a_copy_go_back_to_the_device)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
