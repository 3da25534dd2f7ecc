/* `devbuf hold`, devbuf_weights_connect and devbuf_weights_attach, on the device under test. */
#include "checks.h"
#include "core/share/peer.h"
#include "holder_process.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODEL "model"
#define SOCKET "socket"
#define assert_has(text, part) assert_non_null(strstr(text, part))

enum { TENSORS = 200, TENSOR_BYTES = 4004, REPLY_BYTES = 256 };

static char *command;

/* The new file takes the old one's place, as a download does. Tensor i has the seed `version` + i. */
static void write_version(uint64_t version)
{
    sample *tensors = make_samples(TENSORS, TENSOR_BYTES);
    for (size_t i = 0; i < TENSORS; i++)
        tensors[i].seed = version + i;
    write_safetensors("next", tensors, TENSORS);
    assert_int_equal(rename("next", MODEL), 0);
    free(tensors);
}

static holder_process hold(void)
{
    holder_process holder = start_holder(command, MODEL, device_under_test(), SOCKET);
    assert_has(holder.line, "\"address\":\"unix:" SOCKET "\"");
    return holder;
}

static devbuf_weights *connect_to_holder(void)
{
    devbuf_weights *weights = NULL;
    assert_ok(devbuf_weights_connect(SOCKET, PATIENCE_NS, &weights));
    return weights;
}

/* Also releases the model, before it reads the tensors. */
static void assert_attaches_version(devbuf_weights *weights, uint64_t version)
{
    devbuf_device *device = open_test_device();
    devbuf_buffer *buffers[TENSORS];
    const int files_before = count_open_files();
    for (size_t i = 0; i < TENSORS; i++)
        assert_ok(devbuf_weights_attach(weights, device, &i, 1, &buffers[i]));
    assert_in_range(count_open_files(), files_before, files_before + 4);
    devbuf_weights_release(weights);
    assert_int_equal(counters_of(device).live_bytes, 0);
    assert_fails(devbuf_buffer_write(buffers[0], 0, "x", 1), DEVBUF_ERR_DENIED, "read-only");
    for (size_t i = 0; i < TENSORS; i++)
        assert_buffer_has_seed(buffers[i], version + i);
    release_all(buffers, TENSORS);
    devbuf_device_release(device);
}

static void a_model_outlives_its_files_and_its_killed_holder(void **state)
{
    (void)state;
    write_version(1000);
    holder_process holder = hold();
    assert_has(holder.line, "\"bytes\":800800");
    struct stat about;
    assert_true(stat(SOCKET, &about) == 0 && (about.st_mode & 0777) == 0600 && unlink(MODEL) == 0);
    devbuf_weights *weights = connect_to_holder(), *none = NULL;
    stop_holder(&holder, SIGKILL);
    assert_fails(devbuf_weights_connect("unix:" SOCKET, PATIENCE_NS, &none), DEVBUF_ERR_UNAVAILABLE, "devbuf hold");
    assert_attaches_version(weights, 1000);
    assert_int_equal(count_shared_memory(getpid()), 0);

    write_version(2000);
    holder = hold();
    assert_attaches_version(connect_to_holder(), 2000);
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
    assert_int_equal(access(SOCKET, F_OK), -1);
}

static void a_reload_switches_over_only_if_it_succeeds(void **state)
{
    (void)state;
    write_version(1000);
    holder_process holder = hold();
    devbuf_weights *old = connect_to_holder();
    const size_t for_one_version = count_shared_memory(holder.pid);
    write_version(2000);
    kill(holder.pid, SIGHUP);
    assert_has(next_line(&holder), "\"bytes\"");
    assert_attaches_version(connect_to_holder(), 2000);
    assert_attaches_version(old, 1000);

    assert_int_equal(truncate(MODEL, 500000), 0);
    kill(holder.pid, SIGHUP);
    assert_has(next_line(&holder), "the old model stays");
    assert_attaches_version(connect_to_holder(), 2000);
    assert_int_equal(count_shared_memory(holder.pid), for_one_version);
    assert_int_equal(stop_holder(&holder, SIGINT), 0);
}

