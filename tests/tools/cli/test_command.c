/* Usage, exit statuses, and devbuf list. */
#include "run.h"

#include <stdio.h>

static void version_is_the_librarys(void **state)
{
    (void)state;
    char expected[64];
    snprintf(expected, sizeof expected, "devbuf %s\n", devbuf_version());
    assert_string_equal(devbuf(0, "--version")->out, expected);
}

static void every_listed_command_has_help_and_a_manual_entry(void **state)
{
    (void)state;
    char *help = strdup(devbuf(0, "--help")->out), name[16], wanted[64];
    size_t commands = 0;
    for (const char *line = help; (line = strstr(line, "\n  ")) && sscanf(++line, "%15s", name) == 1; commands++) {
        const outcome *run = devbuf(0, name, "--help");
        snprintf(wanted, sizeof wanted, "usage: devbuf %s", name);
        assert_contains(run->out, wanted);
        assert_contains(run->out, "--json");
        assert_contains(run->out, "--plugin FILE");
        assert_string_equal(run->err, "");

        const char *manual = read_file(getenv("DEVBUF_TEST_MANUAL"));
        snprintf(wanted, sizeof wanted, ".SS %s", name);
        assert_contains(manual, wanted);
        for (const char *option = run->out; (option = strstr(option, "\n  --"));) {
            option += strlen("\n  --");
            snprintf(wanted, sizeof wanted, "\\-\\-%.*s", (int)strcspn(option, "- "), option);
            assert_contains(manual, wanted);
        }
    }
    assert_true(commands >= 4);
    free(help);
    assert_contains(devbuf(0, "help", "replay")->out, "usage: devbuf replay TRACE [OPTION...]");
}

static void wrong_usage_exits_with_2_and_names_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *argv[8], *message;
    } cases[] = {
        {{"devbuf", "lsit"}, "no command \"lsit\"; there are: list, check, bench, replay"},
        {{"devbuf", "--jsno"}, "unknown option \"--jsno\""},
        {{"devbuf", "list", "--js"}, "unknown option \"--js\""},
        {{"devbuf", "list", "-json"}, "unknown option \"-json\""},
        {{"devbuf", "list", "cpu"}, "unexpected argument \"cpu\""},
        {{"devbuf", "list", "--json=yes"}, "--json takes no value"},
        {{"devbuf", "list", "--plugin"}, "--plugin needs a value"},
        {{"devbuf", "list", "--plugin", "--json"}, "--plugin needs a value"},
        {{"devbuf", "check"}, "SPEC is missing"},
        {{"devbuf", "check", "cpu", "cpu"}, "unexpected argument"},
        {{"devbuf", "check", "cpu", "--case", "nonesuch"}, "no case has \"nonesuch\""},
        {{"devbuf", "check", "cpu", "--timeout", "0"}, "at least 1"},
        {{"devbuf", "check", "cpu", "--timeout", "-1"}, "not a whole number"},
        {{"devbuf", "check", "cpu", "--timeout=99999999999999999999"}, "not a whole number"},
        {{"devbuf", "bench", "--max-size", "lots"}, "\"lots\" is not a size"},
        {{"devbuf", "bench", "--max-size", "0"}, "at least 1"},
        {{"devbuf", "replay", "--device=cpu"}, "TRACE is missing"},
        {{"devbuf", "replay", "t", "--device=cpu", "--device", "cpu"}, "--device is given twice"},
        {{"devbuf", "\033[2J"}, "\\x1b[2J"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const outcome *run = run_devbuf(2, NULL, cases[i].argv);
        assert_contains(run->err, cases[i].message);
        assert_contains(run->err, "--help");
        assert_string_equal(run->out, "");
    }
}

static void common_options_may_come_before_the_command(void **state)
{
    (void)state;
    const char *trace = scratch_file("a 1 5\n", 6);
    assert_int_equal(number_of(devbuf(0, "--json", "replay", trace, "--device", "cpu")->json, "events"), 1);
    assert_contains(devbuf(1, "--plugin", "absent", "--json", "bench", "cpu")->err, "absent");
    assert_contains(devbuf(2, "--plugin")->err, "--plugin needs a value");
}

