#include "checks.h"

#include <unistd.h>

static const sample model[] = {
    {.name = "token_embd.weight",
     .dtype = "Q4_K",
     .ggml_type = 12,
     .rank = 2,
     .shape = {3, 512},
     .bytes = 864,
     .seed = 1},
    {.name = "scale", .dtype = "F32", .ggml_type = 0, .rank = 0, .shape = {0}, .bytes = 4, .seed = 2},
    {.name = "none", .dtype = "F16", .ggml_type = 1, .rank = 2, .shape = {4, 0}, .bytes = 0, .seed = 3},
    {.name = "video.patch",
     .dtype = "BF16",
     .ggml_type = 30,
     .rank = 5,
     .shape = {2, 3, 1, 2, 2},
     .bytes = 48,
     .seed = 4},
    {.name = "odd", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {7}, .bytes = 7, .seed = 5},
};

static const char *with_records(const sample *tensors, const uint64_t *offsets, size_t count)
{
    FILE *file = begin_gguf("m", 3, count, 0);
    for (size_t i = 0; i < count; i++)
        put_gguf_record(file, &tensors[i], offsets[i]);
    put_zeros(file, 4096);
    end_file(file);
    return "m";
}

static const char *with_record(sample tensor, uint64_t offset)
{
    return with_records(&tensor, &offset, 1);
}

/* `times` entries of this key, whose value is a number of `size` bytes. */
static const char *with_entry(const char *key, uint32_t type, uint64_t value, size_t size, unsigned times)
{
    FILE *file = begin_gguf("m", 3, 0, times);
    while (times-- > 0) {
        put_gguf_key(file, key, type);
        put_number(file, value, size);
    }
    end_file(file);
    return "m";
}

/* Arrays of one array each, around an array that claims `count` items and has none. */
static const char *with_arrays(unsigned depth, uint32_t type, uint64_t count)
{
    FILE *file = begin_gguf("m", 3, 0, 1);
    put_gguf_key(file, "list", GGUF_ARRAY);
    while (depth-- > 0) {
        put_number(file, depth ? GGUF_ARRAY : type, 4);
        put_number(file, depth ? 1 : count, 8);
    }
    end_file(file);
    return "m";
}

static void write_parts(uint32_t total)
{
    write_gguf("m-00001-of-00003.gguf", NULL, 0, (gguf_form){.unpadded_end = true, 0, 3, total});
    write_gguf("m-00002-of-00003.gguf", model, 2, (gguf_form){.part = 1, 3, total});
    write_gguf("m-00003-of-00003.gguf", model + 2, 3, (gguf_form){.part = 2, 3, total});
}

static void both_versions_load_at_any_alignment_with_or_without_end_padding(void **state)
{
    (void)state;
    const uint32_t alignments[] = {0, 1, 24, 64, 4096};
    for (size_t i = 0; i < 4 * COUNT(alignments); i++) {
        write_gguf("m", model, COUNT(model),
                   (gguf_form){.version = 2 + i % 2, .alignment = alignments[i / 4], .unpadded_end = i / 2 % 2});
        assert_model_holds("m", model, COUNT(model));
    }
}

static void quantised_types_have_ggml_sizes_and_no_dlpack_type(void **state)
{
    (void)state;
    const sample tensors[] = {
        {.name = "a", .dtype = "Q8_1", .ggml_type = 9, .rank = 1, .shape = {64}, .bytes = 72, .seed = 1},
        {.name = "b", .dtype = "Q6_K", .ggml_type = 14, .rank = 1, .shape = {256}, .bytes = 210, .seed = 2},
        {.name = "c", .dtype = "MXFP4", .ggml_type = 39, .rank = 1, .shape = {32}, .bytes = 17, .seed = 3},
        {.name = "d", .dtype = "NVFP4", .ggml_type = 40, .rank = 1, .shape = {64}, .bytes = 36, .seed = 4},
        {.name = "e", .dtype = "Q1_0", .ggml_type = 41, .rank = 1, .shape = {128}, .bytes = 18, .seed = 5},
        {.name = "f", .dtype = "Q2_0", .ggml_type = 42, .rank = 1, .shape = {64}, .bytes = 18, .seed = 6}};
    write_gguf("m", tensors, COUNT(tensors), (gguf_form){0});
    assert_model_holds("m", tensors, COUNT(tensors));
    devbuf_weights *weights = open_weights("m");
    for (size_t i = 0; i < COUNT(tensors); i++) {
        assert_int_equal(tensor_of(weights, i).ggml_type, tensors[i].ggml_type);
        assert_int_equal(tensor_of(weights, i).dlpack_type.bits, 0);
    }
    devbuf_weights_release(weights);
}

static void a_header_of_many_windows_is_read_whole(void **state)
{
    (void)state;
    sample *tensors = make_samples(3000, 8);
    write_gguf("m", tensors, 3000, (gguf_form){0});
    assert_model_holds("m", tensors, 3000);
    free(tensors);
}

