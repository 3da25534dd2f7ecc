#include "proc.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool read_proc_line(const char *folder, const char *name, const char *prefix, char *rest, size_t room)
{
    char path[64], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    const size_t length = strlen(prefix);
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, prefix, length) == 0;
    fclose(file);
    if (found)
        snprintf(rest, room, "%s", line + length);
    return found;
}

bool thread_is_asleep(pid_t id)
{
    char task[32], state[64];
    snprintf(task, sizeof task, "/proc/self/task/%d", id);
    return read_proc_line(task, "status", "State:\t", state, sizeof state) && state[0] == 'S';
}

static bool other_threads_are_asleep(void)
{
    glob_t tasks = {0};
    bool are_asleep = glob("/proc/self/task/*", 0, NULL, &tasks) == 0;
    for (size_t i = 0; are_asleep && i < tasks.gl_pathc; i++) {
        const pid_t id = (pid_t)strtol(strrchr(tasks.gl_pathv[i], '/') + 1, NULL, 10);
        are_asleep = id == gettid() || thread_is_asleep(id);
    }
    globfree(&tasks);
    return are_asleep;
}

pid_t fork_beside_threads(void)
{
    for (int waited_ms = 0; IS_SANITIZED && waited_ms < 1000 && !other_threads_are_asleep(); waited_ms++)
        usleep(1000);
    return fork();
}
