#include "holder_process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

holder_process start_holder(const char *command, const char *model, const char *spec, const char *socket)
{
    int ends[2];
    char address[128];
    snprintf(address, sizeof address, "unix:%s", socket);
    holder_process holder = {.pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1};
    if (holder.pid < 0)
        abort();
    if (holder.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execl(command, "devbuf", "hold", model, "--listen", address, "--json", spec ? "--device" : NULL, spec, NULL);
        _exit(127);
    }
    close(ends[1]);
    holder.output = fdopen(ends[0], "r");
    if (!holder.output)
        abort();
    next_line(&holder);
    return holder;
}

const char *next_line(holder_process *holder)
{
    if (!fgets(holder->line, sizeof holder->line, holder->output))
        holder->line[0] = '\0';
    return holder->line;
}

int stop_holder(holder_process *holder, int signal_number)
{
    int status = 0;
    if (kill(holder->pid, signal_number) != 0 || waitpid(holder->pid, &status, 0) != holder->pid)
        abort();
    fclose(holder->output);
    return status;
}
