/* Who gets in, at which addresses, and what is said to those who do not. */
#include "bare.h"
#include "fixture.h"
#include "remote/input.h"
#include "remote/socket.h"
#include "remote/tls_context.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CPU ARGUMENTS("--device", "cpu")

static void assert_works(devbuf_device *device)
{
    devbuf_buffer *buffer = make_buffer(device, 1000, 1);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
}

static void assert_opens(devbuf_env *env, text spec)
{
    devbuf_device *device = open_device(env, spec.chars);
    assert_works(device);
    devbuf_device_release(device);
}

static void assert_open_fails(devbuf_env *env, text spec, devbuf_status status, const char *words)
{
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_open(env, spec.chars, &device), status, words);
}

static void assert_command_gives(const char *const *arguments, int status, const char *words)
{
    text output;
    if (run_devbuf(arguments, &output) != status || !strstr(output.chars, words))
        fail_msg("expected status %d and \"%s\", with: %s", status, words, output.chars);
}

/* Reads to the end, which must come. */
static void assert_hung_up(int fd)
{
    char bytes[256];
    do
        assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(PATIENCE_NS / DVB_MILLISECOND)),
                         1);
    while (recv(fd, bytes, sizeof bytes, 0) > 0);
    close(fd);
}

static void a_wrong_key_is_denied(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_TLS, CPU, "");
    text other_key = scratch_new_path();
    assert_command_gives(ARGUMENTS("keygen", other_key.chars), 0, "wrote");
    assert_open_fails(remote.env, text_of("remote:%s/cpu?key_file=%s", remote.server.at.where.chars, other_key.chars),
                      DEVBUF_ERR_DENIED, "same key");
    assert_int_equal(ERR_peek_error(), 0);
    assert_works(remote.device);
    fixture_stop(&remote);
}

static void tcp_takes_neither_plain_text_nor_tls_without_the_key(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_TLS, ARGUMENTS("--device", "cpu", "--handshake-timeout", "1000s"), "");
    int plain = connect_to_endpoint(remote.server.at), keyless = connect_to_endpoint(remote.server.at);
    assert_int_equal(send(plain, "devbuf\r\n\1\0\0", WIRE_PREFACE_SIZE, 0), WIRE_PREFACE_SIZE);
    assert_hung_up(plain);

    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    assert_true(SSL_set_fd(ssl, keyless));
    assert_true(SSL_connect(ssl) <= 0);
    assert_hung_up(keyless);
    /* The failure stays in this thread's OpenSSL queue, as a program's own might. */
    assert_int_not_equal(ERR_peek_error(), 0);
    assert_works(remote.device);
    ERR_clear_error();
    SSL_free(ssl);
    SSL_CTX_free(context);
    fixture_stop(&remote);
}

static void only_the_named_devices_are_reached(void **state)
{
    fixture remote =
        fixture_start(transport_of(state), ARGUMENTS("--device", "cpu", "--device", "cpu:2?capacity=1MiB"), "");
    endpoint at = remote.server.at;
    assert_opens(remote.env, spec_of(at, "cpu", ""));
    assert_opens(remote.env, spec_of(at, "CPU:0", ""));
    devbuf_device *second = open_at(remote.env, at, "cpu:2", "");
    assert_int_equal(info_of(second).total_bytes, MIB);
    devbuf_device_release(second);
    static const char *const others[] = {"cpu:1", "cpu:20", "cpu:2:0", "cp", "opencl:0", "remote:unix/cpu"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_open_fails(remote.env, spec_of(at, others[i], ""), DEVBUF_ERR_NOT_FOUND, ", cpu:2");
    fixture_stop(&remote);
}

static void host_names_and_a_bare_port_mean_loopback(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_TLS, ARGUMENTS("--listen", "0", "--device", "cpu"), "");
    const char *where = remote.server.at.where.chars;
    assert_memory_equal(where, "127.0.0.1:", 10);
    assert_opens(remote.env,
                 spec_of((endpoint){.over = OVER_TLS, .where = text_of("localhost:%s", where + 10)}, "cpu:0", ""));
    fixture_stop(&remote);
}

static void ipv6_works(void **state)
{
    (void)state;
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 = probe >= 0 && bind(probe, (struct sockaddr *)&loopback, sizeof loopback) == 0;
    close(probe);
    if (!has_ipv6)
        skip();
    fixture remote = fixture_start(OVER_TLS, ARGUMENTS("--listen", "[::1]:0", "--device", "cpu"), "");
    assert_memory_equal(remote.server.at.where.chars, "[::1]:", 6);
    assert_works(remote.device);
    fixture_stop(&remote);
}

