/* A server whose log is not being read goes on serving. */
#include "fixture.h"
#include "server/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Makes a pipe that takes no more bytes, and gives the number that it holds. */
static size_t make_full_pipe(int ends[2])
{
    static const char blanks[4096];
    size_t size = 0;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_int_equal(fcntl(ends[1], F_SETFL, O_NONBLOCK), 0);
    while (write(ends[1], blanks, sizeof blanks) > 0)
        size += sizeof blanks;
    assert_int_equal(fcntl(ends[1], F_SETFL, 0), 0);
    return size;
}

static void a_server_with_a_stalled_log_serves_and_stops(void **state)
{
    int ends[2], own_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    make_full_pipe(ends);
    /* The server inherits the pipe as its standard error. The bandwidth makes the core log a warning too. */
    assert_int_equal(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    fixture remote = {.server = served_start(transport_of(state), ARGUMENTS("--device", "cpu?bandwidth=1gb/s"))};
    dup2(own_errors, STDERR_FILENO);
    close(own_errors);

    remote.env = make_env();
    text unknown = spec_of(remote.server.at, "unknown", "");
    for (int i = 0; i < 5; i++)
        assert_fails(devbuf_device_open(remote.env, unknown.chars, &remote.device), DEVBUF_ERR_NOT_FOUND, "served");
    remote.device = open_at(remote.env, remote.server.at, "cpu", "");
    devbuf_buffer *buffer = make_buffer(remote.device, 1000, 1);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
    close(ends[0]);
    close(ends[1]);
}

static void lines_that_do_not_fit_are_dropped_whole_and_counted(void **state)
{
    (void)state;
    enum { LINES = 20000 };
    int ends[2];
    size_t blanks = make_full_pipe(ends);
    server_log *log = server_log_start(ends[1]);
    assert_non_null(log);
    for (int i = 0; i < LINES; i++)
        fprintf(server_log_stream(log), "line %d\n", i);

    FILE *reader = fdopen(ends[0], "r");
    while (blanks--)
        getc(reader);
    text line;
    int kept = 0;
    while (fgets(line.chars, sizeof line.chars, reader) && strcmp(line.chars, text_of("line %d\n", kept).chars) == 0)
        kept++;
    assert_in_range(kept, 1000, LINES - 1);
    assert_non_null(strstr(line.chars, text_of("dropped %d lines", LINES - kept).chars));

    fputs("again\n", server_log_stream(log));
    assert_int_equal(server_log_drain(log, PATIENCE_NS), 0);
    assert_string_equal(fgets(line.chars, sizeof line.chars, reader), "again\n");
    fclose(reader);
    fputs("to nobody\n", server_log_stream(log));
    assert_int_equal(server_log_drain(log, PATIENCE_NS), EPIPE);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_server_with_a_stalled_log_serves_and_stops),
        cmocka_unit_test(lines_that_do_not_fit_are_dropped_whole_and_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
