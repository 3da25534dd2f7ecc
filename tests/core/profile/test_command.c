/* `devbuf profile`, on profiles whose sums are known. */
#include "fixture.h"

#include <string.h>

#define HEADER "[\n{\"ph\":\"M\",\"name\":\"devbuf_profile\",\"args\":{\"format\":1}}"
#define NAME(tid, args) ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"tid\":" #tid ",\"args\":{" args "}}"
#define SLICE(tid, cat, ts, dur, args)                                                                                 \
    ",\n{\"ph\":\"X\",\"cat\":\"" cat "\",\"name\":\"n\",\"tid\":" #tid ",\"ts\":" #ts ",\"dur\":" #dur                \
    ",\"args\":{" args "}}"
#define MEMORY(name, id, args)                                                                                         \
    ",\n{\"ph\":\"i\",\"cat\":\"memory\",\"name\":\"" name "\",\"ts\":0,\"args\":{\"buffer\":" #id "," args "}}"
#define UPLOAD "\"bytes\":2000000,\"route\":\"staged\",\"from\":\"host\",\"to\":\"gpu\""

// clang-format off
static const char sample[] = HEADER
    NAME(1, "\"name\":\"upload\",\"device\":\"gpu\"")
    NAME(2, "\"name\":\"<b>\\u001b[2J\",\"device\":\"gpu\"")
    NAME(3, "\"name\":\"main\"")
    SLICE(1, "transfer", 0, 1000, UPLOAD ",\"pageable_bytes\":2000000")
    SLICE(1, "transfer", 2000, 3000, UPLOAD ",\"label\":\"</svg>\"")
    SLICE(1, "transfer", 6000, 0, UPLOAD ",\"failed\":1")
    SLICE(2, "wait", 0, 500, "")
    SLICE(2, "call", 500, 2500, "\"clock\":\"driver\"")
    SLICE(3, "call", 0, 6000, "")
    MEMORY("allocate", 7, "\"bytes\":100") MEMORY("label", 7, "\"label\":\"kv\"")
    MEMORY("allocate", 8, "\"bytes\":50") MEMORY("label", 8, "\"label\":\"kv\"")
    MEMORY("release", 7, "\"bytes\":100")
    MEMORY("allocate", 7, "\"bytes\":30")
    ",\n{\"ph\":\"M\",\"name\":\"devbuf_end\"}\n]\n";
// clang-format on

static const char *file_of(const char *text)
{
    return scratch_file(text, strlen(text));
}

static void sums_are_right(void **state)
{
    (void)state;
    const outcome *result = devbuf(0, "profile", file_of(sample), "--json");
    assert_string_equal(result->err, "");
    const json_t *queues = array_of(result->json, "queues"), *upload = find_in(queues, "name", "upload");
    assert_int_equal(json_array_size(queues), 2);
    assert_true(number_of(upload, "busy_seconds") == 0.004 && number_of(upload, "overlap_seconds") == 0.0015);
    const json_t *compute = find_in(queues, "clock", "driver");
    assert_true(number_of(compute, "busy_seconds") == 0.0025 && number_of(compute, "waiting_seconds") == 0.0005);
    const json_t *route = find_in(array_of(result->json, "routes"), "route", "staged");
    assert_true(number_of(route, "count") == 2 && number_of(route, "bytes_per_second") == 1e9);
    assert_true(number_of(route, "pageable_bytes") == 2e6 && number_of(result->json, "failed") == 1);
    const json_t *labels = array_of(result->json, "labels"), *unreleased = array_of(result->json, "unreleased");
    assert_true(number_of(find_in(labels, "label", "kv"), "peak_bytes") == 150);
    assert_true(number_of(json_array_get(labels, 1), "peak_bytes") == 30);
    assert_int_equal(json_array_size(unreleased), 2);
    assert_true(number_of(find_in(unreleased, "label", "kv"), "bytes") == 50);
    assert_true(json_is_null(json_object_get(json_array_get(unreleased, 1), "label")));
}