static void addresses_have_defaults(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"", "127.0.0.1:7070"}, {":80", "127.0.0.1:80"}, {"box", "box:7070"},
                                           {" box:80 ", "box:80"}, {"[::1]", "[::1]:7070"}, {"box:0080", "box:80"}};
    remote_address address;
    remote_error error;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_ok(remote_address_parse(cases[i][0], strlen(cases[i][0]), &address, &error));
        assert_string_equal(address.text, cases[i][1]);
    }
}

static void timeouts_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const char *const spellings[] = {"2.5", "2.5s", " 2.50 S", "2500ms", "2500.MS", "2500000us", "2.5s "};
    uint64_t ns = 0;
    remote_error error;
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        assert_ok(remote_timeout_parse(spellings[i], &ns, &error));
        assert_int_equal(ns, 2500 * DVB_MILLISECOND);
    }
    assert_ok(remote_timeout_parse(".001", &ns, &error));
    assert_ok(remote_timeout_parse("86400", &ns, &error));
    assert_int_equal(remote_timeout_parse("86401", &ns, &error), DEVBUF_ERR_INVALID);
    assert_int_equal(remote_timeout_parse("999us", &ns, &error), DEVBUF_ERR_INVALID);
}

static void a_tilde_means_the_home_folder_in_every_path(void **state)
{
    (void)state;
    shared_key_file();
    const char *own_home = getenv("HOME");
    text before = text_of("%s", own_home ? own_home : "/"), home = scratch_path("my [home]*");
    assert_int_equal(mkdir(home.chars, 0700), 0);
    setenv("HOME", home.chars, 1);
    assert_command_gives(ARGUMENTS("keygen", "~/new key"), 0, home.chars);
    assert_int_equal(symlink(shared_key_file(), text_of("%s/key", home.chars).chars), 0);
    /* This fails only after it has read the key. */
    assert_command_gives(ARGUMENTS("serve", "--listen=0", "--key-file=~/new key", "--device=cdua"), 1, "cdua");

    fixture tls = fixture_start(OVER_TLS, CPU, "");
    assert_opens(tls.env, text_of("remote:%s?key_file=~/key", tls.server.at.where.chars));
    assert_open_fails(tls.env, text_of("remote:%s?key_file=~/none", tls.server.at.where.chars), DEVBUF_ERR_NOT_FOUND,
                      home.chars);
    served local = served_start(OVER_UNIX, ARGUMENTS("--listen", "UNIX:~/socket", "--device", "cpu"));
    assert_string_equal(local.at.where.chars, text_of("%s/socket", home.chars).chars);
    assert_opens(tls.env, text_of("remote:unix?socket=~/socket"));
    assert_int_equal(served_end(&local, SIGTERM), 0);
    fixture_stop(&tls);
    setenv("HOME", before.chars, 1);
}

static void a_tilde_that_names_no_home_folder_stays(void **state)
{
    (void)state;
    static const char *const paths[] = {"~no-such-user/key", "a/~/key", "key~", "~*/key", ""};
    char path[PATH_MAX];
    remote_error error;
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        assert_ok(remote_path_expand(paths[i], path, &error));
        assert_string_equal(path, paths[i]);
    }
}

static void a_bad_spec_says_what_is_wrong(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"remote", "remote:HOST:PORT/DEVICE"},
        {"remote:unix/cpu", "socket=PATH"},
        {"remote:unix:/tmp/s", "socket=PATH"},
        {"remote:127.0.0.1:1/cpu?socket=s", "socket=PATH"},
        {"remote:tcp://127.0.0.1:1/cpu?key_file=k", "HOST:PORT"},
        {"remote:unix/cpu?socket=", "1 to 107 bytes"},
        {"remote:127.0.0.1:1/cpu", "key_file=FILE"},
        {"remote:::1:7070/cpu?key_file=k", "[::1]:PORT"},
        {"remote:[::1/cpu?key_file=k", "[::1]:PORT"},
        {"remote:127.0.0.1:65536/cpu?key_file=k", "0 to 65535"},
        {"remote:127.0.0.1:http/cpu?key_file=k", "0 to 65535"},
        {"remote:unix/cpu?socket=s&timeout=soon", "10s or 500ms"},
        {"remote:unix/cpu?socket=s&timeout=1,5s", "10s or 500ms"},
        {"remote:unix/cpu?socket=s&timeout=5ms", "at least 100ms"},
        {"remote:unix/cpu?socket=s&keyfile=k", "key_file"},
    };
    devbuf_env *env = make_env();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_open_fails(env, text_of("%s", cases[i][0]), DEVBUF_ERR_INVALID, cases[i][1]);
    devbuf_env_release(env);
}

