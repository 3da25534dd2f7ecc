/* Indexes, folders, files that are no model, and other projects' files. */
#include "checks.h"

#include <sys/stat.h>
#include <unistd.h>

#define FIRST "model-00001-of-00002.safetensors"
#define SECOND "model-00002-of-00002.safetensors"
#define INDEX "model.safetensors.index.json"
#define MAP "\"weight_map\": {\"a\": \"" SECOND "\", \"z\": \"" FIRST "\", \"m\": \"./" FIRST "\"}"

static const sample model[] = {
    {.name = "z", .dtype = "F32", .ggml_type = 0, .rank = 1, .shape = {3}, .bytes = 12, .seed = 1},
    {.name = "m", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {5}, .bytes = 5, .seed = 2},
    {.name = "a", .dtype = "F16", .ggml_type = 1, .rank = 1, .shape = {9}, .bytes = 18, .seed = 3}};

static const char *with_index(const char *text)
{
    write_safetensors(FIRST, model, 2);
    write_safetensors(SECOND, model + 2, 1);
    write_text(INDEX, text);
    return INDEX;
}

static void an_index_opens_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "{" MAP "}",
        "\xef\xbb\xbf{\r\n\t" MAP "\r\n}\r\n",
        "\n  {\"metadata\": {\"total_size\": 1.5, \"x\": [null, {}]}, \"n\": 3, " MAP ", \"ok\": true}\n\n",
    };
    for (size_t i = 0; i < COUNT(forms); i++) {
        assert_model_holds(with_index(forms[i]), model, 3);
        assert_model_holds("./", model, 3);
    }
    assert_model_holds(SECOND, model + 2, 1);
}

static void the_index_chooses_between_copies_and_loses_no_tensor(void **state)
{
    (void)state;
    with_index("{\"weight_map\": {\"z\": \"" FIRST "\", \"a\": \"" SECOND "\"}}");
    sample stale = model[0];
    stale.seed = 99;
    write_safetensors(SECOND, (sample[]){stale, model[2]}, 2);
    assert_model_holds(INDEX, model, 3);
}

static void the_links_of_a_hugging_face_cache_work(void **state)
{
    (void)state;
    with_index("{" MAP "}");
    assert_int_equal(mkdir("blobs", 0700) | mkdir("snapshot", 0700), 0);
    assert_int_equal(rename(INDEX, "blobs/0") | rename(FIRST, "blobs/1") | rename(SECOND, "blobs/2"), 0);
    assert_int_equal(symlink("../blobs/0", "snapshot/" INDEX) | symlink("../blobs/1", "snapshot/" FIRST) |
                         symlink("../blobs/2", "snapshot/" SECOND),
                     0);
    assert_model_holds("snapshot", model, 3);
    assert_model_holds("snapshot/" INDEX, model, 3);
}

static void a_shard_name_cannot_leave_the_folder(void **state)
{
    (void)state;
    write_safetensors("outside", model, 1);
    assert_int_equal(mkdir("in", 0700) | mkdir("in/sub..", 0700), 0);
    char *absolute = realpath("outside", NULL), text[5000];
    const char *names[] = {"../outside", "sub../../../outside", "\\u002e\\u002e\\/outside", "..", absolute};
    for (size_t i = 0; i < COUNT(names); i++) {
        snprintf(text, sizeof text, "{\"weight_map\": {\"z\": \"%s\"}}", names[i]);
        write_text("in/" INDEX, text);
        assert_refused("in", DEVBUF_ERR_FORMAT, "outside the index's folder");
    }
    free(absolute);
    write_safetensors("in/sub../..shard", model, 1);
    write_text("in/" INDEX, "{\"weight_map\": {\"z\": \"sub../..shard\"}}");
    assert_model_holds("in", model, 1);
}

static void each_broken_index_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"hidden_size\": 384}", "no \"weight_map\""},
        {"{\"total_size\": NaN,\n" MAP "}", "at byte 15: a value expected, at: NaN,"},
        {"{\"weight_map\": {}}", "is empty"},
        {"{\"weight_map\": []}", "an object expected"},
        {"{" MAP ", " MAP "}", "duplicate"},
        {"{\"weight_map\": {\"z\": \"" FIRST "\", \"z\": \"" SECOND "\"}}", "duplicate tensor name"},
        {"{\"weight_map\": {\"z\": 1}}", "not a file name"},
        {"{\"weight_map\": {\"z\": \"" FIRST "\\u0000x\"}}", "not a file name"},
        {"{\"weight_map\": {\"z\": \"" SECOND "\"}}", "puts tensor \"z\" in " SECOND},
        {"{\"weight_map\": {\"z\": \"" INDEX "\"}}", "not a safetensors file"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(with_index(cases[i][0]), DEVBUF_ERR_FORMAT, cases[i][1]);
    assert_every_cut_is_truncated(with_index("{" MAP "}"));
}

