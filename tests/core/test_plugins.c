/* Loading plugins: good ones, broken ones, and where they are looked for. */
#include "harness/jobs.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MODULE(name) MODULE_DIR "/" name ".so"

static uint64_t size_of(const char *file)
{
    struct stat status;
    assert_int_equal(stat(file, &status), 0);
    return status.st_size;
}

static const char *copy_start_of(const char *module, const char *name, uint64_t size)
{
    unsigned char *bytes = some_bytes(size, 0);
    int fd = open(module, O_RDONLY);
    assert_int_equal(read(fd, bytes, size), size);
    close(fd);
    return a_file(name, bytes, size);
}

static const char *copy_of(const char *module, const char *name)
{
    return copy_start_of(module, name, size_of(module));
}

static const char *a_subfolder(const char *name)
{
    const char *path = some_text("%s/%s", the_folder(), name);
    assert_int_equal(mkdir(path, 0700), 0);
    return path;
}

static devbuf_backend_info backend_at(devbuf_env *env, size_t index)
{
    devbuf_backend_info info = {sizeof info};
    assert_ok(devbuf_env_get_backend(env, index, &info));
    return info;
}

static devbuf_failed_plugin failure_at(devbuf_env *env, size_t index)
{
    devbuf_failed_plugin failure = {sizeof failure};
    assert_ok(devbuf_env_get_failed_plugin(env, index, &failure));
    return failure;
}

static void assert_refused(const char *file, devbuf_status status, const char *reason)
{
    devbuf_env *env = an_empty_env();
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(devbuf_env_load_plugin(env, file), status, reason);
        assert_error_has(strrchr(file, '/'));
        assert_int_equal(devbuf_env_backend_count(env), 0);
        assert_int_equal(devbuf_env_failed_plugin_count(env), 1);
        devbuf_failed_plugin failure = failure_at(env, 0);
        assert_non_null(strstr(failure.file, strrchr(file, '/')));
        assert_true(failure.reason[0] && strstr(failure.reason, reason));
        assert_int_equal(failure.status, status);
    }
    assert_ok(devbuf_env_load_plugin(env, MODULE("sample")));
}

static devbuf_env *env_from_search_path(const char *path)
{
    devbuf_env *env = an_empty_env();
    setenv("DEVBUF_PLUGIN_PATH", path, 1);
    devbuf_status status = devbuf_env_load_plugins(env, NULL);
    unsetenv("DEVBUF_PLUGIN_PATH");
    assert_ok(status);
    return env;
}

TEST(a_loaded_plugin_works_and_is_listed_with_its_file)
{
    devbuf_env *env = an_empty_env();
    assert_ok(devbuf_env_load_plugin(env, MODULE("sample")));
    assert_string_equal(backend_at(env, 0).name, "sample");
    assert_non_null(strstr(backend_at(env, 0).plugin, "/sample.so"));
    assert_buffer_has_seed(a_buffer(keep(KEPT_DEVICE, open_device(env, "sample")), 100, 1), 1);
}

TEST(loading_twice_does_nothing_under_any_name)
{
    devbuf_env *env = an_empty_env();
    const char *link = some_text("%s/link.so", the_folder());
    assert_int_equal(symlink(MODULE("sample"), link), 0);
    assert_ok(devbuf_env_load_plugin(env, MODULE("sample")));
    assert_ok(devbuf_env_load_plugin(env, MODULE("sample")));
    assert_ok(devbuf_env_load_plugin(env, link));
    assert_ok(devbuf_env_load_plugins(env, the_folder()));
    assert_int_equal(devbuf_env_backend_count(env), 1);
    assert_int_equal(devbuf_env_failed_plugin_count(env), 0);
}

TEST(plugin_code_stays_mapped_after_its_environment)
{
    const char *file = copy_of(MODULE("sample"), "own.so");
    devbuf_env *env = an_empty_env();
    assert_ok(devbuf_env_load_plugin(env, file));
    release_now(env);
    void *module = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(module);
    assert_int_equal(*(int *)dlsym(module, "sample_releases"), 1);
    assert_null(dlsym(RTLD_DEFAULT, "sample_releases"));
}

TEST(a_missing_file_is_not_found)
{
    assert_refused(MODULE("nowhere"), DEVBUF_ERR_NOT_FOUND, "");
}

TEST(a_file_that_is_no_plugin_is_a_format_error)
{
    assert_refused(a_file("text.so", "not a library\n", 14), DEVBUF_ERR_FORMAT, "");
    assert_refused(a_file("noise.so", some_bytes(9000, 1), 9000), DEVBUF_ERR_FORMAT, "");
    assert_refused(a_subfolder("folder.so"), DEVBUF_ERR_FORMAT, "");
    assert_refused(MODULE("no-entry"), DEVBUF_ERR_FORMAT, "devbuf_plugin_v1");
}

TEST(a_pipe_is_refused_without_waiting_for_a_writer)
{
    const char *pipe = some_text("%s/pipe.so", the_folder());
    assert_int_equal(mkfifo(pipe, 0600), 0);
    assert_refused(pipe, DEVBUF_ERR_FORMAT, "");
}

/* The dynamic loader maps a short file without complaint, and then dies of SIGBUS. */
TEST(a_truncated_plugin_is_a_format_error)
{
    const uint64_t sizes[] = {0, 4, 63, 64, 500, 1000, 4096, 5000, 8192};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_refused(copy_start_of(MODULE("sample"), some_text("cut%zu.so", i), sizes[i]), DEVBUF_ERR_FORMAT, "");
}

TEST(a_plugin_that_lacks_a_library_names_it)
{
    assert_refused(MODULE("needy"), DEVBUF_ERR_UNAVAILABLE, "libabsent.so");
}