static void serve_refuses_wrong_usage_before_it_listens(void **state)
{
    (void)state;
    text listen = text_of("--listen=unix:%s", scratch_new_path().chars), no_key = scratch_new_path();
    assert_command_gives(ARGUMENTS("serve", "--listen=0", "--device=cpu"), 2, "devbuf keygen");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device"), 2, "--device");
    assert_command_gives(ARGUMENTS("serve", "--listen=tcp://127.0.0.1:0", "--device=cpu"), 2, "is a URL");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device=cpu", "--total-quota=0"), 2, "more than 0");
    assert_command_gives(ARGUMENTS("serve", "--listen=::1", "--device=cpu"), 2, "[::1]:PORT");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device=cpu", "--max-frame=100"), 2, "4KiB");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device=cpu", "--max-clients=0"), 2, "more than 0");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device=cpu", "--handshake-timeout=0"), 2, "500ms");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device=cpu", "--device=cpu:0?strict=on"), 1, "twice");
    assert_command_gives(ARGUMENTS("serve", listen.chars, "--device=cdua"), 1, "cdua");
    assert_command_gives(ARGUMENTS("serve", "--listen=0", "--device=cpu", "--key-file", no_key.chars), 1, no_key.chars);
}

static void a_unix_socket_replaces_only_one_that_is_stale(void **state)
{
    (void)state;
    served first = served_start(OVER_UNIX, CPU);
    const char *path = first.at.where.chars;
    assert_command_gives(ARGUMENTS("serve", "--listen", path, "--device=cpu"), 1, "in use");
    served_end(&first, SIGKILL);
    fixture second = fixture_start(OVER_UNIX, ARGUMENTS("--listen", path, "--device", "cpu"), "");
    assert_works(second.device);
    fixture_stop(&second);

    assert_command_gives(ARGUMENTS("keygen", path), 0, "wrote");
    assert_command_gives(ARGUMENTS("serve", "--listen", path, "--device=cpu"), 1, "in use");
    assert_int_equal(access(path, F_OK), 0);
}

