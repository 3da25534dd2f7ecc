#include "served.h"

#include "remote/key.h"
#include "remote/socket.h"
#include "server/listener.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not under TMPDIR, which may be too long for a socket's path. */
static char scratch[] = "/tmp/devbuf-remote-XXXXXX";
static pid_t scratch_owner;

void give_up(const char *what)
{
    fprintf(stderr, "failed: %s (errno: %s)\n", what, strerror(errno));
    exit(1);
}

text text_of(const char *format, ...)
{
    text made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.chars, sizeof made.chars, format, arguments);
    va_end(arguments);
    return made;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    if (getpid() == scratch_owner)
        nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

text scratch_path(const char *name)
{
    if (!scratch_owner) {
        insist(mkdtemp(scratch) != NULL);
        scratch_owner = getpid();
        atexit(remove_scratch);
    }
    return text_of("%s/%s", scratch, name);
}

text scratch_new_path(void)
{
    static unsigned count;
    return scratch_path(text_of("%u", count++).chars);
}

const char *shared_key_file(void)
{
    static text path;
    remote_error error;
    if (!*path.chars) {
        path = scratch_path("key");
        insist(remote_key_generate(path.chars, &error) == DEVBUF_OK);
    }
    return path.chars;
}

/* Starts `devbuf` with both lists, and gives the read end of its standard output. */
static FILE *spawn(const char *const *first, const char *const *second, bool with_errors, pid_t *pid)
{
    const char *argv[64] = {DEVBUF_COMMAND};
    size_t count = 1;
    while (*first)
        argv[count++] = *first++;
    while (second && *second)
        argv[count++] = *second++;
    int ends[2];
    insist(pipe2(ends, O_CLOEXEC) == 0);
    insist((*pid = fork()) >= 0);
    if (*pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        if (with_errors)
            dup2(ends[1], STDERR_FILENO);
        execv(argv[0], (char *const *)argv);
        _exit(127);
    }
    close(ends[1]);
    return fdopen(ends[0], "r");
}

int run_devbuf(const char *const *arguments, text *output)
{
    pid_t pid;
    int status = 0;
    FILE *printed = spawn(arguments, NULL, true, &pid);
    output->chars[fread(output->chars, 1, sizeof output->chars - 1, printed)] = '\0';
    for (int c; (c = getc(printed)) != EOF;)
        putc(c, stderr);
    fclose(printed);
    insist(waitpid(pid, &status, 0) == pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

served served_start(transport over, const char *const *arguments)
{
    served server = {.at.over = over};
    text listen = over == OVER_UNIX ? text_of("unix:%s", scratch_new_path().chars) : text_of("127.0.0.1:0");
    const char *base[7] = {"serve", "--json"}, **next = base + 2;
    if (strcmp(arguments[0], "--listen") != 0) {
        *next++ = "--listen";
        *next++ = listen.chars;
    }
    if (over == OVER_TLS) {
        *next++ = "--key-file";
        *next = shared_key_file();
    }
    FILE *printed = spawn(base, arguments, false, &server.pid);
    const char *format = over == OVER_UNIX ? "{\"address\":\"unix:%500[^\"]" : "{\"address\":\"%500[^\"]";
    insist(fscanf(printed, format, server.at.where.chars) == 1);
    fclose(printed);
    return server;
}

int served_end(served *server, int signal)
{
    int status = 0;
    insist(server->pid > 0 && kill(server->pid, signal) == 0 && waitpid(server->pid, &status, 0) == server->pid);
    server->pid = 0;
    return status;
}

void served_freeze(const served *server)
{
    int status = 0;
    insist(kill(server->pid, SIGSTOP) == 0 && waitpid(server->pid, &status, WUNTRACED) == server->pid);
}

text spec_of(endpoint at, const char *device, const char *options)
{
    if (at.over == OVER_UNIX)
        return text_of("remote:unix/%s?socket=%s%s", device, at.where.chars, options);
    return text_of("remote:%s/%s?key_file=%s%s", at.where.chars, device, shared_key_file(), options);
}

remote_address address_of_endpoint(endpoint at)
{
    remote_address address;
    remote_error error;
    const char *where = at.where.chars;
    insist((at.over == OVER_UNIX ? remote_address_of_path(where, &address, &error)
                                 : remote_address_parse(where, strlen(where), &address, &error)) == DEVBUF_OK);
    return address;
}

int connect_to_endpoint(endpoint at)
{
    remote_address address = address_of_endpoint(at);
    remote_error error;
    int fd = -1;
    insist(remote_socket_connect(&address, dvb_now() + 30 * DVB_SECOND, &fd, &error) == DEVBUF_OK);
    return fd;
}

int listen_as_endpoint(transport over, endpoint *out)
{
    *out = (endpoint){.over = over, .where = over == OVER_UNIX ? scratch_new_path() : text_of("127.0.0.1:0")};
    remote_address address = address_of_endpoint(*out);
    remote_error error;
    server_listener listener;
    insist(server_listener_open(&address, &listener, &error) == DEVBUF_OK && fcntl(listener.fd, F_SETFL, 0) == 0);
    if (over == OVER_TLS)
        out->where = text_of("%s", listener.address.text);
    return listener.fd;
}

text status_line(const char *folder, const char *name)
{
    FILE *status = fopen(text_of("%s/status", folder).chars, "re");
    text line, value = {.chars = ""};
    if (!status)
        return value;
    while (fgets(line.chars, sizeof line.chars, status))
        if (strncmp(line.chars, name, strlen(name)) == 0)
            sscanf(line.chars + strlen(name), ": %500s", value.chars);
    fclose(status);
    return value;
}

uint64_t process_figure(pid_t pid, const char *name)
{
    text value = status_line(text_of("/proc/%d", (int)pid).chars, name);
    insist(*value.chars);
    return strtoull(value.chars, NULL, 10);
}

size_t count_descriptors(pid_t pid)
{
    size_t count = 0;
    DIR *folder = opendir(text_of("/proc/%d/fd", (int)pid).chars);
    insist(folder != NULL);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}
