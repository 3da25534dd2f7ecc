/* What a path means, for repositories and caches as they really are. */
#include "checks.h"

#include <sys/stat.h>
#include <unistd.h>

#define INDEX "model.safetensors.index.json"
#define TWO_SHARDS "{\"weight_map\": {\"a\": \"model-1-of-2.safetensors\", \"b\": \"model-2-of-2.safetensors\"}}"

static const sample model[] = {
    {.name = "a", .dtype = "F32", .ggml_type = 0, .rank = 1, .shape = {3}, .bytes = 12, .seed = 1},
    {.name = "b", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {5}, .bytes = 5, .seed = 2},
    {.name = "c", .dtype = "F16", .ggml_type = 1, .rank = 1, .shape = {9}, .bytes = 18, .seed = 3}};

/* Writes one tensor into each shard, and makes their folder. */
static void write_shards(const char *folder, const char *prefix, int width, const char *suffix, size_t first,
                         const sample *tensors, size_t count)
{
    mkdir(folder, 0700);
    for (size_t i = 0; i < count; i++) {
        char path[256];
        snprintf(path, sizeof path, "%s/%s%0*zu%s", folder, prefix, width, first + i, suffix);
        write_safetensors(path, &tensors[i], 1);
    }
}

static void write_two_shards(void)
{
    write_shards(".", "model-", 1, "-of-2.safetensors", 1, model, 2);
}

static void every_numbering_gives_every_shard(void **state)
{
    (void)state;
    static const struct {
        const char *prefix, *suffix;
        int width;
        size_t first, count;
    } sets[] = {
        {.prefix = "model-", .width = 5, .suffix = "-of-00011.safetensors", .first = 0, .count = 12},
        {.prefix = "model-", .width = 5, .suffix = "-of-00012.safetensors", .first = 0, .count = 12},
        {.prefix = "model-", .width = 5, .suffix = "-of-00001.safetensors", .first = 0, .count = 1},
        {.prefix = "model-", .width = 5, .suffix = "-of-000012.safetensors", .first = 1, .count = 12},
        {.prefix = "model-", .width = 5, .suffix = "-of-00011.safetensors", .first = 1, .count = 12},
        {.prefix = "model-", .width = 1, .suffix = "-of-12.safetensors", .first = 1, .count = 12},
        {.prefix = "7b_", .width = 2, .suffix = "_of_12.safetensors", .first = 1, .count = 12},
        {.prefix = "model.safetensors-", .width = 5, .suffix = "-of-00012.safetensors", .first = 1, .count = 12},
        {.prefix = "model.fp16-", .width = 5, .suffix = "-of-00012.safetensors", .first = 1, .count = 12},
        {.prefix = "model-", .width = 5, .suffix = "-of-00012.fp16.safetensors", .first = 1, .count = 12},
    };
    sample *tensors = make_samples(12, 8);
    for (size_t i = 0; i < COUNT(sets); i++) {
        const char folder[] = {(char)('a' + i), '\0'};
        write_shards(folder, sets[i].prefix, sets[i].width, sets[i].suffix, sets[i].first, tensors, sets[i].count);
        assert_model_holds(folder, tensors, sets[i].count);
    }
    free(tensors);
    assert_int_equal(remove("f/model-7-of-12.safetensors"), 0);
    assert_refused("f", DEVBUF_ERR_NOT_FOUND, "model-7-of-12.safetensors: this shard of the model is missing");
    write_shards("lone", "model-", 5, "-of-000163.safetensors", 1, model, 1);
    assert_refused("lone", DEVBUF_ERR_NOT_FOUND, "model-00002-of-000163.safetensors");
}

static void gguf_parts_may_be_numbered_from_zero_and_reached_through_a_link(void **state)
{
    (void)state;
    assert_int_equal(mkdir("in", 0700), 0);
    write_gguf("blob", model, 1, (gguf_form){.part = 0, .parts = 2, .total = 3});
    write_gguf("in/m-1-of-2.gguf", model + 1, 2, (gguf_form){.part = 1, .parts = 2, .total = 3});
    assert_int_equal(symlink("../blob", "in/m-0-of-2.gguf") | symlink("in/m-0-of-2.gguf", "current.gguf"), 0);
    assert_model_holds("in", model, 3);
    assert_model_holds("current.gguf", model, 3);
    assert_model_holds(".", model, 3);
    assert_int_equal(remove("blob"), 0);
    assert_refused("in", DEVBUF_ERR_NOT_FOUND, "m-0-of-2.gguf: it is a symbolic link to ../blob, which is missing");
}

