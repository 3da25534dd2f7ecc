/* The profile's file, when the program or its surroundings misbehave. Programs that must crash or exit are this one,
 * run again with a role. */
#include "fixture.h"
#include "profile/event.h"
#include "support/six.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY_WRITES = 20000, NOT_RAISED = 77 }; /* That many events fill both of the writer's buffers several times. */

/* The buffer keeps its environment alive. */
static devbuf_buffer *labelled(devbuf_env *env, const char *label)
{
    devbuf_device *device = open_device(env, "six");
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, 64, NULL, &buffer));
    devbuf_buffer_set_label(buffer, label);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return buffer;
}

static void *write_many(void *buffer)
{
    for (int i = 0; i < MANY_WRITES; i++)
        if (devbuf_buffer_write(buffer, 0, "abcd", 4) != DEVBUF_OK)
            abort();
    return NULL;
}

static devbuf_buffer *kept;

static void release_kept(void)
{
    devbuf_buffer_release(kept);
}

/* This program knows nothing of profiling, and has no log. */
static int play(const char *role)
{
    if (strcmp(role, "raised") == 0 && !getauxval(AT_SECURE))
        return NOT_RAISED;
    if (strcmp(role, "limited") == 0)
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 100000, .rlim_max = 100000}), 0);
    devbuf_env *env = NULL;
    assert_ok(devbuf_env_create(NULL, &env));
    const devbuf_callbacks six = six_callbacks();
    assert_ok(devbuf_install(env, "six", &six));
    atexit(release_kept);
    kept = labelled(devbuf_env_retain(env), "released at exit");
    static devbuf_buffer *volatile leaked;
    leaked = labelled(env, role);
    if (strcmp(role, "limited") == 0)
        write_many(leaked);
    if (strcmp(role, "crash") == 0) {
        while (!strstr(read_file("p.json"), "\"crash\""))
            usleep(1000);
        raise(SIGKILL);
    }
    return 0;
}

