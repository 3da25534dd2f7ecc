/* Runs once for each backend. */
#include "checks.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* In the order in which they are saved: wider types first. */
static const sample model[] = {
    {.name = "scalar", .dtype = "F64", .rank = 0, .bytes = 8, .seed = 1},
    {.name = "\"\\\n\x01\xc3\xa9", .dtype = "BF16", .rank = 2, .shape = {1025, 1024}, .bytes = 2099200, .seed = 2},
    {.name = "odd", .dtype = "U8", .rank = 1, .shape = {3}, .bytes = 3, .seed = 3},
    {.name = "nibbles", .dtype = "F4", .rank = 2, .shape = {2, 3}, .bytes = 3, .seed = 4},
    {.name = "none", .dtype = "I8", .rank = 2, .shape = {0, 4}, .bytes = 0, .seed = 5},
};
enum { TENSORS = COUNT(model) };

static devbuf_tensor_info infos[TENSORS];
static devbuf_buffer *buffers[TENSORS];

/* The tensors are given in another order than the file's, and alternate between two devices. */
static void make_tensors(const char *spec)
{
    static const size_t order[TENSORS] = {2, 1, 3, 0, 4};
    devbuf_env *envs[] = {make_env(), make_env()};
    devbuf_device *devices[] = {open_device(envs[0], "cpu?strict=on"), open_device(envs[1], spec)};
    for (size_t i = 0; i < TENSORS; i++) {
        const sample *tensor = &model[order[i]];
        infos[i] = (devbuf_tensor_info){.struct_size = sizeof *infos,
                                        .name = tensor->name,
                                        .dtype = tensor->dtype,
                                        .rank = tensor->rank,
                                        .shape = tensor->rank ? (const int64_t *)tensor->shape : NULL};
        buffers[i] = make_buffer(devices[i % 2], tensor->bytes, tensor->seed);
    }
    for (size_t i = 0; i < COUNT(devices); i++) {
        devbuf_device_release(devices[i]);
        devbuf_env_release(envs[i]);
    }
}

static devbuf_status save(const char *path, const char *const *metadata, const devbuf_weights_options *options)
{
    return devbuf_weights_save(path, infos, buffers, TENSORS, metadata, options);
}

static void write_old_file(void)
{
    write_safetensors("m", model + 2, 1);
}

static void assert_only_the_old_file_is_there(void)
{
    assert_model_holds("m", model + 2, 1);
    DIR *folder = opendir(".");
    int entries = 0;
    while (folder && readdir(folder))
        entries++;
    assert_true(folder && closedir(folder) == 0);
    assert_int_equal(entries, 3);
}

static bool note_progress(void *user, uint64_t done, uint64_t total)
{
    *(uint64_t *)user = total - done;
    return true;
}

static void what_is_saved_opens_with_the_same_tensors_and_metadata(void **state)
{
    (void)state;
    make_tensors(device_under_test());
    for (uint64_t flags = 0; flags <= DEVBUF_FILE_DIRECT; flags += DEVBUF_FILE_DIRECT) {
        uint64_t left = 1;
        const devbuf_weights_options options = {
            .struct_size = sizeof options, .on_progress = note_progress, .user = &left, .file_flags = flags};
        assert_ok(save("m", (const char *[]){"format", "pt", "\"", "a\\\tb", NULL}, &options));
        assert_int_equal(left, 0);
        assert_model_holds("m", model, TENSORS);
    }
    devbuf_weights *weights = open_weights("m");
    devbuf_value value = {.struct_size = sizeof value};
    assert_ok(devbuf_weights_get_value(weights, "\"", &value));
    assert_string_equal(value.text, "a\\\tb");
    assert_int_equal(tensor_of(weights, 0).file_offset % 4096, 0);
    devbuf_weights_release(weights);
    release_all(buffers, TENSORS);
    assert_ok(devbuf_weights_save("m", NULL, NULL, 0, NULL, NULL));
    assert_model_holds("m", NULL, 0);
}

static void a_model_can_be_saved_over_the_file_that_it_is_read_from(void **state)
{
    (void)state;
    write_safetensors("blob", model + 2, 2);
    assert_int_equal(chmod("blob", 0640) | symlink("blob", "m"), 0);
    devbuf_weights *weights = open_weights("m");
    devbuf_device *device = open_test_device();
    /* A later release's larger struct. */
    struct {
        devbuf_tensor_info info;
        uint64_t later;
    } wide[2] = {{.info = tensor_of(weights, 1)}, {.info = tensor_of(weights, 0)}};
    for (size_t i = 0; i < 2; i++) {
        wide[i].info.struct_size = sizeof *wide;
        assert_ok(devbuf_weights_file_buffer(weights, device, 1 - i, 0, &buffers[i]));
    }
    assert_ok(devbuf_weights_save("m", &wide->info, buffers, 2, NULL, NULL));
    assert_model_holds("m", (sample[]){model[3], model[2]}, 2);
    assert_model_holds("blob", model + 2, 2);
    struct stat about;
    assert_int_equal(lstat("m", &about), 0);
    assert_int_equal(about.st_mode, S_IFREG | 0640);
    release_all(buffers, 2);
    devbuf_weights_release(weights);
    devbuf_device_release(device);
}