static void a_link_to_an_index_finds_the_shards_beside_its_target(void **state)
{
    (void)state;
    write_shards("in", "model-", 1, "-of-2.safetensors", 1, model, 2);
    write_text("in/" INDEX, TWO_SHARDS);
    assert_int_equal(symlink("in/" INDEX, "current"), 0);
    assert_model_holds("current", model, 2);
}

static void an_index_that_names_the_standard_file_adds_the_others(void **state)
{
    (void)state;
    write_safetensors("model.safetensors", model, 2);
    write_safetensors("model_mtp.safetensors", model + 2, 1);
    write_text(INDEX, "{\"weight_map\": {\"a\": \"model.safetensors\", \"c\": \"model_mtp.safetensors\"}}");
    assert_model_holds(".", model, 3);
    assert_int_equal(remove("model_mtp.safetensors"), 0);
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "model_mtp.safetensors");
}

static void a_stale_index_does_not_hide_a_single_file(void **state)
{
    (void)state;
    write_safetensors("model.safetensors", model, 1);
    const char *const stale[] = {TWO_SHARDS, "{\"weight_map\": {\"gone\": \"model.safetensors\"}}", "{"};
    for (size_t i = 0; i < COUNT(stale); i++) {
        write_text(INDEX, stale[i]);
        assert_model_holds(".", model, 1);
    }
}

static void a_stale_index_gives_way_only_to_the_same_model(void **state)
{
    (void)state;
    write_text(INDEX, "{\"weight_map\": {\"a\": \"model-1-of-5.safetensors\", \"b\": \"model-2-of-5.safetensors\"}}");
    write_safetensors("value_head.safetensors", model + 2, 1);
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "they were not downloaded (The folder also has value_head.safetensors.)");
    assert_int_equal(remove("value_head.safetensors"), 0);
    write_two_shards();
    assert_model_holds(".", model, 2);
    assert_refused(INDEX, DEVBUF_ERR_NOT_FOUND, "the index is left from another version");
    write_safetensors("model-1-of-5.safetensors", model, 1);
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "model-2-of-2.safetensors");
}

static void a_single_file_beats_whole_shards_only_if_it_has_all_their_tensors(void **state)
{
    (void)state;
    write_two_shards();
    for (int indexed = 0; indexed < 2; indexed++) {
        if (indexed)
            write_text(INDEX, TWO_SHARDS);
        write_safetensors("model.safetensors", model, 3);
        assert_model_holds(".", model, 3);
        write_safetensors("model.safetensors", model + 1, 2);
        assert_refused(".", DEVBUF_ERR_INVALID,
                       indexed ? "model.safetensors and " INDEX : "model-2-of-2.safetensors and model.safetensors");
    }
}

static void a_whole_index_beats_every_file_but_the_standard_one(void **state)
{
    (void)state;
    write_safetensors("unet.safetensors", model, 1);
    write_safetensors("vae.safetensors", model + 2, 1);
    write_text("unet.safetensors.index.json", "{\"weight_map\": {\"a\": \"unet.safetensors\"}}");
    assert_model_holds(".", model, 1);

    write_shards(".", "unet-", 1, "-of-2.safetensors", 1, model, 2);
    write_text("unet.safetensors.index.json",
               "{\"weight_map\": {\"a\": \"unet-1-of-2.safetensors\", \"b\": \"unet-2-of-2.safetensors\"}}");
    assert_model_holds(".", model, 2);
    write_safetensors("unet.safetensors", model, 3);
    assert_model_holds(".", model, 2);
    assert_int_equal(remove("unet-2-of-2.safetensors") | remove("vae.safetensors"), 0);
    assert_model_holds(".", model, 3);
}

static void a_variant_is_never_taken_for_the_plain_model(void **state)
{
    (void)state;
    write_shards(".", "unet.fp16-", 1, "-of-2.safetensors", 1, model, 2);
    write_text("unet.safetensors.index.fp16.json",
               "{\"weight_map\": {\"a\": \"unet.fp16-1-of-2.safetensors\", \"b\": \"unet.fp16-2-of-2.safetensors\"}}");
    assert_model_holds(".", model, 2);
    write_safetensors("unet.safetensors", model, 3);
    assert_refused(".", DEVBUF_ERR_INVALID, "unet.safetensors and unet.safetensors.index.fp16.json");
    assert_int_equal(rename("unet.safetensors", "model.safetensors"), 0);
    assert_model_holds(".", model, 3);
}