static void workers_see_only_whole_versions_during_reloads(void **state)
{
    (void)state;
    write_version(0);
    holder_process holder = hold();
    devbuf_device *device = open_test_device();
    for (uint64_t version = 1000; version <= 5000; version += 1000) {
        write_version(version);
        kill(holder.pid, SIGHUP);
        devbuf_weights *weights = connect_to_holder();
        devbuf_buffer *first = NULL;
        unsigned char got[TENSOR_BYTES], *expected = make_bytes(TENSOR_BYTES, version);
        assert_ok(devbuf_weights_attach(weights, device, NULL, 1, &first));
        assert_ok(devbuf_buffer_read(got, first, 0, sizeof got));
        devbuf_buffer_release(first);
        assert_attaches_version(weights, memcmp(got, expected, sizeof got) == 0 ? version : version - 1000);
        free(expected);
        assert_has(next_line(&holder), "\"bytes\"");
    }
    devbuf_device_release(device);
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
}

// NOLINTNEXTLINE(misc-no-recursion): the samples nest two deep
static void assert_values_equal(const devbuf_value *a, const devbuf_value *b)
{
    assert_true(a->type == b->type && a->integer == b->integer && a->real == b->real && a->length == b->length);
    if (a->type == DEVBUF_VALUE_TEXT)
        assert_memory_equal(a->text, b->text, a->length + 1);
    for (uint64_t i = 0; a->type == DEVBUF_VALUE_ARRAY && i < a->length; i++) {
        devbuf_value left = {.struct_size = sizeof left}, right = left;
        assert_ok(devbuf_value_element(a, i, &left));
        assert_ok(devbuf_value_element(b, i, &right));
        assert_values_equal(&left, &right);
    }
}

static void a_held_model_is_described_and_loaded_as_its_files_are(void **state)
{
    (void)state;
    const sample tensors[] = {
        {.name = "q", .dtype = "Q4_0", .ggml_type = 2, .rank = 2, .shape = {2, 32}, .bytes = 36, .seed = 1},
        {.name = "scalar", .dtype = "F32", .bytes = 4, .seed = 2},
        {.name = "empty", .dtype = "I8", .ggml_type = 24, .rank = 1}};
    write_gguf(MODEL, tensors, COUNT(tensors), (gguf_form){0});
    holder_process holder = hold();
    devbuf_weights *held = connect_to_holder(), *files = open_weights(MODEL);
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
    devbuf_device *device = open_test_device();
    devbuf_buffer *buffers[COUNT(tensors)];
    assert_fails(devbuf_weights_file_buffer(held, device, 0, 0, buffers), DEVBUF_ERR_UNSUPPORTED, "attach");
    assert_fails(devbuf_weights_attach(held, device, (size_t[]){0, 3}, 2, buffers), DEVBUF_ERR_NOT_FOUND,
                 "no tensor 3");
    assert_ok(devbuf_weights_load(held, device, NULL, COUNT(tensors), NULL, buffers));
    for (size_t i = 0; i < COUNT(tensors); i++) {
        const devbuf_tensor_info a = tensor_of(held, i), b = tensor_of(files, i);
        assert_true(!strcmp(a.name, b.name) && !strcmp(a.dtype, b.dtype) && !strcmp(a.file, b.file));
        assert_true(a.bytes == b.bytes && a.file_offset == b.file_offset && a.rank == b.rank);
        assert_memory_equal(a.shape, b.shape, a.rank * sizeof *a.shape);
        assert_buffer_has_seed(buffers[i], tensors[i].seed);
        assert_int_equal(devbuf_buffer_flags(buffers[i]), 0);
    }
    size_t count = 0;
    for (const char *key; devbuf_weights_get_key(files, count, &key) == DEVBUF_OK; count++) {
        devbuf_value a = {.struct_size = sizeof a}, b = a;
        assert_ok(devbuf_weights_get_value(held, key, &a));
        assert_ok(devbuf_weights_get_value(files, key, &b));
        assert_values_equal(&a, &b);
    }
    assert_true(count > 5);
    release_all(buffers, COUNT(tensors));
    devbuf_weights_release(held);
    devbuf_weights_release(files);
    devbuf_device_release(device);
}

static int say_to_holder(const char *bytes, size_t size)
{
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET};
    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    assert_true(size == 0 || send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size);
    return fd;
}

static void assert_holder_refuses(const char *hello, devbuf_status status, const char *reason)
{
    char reply[REPLY_BYTES];
    const int fd = say_to_holder(hello, 16);
    assert_int_equal(recv(fd, reply, sizeof reply, MSG_WAITALL), sizeof reply);
    assert_memory_equal(reply, "DVB-HOLD\1\0\0\0", 12);
    assert_int_equal(reply[12], status);
    assert_has(reply + 16, reason);
    close(fd);
}

