/* Runs the KV swapping example on the device under test, with a real server as its remote tier. */
#include "plugins/remote/served.h"
#include "support/support.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void blocks_come_back_intact_from_every_tier(void **state)
{
    (void)state;
    served server = served_start(OVER_UNIX, ARGUMENTS("--device", "cpu"));
    const text swap_file = scratch_new_path(), remote = spec_of(server.at, "", "");
    const text command = text_of("'%s' '%s' '%s' '%s'", KV_SWAP, device_under_test(), swap_file.chars, remote.chars);
    FILE *example = popen(command.chars, "r"); // NOLINT(cert-env33-c): the command is made of the test's own paths
    assert_non_null(example);
    char output[512] = "";
    assert_true(fread(output, 1, sizeof output - 1, example) > 0);
    assert_int_equal(pclose(example), 0);
    assert_int_equal(served_end(&server, SIGTERM), 0);

    assert_true(strstr(output, "host: ") && strstr(output, "file: ") && strstr(output, "remote: "));
    assert_null(strstr(output, ", 0 in"));
    assert_non_null(strstr(output, "84 blocks in room for 24: 0 wrong words"));
    assert_int_not_equal(access(swap_file.chars, F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(blocks_come_back_intact_from_every_tier)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