static void a_reserved_buffer_counts_with_its_committed_pages(void **state)
{
    (void)state;
    // clang-format off
    static const char profile[] = HEADER
        MEMORY("allocate", 1, "\"bytes\":9000,\"kind\":\"reserved\"")
        MEMORY("commit", 1, "\"committed\":300") MEMORY("decommit", 1, "\"committed\":100")
        MEMORY("release", 1, "\"bytes\":9000")
        MEMORY("decommit", 1, "\"committed\":0")
        MEMORY("allocate", 1, "\"bytes\":9000,\"kind\":\"reserved\"")
        MEMORY("commit", 1, "\"committed\":250") "]";
    // clang-format on
    assert_contains(devbuf(0, "profile", file_of(profile))->out, "1 buffer, 250 B of memory");
    const json_t *label = json_array_get(array_of(devbuf(0, "profile", file_of(profile), "--json")->json, "labels"), 0);
    assert_true(number_of(label, "peak_bytes") == 300 && number_of(label, "buffers") == 2);
}

static void text_and_picture_keep_names_as_text(void **state)
{
    (void)state;
    const char *out = devbuf(0, "profile", file_of(sample), "--svg", "p.svg")->out;
    assert_terminal_safe(out);
    assert_contains(out, "Pinned memory saves that copy");
    assert_contains(out, "Never released: 2 buffers");
    assert_contains(read_file("p.svg"), ">&#60;b&#62;\\x1b[2J<");
    assert_contains(read_file("p.svg"), ">&#60;/svg&#62;<");
    devbuf(0, "profile", file_of(sample), "--svg", "p.svg", "--from", "0.1ms", "--to", "1ms");
    assert_null(strstr(read_file("p.svg"), "/svg&"));
    assert_contains(devbuf(1, "profile", file_of(sample), "--svg", "p.svg", "--from", "1s")->err, "past the end");
    const char *path = file_of(sample);
    assert_contains(devbuf(2, "profile", path, "--svg", path)->err, "would overwrite");
}

static void a_file_cut_anywhere_is_read_as_far_as_it_goes(void **state)
{
    (void)state;
    double events = 1;
    for (size_t size = strlen(HEADER); size < strlen(sample) - 2; size += 23) {
        const outcome *result = devbuf(0, "profile", scratch_file(sample, size), "--json");
        assert_contains(result->err, "is cut off after");
        assert_true(json_is_false(json_object_get(result->json, "complete")));
        assert_in_range(number_of(result->json, "events"), events, events + 1);
        events = number_of(result->json, "events");
    }
    assert_true(events >= 16);
}

static void other_files_get_a_clear_message(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "it is empty"},
        {"[{\"ph\"", "cut off before its first event"},
        {"# devbuf trace 1\n", "not a devbuf profile"},
        {"{\"traceEvents\":[]}", "not a devbuf profile"},
        {"[{\"ph\":\"X\",\"name\":\"other\"}]", "not a devbuf profile"},
        {"[{\"name\":\"devbuf_profile\",\"args\":{\"format\":2}}]", "format 2"},
        {HEADER ",{oops},{}]", "damaged in event 2"},
        {HEADER SLICE(1, "call", 0, -1, "") "]", "event 2: \"dur\""},
        {HEADER "]" HEADER "]", "one profile at a time"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(devbuf(1, "profile", file_of(cases[i][0]))->err, cases[i][1]);
    assert_contains(devbuf(1, "profile", ".")->err, "Is a directory");
    devbuf(0, "profile", file_of("\xef\xbb\xbf" HEADER "\r\n]\r\n"));
}

static void the_picture_does_not_grow_with_the_profile(void **state)
{
    (void)state;
    FILE *file = fopen("p.json", "we");
    assert_non_null(file);
    fputs(HEADER, file);
    for (int i = 0; i < 50000; i++)
        fprintf(file, ",{\"ph\":\"X\",\"cat\":\"call\",\"tid\":1,\"ts\":%d,\"dur\":1}", 2 * i);
    assert_int_equal(fclose(file), 0);
    devbuf(0, "profile", "p.json", "--svg", "p.svg");
    assert_in_range(strlen(read_file("p.svg")), 10000, 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        profile_test(sums_are_right),
        profile_test(a_reserved_buffer_counts_with_its_committed_pages),
        profile_test(text_and_picture_keep_names_as_text),
        profile_test(a_file_cut_anywhere_is_read_as_far_as_it_goes),
        profile_test(other_files_get_a_clear_message),
        profile_test(the_picture_does_not_grow_with_the_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
