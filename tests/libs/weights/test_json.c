/* A header or an index must open exactly if its JSON is valid. Jansson, which the library does not use, is the judge.
 */
#include "checks.h"

#include <jansson.h>

#define MAP "\"weight_map\":{\"a\":\"shard\"}}"

typedef void compare_fn(const char *text, size_t size);

/* Jansson lets a NUL byte pass after a number, which JSON does not. */
static json_t *parse_whole(const char *text, size_t size)
{
    return memchr(text, 0, size) ? NULL : json_loadb(text, size, JSON_ALLOW_NUL, NULL);
}

static const char *with_header(const char *text, size_t size)
{
    FILE *file = begin_file("m");
    put_number(file, size, 8);
    assert_int_equal(fwrite(text, 1, size, file), size);
    end_file(file);
    return "m";
}

static void assert_verdict(bool is_sound, const char *text, size_t size)
{
    if ((try_open("m") == DEVBUF_OK) != is_sound)
        fail_msg("%s %zu bytes: %.*s", is_sound ? devbuf_last_error() : "accepted", size, (int)size, text);
}

static void compare_header(const char *text, size_t size)
{
    json_t *whole = parse_whole(text, size), *metadata = json_object_get(whole, "__metadata__");
    bool is_sound = json_is_object(metadata) && json_object_size(whole) == 1;
    for (void *member = json_object_iter(metadata); member; member = json_object_iter_next(metadata, member))
        is_sound &= json_is_string(json_object_iter_value(member));
    json_decref(whole);
    with_header(text, size);
    assert_verdict(is_sound, text, size);
}

static void compare_index(const char *text, size_t size)
{
    json_t *whole = parse_whole(text, size);
    bool is_sound = json_object_get(whole, "weight_map");
    json_decref(whole);
    write_file("m", text, size);
    assert_verdict(is_sound, text, size);
}

/* Deletes each of the first `count` bytes, and puts each byte that means something to JSON in its place. */
static void change_each_byte(const char *text, size_t count, compare_fn *compare)
{
    static const char marks[] = "{}[]:,\"\\ \n\f0-e\xc3";
    size_t size = strlen(text);
    char *changed = malloc(size + 1);
    compare(text, size);
    for (size_t at = 0; at < count; at++) {
        memcpy(changed, text, size + 1);
        for (size_t i = 0; i < sizeof marks; i++) {
            changed[at] = marks[i];
            compare(changed, size);
        }
        memmove(changed + at, changed + at + 1, size - at);
        compare(changed, size - 1);
    }
    free(changed);
}

static void a_changed_byte_gets_janssons_verdict(void **state)
{
    (void)state;
    const char *header = "{\"__metadata__\":{\"k\":\"\\u00e9\\n\xc3\xa9\",\"l\":\"\"}} ";
    change_each_byte(header, strlen(header), compare_header);

    write_safetensors("shard",
                      &(sample){.name = "a", .dtype = "U8", .ggml_type = 0, .rank = 1, .shape = {1}, .bytes = 1}, 1);
    const char *index = "{\"n\":-12.5,\"t\":true,\"o\":{\"p\":[10,null]},\"s\":\"x\"," MAP;
    change_each_byte(index, strlen(index) - strlen(MAP), compare_index);
}

static void an_escape_deep_in_a_long_string_gets_janssons_verdict(void **state)
{
    (void)state;
    static const char *const forms[] = {"\\ud83d\\uDE00", "\\ud83d", "\\ude00", "\\u00e9",  "\\u00g9",
                                        "\\\\\\\"",       "\\q",     "\n",      "\xf0\x9f", "\xf0\x9f\x98\x80"};
    const int cuts[] = {4096, 17 * 4096};
    for (size_t i = 0; i < COUNT(forms) * COUNT(cuts); i++) {
        for (int before = 0; before < 14; before++) {
            char *text = NULL;
            int size = asprintf(&text, "{\"__metadata__\":{\"k\":\"%*s%s%*s\",\"l\":\"\"}}",
                                cuts[i / COUNT(forms)] - before, "", forms[i % COUNT(forms)], before % 2, "");
            compare_header(text, (size_t)size);
            free(text);
        }
    }
}

static void a_nul_byte_cannot_stand_for_a_missing_brace(void **state)
{
    (void)state;
    const char text[] = "{\"a\":{\"dtype\":\"U8\",\"shape\":[0\0],\"data_offsets\":[0,0]}";
    assert_refused(with_header(text, sizeof text - 1), DEVBUF_ERR_FORMAT, "at byte 37: a NUL byte");
}

static void a_skipped_number_may_have_any_size(void **state)
{
    (void)state;
    char *text = NULL;
    const int size = asprintf(&text,
                              "{\"a\\u00319\":{\"x\":[0e400,-0.0E+99999999999,1e-400,7e400,1%0400d],"
                              "\"dtype\":\"F32\",\"shape\":[123,0],\"data_offsets\":[0,0]}}",
                              0);
    assert_model_holds(with_header(text, (size_t)size),
                       &(sample){.name = "a19", .dtype = "F32", .rank = 2, .shape = {123, 0}}, 1);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_changed_byte_gets_janssons_verdict),
        scratch_test(an_escape_deep_in_a_long_string_gets_janssons_verdict),
        scratch_test(a_skipped_number_may_have_any_size),
        scratch_test(a_nul_byte_cannot_stand_for_a_missing_brace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