static void a_unix_socket_has_mode_0600_whatever_the_umask(void **state)
{
    (void)state;
    struct stat file;
    mode_t before = umask(0);
    fixture remote = fixture_start(OVER_UNIX, CPU, "");
    umask(before);
    assert_int_equal(stat(remote.server.at.where.chars, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    fixture_stop(&remote);
}

/* Root passes any file mode, so each end also asks the kernel whose the other is. */
static void a_unix_socket_of_another_user_is_denied(void **state)
{
    (void)state;
    enum { NOBODY = 65534 };
    int ends[2];
    remote_error error;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_ok(remote_socket_check_owner(ends[0], &error));
    bool is_other_user = geteuid() == 0 && seteuid(NOBODY) == 0;
    devbuf_status status = remote_socket_check_owner(ends[0], &error);
    close(ends[0]);
    close(ends[1]);
    if (!is_other_user)
        skip();
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(status, DEVBUF_ERR_DENIED);
}

static void a_full_server_says_so_and_takes_a_client_again_when_one_leaves(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu", "--max-clients", "2"), "");
    text spec = spec_of(remote.server.at, "cpu", "");
    int silent = connect_to_endpoint(remote.server.at);
    devbuf_device *second = open_device(remote.env, spec.chars);
    assert_open_fails(remote.env, spec, DEVBUF_ERR_UNAVAILABLE, "full, with 2 clients");
    devbuf_device_release(second);
    assert_opens(remote.env, spec);
    close(silent);
    fixture_stop(&remote);
}

static void a_handshake_that_takes_too_long_is_ended_and_reported(void **state)
{
    int log = memfd_create("log", MFD_CLOEXEC), own_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    assert_int_equal(dup2(log, STDERR_FILENO), STDERR_FILENO);
    served server = served_start(transport_of(state), ARGUMENTS("--device", "cpu", "--handshake-timeout", "100ms"));
    dup2(own_errors, STDERR_FILENO);
    close(own_errors);
    int silent = connect_to_endpoint(server.at), halfway = connect_to_endpoint(server.at);
    send(halfway, "\x16\x03", 2, MSG_NOSIGNAL);
    assert_hung_up(silent);
    assert_hung_up(halfway);
    assert_int_equal(served_end(&server, SIGTERM), 0);
    text said = {""};
    assert_true(pread(log, said.chars, sizeof said.chars - 1, 0) > 0);
    assert_non_null(strstr(said.chars, "--handshake-timeout"));
    close(log);
}

static void silent_and_stalled_clients_keep_nobody_out(void **state)
{
    enum { SILENT = 260, STALLED = 4 };
    fixture remote =
        fixture_start(transport_of(state), ARGUMENTS("--device", "cpu", "--handshake-timeout", "1000s"), "");
    int silent[SILENT];
    bare *stalled[STALLED];
    for (size_t i = 0; i < STALLED; i++) {
        stalled[i] = bare_open(remote.server.at, "");
        uint64_t handle = bare_allocate(stalled[i], 16 * MIB);
        bare_send(stalled[i], i % 2 ? FRAME(WIRE_WRITE, MIB, handle, 0) : FRAME(WIRE_READ, 0, handle, 0, 16 * MIB),
                  NULL);
    }
    for (size_t i = 0; i < SILENT; i++)
        silent[i] = connect_to_endpoint(remote.server.at);
    assert_opens(remote.env, spec_of(remote.server.at, "cpu", "&timeout=30s"));
    assert_works(remote.device);
    /* There are more than may be in a handshake at once, so the oldest gave way. */
    assert_hung_up(silent[0]);
    fixture_stop(&remote);
    for (size_t i = 1; i < SILENT; i++)
        close(silent[i]);
    for (size_t i = 0; i < STALLED; i++)
        bare_drop(stalled[i]);
}

/* OpenSSL reads its configuration once in each process, so both ends are new processes here. */
static void a_local_limit_on_tls_versions_does_not_break_the_handshake(void **state)
{
    (void)state;
    static const char *const limits[] = {"MaxProtocol = TLSv1.2", "Protocol = -TLSv1.3"};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        const text path = scratch_new_path();
        FILE *file = fopen(path.chars, "w");
        assert_non_null(file);
        fprintf(file, "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n[tls]\n%s\n",
                limits[i]);
        assert_int_equal(fclose(file), 0);
        setenv("OPENSSL_CONF", path.chars, 1);
        served server = served_start(OVER_TLS, ARGUMENTS("--device", "cpu"));
        text output;
        const int status =
            run_devbuf(ARGUMENTS("check", spec_of(server.at, "", "").chars, "--case=round_trip/blocking"), &output);
        unsetenv("OPENSSL_CONF");
        assert_int_equal(served_end(&server, SIGTERM), 0);
        assert_int_equal(status, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_key_is_denied),
        cmocka_unit_test(tcp_takes_neither_plain_text_nor_tls_without_the_key),
        OVER_BOTH(only_the_named_devices_are_reached),
        cmocka_unit_test(host_names_and_a_bare_port_mean_loopback),
        cmocka_unit_test(a_local_limit_on_tls_versions_does_not_break_the_handshake),
        cmocka_unit_test(ipv6_works),
        cmocka_unit_test(addresses_have_defaults),
        cmocka_unit_test(timeouts_are_read_as_people_type_them),
        cmocka_unit_test(a_tilde_means_the_home_folder_in_every_path),
        cmocka_unit_test(a_tilde_that_names_no_home_folder_stays),
        cmocka_unit_test(a_bad_spec_says_what_is_wrong),
        cmocka_unit_test(serve_refuses_wrong_usage_before_it_listens),
        cmocka_unit_test(a_unix_socket_replaces_only_one_that_is_stale),
        cmocka_unit_test(a_unix_socket_has_mode_0600_whatever_the_umask),
        cmocka_unit_test(a_unix_socket_of_another_user_is_denied),
        OVER_BOTH(a_full_server_says_so_and_takes_a_client_again_when_one_leaves),
        OVER_BOTH(a_handshake_that_takes_too_long_is_ended_and_reported),
        OVER_BOTH(silent_and_stalled_clients_keep_nobody_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
