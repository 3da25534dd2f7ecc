/* The trace reader, and devbuf replay. */
#include "run.h"
#include "trace.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define FILE_OF(text) scratch_file(text, sizeof(text) - 1)
#define CLEAN "# devbuf trace 1\na 7 1000\na 18446744073709551615 300\nf 7\na 7 0\na 9 200\nf 9\n"

static void assert_is_the_clean_trace(const char *path)
{
    static const trace_event expected[] = {
        {.size = 1000, .slot = 0}, {.size = 300, .slot = 1}, {.size = 1000, .slot = 0, .is_release = 1},
        {.size = 0, .slot = 0},    {.size = 200, .slot = 2}, {.size = 200, .slot = 2, .is_release = 1}};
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

static void another_format_is_named_for_what_it_is(void **state)
{
    (void)state;
#define BYTES(text) text, sizeof(text) - 1
    static const struct {
        const char *bytes;
        size_t size;
        const char *cause;
    } cases[] = {
        {BYTES("\x80\4\x95\x2a\0\0\0\0\0\0\0}\x94"), "a Python pickle, as a PyTorch memory snapshot is"},
        {BYTES("\x80\2}q\0"), "a Python pickle"},
        {BYTES("PK\3\4\0\0"), "a zip archive"},
        {BYTES("\x1f\x8b\x08\0"), "decompress it"},
        {BYTES("BZh91AY&SY"), "decompress it"},
        {BYTES("\3757zXZ\0"), "decompress it"},
        {BYTES("\x28\xb5\x2f\xfd\0"), "decompress it"},
        {BYTES("SQLite format 3\0"), "an SQLite database"},
        {BYTES("\n{\"traceEvents\": []}"), "this is JSON"},
        {BYTES("[{\"ph\": \"i\"}]"), "this is JSON"},
        {BYTES("GGUF\3\0\0\0"), "a GGUF model"},
        {BYTES("\2\0\0\0\0\0\0\0{}"), "a safetensors model"},
        {BYTES("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"},
        {BYTES("<!DOCTYPE html>"), "HTML"},
        {BYTES("#\0 \0d\0e\0v\0b\0u\0f\0"), "UTF-16"},
        {BYTES("\0#\0 \0d\0e\0v\0b\0u\0f"), "UTF-16"},
        {BYTES("\177ELF\2\1\1\0\0\0"), "line 1: a NUL byte; a trace is text, so this file is binary or damaged"},
        {BYTES("a 1 5\n\0\0\0\0\0\0\0\0"), "line 2: a NUL byte; a trace is text, so this file is binary or damaged"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(scratch_file(cases[i].bytes, cases[i].size), DEVBUF_ERR_FORMAT, cases[i].cause);
}

static void trace_cut_inside_a_line_is_never_read_in_silence(void **state)
{
    (void)state;
    static const char whole[] = "# devbuf trace 1\na 1 4096\na 12 512\nf 12\nf 1\n";
    uint32_t line = 2;
    for (size_t size = strlen("# devbuf trace 1\n") + 1; size < sizeof whole; size++) {
        const bool is_whole_line = whole[size - 1] == '\n';
        trace read;
        if (trace_read(scratch_file(whole, size), &read) == DEVBUF_OK) {
            assert_int_equal(read.maybe_torn_line, is_whole_line ? 0 : line);
        } else {
            assert_false(is_whole_line);
            assert_contains(devbuf_last_error(), "may have cut it short");
        }
        trace_free(&read);
        line += is_whole_line;
    }

    /* Once the disk has room again, the next line is joined to the torn one. */
    assert_refused(FILE_OF("# devbuf trace 1\na 1 40f 1\n"), DEVBUF_ERR_FORMAT, "line 2");
    assert_refused(FILE_OF("# devbuf trace 1\na 1 5\nf 1a 2 5\n"), DEVBUF_ERR_FORMAT, "line 3");
}

static void last_line_with_no_line_end_is_replayed(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "replay", FILE_OF("# devbuf trace 1\na 1 4096"), "--device=cpu", "--json");
    assert_int_equal(number_of(run->json, "peak_live_bytes"), 4096);
    assert_contains(run->err, "line 2 has no line end");

    /* No pool wrote this one, since it lacks the first line. */
    run = devbuf(0, "replay", FILE_OF("a 1 4096"), "--device=cpu", "--json");
    assert_int_equal(number_of(run->json, "peak_live_bytes"), 4096);
    assert_string_equal(run->err, "");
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
    devbuf_pool_options options = {.struct_size = sizeof options, .trace_file = FILE_OF("")};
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

static void picture_that_does_not_fit_leaves_the_old_file_or_none(void **state)
{
    (void)state;
    char folder[] = "/tmp/devbuf-replay-XXXXXX", fresh[64];
    assert_non_null(mkdtemp(folder));
    snprintf(fresh, sizeof fresh, "%s/new.svg", folder);
    const char *path = FILE_OF(CLEAN), *old = FILE_OF("the old picture");

    /* A limit on the size of files stands in for a full disk. */
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 1000, .rlim_max = usual.rlim_max}), 0);
    devbuf(1, "replay", path, "--device=cpu", "--svg", fresh);
    const outcome *run = devbuf(1, "replay", path, "--device=cpu", "--svg", old);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);

    assert_contains(run->err, "File too large");
    assert_contains(run->out, "peak live");
    assert_string_equal(read_file(old), "the old picture");
    assert_int_equal(rmdir(folder), 0);
}

