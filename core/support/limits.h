/* How much memory and how many cores this process may use. In a container that is less than the machine has, and the
 * kernel states it only in the files of the control groups (cgroups), version 1 or 2. Each call reads those files
 * again, so keep it off hot paths. */
#ifndef CORE_SUPPORT_LIMITS_H
#define CORE_SUPPORT_LIMITS_H

#include "support/math.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DVB_NO_LIMIT UINT64_MAX

/* Gives the limit that the cgroup in `folder` sets, or DVB_NO_LIMIT. */
typedef uint64_t dvb_cgroup_limit_fn(const char *folder);

static inline FILE *dvb_cgroup_open(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Reads the word at `index` in a file as a number. "max", "-1" and a missing file all give DVB_NO_LIMIT. */
static inline uint64_t dvb_cgroup_number(const char *folder, const char *name, unsigned index)
{
    char words[2][32] = {"", ""};
    FILE *file = dvb_cgroup_open(folder, name);
    if (!file)
        return DVB_NO_LIMIT;
    const bool is_number =
        fscanf(file, "%31s %31s", words[0], words[1]) > (int)index && *words[index] >= '0' && *words[index] <= '9';
    fclose(file);
    return is_number ? strtoull(words[index], NULL, 10) : DVB_NO_LIMIT;
}

/* Whether `word` is in a list with commas between its items. */
static inline bool dvb_cgroup_lists(const char *list, const char *word)
{
    const size_t length = strlen(word);
    for (const char *at = strstr(list, word); at; at = strstr(at + 1, word))
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

/* Finds this process's cgroup for a controller. A version 1 hierarchy that has the controller takes precedence, as
 * it does in the kernel. The lines are "ID:CONTROLLERS:PATH", and version 2's has no controllers. */
static inline bool dvb_cgroup_find_own(const char *root, const char *controller, char path[PATH_MAX], bool *is_v1)
{
    bool is_found = *is_v1 = false;
    FILE *file = dvb_cgroup_open(root, "proc/self/cgroup");
    if (!file)
        return false;
    for (char line[PATH_MAX]; !*is_v1 && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *own = strsep(&rest, "\n");
        *is_v1 = own && dvb_cgroup_lists(controllers, controller);
        if (*is_v1 || (own && !*controllers))
            is_found = snprintf(path, PATH_MAX, "%s", own) > 0;
    }
    fclose(file);
    return is_found;
}

/* Takes the next field of a line of mountinfo, which writes blanks and backslashes as octal escapes. */
static inline char *dvb_cgroup_mount_field(char **rest)
{
    char *field = strsep(rest, " \n"), *out = field;
    if (!field)
        return "";
    for (const char *in = field; *in; in++) {
        const bool is_escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(is_escape ? (in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0') : *in);
        in += is_escape ? 3 : 0;
    }
    *out = '\0';
    return field;
}

/* The lowest limit from the cgroup at `path` up to the top of the mount, since each parent's limit also applies. */
static inline uint64_t dvb_cgroup_lowest(const char *root, const char *mount_point, const char *path,
                                         dvb_cgroup_limit_fn *limit_of)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount_point, path) >= (int)sizeof folder)
        return DVB_NO_LIMIT;
    uint64_t lowest = limit_of(folder);
    for (char *slash; (slash = strrchr(folder + strlen(root) + strlen(mount_point), '/'));) {
        *slash = '\0';
        lowest = dvb_min(lowest, limit_of(folder));
    }
    return lowest;
}

/* The lowest limit that applies to this process. `root` is "", or in a test a folder that stands for "/". */
static inline uint64_t dvb_cgroup_limit(const char *root, const char *controller, dvb_cgroup_limit_fn *v1,
                                        dvb_cgroup_limit_fn *v2)
{
    char own[PATH_MAX];
    bool is_v1 = false;
    uint64_t lowest = DVB_NO_LIMIT;
    FILE *mounts =
        dvb_cgroup_find_own(root, controller, own, &is_v1) ? dvb_cgroup_open(root, "proc/self/mountinfo") : NULL;
    if (!mounts)
        return lowest;
    /* A line is "ID PARENT DEVICE SUBTREE MOUNT_POINT ... - TYPE SOURCE OPTIONS". */
    const char *type = is_v1 ? " - cgroup " : " - cgroup2 ";
    for (char line[PATH_MAX]; fgets(line, sizeof line, mounts);) {
        char *head = line, *tail = strstr(line, type);
        if (!tail)
            continue;
        tail += strlen(type);
        dvb_cgroup_mount_field(&tail);
        if (is_v1 && !dvb_cgroup_lists(dvb_cgroup_mount_field(&tail), controller))
            continue;
        for (int skipped = 0; skipped < 3; skipped++)
            dvb_cgroup_mount_field(&head);
        /* A container may have only a subtree mounted, while its own path still starts at the host's root. */
        const char *subtree = dvb_cgroup_mount_field(&head), *mount_point = dvb_cgroup_mount_field(&head);
        const size_t length = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
        if (strncmp(own, subtree, length) == 0 && (!own[length] || own[length] == '/'))
            lowest = dvb_min(lowest, dvb_cgroup_lowest(root, mount_point, own + length, is_v1 ? v1 : v2));
    }
    fclose(mounts);
    return lowest;
}

/* Reads the number in the line that starts with `key`, or gives `absent`. */
static inline uint64_t dvb_cgroup_figure(const char *folder, const char *name, const char *key, uint64_t absent)
{
    uint64_t figure = absent;
    FILE *file = dvb_cgroup_open(folder, name);
    if (!file)
        return figure;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            figure = strtoull(line + strlen(key), NULL, 10);
    fclose(file);
    return figure;
}

/* memory.stat also covers parents that a container cannot see. */
static inline uint64_t dvb_cgroup_v1_memory(const char *folder)
{
    return dvb_min(dvb_cgroup_number(folder, "memory.limit_in_bytes", 0),
                   dvb_cgroup_figure(folder, "memory.stat", "hierarchical_memory_limit ", DVB_NO_LIMIT));
}

static inline uint64_t dvb_cgroup_v2_memory(const char *folder)
{
    return dvb_cgroup_number(folder, "memory.max", 0);
}

/* A cgroup's usage includes its page cache, which the kernel gives back on demand. */
static inline uint64_t dvb_cgroup_unused(uint64_t limit, uint64_t usage, uint64_t cached)
{
    if (limit == DVB_NO_LIMIT || usage == DVB_NO_LIMIT)
        return limit;
    return limit - dvb_min(limit, usage - dvb_min(usage, cached));
}

static inline uint64_t dvb_cgroup_v1_available(const char *folder)
{
    return dvb_cgroup_unused(dvb_cgroup_v1_memory(folder), dvb_cgroup_number(folder, "memory.usage_in_bytes", 0),
                             dvb_cgroup_figure(folder, "memory.stat", "total_active_file ", 0) +
                                 dvb_cgroup_figure(folder, "memory.stat", "total_inactive_file ", 0));
}

static inline uint64_t dvb_cgroup_v2_available(const char *folder)
{
    return dvb_cgroup_unused(dvb_cgroup_v2_memory(folder), dvb_cgroup_number(folder, "memory.current", 0),
                             dvb_cgroup_figure(folder, "memory.stat", "active_file ", 0) +
                                 dvb_cgroup_figure(folder, "memory.stat", "inactive_file ", 0));
}

/* A cgroup may run for `quota` microseconds in each `period`, on all cores together. */
static inline uint64_t dvb_cgroup_cores(uint64_t quota, uint64_t period)
{
    if (quota == DVB_NO_LIMIT || period == DVB_NO_LIMIT || period == 0)
        return DVB_NO_LIMIT;
    return quota / period + (quota % period != 0);
}

static inline uint64_t dvb_cgroup_v1_cores(const char *folder)
{
    return dvb_cgroup_cores(dvb_cgroup_number(folder, "cpu.cfs_quota_us", 0),
                            dvb_cgroup_number(folder, "cpu.cfs_period_us", 0));
}

static inline uint64_t dvb_cgroup_v2_cores(const char *folder)
{
    return dvb_cgroup_cores(dvb_cgroup_number(folder, "cpu.max", 0), dvb_cgroup_number(folder, "cpu.max", 1));
}

/* The two limits of the cgroups alone, with `root` as for dvb_cgroup_limit. */
static inline uint64_t dvb_cgroup_memory_limit(const char *root)
{
    return dvb_cgroup_limit(root, "memory", dvb_cgroup_v1_memory, dvb_cgroup_v2_memory);
}

static inline uint64_t dvb_cgroup_cpu_limit(const char *root)
{
    return dvb_cgroup_limit(root, "cpu", dvb_cgroup_v1_cores, dvb_cgroup_v2_cores);
}

/* The bytes of memory that this process may use: the machine's, or its container's limit if that is lower. */
static inline uint64_t dvb_memory_limit(void)
{
    return dvb_min((uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE), dvb_cgroup_memory_limit(""));
}

/* The bytes that this process could take now without swapping: the lower of what the machine and its container have
 * left. Page cache counts as available. `root` is as for dvb_cgroup_limit. DVB_NO_LIMIT if the kernel does not say. */
static inline uint64_t dvb_memory_available(const char *root)
{
    const uint64_t kib = dvb_cgroup_figure(root, "proc/meminfo", "MemAvailable:", DVB_NO_LIMIT);
    return dvb_min(kib == DVB_NO_LIMIT ? kib : kib * 1024,
                   dvb_cgroup_limit(root, "memory", dvb_cgroup_v1_available, dvb_cgroup_v2_available));
}

/* The number of cores that the calling thread's affinity allows, or its container's CPU quota, rounded up, if that is
 * lower. At least 1. */
static inline unsigned dvb_cpu_limit(void)
{
    cpu_set_t sets[8]; /* one holds 1024 cores, and the call fails on a machine that has more than fit */
    const int cores = sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 1;
    return (unsigned)dvb_max(dvb_min((uint64_t)cores, dvb_cgroup_cpu_limit("")), 1);
}

#endif