static void trouble_with_one_worker_leaves_the_others_alone(void **state)
{
    (void)state;
    write_version(1000);
    holder_process holder = hold();
    int silent[150];
    for (size_t i = 0; i < COUNT(silent); i++)
        silent[i] = say_to_holder("DVB", 3);
    close(say_to_holder("DVB-HOLD\1\0\0\0\1\0\0\0", 16));
    assert_holder_refuses("DVB-HOLD\2\0\0\0\3\0\0\0", DEVBUF_ERR_VERSION, "versions 2 to 3");
    assert_holder_refuses("GET / HTTP/1.1\r\n", DEVBUF_ERR_FORMAT, "devbuf hold");
    assert_attaches_version(connect_to_holder(), 1000);
    for (size_t i = 0; i < COUNT(silent); i++)
        close(silent[i]);

    devbuf_weights *weights = NULL;
    const struct rlimit before = forbid_descriptors();
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    /* There is no room for the socket, then none for the catalog, and then none for the memory. */
    for (int spare = 0; spare < 3; spare++, limit.rlim_cur++) {
        allow_descriptors(limit);
        assert_fails(devbuf_weights_connect(SOCKET, PATIENCE_NS, &weights), DEVBUF_ERR_IO, "ulimit -n");
    }
    allow_descriptors(before);

    kill(holder.pid, SIGSTOP);
    assert_int_equal(waitpid(holder.pid, NULL, WUNTRACED), holder.pid);
    assert_fails(devbuf_weights_connect(SOCKET, 50000000, &weights), DEVBUF_ERR_TIMEOUT, "stopped");
    kill(holder.pid, SIGCONT);
    assert_attaches_version(connect_to_holder(), 1000);
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
}

static void each_end_refuses_another_user(void **state)
{
    (void)state;
    const uid_t nobody = 65534;
    write_version(1000);
    if (geteuid() != 0 || chown(MODEL, nobody, (gid_t)-1) != 0) {
        print_message("skipped: this process cannot act as another user\n");
        skip();
    }
    holder_process holder = hold();
    assert_true(chmod(".", 0755) == 0 && chmod(SOCKET, 0666) == 0 && seteuid(nobody) == 0);
    devbuf_weights *weights = NULL;
    const devbuf_status status = devbuf_weights_connect(SOCKET, PATIENCE_NS, &weights);
    const int fd = say_to_holder("", 0);
    assert_int_equal(seteuid(0), 0);
    assert_fails(status, DEVBUF_ERR_DENIED, "its owner only");
    char reply[REPLY_BYTES];
    assert_int_equal(recv(fd, reply, sizeof reply, MSG_WAITALL), sizeof reply);
    assert_int_equal(reply[12], DEVBUF_ERR_DENIED);
    close(fd);
    assert_has(next_line(&holder), "turned away a worker");
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
}

/* A stand-in for a holder gives one worker this reply. */
static devbuf_status connect_and_get(const char *start, size_t size)
{
    char reply[REPLY_BYTES] = "";
    memcpy(reply, start, size);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET};
    unlink(SOCKET);
    assert_true(bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(write(accept(listener, NULL, NULL), reply, sizeof reply) < 0);
    close(listener);
    devbuf_weights *weights = NULL;
    const devbuf_status status = devbuf_weights_connect(SOCKET, PATIENCE_NS, &weights);
    assert_int_equal(waitpid(child, NULL, 0), child);
    return status;
}

static void a_wrong_answer_is_named(void **state)
{
    (void)state;
    assert_fails(connect_and_get("DVB-HOLD\2", 9), DEVBUF_ERR_VERSION, "version 2");
    assert_fails(connect_and_get("HTTP/1.1", 8), DEVBUF_ERR_FORMAT, "not `devbuf hold`");
    assert_fails(connect_and_get("DVB-HOLD\1", 9), DEVBUF_ERR_UNAVAILABLE, "closed");
}

static void a_holder_that_cannot_start_says_why(void **state)
{
    (void)state;
    holder_process failed = start_holder(command, MODEL, device_under_test(), SOCKET);
    assert_has(failed.line, "No such file");
    assert_int_equal(stop_holder(&failed, 0), W_EXITCODE(1, 0));
    assert_int_equal(access(SOCKET, F_OK), -1);
    write_version(1000);
    holder_process holder = hold();
    failed = start_holder(command, MODEL, device_under_test(), SOCKET);
    assert_has(failed.line, "in use");
    assert_int_equal(stop_holder(&failed, 0), W_EXITCODE(1, 0));
    assert_attaches_version(connect_to_holder(), 1000);
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
}