static void records_may_be_out_of_order_with_gaps(void **state)
{
    (void)state;
    devbuf_weights *weights = open_weights(with_records(model, (uint64_t[]){1024, 32}, 2));
    assert_string_equal(tensor_of(weights, 0).name, "scale");
    assert_int_equal(tensor_of(weights, 1).file_offset - tensor_of(weights, 0).file_offset, 1024 - 32);
    devbuf_weights_release(weights);
}

static void a_tensor_larger_than_its_type_says_is_never_cut_short(void **state)
{
    (void)state;
    /* One writer gives Q8_1 40 bytes to a block, and ggml 36. With one block, the rest hides in the padding. */
    for (uint64_t blocks = 1; blocks <= 256; blocks *= 256) {
        const sample wide = {
            .name = "a", .ggml_type = 9, .rank = 1, .shape = {32 * blocks}, .bytes = 40 * blocks, .seed = 1};
        write_gguf("m", (sample[]){wide, model[1]}, 2, (gguf_form){0});
        assert_refused("m", DEVBUF_ERR_FORMAT, "type 9 is Q8_1, with 36 bytes for 32 elements");
        write_gguf("m", (sample[]){model[1], wide}, 2, (gguf_form){.unpadded_end = true});
        assert_refused("m", DEVBUF_ERR_FORMAT, "cut short");
    }
    const sample plain = {.name = "a", .ggml_type = 0, .rank = 1, .shape = {8}, .bytes = 64, .seed = 1};
    write_gguf("m", (sample[]){plain, model[2], model[1]}, 3, (gguf_form){0});
    assert_refused("m", DEVBUF_ERR_FORMAT, "\"a\": its type and shape make 32 bytes, but the 32 after them");
}

static void a_tensor_smaller_than_its_type_says_names_the_type(void **state)
{
    (void)state;
    const sample narrow = {.name = "a", .ggml_type = 42, .rank = 1, .shape = {8192}, .bytes = 2176, .seed = 1};
    write_gguf("m", (sample[]){narrow, model[1]}, 2, (gguf_form){0});
    assert_refused("m", DEVBUF_ERR_FORMAT, "overlap those of \"scale\" (In ggml, type 42 is Q2_0");
    write_gguf("m", &narrow, 1, (gguf_form){0});
    assert_refused("m", DEVBUF_ERR_TRUNCATED, "Q2_0");
}

static void bytes_that_ggml_ignores_may_be_anything_where_the_size_is_certain(void **state)
{
    (void)state;
    const sample plain = {.name = "a", .ggml_type = 0, .rank = 1, .shape = {1}, .bytes = 32, .seed = 1};
    sample followed = model[0];
    followed.name = "followed";
    followed.bytes += 1000;
    write_gguf("m", (sample[]){plain, model[0], followed}, 3, (gguf_form){0});
    assert_ok(try_open("m"));
}

static void a_split_model_opens_from_any_part_or_its_folder(void **state)
{
    (void)state;
    write_parts(COUNT(model));
    assert_model_holds("m-00001-of-00003.gguf", model, COUNT(model));
    assert_model_holds("m-00003-of-00003.gguf", model, COUNT(model));
    assert_model_holds(".", model, COUNT(model));
}

static void a_split_model_must_be_whole(void **state)
{
    (void)state;
    write_parts(COUNT(model) + 1);
    assert_refused(".", DEVBUF_ERR_FORMAT, "split.tensors.count is 6, and the parts have 5");
    assert_int_equal(rename("m-00002-of-00003.gguf", "renamed"), 0);
    assert_refused("m-00001-of-00003.gguf", DEVBUF_ERR_NOT_FOUND,
                   "m-00002-of-00003.gguf: this shard of the model is missing");
    assert_refused("renamed", DEVBUF_ERR_FORMAT, "ends in -00002-of-00003.gguf");
    assert_int_equal(symlink("m-00003-of-00003.gguf", "m-00002-of-00003.gguf"), 0);
    assert_refused(".", DEVBUF_ERR_FORMAT, "its name says part 2 of 3, and its header part 3 of 3");
}

static void other_versions_and_byte_orders_are_named(void **state)
{
    (void)state;
    end_file(begin_gguf("m", 1, 0, 0));
    assert_refused("m", DEVBUF_ERR_VERSION, "version 1");
    end_file(begin_gguf("m", 4, 0, 0));
    assert_refused("m", DEVBUF_ERR_VERSION, "version 4");
    end_file(begin_gguf("m", 0x03000000, 0, 0));
    assert_refused("m", DEVBUF_ERR_UNSUPPORTED, "big-endian");
}

