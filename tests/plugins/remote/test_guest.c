/* The plugin runs in other people's programs, and the server runs for weeks: what they do to their processes. */
#include "fixture.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define CPU ARGUMENTS("--device", "cpu")

/* Checks the signal mask of each thread with this name, of which there must be one at least. */
static void assert_threads_take_only_faults(pid_t pid, const char *name)
{
    glob_t threads;
    size_t found = 0;
    assert_int_equal(glob(text_of("/proc/%d/task/*", (int)pid).chars, 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        if (strcmp(status_line(threads.gl_pathv[i], "Name").chars, name) != 0)
            continue;
        uint64_t blocked = strtoull(status_line(threads.gl_pathv[i], "SigBlk").chars, NULL, 16);
        assert_false(blocked >> (SIGSEGV - 1) & 1);
        assert_false(blocked >> (SIGBUS - 1) & 1);
        assert_true(blocked >> (SIGUSR1 - 1) & 1);
        found++;
    }
    globfree(&threads);
    assert_true(found > 0);
}

static void threads_leave_fault_signals_to_the_crash_handler(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu?capacity=1MiB"), "");
    /* A new thread blocks all signals until it runs. The background thread has run once it has sent this release. */
    devbuf_device *other = open_at(remote.env, remote.server.at, "", "");
    devbuf_buffer_release(make_blank_buffer(remote.device, MIB));
    devbuf_buffer *proof = NULL;
    for (uint64_t deadline = dvb_deadline(PATIENCE_NS); !proof && dvb_time_left(deadline); usleep(1000))
        devbuf_buffer_alloc(other, MIB, NULL, &proof);
    assert_non_null(proof);
    assert_threads_take_only_faults(getpid(), "devbuf-remote");
    assert_threads_take_only_faults(remote.server.pid, "devbuf-session");
    devbuf_buffer_release(proof);
    devbuf_device_release(other);
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_leave_fault_signals_to_the_crash_handler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
