#include "usage.h"

#include "support/limits.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Present when a sanitizer has taken the place of malloc. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

#ifdef HAVE_MALLINFO2
/* glibc counts the freed blocks in a thread's cache (tcache) as in use, so a cache that fills slowly would look like a
 * leak. This fills the calling thread's cache, so that it adds the same amount to every reading. */
static void fill_thread_cache(void)
{
    enum { MIN_SIZE = 24, MAX_SIZE = 1032, STEP = 16, BLOCKS_PER_SIZE = 16 };
    for (size_t size = MIN_SIZE; size <= MAX_SIZE; size += STEP) {
        void *volatile blocks[BLOCKS_PER_SIZE];
        for (size_t i = 0; i < BLOCKS_PER_SIZE; i++)
            blocks[i] = malloc(size);
        for (size_t i = 0; i < BLOCKS_PER_SIZE; i++)
            free(blocks[i]);
    }
}
#endif

uint64_t usage_heap_bytes(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();
#ifdef HAVE_MALLINFO2
    fill_thread_cache();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    return 0;
#endif
}

/* The number after `key`, on the first line that starts with it. */
static uint64_t read_figure(const char *path, const char *key)
{
    uint64_t figure = 0;
    char line[256];
    FILE *file = fopen(path, "re");
    while (file && !figure && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            figure = strtoull(line + strlen(key), NULL, 10);
    if (file)
        fclose(file);
    return figure;
}

uint64_t usage_address_space(void)
{
    return read_figure("/proc/self/status", "VmSize:") * 1024;
}

uint64_t usage_open_files(void)
{
    uint64_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

uint64_t usage_spare_memory(void)
{
    uint64_t spare = read_figure("/proc/meminfo", "MemAvailable:") * 1024;

    /* In a container, /proc/meminfo describes the whole machine. */
    uint64_t limit = dvb_memory_limit();
    uint64_t used = read_figure("/sys/fs/cgroup/memory.stat", "anon ");
    return dvb_min(spare, limit - dvb_min(used, limit));
}
