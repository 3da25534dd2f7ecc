#include "checks.h"

#define RECORD(dtype, shape, offsets) "{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
#define FOUR_BYTES RECORD("U8", "[4]", "[0,4]")

static const char *with_header(const char *header, uint64_t data_bytes)
{
    write_safetensors_header("m.safetensors", header, data_bytes);
    return "m.safetensors";
}

/* `before`, `count` times `open`, `count` times `close`, then `after`. */
static const char *with_repeats(const char *before, const char *open, const char *close, size_t count,
                                const char *after)
{
    char *header = malloc(strlen(before) + count * (strlen(open) + strlen(close)) + strlen(after) + 1);
    char *end = stpcpy(header, before);
    for (size_t i = 0; i < 2 * count; i++)
        end = stpcpy(end, i < count ? open : close);
    stpcpy(end, after);
    const char *path = with_header(header, 4);
    free(header);
    return path;
}

static void every_type_has_its_size_and_dlpack_type(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        uint8_t bits, code;
    } types[] = {
        {"F4", 4, 17},          {"F6_E2M3", 6, 15}, {"F6_E3M2", 6, 16}, {"BOOL", 8, 6},     {"U8", 8, 1},
        {"I8", 8, 0},           {"F8_E5M2", 8, 12}, {"F8_E4M3", 8, 10}, {"F8_E8M0", 8, 14}, {"F8_E4M3FNUZ", 8, 11},
        {"F8_E5M2FNUZ", 8, 13}, {"I16", 16, 0},     {"U16", 16, 1},     {"F16", 16, 2},     {"BF16", 16, 4},
        {"I32", 32, 0},         {"U32", 32, 1},     {"F32", 32, 2},     {"I64", 64, 0},     {"U64", 64, 1},
        {"F64", 64, 2},         {"C64", 64, 5},
    };
    sample tensors[COUNT(types)];
    for (size_t i = 0; i < COUNT(types); i++)
        tensors[i] = (sample){.name = types[i].name,
                              .dtype = types[i].name,
                              .ggml_type = 0,
                              .rank = 2,
                              .shape = {4, 3},
                              .bytes = 12 * types[i].bits / 8,
                              .seed = i};
    write_safetensors("m", tensors, COUNT(types));
    assert_model_holds("m", tensors, COUNT(types));

    devbuf_weights *weights = open_weights("m");
    for (size_t i = 0; i < COUNT(types); i++) {
        devbuf_dlpack_type got = tensor_of(weights, i).dlpack_type,
                           expected = {.code = types[i].code, .bits = types[i].bits, .lanes = 1};
        assert_memory_equal(&got, &expected, sizeof got);
    }
    devbuf_weights_release(weights);
}

static void scalars_empty_tensors_and_empty_models_load(void **state)
{
    (void)state;
    const sample tensors[] = {
        {.name = "empty", .dtype = "F32", .ggml_type = 0, .rank = 2, .shape = {0, 5}, .bytes = 0},
        {.name = "empty too", .dtype = "I8", .ggml_type = 0, .rank = 1, .shape = {0}, .bytes = 0},
        {.name = "", .dtype = "I64", .ggml_type = 0, .rank = 0, .shape = {0}, .bytes = 8, .seed = 1},
        {.name = "last", .dtype = "U8", .ggml_type = 0, .rank = 1, .shape = {0}, .bytes = 0}};
    for (size_t count = 0; count <= COUNT(tensors); count++) {
        write_safetensors("m", tensors, count);
        assert_model_holds("m", tensors, count);
    }
}

static void headers_as_other_writers_make_them_open(void **state)
{
    (void)state;
    assert_ok(try_open(with_header("{}", 0)));
    assert_ok(try_open(with_header(" {\r\n\t\"a\" : " FOUR_BYTES " \n}   \n", 4)));
    assert_ok(try_open(with_header("{\"__metadata__\":null,\"a\":" FOUR_BYTES "}", 4)));
    assert_ok(try_open(with_header("{\"a\":" FOUR_BYTES ",\"__metadata__\":{\"k\":\"\\u0000\"}}", 4)));
    assert_ok(try_open(with_header("{\"a\":{\"x\":[{}],\"data_offsets\":[0,4],\"shape\":[],\"dtype\":\"F32\"}}", 4)));
    assert_ok(
        try_open(with_repeats("{\"__metadata__\":{\"k\":\"", "x\\\"\\\\", "", 100000, "\"},\"a\":" FOUR_BYTES "}")));
}

