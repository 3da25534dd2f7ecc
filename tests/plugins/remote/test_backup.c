/* A local pool that sleeps with its backup on a server. */
#include "served.h"
#include "support/support.h"

#include <signal.h>

static void a_pool_wakes_from_a_server_and_stays_whole_once_that_is_gone(void **state)
{
    (void)state;
    const uint64_t size = 5 * MIB + 3;
    served server = served_start(OVER_UNIX, ARGUMENTS("--device", "cpu"));
    devbuf_env *env = make_env();
    devbuf_device *local = open_device(env, "cpu"), *remote = open_device(env, spec_of(server.at, "", "").chars);
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL, *backup = NULL;
    unsigned char *bytes = make_bytes(size, 1);
    assert_ok(devbuf_pool_create(local, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, size, NULL, &block));
    assert_ok(devbuf_buffer_write(block, 0, bytes, size));
    assert_ok(devbuf_buffer_alloc(remote, 6 * MIB, NULL, &backup));

    assert_ok(devbuf_pool_sleep(pool, backup, 0));
    assert_int_equal(counters_of(local).live_bytes, 0);
    assert_ok(devbuf_pool_wake(pool));
    assert_buffer_has_seed(block, 1);

    served_end(&server, SIGKILL);
    assert_fails(devbuf_pool_sleep(pool, backup, 0), DEVBUF_ERR_DEVICE_LOST, "the pool cannot sleep");
    assert_buffer_has_seed(block, 1);

    free(bytes);
    devbuf_buffer_release(backup);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    devbuf_device_release(remote);
    devbuf_device_release(local);
    devbuf_env_release(env);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_pool_wakes_from_a_server_and_stays_whole_once_that_is_gone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