static void each_broken_record_is_refused_with_its_cause(void **state)
{
    (void)state;
    assert_refused(with_record((sample){.name = "t", .dtype = "", .ggml_type = 4, .rank = 1, .shape = {32}}, 0),
                   DEVBUF_ERR_UNSUPPORTED, "\"t\": unknown type 4");
    assert_refused(
        with_record((sample){.name = "t", .dtype = "", .ggml_type = UINT32_MAX, .rank = 1, .shape = {32}}, 0),
        DEVBUF_ERR_UNSUPPORTED, "type 4294967295");
    assert_refused(with_record((sample){.name = "t", .dtype = "", .ggml_type = 2, .rank = 2, .shape = {32, 16}}, 0),
                   DEVBUF_ERR_FORMAT, "Q4_0's block of 32");
    assert_refused(
        with_record((sample){.name = "t", .dtype = "", .ggml_type = 0, .rank = 2, .shape = {GIB * 4, GIB * 4}}, 0),
        DEVBUF_ERR_FORMAT, "overflows");
    assert_refused(with_record((sample){.name = "t", .dtype = "", .ggml_type = 0, .rank = 1, .shape = {UINT64_MAX}}, 0),
                   DEVBUF_ERR_FORMAT, "negative");
    assert_refused(with_record(model[1], 4), DEVBUF_ERR_FORMAT, "not a multiple of the alignment 32");
    assert_refused(with_record(model[1], UINT64_MAX - 31), DEVBUF_ERR_FORMAT, "overflows");
    assert_refused(with_records(model, (uint64_t[]){0, 32}, 2), DEVBUF_ERR_FORMAT, "overlap");
    assert_refused(with_records((sample[]){model[1], model[1]}, (uint64_t[]){0, 32}, 2), DEVBUF_ERR_FORMAT,
                   "duplicate");
}

static void each_broken_entry_is_refused_with_its_cause(void **state)
{
    (void)state;
    assert_refused(with_entry("general.alignment", GGUF_U32, 0, 4, 1), DEVBUF_ERR_FORMAT, "alignment 0");
    assert_refused(with_entry("general.alignment", GGUF_U32, 12, 4, 1), DEVBUF_ERR_FORMAT, "alignment 12");
    assert_refused(with_entry("general.alignment", GGUF_U16, 32, 2, 1), DEVBUF_ERR_FORMAT, "not a uint32");
    assert_refused(with_entry("general.alignment", GGUF_U32, 32, 4, 2), DEVBUF_ERR_FORMAT, "duplicate key");
    assert_refused(with_entry("split.count", GGUF_F32, 0, 4, 1), DEVBUF_ERR_FORMAT, "not an integer");
    assert_refused(with_entry("k", 13, 0, 8, 1), DEVBUF_ERR_FORMAT, "\"k\" has the unknown value type 13");
}

static void counts_past_the_limits_are_refused_unread(void **state)
{
    (void)state;
    end_file(begin_gguf("m", 3, DEVBUF_WEIGHTS_MAX_TENSORS + 1, 0));
    assert_refused("m", DEVBUF_ERR_FORMAT, "tensor count is past the limit");
    end_file(begin_gguf("m", 3, DEVBUF_WEIGHTS_MAX_TENSORS, 0));
    assert_refused("m", DEVBUF_ERR_TRUNCATED, "truncated");
    end_file(begin_gguf("m", 3, 0, UINT64_MAX));
    assert_refused("m", DEVBUF_ERR_FORMAT, "header past the limit");
    assert_refused(with_entry("k", GGUF_STRING, UINT64_MAX, 8, 1), DEVBUF_ERR_FORMAT, "header past the limit");
    assert_refused(with_arrays(1, GGUF_U32, UINT64_C(1) << 62), DEVBUF_ERR_FORMAT, "header past the limit");
    assert_refused(with_arrays(1, GGUF_STRING, GIB), DEVBUF_ERR_FORMAT, "header past the limit");
    assert_ok(try_open(with_arrays(DEVBUF_WEIGHTS_MAX_NESTING, GGUF_U32, 0)));
    assert_refused(with_arrays(DEVBUF_WEIGHTS_MAX_NESTING + 1, GGUF_U32, 0), DEVBUF_ERR_FORMAT, "nesting");
}

static void a_file_cut_anywhere_is_truncated(void **state)
{
    (void)state;
    write_gguf("m", model + 1, COUNT(model) - 1, (gguf_form){.unpadded_end = true});
    assert_every_cut_is_truncated("m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(both_versions_load_at_any_alignment_with_or_without_end_padding),
        scratch_test(quantised_types_have_ggml_sizes_and_no_dlpack_type),
        scratch_test(a_header_of_many_windows_is_read_whole),
        scratch_test(records_may_be_out_of_order_with_gaps),
        scratch_test(a_tensor_larger_than_its_type_says_is_never_cut_short),
        scratch_test(a_tensor_smaller_than_its_type_says_names_the_type),
        scratch_test(bytes_that_ggml_ignores_may_be_anything_where_the_size_is_certain),
        scratch_test(a_split_model_opens_from_any_part_or_its_folder),
        scratch_test(a_split_model_must_be_whole),
        scratch_test(other_versions_and_byte_orders_are_named),
        scratch_test(each_broken_record_is_refused_with_its_cause),
        scratch_test(each_broken_entry_is_refused_with_its_cause),
        scratch_test(counts_past_the_limits_are_refused_unread),
        scratch_test(a_file_cut_anywhere_is_truncated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