static void full_output_is_a_failure(void **state)
{
    (void)state;
    assert_contains(run_devbuf(1, "/dev/full", (const char *[]){"devbuf", NULL})->err, "cannot write");
    assert_contains(run_devbuf(1, "/dev/full", (const char *[]){"devbuf", "--json", NULL})->err, "cannot write");
}

static void lost_output_is_reported_once_with_its_cause(void **state)
{
    (void)state;
    const char *trace = scratch_file("a 1 5\n", 6);
    const char *const commands[][6] = {
        {"devbuf", "--version"},
        {"devbuf", "list", "--help"},
        {"devbuf", "list", "--json"},
        {"devbuf", "check", "cpu", "--case=description"},
        {"devbuf", "check", "cpu", "--case=description", "--json"},
        {"devbuf", "bench", "cpu", "--max-size=64"},
        {"devbuf", "replay", trace, "--device=cpu", "--json"},
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        assert_string_equal(run_devbuf(1, "/dev/full", commands[i])->err,
                            "devbuf: cannot write to standard output: No space left on device\n");
        assert_string_equal(run_devbuf(1, "", commands[i])->err,
                            "devbuf: cannot write to standard output: Bad file descriptor\n");
    }
}

static void list_shows_whether_handles_are_addresses(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"custom_addresses", "native"}, {"custom_handles", "unsupported"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const json_t *listing = devbuf(0, "list", "--json", "--plugin", faulty_plugin(cases[i][0]))->json;
        const json_t *devices = array_of(find_in(array_of(listing, "backends"), "name", "groups"), "devices");
        char *group = json_dumps(array_of(json_array_get(devices, 0), cases[i][1]), 0);
        assert_contains(group, "\"address\"");
        free(group);
    }
}

/* A copy of a listing without the devices' free memory, which changes from one run to the next. */
static char *without_free_memory(const char *listing)
{
    char *copy = strdup(listing);
    for (char *end = strstr(copy, "B free"); end; end = strstr(copy, "B free")) {
        char *start = memrchr(copy, ',', (size_t)(end - copy));
        assert_non_null(start);
        end += strlen("B free");
        memmove(start, end, strlen(end) + 1);
    }
    return copy;
}

static void list_is_the_default(void **state)
{
    (void)state;
    char *listing = without_free_memory(devbuf(0, "list")->out);
    char *by_default = without_free_memory(run_devbuf(0, NULL, (const char *[]){"devbuf", NULL})->out);
    assert_contains(listing, "cpu:0");
    assert_string_equal(by_default, listing);
    free(by_default);
    free(listing);
}

static void list_shows_native_abilities_and_fallbacks(void **state)
{
    (void)state;
    const json_t *listing = devbuf(0, "list", "--json", "--plugin", faulty_plugin("none"))->json;
    assert_int_equal(json_array_size(array_of(listing, "failed_plugins")), 0);

    const json_t *cpu = find_in(array_of(listing, "backends"), "name", "cpu");
    assert_contains(text_of(cpu, "plugin"), "devbuf-cpu.so");
    assert_true(json_is_null(json_object_get(cpu, "unavailable")));
    const json_t *device = find_in(array_of(cpu, "devices"), "spec", "cpu:0");
    assert_true(number_of(device, "total_bytes") > 0);
    assert_in_range(number_of(device, "free_bytes"), 1, number_of(device, "total_bytes"));
    assert_string_not_equal(text_of(device, "name"), "");
    assert_true(json_array_size(array_of(device, "native")) > 0);

    device = json_array_get(array_of(find_in(array_of(listing, "backends"), "name", "faulty"), "devices"), 0);
    assert_int_equal(json_array_size(array_of(device, "fallback")), 8);
    assert_int_equal(json_array_size(array_of(device, "unsupported")), 6);
    assert_true(json_is_null(json_object_get(device, "free_bytes")));
    assert_contains(devbuf(0, "--plugin", faulty_plugin("none"))->out, "fallback     alloc_host register_host fill");
}

