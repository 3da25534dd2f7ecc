#include "checks.h"

#include <pthread.h>

enum { VOCABULARY = 50000 };

static devbuf_value value_of(devbuf_weights *weights, const char *key, uint32_t type)
{
    devbuf_value value = {.struct_size = sizeof value};
    assert_ok(devbuf_weights_get_value(weights, key, &value));
    assert_int_equal(value.type, type);
    return value;
}

static devbuf_value element_of(devbuf_value array, uint64_t index, uint32_t type)
{
    assert_ok(devbuf_value_element(&array, index, &array));
    assert_int_equal(array.type, type);
    return array;
}

static void assert_keys(devbuf_weights *weights, const char *const *keys, size_t count)
{
    const char *key = NULL;
    for (size_t i = 0; i < count; i++) {
        assert_ok(devbuf_weights_get_key(weights, i, &key));
        assert_string_equal(key, keys[i]);
    }
    assert_fails(devbuf_weights_get_key(weights, count, &key), DEVBUF_ERR_NOT_FOUND, "no metadata key");
    assert_null(key);
}

static void each_gguf_number_keeps_its_value_alone_and_in_an_array(void **state)
{
    (void)state;
    static const struct {
        uint32_t gguf_type, size;
        uint64_t bits;
        devbuf_value expected;
    } cases[] = {
        {.gguf_type = 0, .size = 1, .bits = 0xfe, .expected = {.type = DEVBUF_VALUE_UINT, .integer = 254}},
        {.gguf_type = 1, .size = 1, .bits = 0xfe, .expected = {.type = DEVBUF_VALUE_INT, .integer = -2}},
        {.gguf_type = 2, .size = 2, .bits = 0x8001, .expected = {.type = DEVBUF_VALUE_UINT, .integer = 32769}},
        {.gguf_type = 3, .size = 2, .bits = 0x8001, .expected = {.type = DEVBUF_VALUE_INT, .integer = -32767}},
        {.gguf_type = 4, .size = 4, .bits = UINT32_MAX, .expected = {.type = DEVBUF_VALUE_UINT, .integer = UINT32_MAX}},
        {.gguf_type = 5, .size = 4, .bits = INT32_MAX, .expected = {.type = DEVBUF_VALUE_INT, .integer = INT32_MAX}},
        {.gguf_type = 6, .size = 4, .bits = 0xbfc00000, .expected = {.type = DEVBUF_VALUE_REAL, .real = -1.5}},
        {.gguf_type = 7, .size = 1, .bits = 2, .expected = {.type = DEVBUF_VALUE_BOOL, .integer = 1}},
        {.gguf_type = 10, .size = 8, .bits = UINT64_MAX, .expected = {.type = DEVBUF_VALUE_UINT, .integer = -1}},
        {.gguf_type = 11, .size = 8, .bits = 1ULL << 63, .expected = {.type = DEVBUF_VALUE_INT, .integer = INT64_MIN}},
        {.gguf_type = 12, .size = 8, .bits = 0x3fb999999999999a, .expected = {.type = DEVBUF_VALUE_REAL, .real = 0.1}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        FILE *file = begin_gguf("m", 3, 0, 2);
        put_gguf_key(file, "one", cases[i].gguf_type);
        put_number(file, cases[i].bits, cases[i].size);
        put_gguf_key(file, "many", GGUF_ARRAY);
        put_number(file, cases[i].gguf_type, 4);
        put_number(file, 2, 8);
        put_number(file, 0, cases[i].size);
        put_number(file, cases[i].bits, cases[i].size);
        end_file(file);
        devbuf_weights *weights = open_weights("m");
        assert_keys(weights, (const char *[]){"one", "many"}, 2);
        const devbuf_value *expected = &cases[i].expected;
        const devbuf_value values[] = {value_of(weights, "one", expected->type),
                                       element_of(value_of(weights, "many", DEVBUF_VALUE_ARRAY), 1, expected->type)};
        for (size_t j = 0; j < COUNT(values); j++) {
            assert_int_equal(values[j].integer, expected->integer);
            assert_memory_equal(&values[j].real, &expected->real, sizeof(double));
        }
        devbuf_weights_release(weights);
    }
}

static void arrays_nest_and_bad_calls_are_refused(void **state)
{
    (void)state;
    write_gguf("m", NULL, 0, (gguf_form){0});
    devbuf_weights *weights = open_weights("m");
    devbuf_value nested = value_of(weights, "j", DEVBUF_VALUE_ARRAY), text = value_of(weights, "i", DEVBUF_VALUE_TEXT);
    assert_int_equal(nested.length, 2);
    assert_string_equal(element_of(element_of(nested, 0, DEVBUF_VALUE_ARRAY), 1, DEVBUF_VALUE_TEXT).text, "bc");
    assert_int_equal(element_of(element_of(nested, 1, DEVBUF_VALUE_ARRAY), 0, DEVBUF_VALUE_UINT).integer, 7);
    assert_fails(devbuf_value_element(&nested, 2, &text), DEVBUF_ERR_NOT_FOUND, "the array has 2");
    assert_fails(devbuf_value_element(&text, 0, &nested), DEVBUF_ERR_INVALID, "not an array");
    assert_fails(devbuf_value_element(NULL, 0, &nested), DEVBUF_ERR_INVALID, "NULL");
    assert_fails(devbuf_weights_get_value(weights, "absent", &text), DEVBUF_ERR_NOT_FOUND, "absent");
    assert_fails(devbuf_weights_get_value(weights, "i", &(devbuf_value){0}), DEVBUF_ERR_INVALID, "struct_size");
    devbuf_weights_release(weights);
}

static void *get_tokens(void *weights)
{
    devbuf_value tokens = {.struct_size = sizeof tokens};
    devbuf_weights_get_value(weights, "tokens", &tokens);
    return (void *)tokens.elements;
}

static void a_vocabulary_is_read_once_for_all_threads(void **state)
{
    (void)state;
    char token[16], *template = (char *)make_bytes(200000, 1);
    FILE *file = begin_gguf("m", 3, 0, 2);
    put_gguf_key(file, "tokens", GGUF_ARRAY);
    put_number(file, GGUF_STRING, 4);
    put_number(file, VOCABULARY, 8);
    for (unsigned i = 0; i < VOCABULARY; i++) {
        snprintf(token, sizeof token, "%.0u", i);
        put_gguf_string(file, token);
    }
    put_gguf_key(file, "template", GGUF_STRING);
    put_number(file, 200000, 8);
    fwrite(template, 1, 200000, file);
    end_file(file);

    devbuf_weights *weights = open_weights("m");
    pthread_t other;
    void *seen_there = NULL;
    assert_int_equal(pthread_create(&other, NULL, get_tokens, weights), 0);
    const devbuf_value tokens = value_of(weights, "tokens", DEVBUF_VALUE_ARRAY);
    assert_int_equal(pthread_join(other, &seen_there), 0);
    assert_ptr_equal(seen_there, tokens.elements);
    for (unsigned i = 0; i < VOCABULARY; i++) {
        snprintf(token, sizeof token, "%.0u", i);
        assert_string_equal(element_of(tokens, i, DEVBUF_VALUE_TEXT).text, token);
    }
    const devbuf_value text = value_of(weights, "template", DEVBUF_VALUE_TEXT);
    assert_int_equal(text.length, 200000);
    assert_memory_equal(text.text, template, 200000);
    assert_int_equal(text.text[200000], 0);
    free(template);
    devbuf_weights_release(weights);
}

static void safetensors_shards_give_their_keys_once_each(void **state)
{
    (void)state;
    write_safetensors_header("m-1-of-3.safetensors",
                             "{\"__metadata__\":{\"z\":\"old\",\"a\":\"x\\u0000\\u00e9\",\"z\":\"new\"}}", 0);
    write_safetensors_header("m-2-of-3.safetensors", "{\"__metadata__\":null}", 0);
    write_safetensors_header("m-3-of-3.safetensors",
                             "{\"__metadata__\":{\"z\":\"later\",\"m\":\"\"},"
                             "\"t\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0]}}",
                             0);
    devbuf_weights *weights = open_weights(".");
    assert_keys(weights, (const char *[]){"z", "a", "m"}, 3);
    assert_string_equal(value_of(weights, "z", DEVBUF_VALUE_TEXT).text, "new");
    assert_int_equal(value_of(weights, "a", DEVBUF_VALUE_TEXT).length, 4);
    assert_memory_equal(value_of(weights, "a", DEVBUF_VALUE_TEXT).text, "x\0\xc3\xa9", 5);
    devbuf_weights_release(weights);
    weights = open_weights("m-2-of-3.safetensors");
    assert_keys(weights, NULL, 0);
    devbuf_weights_release(weights);
}

static void a_split_model_has_its_first_parts_values(void **state)
{
    (void)state;
    write_gguf("m-00001-of-00002.gguf", NULL, 0, (gguf_form){.part = 0, .parts = 2, .architecture = "llama"});
    write_gguf("m-00002-of-00002.gguf", NULL, 0, (gguf_form){.part = 1, .parts = 2});
    devbuf_weights *weights = open_weights("m-00002-of-00002.gguf");
    assert_string_equal(value_of(weights, "general.architecture", DEVBUF_VALUE_TEXT).text, "llama");
    assert_int_equal(value_of(weights, "split.no", DEVBUF_VALUE_UINT).integer, 0);
    devbuf_weights_release(weights);
}

static void a_repeated_gguf_key_fails_the_metadata_and_not_the_model(void **state)
{
    (void)state;
    FILE *file = begin_gguf("m", 3, 0, 2);
    for (uint64_t i = 0; i < 2; i++) {
        put_gguf_key(file, "k", GGUF_U32);
        put_number(file, i, 4);
    }
    end_file(file);
    devbuf_weights *weights = open_weights("m");
    assert_fails(devbuf_weights_get_key(weights, 0, &(const char *){0}), DEVBUF_ERR_FORMAT, "m: duplicate key \"k\"");
    devbuf_weights_release(weights);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_gguf_number_keeps_its_value_alone_and_in_an_array),
        scratch_test(arrays_nest_and_bad_calls_are_refused),
        scratch_test(a_vocabulary_is_read_once_for_all_threads),
        scratch_test(safetensors_shards_give_their_keys_once_each),
        scratch_test(a_split_model_has_its_first_parts_values),
        scratch_test(a_repeated_gguf_key_fails_the_metadata_and_not_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