TEST(a_plugin_of_another_abi_is_a_version_error)
{
    assert_refused(MODULE("other-abi"), DEVBUF_ERR_VERSION, "");
}

TEST(a_plugin_that_fails_half_way_leaves_nothing)
{
    const char *file = copy_of(MODULE("half"), "half.so");
    assert_refused(file, DEVBUF_ERR_DRIVER, "the firmware is too old");
    void *module = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(module);
    assert_int_equal(*(int *)dlsym(module, "sample_releases"), 4);
}

TEST(a_plugin_that_loads_at_last_is_no_longer_listed_as_failed)
{
    devbuf_env *env = an_empty_env();
    const char *file = some_text("%s/late.so", the_folder());
    assert_fails(devbuf_env_load_plugin(env, file), DEVBUF_ERR_NOT_FOUND, "late.so");
    devbuf_failed_plugin earlier = failure_at(env, 0);
    assert_ok(devbuf_env_load_plugin(env, copy_of(MODULE("sample"), "late.so")));
    assert_int_equal(devbuf_env_failed_plugin_count(env), 0);
    assert_string_equal(earlier.file, file);
}

TEST(a_folder_loads_in_name_order_past_its_bad_files)
{
    copy_of(MODULE("sample"), "d.so");
    copy_of(MODULE("half"), "c.so");
    copy_of(MODULE("another"), "b.so");
    copy_of(MODULE("sample"), "e.so");
    a_file("a.so", "text", 4);
    a_file("notes.txt", "text", 4);
    a_file("a.so.old", "text", 4);

    devbuf_env *env = an_empty_env();
    assert_ok(devbuf_env_load_plugins(env, the_folder()));
    assert_int_equal(devbuf_env_backend_count(env), 2);
    assert_string_equal(backend_at(env, 0).name, "another");
    assert_non_null(strstr(backend_at(env, 1).plugin, "/d.so"));
    assert_int_equal(devbuf_env_failed_plugin_count(env), 3);
    assert_int_equal(failure_at(env, 0).status, DEVBUF_ERR_FORMAT);
    assert_int_equal(failure_at(env, 1).status, DEVBUF_ERR_DRIVER);
    assert_int_equal(failure_at(env, 2).status, DEVBUF_ERR_EXISTS);
}

TEST(a_folder_that_cannot_be_read_fails)
{
    assert_fails(devbuf_env_load_plugins(the.env, some_text("%s/nowhere", the_folder())), DEVBUF_ERR_NOT_FOUND,
                 "nowhere");
    assert_int_not_equal(devbuf_env_load_plugins(the.env, MODULE("sample")), DEVBUF_OK);
    assert_error_has("sample.so");
}

TEST(the_search_path_comes_in_order_before_the_librarys_folder)
{
    const char *path = some_text("%s:%s/nowhere:%s/", a_subfolder("z"), the_folder(), a_subfolder("a"));
    copy_of(MODULE("sample"), "z/plugin.so");
    copy_of(MODULE("another"), "a/plugin.so");
    devbuf_env *env = env_from_search_path(path);
    assert_string_equal(backend_at(env, 0).name, "sample");
    assert_string_equal(backend_at(env, 1).name, "another");
    assert_non_null(devbuf_find_callbacks(env, "cpu"));
}

TEST(the_working_directory_is_never_searched)
{
    a_subfolder("devbuf");
    copy_of(MODULE("sample"), "plugin.so");
    copy_of(MODULE("sample"), "devbuf/plugin.so");
    int before = a_descriptor(".", O_RDONLY);
    assert_int_equal(chdir(the_folder()), 0);
    devbuf_env *searched[] = {env_from_search_path(""), env_from_search_path(":"), env_from_search_path("::/nowhere:")};
    /* A file that the caller names is a file, as for any other call, and not a library to look for. */
    devbuf_status named = devbuf_env_load_plugin(an_empty_env(), "plugin.so");
    assert_int_equal(fchdir(before), 0);

    assert_ok(named);
    for (size_t i = 0; i < COUNT_OF(searched); i++) {
        assert_null(devbuf_find_callbacks(searched[i], "sample"));
        assert_non_null(devbuf_find_callbacks(searched[i], "cpu"));
    }
}

typedef struct log_book {
    devbuf_env *env;
    int greetings;
} log_book;

static void write_log(void *user, devbuf_log_level level, const char *message)
{
    log_book *book = user;
    /* A callback may call back in, so no lock can be held around it. */
    if (level == DEVBUF_LOG_INFO && strstr(message, "sample says hello") && devbuf_env_backend_count(book->env) == 0)
        book->greetings++;
}

TEST(a_plugin_logs_through_its_environment)
{
    log_book book = {0};
    assert_ok(devbuf_env_create(&(devbuf_env_options){sizeof(devbuf_env_options), write_log, &book}, &book.env));
    assert_ok(devbuf_env_load_plugin(book.env, MODULE("sample")));
    devbuf_env_release(book.env);
    assert_int_equal(book.greetings, 1);
}

static devbuf_status load_good_and_bad(void *env)
{
    for (int round = 0; round < 20; round++) {
        REQUIRE(devbuf_env_load_plugin(env, MODULE("half")) == DEVBUF_ERR_DRIVER);
        REQUIRE(!devbuf_find_callbacks(env, "second-half"));
        TRY(devbuf_env_load_plugin(env, MODULE("sample")));
        REQUIRE(devbuf_find_callbacks(env, "sample"));
    }
    return DEVBUF_OK;
}

TEST(racing_loads_install_once_and_never_show_a_failed_half)
{
    devbuf_env *env = an_empty_env();
    run_jobs(load_good_and_bad, env, 0, 4);
    assert_int_equal(devbuf_env_backend_count(env), 1);
    assert_int_equal(devbuf_env_failed_plugin_count(env), 1);
}
