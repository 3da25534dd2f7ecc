#include "run.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char *read_and_close(int fd)
{
    struct stat info;
    assert_int_equal(fstat(fd, &info), 0);
    char *text = calloc(1, (size_t)info.st_size + 1);
    assert_non_null(text);
    assert_int_equal(pread(fd, text, (size_t)info.st_size, 0), info.st_size);
    close(fd);
    return text;
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    assert_non_null(value);
    return value ? value : "";
}

const outcome *run_devbuf(int status, const char *output_file, const char *const *argv)
{
    static outcome last;
    free(last.out);
    free(last.err);
    json_decref(last.json);
    last = (outcome){0};

    /* Some plugins crash on purpose. */
    assert_int_equal(setrlimit(RLIMIT_CORE, &(struct rlimit){0}), 0);
    int out = memfd_create("out", MFD_CLOEXEC), err = memfd_create("err", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    if (output_file && !*output_file)
        posix_spawn_file_actions_addclose(&actions, STDOUT_FILENO);
    else if (output_file)
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output_file, O_WRONLY, 0);
    pid_t child = 0;
    assert_int_equal(posix_spawn(&child, setting("DEVBUF_TEST_CLI"), &actions, NULL, (char **)argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);

    int ending = 0;
    assert_int_equal(waitpid(child, &ending, 0), child);
    last.status = WIFEXITED(ending) ? WEXITSTATUS(ending) : -WTERMSIG(ending);
    last.out = read_and_close(out);
    last.err = read_and_close(err);
    last.json = json_loads(last.out, 0, NULL);
    if (last.status != status) {
        fprintf(stderr, "%s\n%s\n", last.out, last.err);
        fail_msg("the status is %d, not %d", last.status, status);
    }
    return &last;
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("\"%s\" is not in:\n%s\n", part, text);
    _fail(file, line);
}

void assert_terminal_safe(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        assert_true((*c >= ' ' || *c == '\n') && *c != 0x7f && *c != 0xff);
    assert_null(strstr(text, "\xc2\x9b"));
}

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (!text)
        fail_msg("no string \"%s\"", key);
    return text ? text : "";
}

double number_of(const json_t *object, const char *key)
{
    if (!json_is_number(json_object_get(object, key)))
        fail_msg("no number \"%s\"", key);
    return json_number_value(json_object_get(object, key));
}

json_t *array_of(const json_t *object, const char *key)
{
    if (!json_is_array(json_object_get(object, key)))
        fail_msg("no array \"%s\"", key);
    return json_object_get(object, key);
}

json_t *find_in(const json_t *array, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (strcmp(text_of(json_array_get(array, i), key), value) == 0)
            return json_array_get(array, i);
    fail_msg("nothing has the %s \"%s\"", key, value);
    return NULL;
}

const char *faulty_plugin(const char *fault)
{
    assert_int_equal(setenv("DEVBUF_TEST_FAULT", fault, 1), 0);
    return setting("DEVBUF_TEST_FAULTY_PLUGIN");
}

const char *scratch_file(const char *content, size_t size)
{
    static struct {
        int fd;
        char path[32];
    } files[2];
    static size_t current;
    current = !current;
    if (files[current].fd)
        close(files[current].fd);
    files[current].fd = memfd_create("scratch", 0);
    assert_int_equal(write(files[current].fd, content, size), size);
    snprintf(files[current].path, sizeof files->path, "/proc/self/fd/%d", files[current].fd);
    return files[current].path;
}

const char *read_file(const char *path)
{
    static char *content;
    free(content);
    content = read_and_close(open(path, O_RDONLY | O_CLOEXEC));
    return content;
}