static void a_length_that_looks_like_another_format_opens(void **state)
{
    (void)state;
    const char header[] = "{\"a\":" FOUR_BYTES "}";
    const size_t lengths[] = {'{', '<', 0x0280, 0xfeff, '{' + ('"' << 8)};
    for (size_t i = 0; i < COUNT(lengths); i++)
        assert_ok(try_open(with_repeats(header, " ", "", lengths[i] - strlen(header), "")));
}

static void unknown_fields_cannot_pass_for_known_ones(void **state)
{
    (void)state;
    devbuf_weights *weights = open_weights(with_header(
        "{\"a\":{\"shape\":[4],\"x\":{\"shape\":[9],\"dtype\":7},\"y\":[5],\"dtype\":\"U8\",\"data_offsets\":[0,4]}}",
        4));
    assert_int_equal(tensor_of(weights, 0).rank, 1);
    assert_int_equal(tensor_of(weights, 0).shape[0], 4);
    devbuf_weights_release(weights);
}

static void names_are_compared_after_their_escapes_are_decoded(void **state)
{
    (void)state;
    devbuf_weights *weights = open_weights(with_header("{\"\\u00e9\\ud83d\\ude00\\\"\":" FOUR_BYTES "}", 4));
    assert_string_equal(tensor_of(weights, 0).name, "\xc3\xa9\xf0\x9f\x98\x80\"");
    devbuf_weights_release(weights);
    assert_refused(with_header("{\"a\":" FOUR_BYTES ",\"\\u0061\":" RECORD("U8", "[1]", "[4,5]") "}", 5),
                   DEVBUF_ERR_FORMAT, "duplicate tensor name \"a\"");
}

static void sizes_past_four_gib_are_exact(void **state)
{
    (void)state;
    devbuf_weights *weights =
        open_weights(with_header("{\"a\":" RECORD("U8", "[5000000001]", "[0,5000000001]") ",\"b\":" RECORD(
                                     "U8", "[]", "[5000000001,5000000002]") "}",
                                 5000000002));
    assert_int_equal(tensor_of(weights, 0).bytes, 5000000001);
    assert_int_equal(tensor_of(weights, 1).file_offset - tensor_of(weights, 0).file_offset, 5000000001);
    devbuf_weights_release(weights);
}

static void each_broken_header_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"a\":" RECORD("U8", "[3]", "[1,4]") "}", "gap"},
        {"{\"a\":" FOUR_BYTES ",\"b\":" RECORD("U8", "[2]", "[2,4]") "}", "\"b\": its bytes overlap"},
        {"{\"a\":" RECORD("U8", "[3]", "[0,3]") "}", "1 trailing bytes"},
        {"{\"a\":" RECORD("F32", "[2]", "[0,4]") "}", "make 8 bytes"},
        {"{\"a\":" RECORD("F4", "[9]", "[0,4]") "}", "whole number of bytes"},
        {"{\"a\":" RECORD("U8", "[4294967296,4294967296,4]", "[0,4]") "}", "overflows"},
        {"{\"a\":" RECORD("F32", "[4611686018427387905]", "[0,4]") "}", "overflows"},
        {"{\"a\":" RECORD("U8", "[-4]", "[0,4]") "}", "\"shape\""},
        {"{\"a\":" RECORD("U8", "[4.0]", "[0,4]") "}", "\"shape\""},
        {"{\"a\":" RECORD("U8", "4", "[0,4]") "}", "\"shape\""},
        {"{\"a\":" RECORD("U8", "[4]", "[4,0]") "}", "\"data_offsets\""},
        {"{\"a\":" RECORD("U8", "[4]", "[0,4,4]") "}", "\"data_offsets\""},
        {"{\"a\":" RECORD("U8", "[4]", "[0,18446744073709551620]") "}", "too big"},
        {"{\"a\":" RECORD("U8", "[4],\"shape\":[4]", "[0,4]") "}", "duplicate"},
        {"{\"a\":" RECORD("U8", "[[4]]", "[0,4]") "}", "\"shape\""},
        {"{\"a\":" RECORD("U8", "[4]", "[4]") "}", "\"data_offsets\""},
        {"{\"a\":{\"dtype\":\"U8\",\"data_offsets\":[0,4]}}", "\"shape\""},
        {"{\"\\ude00\":" FOUR_BYTES "}", "invalid JSON"},
        {"{\"a\":7}", "\"dtype\""},
        {"{\"a\\u0000b\":" FOUR_BYTES "}", "NUL"},
        {"{\"\xff\":" FOUR_BYTES "}", "invalid JSON"},
        {"{\"a\":" FOUR_BYTES ",}", "invalid JSON"},
        {"{\"a\" " FOUR_BYTES "}", "':' expected"},
        {"{\"a\":" FOUR_BYTES, "'}' expected"},
        {"{\"a\":" FOUR_BYTES "}x", "text follows"},
        {"{\"__metadata__\":{\"k\":1}}", "not a string"},
        {"{\"__metadata__\":[]}", "not an object"},
        {"{\"__metadata__\":{},\"__metadata__\":{}}", "duplicate"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(with_header(cases[i][0], 4), DEVBUF_ERR_FORMAT, cases[i][1]);
}

