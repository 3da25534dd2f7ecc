#include "peer.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NO_NAMESPACES = 77 };

void play_role_if_peer(int argc, char **argv, const role *roles)
{
    if (argc != 4 || strcmp(argv[1], "--peer") != 0)
        return;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    while (roles->name && strcmp(roles->name, argv[2]) != 0)
        roles++;
    if (roles->name)
        roles->play((int)strtol(argv[3], NULL, 10));
    /* A leak checker could not work in another PID namespace. */
    _exit(roles->name ? 0 : 1);
}

/* Returns in a new process, which is the first of its PID namespace. The caller's process waits for that one. */
static void isolate(int socket)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) != 0 ||
        (mount("none", "/dev/shm", "tmpfs", MS_RDONLY, NULL) != 0 && errno != ENOENT))
        _exit(NO_NAMESPACES);
    const pid_t inner = fork();
    if (inner == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }
    close(socket);
    int status = 0;
    _exit(inner > 0 && waitpid(inner, &status, 0) == inner && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

static peer start(const char *role_name, bool is_isolated)
{
    int sockets[2];
    char number[16];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), 0);
    snprintf(number, sizeof number, "%d", sockets[1]);
    const pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (is_isolated)
            isolate(sockets[1]);
        fcntl(sockets[1], F_SETFD, 0);
        if (write(sockets[1], "", 1) == 1)
            execl("/proc/self/exe", "peer", "--peer", role_name, number, NULL);
        _exit(1);
    }
    close(sockets[1]);
    if (read(sockets[0], number, 1) != 1) {
        int status = 0;
        close(sockets[0]);
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_true(is_isolated && WIFEXITED(status) && WEXITSTATUS(status) == NO_NAMESPACES);
        print_message("skipped: this process may not make namespaces\n");
        skip();
    }
    return (peer){.pid = pid, .socket = sockets[0]};
}

peer start_peer(const char *role_name)
{
    return start(role_name, false);
}

peer start_isolated_peer(const char *role_name)
{
    return start(role_name, true);
}

static int reap(peer other)
{
    int status = 0;
    assert_int_equal(waitpid(other.pid, &status, 0), other.pid);
    close(other.socket);
    return status;
}

void finish_peer(peer other)
{
    assert_int_equal(reap(other), 0);
}

void kill_peer(peer other)
{
    assert_int_equal(kill(other.pid, SIGKILL), 0);
    const int status = reap(other);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

bool has_robust_futexes(void)
{
    /* A system that has the call refuses this length, and changes nothing. */
    if (syscall(SYS_set_robust_list, NULL, (size_t)0) == 0 || errno == EINVAL)
        return true;
    print_message("skipped: this system has no set_robust_list\n");
    return false;
}

void skip_without_robust_futexes(void)
{
    if (!has_robust_futexes())
        skip();
}

void tell(int socket)
{
    assert_int_equal(send(socket, "", 1, MSG_NOSIGNAL), 1);
}

void await_word(int socket)
{
    assert_int_equal(poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, PATIENCE_NS / 1000000), 1);
    assert_int_equal(read(socket, &(char){0}, 1), 1);
}

devbuf_shared export_buffer(devbuf_buffer *buffer, uint32_t flags)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    assert_ok(devbuf_buffer_export(buffer, flags, &shared));
    return shared;
}

devbuf_shared export_condition(devbuf_condition *condition)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    assert_ok(devbuf_condition_export(condition, &shared));
    return shared;
}

static void send_and_close(int socket, devbuf_shared shared)
{
    assert_ok(devbuf_shared_send(socket, &shared, PATIENCE_NS));
    assert_int_equal(close(shared.fd), 0);
}

void send_buffer(int socket, devbuf_buffer *buffer, uint32_t flags)
{
    send_and_close(socket, export_buffer(buffer, flags));
}

void send_condition(int socket, devbuf_condition *condition)
{
    send_and_close(socket, export_condition(condition));
}

static devbuf_shared receive(int socket)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    assert_ok(devbuf_shared_receive(socket, PATIENCE_NS, &shared));
    assert_int_equal(fcntl(shared.fd, F_GETFD), FD_CLOEXEC);
    return shared;
}

devbuf_buffer *receive_buffer(int socket, devbuf_device *device)
{
    const devbuf_shared shared = receive(socket);
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_import(device, &shared, &buffer));
    assert_int_equal(close(shared.fd), 0);
    return buffer;
}

devbuf_condition *receive_condition(int socket, devbuf_env *env)
{
    const devbuf_shared shared = receive(socket);
    devbuf_condition *condition = NULL;
    assert_ok(devbuf_condition_import(env, &shared, &condition));
    assert_int_equal(close(shared.fd), 0);
    return condition;
}

devbuf_buffer *make_shareable(devbuf_device *device, uint64_t size, uint64_t seed)
{
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_buffer *buffer = NULL;
    if (info_of(device).abilities & DEVBUF_CAN_EXPORT)
        assert_ok(devbuf_buffer_alloc(device, size, &options, &buffer));
    else
        assert_ok(devbuf_buffer_alloc_host(device, size, DEVBUF_HOST_SHAREABLE, &buffer));
    unsigned char *bytes = make_bytes(size, seed);
    assert_ok(devbuf_buffer_write(buffer, 0, bytes, size));
    free(bytes);
    return buffer;
}

static bool names_shared_memory(const char *text)
{
    return strstr(text, "memfd:devbuf") || strstr(text, "memfd:simulated-gpu-export");
}

size_t count_shared_memory(pid_t pid)
{
    char text[4352];
    size_t count = 0;
    glob_t links = {0};
    snprintf(text, sizeof text, "/proc/%d/fd/*", pid);
    assert_int_equal(glob(text, 0, NULL, &links), 0);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[128] = "";
        count += readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 && names_shared_memory(target);
    }
    globfree(&links);
    snprintf(text, sizeof text, "/proc/%d/maps", pid);
    FILE *maps = fopen(text, "re");
    assert_non_null(maps);
    while (fgets(text, sizeof text, maps))
        count += names_shared_memory(text);
    fclose(maps);
    return count;
}

struct rlimit forbid_descriptors(void)
{
    struct rlimit before;
    const int lowest_free = open("/dev/null", O_RDONLY | O_CLOEXEC);
    assert_int_equal(close(lowest_free), 0);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    allow_descriptors((struct rlimit){.rlim_cur = (rlim_t)lowest_free, .rlim_max = before.rlim_max});
    return before;
}

void allow_descriptors(struct rlimit before)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
}
