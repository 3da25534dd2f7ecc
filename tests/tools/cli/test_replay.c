/* The trace reader, and devbuf replay. */
#include "run.h"
#include "trace.h"

#include <stdio.h>
#include <unistd.h>

#define FILE_OF(text) scratch_file(text, sizeof(text) - 1)
#define CLEAN "# devbuf trace 1\na 7 1000\na 18446744073709551615 300\nf 7\na 7 0\na 9 200\nf 9\n"

static void assert_is_the_clean_trace(const char *path)
{
    static const trace_event expected[] = {{1000, 0}, {300, 1}, {1000, 0, .is_release = 1},
                                           {0, 0},    {200, 2}, {200, 2, .is_release = 1}};
    trace read;
    assert_ok(trace_read(path, &read));
    assert_int_equal(read.event_count, 6);
    assert_int_equal(read.slot_count, 3);
    assert_int_equal(read.peak_live_bytes, 1300);
    for (size_t i = 0; i < 6; i++) {
        assert_int_equal(read.events[i].size, expected[i].size);
        assert_int_equal(read.events[i].slot, expected[i].slot);
        assert_int_equal(read.events[i].is_release, expected[i].is_release);
    }
    trace_free(&read);
}

static void trace_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    assert_is_the_clean_trace(FILE_OF(CLEAN));
    assert_is_the_clean_trace(FILE_OF("\xef\xbb\xbf"
                                      "a 7 1000\r\na 1 300\r\n\r\nf 7\r\na 7 0\r\na 9 200\r\nf 9"));
    assert_is_the_clean_trace(FILE_OF("# old Mac\ra 7 1000\ra 1 300\rf 7\ra 7 0\ra 9 200\rf 9\r"));
    assert_is_the_clean_trace(FILE_OF("\n\t a\t7  1000 \n  # x\na 1 0300# y\nf\t007\t\n \na 7 0\na 9 200\nf 9\n\n\n"));
}

static void assert_refused(const char *path, devbuf_status status, const char *message)
{
    trace read;
    assert_fails(trace_read(path, &read), status, message);
    assert_null(read.events);
}

static void bad_line_is_named_by_its_number(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# c\r\n\r\na 1 5\r\nx 1\r\n", "line 4: expected \"a ID BYTES\", \"f ID\" or a # comment, found \"x 1\""},
        {"a 1\n", "line 1: expected"},
        {"a 1 2 3\n", "line 1: expected"},
        {"a 1 2\nf 1 2\n", "line 2: expected"},
        {"a 1 -5\n", "line 1: the size \"-5\" is not a whole number"},
        {"a 1 1,024\n", "line 1: the size \"1,024\" is not a whole number"},
        {"a 0x1 5\n", "line 1: the id \"0x1\" is not a whole number"},
        {"a 1 18446744073709551616\n", "line 1: the size \"18446744073709551616\" does not fit"},
        {"a 1 18446744073709551615\na 2 1\n", "line 2: the live bytes"},
        {"a 1 5\n\na 1 5\n", "line 3: id 1 is still allocated, from line 1"},
        {"a 1 5\nf 1\nf 1\n", "line 3: id 1 is not allocated"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(scratch_file(cases[i][0], strlen(cases[i][0])), DEVBUF_ERR_FORMAT, cases[i][1]);
}

static void what_is_no_trace_is_refused(void **state)
{
    (void)state;
    static char endless[5000];
    assert_refused(scratch_file(memset(endless, 'a', sizeof endless), sizeof endless), DEVBUF_ERR_FORMAT,
                   "longer than");
    assert_refused(FILE_OF("\xff\xfe"
                           "a\0 \0"),
                   DEVBUF_ERR_FORMAT, "UTF-16");
    assert_refused(FILE_OF("\xef\xbb\xbf# devbuf trace 2\r\nnew things\n"), DEVBUF_ERR_VERSION, "has version 2");
    assert_refused("/dev/zero", DEVBUF_ERR_FORMAT, "line 1");
    assert_refused("/", DEVBUF_ERR_IO, "directory");
    assert_refused("/nonexistent.trace", DEVBUF_ERR_NOT_FOUND, "/nonexistent.trace");
}

static void replay_reports_its_figures(void **state)
{
    (void)state;
    const char *path = FILE_OF(CLEAN);
    for (int slabs = 0; slabs < 2; slabs++) {
        const json_t *figures = devbuf(0, "replay", path, "--device", "cpu", "--json", slabs ? "--slabs" : NULL)->json;
        assert_int_equal(number_of(figures, "events"), 6);
        assert_int_equal(number_of(figures, "peak_live_bytes"), 1300);
        assert_true(number_of(figures, "peak_reserved_bytes") >= 1300);
        assert_true(number_of(figures, "backend_allocations") >= 1);
        assert_true(number_of(figures, "ns_per_event") > 0);
        assert_int_equal(json_is_true(json_object_get(figures, "slabs")), slabs);
    }
    assert_contains(devbuf(0, "replay", "--device=cpu", "--", path)->out, "peak live            1.3 KiB");

    const outcome *empty = devbuf(0, "replay", FILE_OF(""), "--device=cpu", "--json");
    assert_int_equal(number_of(empty->json, "events"), 0);
    assert_contains(empty->err, "has no events");
}

static void replay_runs_a_trace_from_pytorch(void **state)
{
    (void)state;
    const json_t *figures = devbuf(0, "replay", getenv("DEVBUF_TEST_TRACE"), "--device", "cpu", "--json")->json;
    assert_int_equal(number_of(figures, "events"), 12000);
    assert_int_equal(number_of(figures, "peak_live_bytes"), 190752840);
}

static void replay_runs_what_a_pool_recorded(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, "cpu");
    devbuf_pool_options options = {sizeof options, .trace_file = FILE_OF("")};
    devbuf_pool *pool = NULL;
    devbuf_buffer *first = NULL, *second = NULL;
    assert_ok(devbuf_pool_create(device, &options, &pool));
    assert_ok(devbuf_pool_alloc(pool, 5000, NULL, &first));
    assert_ok(devbuf_pool_alloc(pool, 77, NULL, &second));
    devbuf_buffer_release(first);
    devbuf_buffer_release(second);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
    devbuf_env_release(env);

    const json_t *figures = devbuf(0, "replay", options.trace_file, "--device", "cpu", "--json")->json;
    assert_int_equal(number_of(figures, "events"), 4);
    assert_int_equal(number_of(figures, "peak_live_bytes"), 5077);
}