static void bad_arguments_leave_the_old_file(void **state)
{
    (void)state;
    write_old_file();
    make_tensors(device_under_test());
    assert_fails(save("m", (const char *[]){"k", NULL}, NULL), DEVBUF_ERR_INVALID, "has no value");
    assert_fails(save("m", (const char *[]){"k", "1", "k", "2", NULL}, NULL), DEVBUF_ERR_INVALID, "duplicate");
    assert_fails(save("m", (const char *[]){"k", "\xf0", NULL}, NULL), DEVBUF_ERR_INVALID, "not UTF-8");
    assert_fails(save("absent/m", NULL, NULL), DEVBUF_ERR_NOT_FOUND, "absent/m: cannot open its folder");
    assert_fails(save(".", NULL, NULL), DEVBUF_ERR_INVALID, "folder");
    const struct {
        devbuf_tensor_info info;
        devbuf_status status;
        const char *cause;
    } cases[] = {
        {.info = {.name = "none", .dtype = "U8"}, .status = DEVBUF_ERR_INVALID, .cause = "duplicate tensor name"},
        {.info = {.name = "__metadata__", .dtype = "U8"}, .status = DEVBUF_ERR_INVALID, .cause = "reserves"},
        {.info = {.name = "\xed\xa0\x80", .dtype = "U8"}, .status = DEVBUF_ERR_INVALID, .cause = "not UTF-8"},
        {.info = {.dtype = "U8"}, .status = DEVBUF_ERR_INVALID, .cause = "NULL"},
        {.info = {.name = "t", .dtype = "Q4_K"}, .status = DEVBUF_ERR_UNSUPPORTED, .cause = "Q4_K"},
        {.info = {.name = "t", .dtype = "F32"}, .status = DEVBUF_ERR_RANGE, .cause = "its buffer only 3"},
        {.info = {.name = "t", .dtype = "F4"}, .status = DEVBUF_ERR_INVALID, .cause = "whole number of bytes"},
        {.info = {.name = "t", .dtype = "U8", .rank = 1, .shape = (int64_t[]){-1}},
         .status = DEVBUF_ERR_INVALID,
         .cause = "negative"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        infos[0] = cases[i].info;
        infos[0].struct_size = sizeof *infos;
        assert_fails(save("m", NULL, NULL), cases[i].status, cases[i].cause);
    }
    infos[0].struct_size = 0;
    assert_fails(save("m", NULL, NULL), DEVBUF_ERR_INVALID, "struct_size is 0");
    release_all(buffers, TENSORS);
    assert_only_the_old_file_is_there();
}

static bool cancel(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return false;
}

static struct rlimit old_limit;

/* A limit on the size of files stands in for a full disk. */
static bool fill_disk(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 8192, .rlim_max = old_limit.rlim_max}) == 0;
}

static void a_cancellation_or_a_full_disk_leaves_the_old_file(void **state)
{
    (void)state;
    write_old_file();
    make_tensors(device_under_test());
    devbuf_weights_options options = {.struct_size = sizeof options, .on_progress = cancel};
    assert_fails(save("m", NULL, &options), DEVBUF_ERR_CANCELLED, "cancelled");

    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &old_limit), 0);
    options.on_progress = fill_disk;
    const devbuf_status midway = save("m", NULL, &options), at_once = save("m", NULL, NULL);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &old_limit), 0);
    assert_int_equal(midway, DEVBUF_ERR_IO);
    assert_fails(at_once, DEVBUF_ERR_IO, "too large");
    release_all(buffers, TENSORS);
    assert_only_the_old_file_is_there();
}

static bool die_when_all_is_written(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    return done < total || raise(SIGKILL) != 0;
}

static void a_kill_leaves_the_old_file(void **state)
{
    (void)state;
    write_old_file();
    const pid_t child = fork_beside_threads();
    if (child == 0) {
        make_tensors("cpu");
        const devbuf_weights_options options = {.struct_size = sizeof options, .on_progress = die_when_all_is_written};
        save("m", NULL, &options);
        _exit(1);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_model_holds("m", model + 2, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_kill_leaves_the_old_file), /* first, so that it forks before a driver has started threads */
        scratch_test(what_is_saved_opens_with_the_same_tensors_and_metadata),
        scratch_test(a_model_can_be_saved_over_the_file_that_it_is_read_from),
        scratch_test(bad_arguments_leave_the_old_file),
        scratch_test(a_cancellation_or_a_full_disk_leaves_the_old_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
