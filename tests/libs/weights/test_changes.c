/* Files that change under an open model, and models with more files than the process may open. */
#include "checks.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHARDS = 300, DESCRIPTOR_LIMIT = 256, SHARD_BYTES = 8 };

static const sample model[] = {{.name = "a", .dtype = "U8", .rank = 1, .shape = {5}, .bytes = 5, .seed = 1},
                               {.name = "b", .dtype = "U8", .rank = 1, .shape = {5}, .bytes = 5, .seed = 2}};

/* Writes into the file itself, as cp does. The size stays the same. */
static void rewrite_with(const sample *tensors, size_t count)
{
    write_safetensors("new", tensors, count);
    FILE *from = fopen("new", "rb"), *to = fopen("m", "wb");
    assert_true(from && to);
    for (int byte; (byte = getc(from)) != EOF;)
        putc(byte, to);
    fclose(from);
    end_file(to);
}

static void rewrite_in_place(void)
{
    rewrite_with((sample[]){model[1], model[0]}, 2);
}

static devbuf_weights *open_old_model(void)
{
    write_safetensors("m", model, 2);
    backdate("m");
    return open_weights("m");
}

static void a_rewritten_file_is_refused_by_every_call_that_reads(void **state)
{
    (void)state;
    devbuf_weights *weights = open_old_model();
    devbuf_device *device = open_test_device();
    devbuf_buffer *buffer = NULL, *own = make_buffer(device, 5, 9);
    assert_ok(devbuf_weights_file_buffer(weights, device, 0, 0, &buffer));
    devbuf_buffer_release(buffer);
    rewrite_in_place();
    assert_fails(devbuf_weights_load(weights, device, NULL, 1, NULL, &buffer), DEVBUF_ERR_IO,
                 "m: the file was modified");
    assert_fails(devbuf_weights_load_into(weights, &own, NULL, 1, NULL), DEVBUF_ERR_IO, "modified");
    assert_buffer_has_seed(own, 9);
    assert_fails(devbuf_weights_file_buffer(weights, device, 0, 0, &buffer), DEVBUF_ERR_IO, "modified");
    assert_fails(devbuf_weights_get_key(weights, 0, &(const char *){0}), DEVBUF_ERR_IO, "modified");
    devbuf_buffer_release(own);
    devbuf_device_release(device);
    devbuf_weights_release(weights);
}

static bool rewrite_on_progress(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    rewrite_in_place();
    return true;
}

static void a_file_rewritten_during_a_load_fails_it(void **state)
{
    (void)state;
    devbuf_weights *weights = open_old_model();
    devbuf_device *device = open_test_device();
    devbuf_buffer *buffer = NULL;
    const devbuf_weights_options options = {.struct_size = sizeof options, .on_progress = rewrite_on_progress};
    assert_fails(devbuf_weights_load(weights, device, NULL, 1, &options, &buffer), DEVBUF_ERR_IO, "modified");
    assert_null(buffer);
    devbuf_device_release(device);
    devbuf_weights_release(weights);
}

static void an_open_file_may_be_renamed_replaced_or_deleted(void **state)
{
    (void)state;
    devbuf_weights *weights = open_old_model();
    devbuf_device *device = open_test_device();
    devbuf_buffer *buffer = NULL;
    assert_int_equal(chmod("m", 0400) | rename("m", "moved") | remove("moved"), 0);
    write_safetensors("m", model + 1, 1);
    assert_ok(devbuf_weights_load(weights, device, NULL, 1, NULL, &buffer));
    assert_buffer_has_seed(buffer, model[0].seed);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    devbuf_weights_release(weights);
}

static void a_file_that_was_only_touched_or_linked_still_loads(void **state)
{
    (void)state;
    const sample vector = {.name = "a", .dtype = "F32", .rank = 1, .shape = {50000}, .bytes = 200000, .seed = 3};
    write_safetensors("s", &vector, 1);
    write_gguf("g", &vector, 1, (gguf_form){0});
    devbuf_device *device = open_test_device();
    for (const char *const *path = (const char *[]){"s", "g", NULL}; *path; path++) {
        backdate(*path);
        devbuf_weights *weights = open_weights(*path);
        assert_int_equal(utimensat(AT_FDCWD, *path, NULL, 0), 0);
        assert_int_equal(link(*path, "link"), 0);
        devbuf_buffer *buffers[2];
        assert_ok(devbuf_weights_load(weights, device, NULL, 1, NULL, &buffers[0]));
        assert_ok(devbuf_weights_file_buffer(weights, device, 0, 0, &buffers[1]));
        assert_buffer_has_seed(buffers[0], vector.seed);
        assert_buffer_has_seed(buffers[1], vector.seed);
        release_all(buffers, 2);
        devbuf_weights_release(weights);
        assert_int_equal(remove("link"), 0);
    }
    devbuf_device_release(device);
}

