#include "daemon.h"

#include "output.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define UNIX_PREFIX "unix:"

devbuf_status cli_parse_listen_address(const char *text, remote_address *out, remote_error *error)
{
    if (strncasecmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return remote_address_of_path(text + strlen(UNIX_PREFIX), out, error);
    /* Without this check, a URL would be taken for a socket's path. */
    if (strstr(text, "://"))
        return remote_error_set(error, DEVBUF_ERR_INVALID, "\"%s\" is a URL; write HOST:PORT or unix:PATH", text);
    return strchr(text, '/') ? remote_address_of_path(text, out, error)
                             : remote_address_parse(text, strlen(text), out, error);
}

int cli_catch_signals(int another)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGINT);
    if (another)
        sigaddset(&caught, another);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    /* Whoever read the first line may close the pipe. */
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &caught, SFD_CLOEXEC);
}

void cli_allow_many_descriptors(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

server_log *cli_make_nonblocking(FILE **stream)
{
    server_log *log = server_log_start(fileno(*stream));
    if (log)
        *stream = server_log_stream(log);
    else
        cli_fail("cannot start a thread for the output: %s", strerror(errno));
    return log;
}

int cli_drain_output(server_log *output)
{
    const int error = server_log_drain(output, CLI_MAX_DRAIN_NS);
    return error ? cli_fail("cannot write to standard output: %s", strerror(error)) : CLI_OK;
}