static void a_bad_shard_is_named_with_or_without_an_index(void **state)
{
    (void)state;
    for (int indexed = 0; indexed < 2; indexed++) {
        with_index("{" MAP "}");
        if (!indexed)
            assert_int_equal(remove(INDEX), 0);
        assert_model_holds(".", model, 3);
        write_text(SECOND, "version https://git-lfs.github.com/spec/v1\n");
        assert_refused(".", DEVBUF_ERR_FORMAT, SECOND ": this is a Git LFS pointer");
        assert_int_equal(remove(FIRST), 0);
        assert_refused(".", DEVBUF_ERR_NOT_FOUND, FIRST ": this shard of the model is missing");
    }
}

static void a_folder_gives_its_one_model(void **state)
{
    (void)state;
    write_text("config.json", "{}");
    write_text("._b.gguf", "what macOS leaves beside a file");
    assert_refused(".", DEVBUF_ERR_NOT_FOUND, "no safetensors or GGUF file");
    write_text("pytorch_model.bin", "PK\3\4 and so on");
    assert_refused(".", DEVBUF_ERR_FORMAT, "pickle");
    write_gguf("b.gguf", model, 1, (gguf_form){0});
    assert_model_holds(".", model, 1);
    write_safetensors("a.safetensors", model, 2);
    assert_refused(".", DEVBUF_ERR_INVALID, "several models, such as a.safetensors and b.gguf");
    write_safetensors("model.safetensors", model, 3);
    assert_model_holds(".", model, 3);
}

static void files_that_are_no_model_are_named_for_what_they_are(void **state)
{
    (void)state;
#define BYTES(text) text, sizeof(text) - 1
    static const struct {
        const char *bytes;
        size_t size;
        const char *cause;
    } cases[] = {
        {BYTES("\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 1\r\n"),
         "Git LFS pointer"},
        {BYTES("PK\3\4\0\0\0\0\0\0\0\0archive/data.pkl"), "pickle"},
        {BYTES("\x80\2\x8a\nl\xfc\x9c"), "pickle"},
        {BYTES("tjgg\3\0\0\0\0\x7d\0\0"), "before GGUF"},
        {BYTES("\x1f\x8b\x08\0\0\0\0\0\0\3"), "decompress it"},
        {BYTES("\x93NUMPY\1\0v\0{'descr'"), "a NumPy array; convert it"},
        {BYTES("\x89HDF\r\n\x1a\n\0\0"), "an HDF5 file; convert it"},
        {BYTES("{\0\"\0w\0e\0i\0g\0h\0t\0"), "UTF-16"},
        {BYTES("[\"a\", \"list\"]"), "an object expected"},
        {BYTES("\n<!DOCTYPE html>"), "HTML"},
        {BYTES("\xff\xfe{\0\"\0w\0e\0"), "UTF-16"},
        {BYTES("prefix:GGUF\3\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), "not a safetensors file, a GGUF file"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_file("m", cases[i].bytes, cases[i].size);
        assert_refused("m", DEVBUF_ERR_FORMAT, cases[i].cause);
    }
    write_file("m", BYTES("\0\0\0\0\0\0\0\2{}"));
    assert_refused("m", DEVBUF_ERR_UNSUPPORTED, "big-endian");
    assert_refused("absent", DEVBUF_ERR_NOT_FOUND, "absent: cannot open");
    assert_refused("", DEVBUF_ERR_INVALID, "path");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", DEVBUF_ERR_IO, "not a regular file");
}

static void files_are_closed_by_the_last_release_or_a_failure(void **state)
{
    (void)state;
    int before = count_open_files();
    devbuf_weights *weights = open_weights(with_index("{" MAP "}"));
    devbuf_weights_release(devbuf_weights_retain(weights));
    assert_true(count_open_files() > before);
    devbuf_weights_release(weights);
    assert_int_equal(remove(SECOND), 0);
    assert_refused(INDEX, DEVBUF_ERR_NOT_FOUND, SECOND);
    assert_int_equal(count_open_files(), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_index_opens_however_it_was_saved),
        scratch_test(the_index_chooses_between_copies_and_loses_no_tensor),
        scratch_test(the_links_of_a_hugging_face_cache_work),
        scratch_test(a_shard_name_cannot_leave_the_folder),
        scratch_test(each_broken_index_is_refused_with_its_cause),
        scratch_test(a_bad_shard_is_named_with_or_without_an_index),
        scratch_test(a_folder_gives_its_one_model),
        scratch_test(files_that_are_no_model_are_named_for_what_they_are),
        scratch_test(files_are_closed_by_the_last_release_or_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