static void an_edit_to_a_gguf_files_table_of_tensors_is_refused(void **state)
{
    (void)state;
    const sample vector = {.name = "before", .dtype = "F32", .rank = 1, .shape = {8}, .bytes = 32, .seed = 3};
    write_gguf("g", &vector, 1, (gguf_form){0});
    backdate("g");
    devbuf_weights *weights = open_weights("g");
    const int fd = open("g", O_RDWR | O_CLOEXEC);
    char name[sizeof "before"] = "";
    off_t offset = 0;
    while (pread(fd, name, sizeof name - 1, offset) > 0 && strcmp(name, vector.name) != 0)
        offset++;
    assert_string_equal(name, vector.name);
    assert_int_equal(pwrite(fd, "B", 1, offset), 1);
    close(fd);
    assert_fails(devbuf_weights_get_key(weights, 0, &(const char *){0}), DEVBUF_ERR_IO, "modified");
    devbuf_weights_release(weights);
}

static void another_checkpoint_with_the_same_header_is_refused(void **state)
{
    (void)state;
    sample *tensors = make_samples(3, 100000);
    write_safetensors("m", tensors, 3);
    backdate("m");
    devbuf_weights *weights = open_weights("m");
    tensors[1].seed += 100;
    rewrite_with(tensors, 3);
    free(tensors);
    devbuf_device *device = open_test_device();
    assert_fails(devbuf_weights_load(weights, device, NULL, 1, NULL, &(devbuf_buffer *){0}), DEVBUF_ERR_IO, "modified");
    devbuf_device_release(device);
    devbuf_weights_release(weights);
}

static bool check_rising(void *user, uint64_t done, uint64_t total)
{
    uint64_t *last = user;
    const bool is_sound = done > *last && total == (uint64_t)SHARDS * SHARD_BYTES;
    *last = done;
    return is_sound;
}

static void a_model_may_have_more_shards_than_the_process_has_descriptors(void **state)
{
    (void)state;
    sample *tensors = make_samples(SHARDS, SHARD_BYTES);
    char path[64];
    for (size_t i = 0; i < SHARDS; i++) {
        snprintf(path, sizeof path, "model-%05zu-of-%05d.safetensors", i + 1, SHARDS);
        write_safetensors(path, &tensors[i], 1);
    }
    free(tensors);
    devbuf_device *device = open_test_device();
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = DESCRIPTOR_LIMIT, .rlim_max = limit.rlim_max}), 0);
    devbuf_weights *weights = open_weights(".");
    assert_in_range(count_open_files(), 0, DESCRIPTOR_LIMIT / 2 + 8);

    assert_int_equal(mkdir("elsewhere", 0700) | chdir("elsewhere"), 0);
    devbuf_buffer *buffers[SHARDS], *in_file = NULL;
    uint64_t done = 0;
    const devbuf_weights_options options = {
        .struct_size = sizeof options, .on_progress = check_rising, .user = &done, .file_flags = DEVBUF_FILE_DIRECT};
    assert_ok(devbuf_weights_load(weights, device, NULL, SHARDS, &options, buffers));
    assert_int_equal(done, SHARDS * SHARD_BYTES);
    for (size_t i = 0; i < SHARDS; i++) {
        assert_buffer_has_seed(buffers[i], i);
        assert_ok(devbuf_weights_file_buffer(weights, device, i, DEVBUF_FILE_DIRECT, &in_file));
        assert_buffer_has_seed(in_file, i);
        devbuf_buffer_release(in_file);
    }
    release_all(buffers, SHARDS);

    assert_int_equal(chdir("..") | rename("model-00299-of-00300.safetensors", "moved"), 0);
    assert_fails(devbuf_weights_get_key(weights, 0, &(const char *){0}), DEVBUF_ERR_IO, "cannot open it again");
    assert_int_equal(link("model-00298-of-00300.safetensors", "model-00299-of-00300.safetensors"), 0);
    assert_fails(devbuf_weights_load(weights, device, NULL, SHARDS, NULL, buffers), DEVBUF_ERR_IO,
                 "00299-of-00300.safetensors: the file was replaced");
    assert_int_equal(rename("moved", "model-00299-of-00300.safetensors"), 0);
    assert_ok(devbuf_weights_get_key(weights, 0, &(const char *){0}));
    devbuf_weights_release(weights);
    devbuf_device_release(device);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_rewritten_file_is_refused_by_every_call_that_reads),
        scratch_test(a_file_rewritten_during_a_load_fails_it),
        scratch_test(an_open_file_may_be_renamed_replaced_or_deleted),
        scratch_test(a_file_that_was_only_touched_or_linked_still_loads),
        scratch_test(an_edit_to_a_gguf_files_table_of_tensors_is_refused),
        scratch_test(another_checkpoint_with_the_same_header_is_refused),
        scratch_test(a_model_may_have_more_shards_than_the_process_has_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