static void a_vision_projector_is_never_the_model(void **state)
{
    (void)state;
    write_gguf("vision-f16.gguf", model + 2, 1, (gguf_form){.architecture = "clip"});
    write_text("m.MMPROJ-Q8_0.gguf", "not downloaded yet");
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "m.MMPROJ-Q8_0.gguf and vision-f16.gguf; to load such a file, name it");
    assert_model_holds("vision-f16.gguf", model + 2, 1);
    assert_int_equal(mkdir("Q4_K_M", 0700), 0);
    write_gguf("Q4_K_M/m.gguf", model, 2, (gguf_form){.architecture = "llama"});
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "name a sub-folder that has one: Q4_K_M");
    assert_int_equal(rename("Q4_K_M/m.gguf", "no-mmproj.gguf"), 0);
    assert_model_holds(".", model, 2);
}

static void a_clip_file_with_a_text_encoder_is_a_model(void **state)
{
    (void)state;
    for (int has_text_encoder = 0; has_text_encoder < 2; has_text_encoder++) {
        FILE *file = begin_gguf("vit.gguf", 3, 0, 2);
        put_gguf_key(file, "general.architecture", GGUF_STRING);
        put_gguf_string(file, "clip");
        put_gguf_key(file, "clip.has_text_encoder", GGUF_BOOL);
        put_number(file, (uint64_t)has_text_encoder, 1);
        end_file(file);
        assert_int_equal(try_open("."), has_text_encoder ? DEVBUF_OK : DEVBUF_ERR_NOT_FOUND);
    }
    write_gguf("llm.gguf", model, 2, (gguf_form){.architecture = "llama"});
    assert_refused(".", DEVBUF_ERR_INVALID, "llm.gguf and vit.gguf");
}

static void a_cached_repository_means_its_current_snapshot(void **state)
{
    (void)state;
    assert_int_equal(mkdir("refs", 0700) | mkdir("snapshots", 0700), 0);
    write_shards("snapshots/ab12", "model-", 1, "-of-2.safetensors", 1, model, 2);
    write_shards("snapshots/cd34", "model-", 1, "-of-3.safetensors", 1, model, 3);
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "snapshots/ab12 and snapshots/cd34");
    write_text("refs/main", "cd34\r\n");
    assert_model_holds(".", model, 3);
}

static void many_candidates_are_counted(void **state)
{
    (void)state;
    sample *tensors = make_samples(100, 8);
    write_shards(".", "step-", 3, ".safetensors", 0, tensors, 100);
    free(tensors);
    assert_refused(".", DEVBUF_ERR_INVALID, "step-020.safetensors and 79 more; name one");
}

static void pieces_of_a_file_that_was_cut_up_are_to_be_joined(void **state)
{
    (void)state;
    const char *const names[] = {"m.gguf.part1of2", "m.gguf-split-a", "m.gguf.001", "m.gguf.partaa"};
    for (size_t i = 0; i < COUNT(names); i++) {
        write_gguf(names[i], model, 3, (gguf_form){0});
        assert_ok(try_open(names[i]));
        assert_int_equal(truncate(names[i], 100), 0);
        assert_refused(names[i], DEVBUF_ERR_TRUNCATED, "one piece of m.gguf; join");
        assert_refused(".", DEVBUF_ERR_TRUNCATED, "join");
        write_text(names[i], "the middle of a tensor");
        assert_refused(names[i], DEVBUF_ERR_FORMAT, "join");
        assert_int_equal(remove(names[i]), 0);
    }
    write_text("m.gguf.part", "GGUF");
    assert_refused("m.gguf.part", DEVBUF_ERR_TRUNCATED, "download");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_numbering_gives_every_shard),
        scratch_test(gguf_parts_may_be_numbered_from_zero_and_reached_through_a_link),
        scratch_test(a_link_to_an_index_finds_the_shards_beside_its_target),
        scratch_test(an_index_that_names_the_standard_file_adds_the_others),
        scratch_test(a_stale_index_does_not_hide_a_single_file),
        scratch_test(a_stale_index_gives_way_only_to_the_same_model),
        scratch_test(a_single_file_beats_whole_shards_only_if_it_has_all_their_tensors),
        scratch_test(a_whole_index_beats_every_file_but_the_standard_one),
        scratch_test(a_variant_is_never_taken_for_the_plain_model),
        scratch_test(a_vision_projector_is_never_the_model),
        scratch_test(a_clip_file_with_a_text_encoder_is_a_model),
        scratch_test(a_cached_repository_means_its_current_snapshot),
        scratch_test(many_candidates_are_counted),
        scratch_test(pieces_of_a_file_that_was_cut_up_are_to_be_joined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