static void pipe_with_no_reader_ends_the_command_quietly_after_the_picture(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    char output[32];
    snprintf(output, sizeof output, "/proc/self/fd/%d", ends[1]);
    signal(SIGPIPE, SIG_DFL);
    const char *path = FILE_OF(CLEAN), *picture = FILE_OF("");
    const char *argv[] = {"devbuf", "replay", path, "--device=cpu", "--json", "--svg", picture, NULL};
    assert_string_equal(run_devbuf(-SIGPIPE, output, argv)->err, "");
    close(ends[1]);
    assert_contains(read_file(picture), "</svg>\n");
}

static void with_no_device_named_the_choice_is_told(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    devbuf_device *best = open_device(env, "auto");
    const devbuf_device_info info = info_of(best);
    devbuf_device_release(best);
    devbuf_env_release(env);

    const outcome *run = devbuf(0, "replay", FILE_OF(CLEAN), "--json");
    assert_string_equal(text_of(run->json, "device"), info.spec);
    assert_contains(run->err, "auto chose");
    assert_contains(run->err, info.spec);
    assert_string_equal(devbuf(0, "replay", FILE_OF(CLEAN), "--device=cpu")->err, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trace_reads_the_same_however_it_was_saved),
        cmocka_unit_test(bad_line_is_named_by_its_number),
        cmocka_unit_test(what_is_no_trace_is_refused),
        cmocka_unit_test(another_format_is_named_for_what_it_is),
        cmocka_unit_test(trace_cut_inside_a_line_is_never_read_in_silence),
        cmocka_unit_test(last_line_with_no_line_end_is_replayed),
        cmocka_unit_test(replay_reports_its_figures),
        cmocka_unit_test(with_no_device_named_the_choice_is_told),
        cmocka_unit_test(replay_runs_a_trace_from_pytorch),
        cmocka_unit_test(replay_runs_what_a_pool_recorded),
        cmocka_unit_test(replay_names_the_line_that_failed),
        cmocka_unit_test(picture_shows_both_peaks_and_keeps_names_as_text),
        cmocka_unit_test(picture_never_costs_a_file),
        cmocka_unit_test(picture_that_does_not_fit_leaves_the_old_file_or_none),
        cmocka_unit_test(pipe_with_no_reader_ends_the_command_quietly_after_the_picture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