static void list_shows_why_a_plugin_failed(void **state)
{
    (void)state;
    const char *plugin = faulty_plugin("refuses_to_load");
    const outcome *run = devbuf(1, "list", "--json", "--plugin", plugin);
    assert_contains(text_of(find_in(array_of(run->json, "failed_plugins"), "file", plugin), "reason"), "\"luck\"");
    assert_non_null(find_in(array_of(run->json, "backends"), "name", "cpu"));

    run = devbuf(1, "list", "--plugin", plugin);
    assert_contains(run->out, "failed plugin");
    assert_contains(run->out, "no \\x1b[2J\"luck\"");
    assert_terminal_safe(run->out);
    assert_null(strstr(run->err, "warning"));
    assert_terminal_safe(run->err);
}

static void failed_plugin_on_the_search_path_stops_nothing(void **state)
{
    (void)state;
    char *folder = strdup(faulty_plugin("refuses_to_load"));
    *strrchr(folder, '/') = '\0';
    setenv("DEVBUF_PLUGIN_PATH", folder, 1);
    free(folder);
    assert_int_equal(json_array_size(array_of(devbuf(0, "list", "--json")->json, "failed_plugins")), 1);
    assert_contains(devbuf(1, "bench", "faulty")->err, "1 plugin failed to load");
    setenv("DEVBUF_PLUGIN_PATH", "", 1);
}

static void hostile_names_stay_text(void **state)
{
    (void)state;
    static const char escaped[] = "\\x1b]0;title\\x07\"<b>&\\x0a\\xc2\\x9b\\xff\\xe2\\x80\\xa8 caf\xc3\xa9";
    static const char listed[] = "\\x1b]0;title\\x07\"<b>&\\x0a\\xc2\\x9b\xef\xbf\xbd\\xe2\\x80\\xa8 caf\xc3\xa9";
    static const char repaired[] = "\033]0;title\007\"<b>&\n\xc2\x9b\xef\xbf\xbd";
    assert_contains(devbuf(0, "list", "--plugin", faulty_plugin("none"))->out, listed);
    assert_contains(devbuf(0, "list", "--plugin", faulty_plugin("no_driver"))->out, listed);
    assert_contains(devbuf(0, "bench", "groups", "--max-size=64", "--plugin", faulty_plugin("none"))->out, escaped);

    const outcome *run = devbuf(0, "list", "--json", "--plugin", faulty_plugin("none"));
    assert_terminal_safe(run->out);
    const json_t *backend = find_in(array_of(run->json, "backends"), "name", "groups");
    assert_contains(text_of(json_array_get(array_of(backend, "devices"), 0), "name"), repaired);

    run = devbuf(0, "list", "--json", "--plugin", faulty_plugin("no_driver"));
    backend = find_in(array_of(run->json, "backends"), "name", "groups");
    assert_contains(text_of(backend, "unavailable"), repaired);
    assert_int_equal(json_array_size(array_of(backend, "devices")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_is_the_librarys),
        cmocka_unit_test(every_listed_command_has_help_and_a_manual_entry),
        cmocka_unit_test(wrong_usage_exits_with_2_and_names_the_cause),
        cmocka_unit_test(common_options_may_come_before_the_command),
        cmocka_unit_test(full_output_is_a_failure),
        cmocka_unit_test(lost_output_is_reported_once_with_its_cause),
        cmocka_unit_test(list_shows_whether_handles_are_addresses),
        cmocka_unit_test(list_is_the_default),
        cmocka_unit_test(list_shows_native_abilities_and_fallbacks),
        cmocka_unit_test(list_shows_why_a_plugin_failed),
        cmocka_unit_test(hostile_names_stay_text),
        cmocka_unit_test(failed_plugin_on_the_search_path_stops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