static void an_unknown_type_is_named(void **state)
{
    (void)state;
    assert_refused(with_header("{\"a\":" RECORD("F128", "[1]", "[0,16]") "}", 16), DEVBUF_ERR_UNSUPPORTED,
                   "m.safetensors: tensor \"a\": unknown type \"F128\"");
    assert_refused(with_header("{\"a\":" RECORD("Q8_0", "[32]", "[0,34]") "}", 34), DEVBUF_ERR_UNSUPPORTED, "Q8_0");
}

static void a_file_cut_anywhere_is_truncated(void **state)
{
    (void)state;
    write_safetensors("m",
                      (sample[]){{.name = "a", .dtype = "U8", .ggml_type = 0, .rank = 1, .shape = {5}, .bytes = 5},
                                 {.name = "b", .dtype = "F32", .ggml_type = 0, .rank = 1, .shape = {3}, .bytes = 12}},
                      2);
    assert_every_cut_is_truncated("m");
}

static void limits_hold_exactly(void **state)
{
    (void)state;
    const char *extra = "{\"a\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4],\"x\":";
    assert_ok(try_open(with_repeats(extra, "[", "]", DEVBUF_WEIGHTS_MAX_NESTING - 1, "}}")));
    assert_refused(with_repeats(extra, "[", "]", DEVBUF_WEIGHTS_MAX_NESTING, "}}"), DEVBUF_ERR_FORMAT, "nesting");
    assert_refused(with_repeats(extra, "[", "]", 100000, "}}"), DEVBUF_ERR_FORMAT, "nesting");

    const char *shape = "{\"a\":{\"dtype\":\"U8\",\"data_offsets\":[0,4],\"shape\":[4";
    assert_ok(try_open(with_repeats(shape, ",1", "", DEVBUF_MAX_RANK - 1, "]}}")));
    assert_refused(with_repeats(shape, ",1", "", DEVBUF_MAX_RANK, "]}}"), DEVBUF_ERR_FORMAT, "65 dimensions");
    assert_refused(with_repeats(shape, ",1", "", 100000, "]}}"), DEVBUF_ERR_FORMAT, "limit of 65536 bytes");

    assert_ok(try_open(with_repeats("{\"", "n", "", DEVBUF_WEIGHTS_MAX_NAME_BYTES, "\":" FOUR_BYTES "}")));
    assert_refused(with_repeats("{\"", "n", "", DEVBUF_WEIGHTS_MAX_NAME_BYTES + 1, "\":" FOUR_BYTES "}"),
                   DEVBUF_ERR_FORMAT, "name is past the limit");
}

static void oversized_headers_are_refused_before_they_are_parsed(void **state)
{
    (void)state;
    const uint64_t lengths[] = {DEVBUF_WEIGHTS_MAX_HEADER_BYTES + 1, UINT64_C(1) << 40 | 2, UINT64_MAX};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        FILE *file = begin_file("m");
        put_number(file, lengths[i], 8);
        fputs("{}", file);
        end_file(file);
        assert_refused("m", DEVBUF_ERR_FORMAT, "past the limit of 100000000");
    }
}

static void too_many_tensors_are_refused_without_parsing_the_rest(void **state)
{
    (void)state;
    /* The header has no closing brace, and its names repeat. Reading to its end would give another message. */
    assert_refused(with_repeats("{", "\"a\":" FOUR_BYTES ",", "", DEVBUF_WEIGHTS_MAX_TENSORS + 1, ""),
                   DEVBUF_ERR_FORMAT, "tensor count is past the limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_type_has_its_size_and_dlpack_type),
        scratch_test(scalars_empty_tensors_and_empty_models_load),
        scratch_test(headers_as_other_writers_make_them_open),
        scratch_test(a_length_that_looks_like_another_format_opens),
        scratch_test(unknown_fields_cannot_pass_for_known_ones),
        scratch_test(names_are_compared_after_their_escapes_are_decoded),
        scratch_test(sizes_past_four_gib_are_exact),
        scratch_test(each_broken_header_is_refused_with_its_cause),
        scratch_test(an_unknown_type_is_named),
        scratch_test(a_file_cut_anywhere_is_truncated),
        scratch_test(limits_hold_exactly),
        scratch_test(oversized_headers_are_refused_before_they_are_parsed),
        scratch_test(too_many_tensors_are_refused_without_parsing_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