/* Returns the wait status. `setting` is one more variable, or NULL. Standard error goes to the file "errors". */
static int run(const char *program, const char *role, const char *setting)
{
    char *arguments[] = {(char *)program, (char *)role, NULL};
    char *variables[] = {"DEVBUF_PROFILE=p.json", "ASAN_OPTIONS=detect_leaks=0", (char *)setting, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "errors", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child = 0;
    int status = 0;
    assert_int_equal(posix_spawn(&child, program, &actions, NULL, arguments, variables), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static int run_self(const char *role, const char *setting)
{
    return run("/proc/self/exe", role, setting);
}

static void assert_has_only_label(const char *label, const char *path_format, int id)
{
    char path[64];
    snprintf(path, sizeof path, path_format, id);
    const json_t *events = load_trace(path);
    only_event(events, "label", label);
    assert_int_equal(count_events(events, "label", NULL), 1);
}

static void a_program_that_leaks_and_exits_leaves_a_whole_profile(void **state)
{
    (void)state;
    assert_int_equal(run_self("leak", NULL), 0);
    only_event(load_trace("p.json"), "devbuf_end", NULL);
    const json_t *unreleased = array_of(devbuf(0, "profile", "p.json", "--json")->json, "unreleased");
    assert_int_equal(json_array_size(unreleased), 1);
    assert_true(number_of(find_in(unreleased, "label", "leak"), "bytes") == 64);
}

static void a_crash_leaves_valid_json(void **state)
{
    (void)state;
    assert_int_equal(WTERMSIG(run_self("crash", NULL)), SIGKILL);
    only_event(load_trace("p.json"), "label", "crash");
    const outcome *result = devbuf(0, "profile", "p.json");
    assert_contains(result->err, "cut off");
    assert_contains(result->out, "Live where the profile stops: 2 buffers");
}

static void a_file_that_cannot_grow_keeps_its_whole_events(void **state)
{
    (void)state;
    assert_int_equal(run_self("limited", NULL), 0);
    assert_string_equal(read_file("errors"), "devbuf: profiling has stopped: cannot write p.json: File too large\n");
    assert_true(count_events(load_trace("p.json"), "write", "limited") > 400);
}

static void assert_stops_with_one_warning(devbuf_buffer *buffer, const char *reason)
{
    write_many(buffer);
    assert_buffer_equals(buffer, 0, "abcd", 4);
    devbuf_buffer_release(buffer);
    assert_int_equal(warning_count, 1);
    assert_contains(last_warning, reason);
    warning_count = 0;
}

static void a_full_disk_or_a_bad_path_gives_one_warning(void **state)
{
    (void)state;
    assert_stops_with_one_warning(labelled(profiled_env("/dev/full"), "x"), "No space left");
    assert_stops_with_one_warning(labelled(profiled_env("none/p.json"), "x"), "none/p.json: No such file");
    assert_stops_with_one_warning(labelled(profiled_env("."), "x"), "Is a directory");
}

static void a_pipe_that_is_closed_or_stalled_gives_one_warning(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_stops_with_one_warning(labelled(profiled_env("pipe"), "x"), "Broken pipe");
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_stops_with_one_warning(labelled(profiled_env("pipe"), "x"), "stopped reading");
    devbuf_buffer *buffer = labelled(profiled_env("pipe"), "x");
    close(reader);
    assert_stops_with_one_warning(buffer, "Broken pipe");
}

static void many_threads_lose_no_event_and_take_no_more_memory(void **state)
{
    (void)state;
    devbuf_env *env = profiled_env("p.json");
    devbuf_buffer *ours = labelled(devbuf_env_retain(env), "x"), *theirs = labelled(env, "x");
    const struct mallinfo2 before = mallinfo2();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, write_many, theirs), 0);
    write_many(ours);
    pthread_join(thread, NULL);
    const struct mallinfo2 after = mallinfo2();
    assert_true(after.uordblks + after.hblkhd < before.uordblks + before.hblkhd + 65536);
    devbuf_buffer_release(ours);
    devbuf_buffer_release(theirs);
    assert_int_equal(count_events(load_trace("p.json"), "write", "x"), 2 * MANY_WRITES);
}

static void environments_of_one_process_get_files_of_their_own(void **state)
{
    (void)state;
    devbuf_buffer *first = labelled(profiled_env("p.json"), "first");
    devbuf_buffer_release(labelled(profiled_env("p.json"), "beside it"));
    devbuf_buffer_release(first);
    devbuf_buffer_release(labelled(profiled_env("p.json"), "after it"));
    devbuf_buffer_release(labelled(profiled_env("id-%p"), "by id"));
    assert_has_only_label("first", "p.json", 0);
    assert_has_only_label("beside it", "p.%d-1.json", getpid());
    assert_has_only_label("after it", "p.%d-2.json", getpid());
    assert_has_only_label("by id", "id-%d", getpid());
}

static void a_forked_child_gets_a_file_of_its_own(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* It allows no new thread after a fork. */
#endif
    devbuf_env *env = profiled_env("p.json");
    devbuf_buffer *buffer = labelled(devbuf_env_retain(env), "parent");
    fflush(NULL);
    const pid_t child = fork_beside_threads();
    if (child == 0) {
        devbuf_buffer_set_label(buffer, "not the child's to label");
        kept = labelled(env, "child");
        exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    devbuf_buffer_release(buffer);
    devbuf_env_release(env);
    assert_has_only_label("parent", "p.json", 0);
    assert_has_only_label("child", "p.%d-1.json", child);
}

/* As the workers of a data loader do, it makes its environment after the fork. */
static pid_t run_worker(const char *label)
{
    fflush(NULL);
    const pid_t child = fork_beside_threads();
    if (child == 0) {
        setenv("DEVBUF_PROFILE", "p.json", 1);
        devbuf_buffer_release(labelled(profiled_env(NULL), label));
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    return child;
}

static void forked_workers_that_follow_each_other_keep_their_files(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* It allows no new thread after a fork. */
#endif
    const pid_t first = run_worker("first"), second = run_worker("second");
    assert_has_only_label("first", "p.%d-1.json", first);
    assert_has_only_label("second", "p.%d-1.json", second);
}

static void a_spawned_child_leaves_the_finished_file_of_its_parent(void **state)
{
    (void)state;
    devbuf_buffer_release(labelled(profiled_env("p.json"), "parent"));
    assert_int_equal(run_self("child", NULL), 0);
    assert_has_only_label("parent", "p.json", 0);
}

static void ranks_keep_apart_and_a_new_run_replaces_the_old(void **state)
{
    (void)state;
    assert_int_equal(run_self("old", NULL), 0);
    assert_int_equal(run_self("zero", "OMPI_COMM_WORLD_RANK=0"), 0);
    assert_int_equal(run_self("one", "OMPI_COMM_WORLD_RANK=1"), 0);
    assert_int_equal(run_self("two", "PMI_RANK=2"), 0);
    assert_int_equal(count_events(load_trace("p.json"), "label", "old"), 0);
    only_event(load_trace("p.json"), "label", "zero");
    only_event(load_trace("p.rank1.json"), "label", "one");
    only_event(load_trace("p.rank2.json"), "label", "two");
}

static void labels_stay_text(void **state)
{
    (void)state;
    static const char markup[] = "\"}],\\\n\x1b[2J</svg>&\xc3\xa9\xf0\x9f\x98\x80";
    char long_label[2000] = "";
    memset(long_label, '\1', sizeof long_label - 1);
    devbuf_buffer *buffer = labelled(profiled_env("p.json"), markup);
    devbuf_buffer_set_label(buffer, "\xff\xc0\x80\xed\xa0\x80\xe2\x82");
    devbuf_buffer_set_label(buffer, long_label);
    devbuf_buffer_set_label(NULL, "nobody");
    devbuf_buffer_release(buffer);
    const json_t *events = load_trace("p.json");
    only_event(events, "label", markup);
    only_event(events, "label", "\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd");
    long_label[255] = '\0';
    only_event(events, "release", long_label);
}

static void assert_number_is_written(uint64_t number)
{
    dvb_event event;
    event.end = event.text;
    dvb_event_put_number(&event, number);
    dvb_event_put(&event, " ");
    dvb_event_put_time(&event, number);
    *event.end = '\0';
    char expected[64];
    snprintf(expected, sizeof expected, "%ju %ju.%03u", (uintmax_t)number, (uintmax_t)(number / 1000),
             (unsigned)(number % 1000));
    assert_string_equal(event.text, expected);
}

static void numbers_and_times_of_every_length_are_written_exactly(void **state)
{
    (void)state;
    for (uint64_t number = 0; number < 20000; number++)
        assert_number_is_written(number);
    for (uint64_t nines = 9, digits = 1; digits < 20; digits++, nines = nines * 10 + 9) {
        assert_number_is_written(nines);
        assert_number_is_written(nines + 1);
    }
    assert_number_is_written(UINT64_MAX);
}

static void an_empty_option_overrides_the_variable(void **state)
{
    (void)state;
    setenv("DEVBUF_PROFILE", "p.json", 1);
    devbuf_buffer_release(labelled(profiled_env(""), "x"));
    unsetenv("DEVBUF_PROFILE");
    assert_int_equal(access("p.json", F_OK), -1);
}

/* The kernel and the C library treat a set-group-id program as they do a set-user-id one. */
static void a_program_with_raised_rights_ignores_the_variable(void **state)
{
    (void)state;
    const int from = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    const int to = open("copy", O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    char bytes[4096];
    for (ssize_t size; (size = read(from, bytes, sizeof bytes)) > 0;)
        assert_int_equal(write(to, bytes, (size_t)size), size);
    const bool is_marked = fchown(to, (uid_t)-1, getgid() + 1) == 0 && fchmod(to, 02710) == 0;
    close(from);
    close(to);
    const int status = is_marked && access("copy", X_OK) == 0 ? run("./copy", "raised", NULL) : NOT_RAISED << 8;
    if (WEXITSTATUS(status) == NOT_RAISED)
        skip();
#ifndef __SANITIZE_ADDRESS__ /* Its leak check cannot inspect such a process, and fails it. */
    assert_int_equal(status, 0);
#endif
    assert_int_equal(access("p.json", F_OK), -1);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return play(argv[1]);
    const struct CMUnitTest tests[] = {
        profile_test(a_program_that_leaks_and_exits_leaves_a_whole_profile),
        profile_test(a_crash_leaves_valid_json),
        profile_test(a_file_that_cannot_grow_keeps_its_whole_events),
        profile_test(a_full_disk_or_a_bad_path_gives_one_warning),
        profile_test(a_pipe_that_is_closed_or_stalled_gives_one_warning),
        profile_test(many_threads_lose_no_event_and_take_no_more_memory),
        profile_test(environments_of_one_process_get_files_of_their_own),
        profile_test(a_forked_child_gets_a_file_of_its_own),
        profile_test(forked_workers_that_follow_each_other_keep_their_files),
        profile_test(a_spawned_child_leaves_the_finished_file_of_its_parent),
        profile_test(ranks_keep_apart_and_a_new_run_replaces_the_old),
        profile_test(labels_stay_text),
        cmocka_unit_test(numbers_and_times_of_every_length_are_written_exactly),
        profile_test(an_empty_option_overrides_the_variable),
        profile_test(a_program_with_raised_rights_ignores_the_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