static void replay_names_the_line_that_failed(void **state)
{
    (void)state;
    const char *path = FILE_OF("a 1 100\n\na 2 100000000\n");
    assert_contains(devbuf(1, "replay", path, "--device", "cpu?capacity=16MiB")->err, "line 3: ");
    assert_contains(devbuf(1, "replay", path, "--device", "cpu", "--limit", "16 MiB")->err, "line 3: ");
    const outcome *run = devbuf(1, "replay", FILE_OF("a 1 1\n\033[2J\n"), "--device", "cpu", "--json");
    assert_contains(run->err, "line 2: ");
    assert_terminal_safe(run->err);
    assert_string_equal(run->out, "");
}

static void picture_shows_both_peaks_and_keeps_names_as_text(void **state)
{
    (void)state;
    char folder[] = "/tmp/devbuf-replay-XXXXXX", path[128];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/<script>&\"\033\xff.trace", folder);
    assert_int_equal(symlink(FILE_OF(CLEAN), path), 0);
    const char *picture = FILE_OF("");
    devbuf(0, "replay", path, "--device", "cpu", "--svg", picture);
    unlink(path);
    rmdir(folder);

    const char *svg = read_file(picture);
    assert_contains(svg, "&#60;script&#62;&#38;&#34;\\x1b\\xff.trace on cpu:0");
    assert_null(strstr(svg, "<script"));
    assert_contains(svg, "live, peak 1.3 KiB");
    assert_contains(svg, "reserved, peak ");
    assert_contains(svg, "</svg>\n");
    assert_terminal_safe(svg);
}

static void picture_never_costs_a_file(void **state)
{
    (void)state;
    const char *path = FILE_OF(CLEAN);
    assert_contains(devbuf(2, "replay", path, "--device", "cpu", "--svg", path)->err, "would overwrite the trace");
    devbuf(1, "replay", FILE_OF("bad\n"), "--device", "cpu", "--svg", path);
    assert_string_equal(read_file(path), CLEAN);
    assert_contains(devbuf(1, "replay", path, "--device", "cpu", "--svg", "/dev/full")->err, "cannot write /dev/full");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trace_reads_the_same_however_it_was_saved),
        cmocka_unit_test(bad_line_is_named_by_its_number),
        cmocka_unit_test(what_is_no_trace_is_refused),
        cmocka_unit_test(replay_reports_its_figures),
        cmocka_unit_test(replay_runs_a_trace_from_pytorch),
        cmocka_unit_test(replay_runs_what_a_pool_recorded),
        cmocka_unit_test(replay_names_the_line_that_failed),
        cmocka_unit_test(picture_shows_both_peaks_and_keeps_names_as_text),
        cmocka_unit_test(picture_never_costs_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
