#include "proc.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool find_line(const char *path, const char *name, char *value, size_t room)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    char line[256];
    size_t length = strlen(name);
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, name, length) == 0 && line[length] == ':';
    fclose(file);
    if (found)
        snprintf(value, room, "%s", line + length + 2);
    return found;
}

bool thread_is_asleep(pid_t id)
{
    char path[64], state[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", id);
    return find_line(path, "State", state, sizeof state) && state[0] == 'S';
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