/* What auto chooses depends on the machine, so the holder may also say that it cannot share. */
static void the_default_device_is_auto(void **state)
{
    (void)state;
    write_version(1000);
    devbuf_env *env = make_env();
    devbuf_device *chosen = open_device(env, "auto");
    const devbuf_device_info info = info_of(chosen);
    holder_process holder = start_holder(command, MODEL, NULL, SOCKET);
    /* Standard output and standard error have a thread each, so the two lines come in either order. */
    char lines[2 * sizeof holder.line];
    const int length = snprintf(lines, sizeof lines, "%s", holder.line);
    snprintf(lines + length, sizeof lines - (size_t)length, "%s", next_line(&holder));
    assert_has(lines, "auto chose");
    assert_has(lines, info.spec);
    const bool can_share = info.abilities & DEVBUF_CAN_EXPORT;
    assert_has(lines, can_share ? "\"bytes\":800800" : "cannot share its memory");
    assert_int_equal(stop_holder(&holder, can_share ? SIGTERM : 0), W_EXITCODE(!can_share, 0));
    devbuf_device_release(chosen);
    devbuf_env_release(env);
}

static void files_attach_only_where_kernels_reach_them(void **state)
{
    (void)state;
    write_version(1000);
    assert_attaches_version(open_weights(MODEL), 1000);
    devbuf_env *env = make_env();
    devbuf_device *six = open_device(env, "six"), *device = open_test_device();
    devbuf_weights *weights = open_weights(MODEL);
    devbuf_buffer *buffers[TENSORS];
    assert_fails(devbuf_weights_attach(weights, six, NULL, TENSORS, buffers), DEVBUF_ERR_UNSUPPORTED, "cannot reach");
    assert_null(buffers[0]);
    assert_ok(devbuf_weights_attach(weights, device, NULL, TENSORS, buffers));
    assert_buffer_has_seed(buffers[TENSORS - 1], 1000 + TENSORS - 1);
    release_all(buffers, TENSORS);
    assert_int_equal(truncate(MODEL, 500000), 0);
    assert_fails(devbuf_weights_attach(weights, device, NULL, TENSORS, buffers), DEVBUF_ERR_TRUNCATED, "truncated");
    devbuf_weights_release(weights);
    devbuf_device_release(six);
    devbuf_device_release(device);
    devbuf_env_release(env);
}

/* Keeps the table of `devbuf load --checksum`, and gives its last line. */
static const char *run_load(const char *arguments, char *table, size_t size)
{
    char line[4400];
    snprintf(line, sizeof line, "'%s' load --checksum --device '%s' %s", command, device_under_test(), arguments);
    FILE *output = popen(line, "r"); // NOLINT(cert-env33-c): the test's own command
    assert_non_null(output);
    table[fread(table, 1, size - 1, output)] = '\0';
    assert_int_equal(pclose(output), 0);
    char *summary = strstr(table, "\n200 tensors");
    assert_non_null(summary);
    *summary = '\0';
    return summary + 1;
}

static void the_command_attaches_both_ways(void **state)
{
    (void)state;
    static char loaded[32768], other[sizeof loaded];
    write_version(1000);
    holder_process holder = hold();
    run_load(MODEL, loaded, sizeof loaded);
    const char *const ways[] = {MODEL " --attach", SOCKET " --attach", ("unix:" SOCKET)};
    for (size_t i = 0; i < COUNT(ways); i++) {
        assert_has(run_load(ways[i], other, sizeof other), i < 2 ? "attached to" : "loaded onto");
        assert_string_equal(other, loaded);
    }
    assert_int_equal(stop_holder(&holder, SIGTERM), 0);
}

int main(int argc, char **argv)
{
    command = argc == 2 ? realpath(argv[1], NULL) : NULL;
    const struct CMUnitTest tests[] = {
        scratch_test(a_model_outlives_its_files_and_its_killed_holder),
        scratch_test(a_reload_switches_over_only_if_it_succeeds),
        scratch_test(workers_see_only_whole_versions_during_reloads),
        scratch_test(a_held_model_is_described_and_loaded_as_its_files_are),
        scratch_test(trouble_with_one_worker_leaves_the_others_alone),
        scratch_test(each_end_refuses_another_user),
        scratch_test(a_wrong_answer_is_named),
        scratch_test(a_holder_that_cannot_start_says_why),
        scratch_test(the_default_device_is_auto),
        scratch_test(files_attach_only_where_kernels_reach_them),
        scratch_test(the_command_attaches_both_ways),
    };
    return command ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
}
