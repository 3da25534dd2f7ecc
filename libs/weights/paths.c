#include "paths.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS "0123456789"

/* No number of this many digits overflows. */
enum { MAX_DIGITS = 9 };

DEVBUF_PRINTF(1, 2) static char *format_path(const char *format, ...)
{
    char *path = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&path, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : path;
}

const char *dvb_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool dvb_shard_name_parse(const char *path, dvb_shard_name *out)
{
    bool is_found = false;
    for (const char *number = dvb_path_name(path); *(number += strcspn(number, DIGITS));) {
        const size_t digits = strspn(number, DIGITS);
        const char *of = number + digits;
        const bool has_of = strncmp(of, "-of-", 4) == 0 || strncmp(of, "_of_", 4) == 0;
        const size_t total_digits = has_of ? strspn(of + 4, DIGITS) : 0;
        if (total_digits > 0 && total_digits <= MAX_DIGITS && digits <= MAX_DIGITS && of[4 + total_digits] == '.') {
            *out = (dvb_shard_name){.path = path,
                                    .number_start = (size_t)(number - path),
                                    .number_end = (size_t)(of - path),
                                    .total_end = (size_t)(of + 4 + total_digits - path),
                                    .number = (uint32_t)strtoul(number, NULL, 10),
                                    .total = (uint32_t)strtoul(of + 4, NULL, 10)};
            is_found = true;
        }
        number = of;
    }
    return is_found;
}

bool dvb_shard_names_match(const dvb_shard_name *a, const dvb_shard_name *b)
{
    return a->number_start == b->number_start && memcmp(a->path, b->path, a->number_start) == 0 &&
           strcmp(a->path + a->number_end, b->path + b->number_end) == 0;
}

static char *shard_path_of_width(const dvb_shard_name *name, uint32_t number, size_t width)
{
    return format_path("%.*s%0*" PRIu32 "%s", (int)name->number_start, name->path, (int)width, number,
                       name->path + name->number_end);
}

char *dvb_shard_path(const dvb_shard_name *name, uint32_t number)
{
    /* "10-of-12" does not show whether the first shard is "01" or "1". */
    char *padded = shard_path_of_width(name, number, name->number_end - name->number_start);
    if (!padded || name->path[name->number_start] == '0' || dvb_path_exists(padded))
        return padded;
    free(padded);
    return shard_path_of_width(name, number, 1);
}

size_t dvb_path_piece_of(const char *path)
{
    static const char *const extensions[] = {".gguf", ".safetensors"};
    static const char *const endings[] = {"[._-]part?*",      "[._-]split?*", ".[0-9][0-9]",
                                          ".[0-9][0-9][0-9]", ".[a-z]",       ".a[a-z]"};
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++) {
        const char *extension = strstr(dvb_path_name(path), extensions[i]);
        const char *ending = extension ? extension + strlen(extensions[i]) : "";
        /* A browser or a download tool marks an unfinished file like this. */
        if (strcmp(ending, ".partial") == 0)
            continue;
        for (size_t j = 0; j < sizeof endings / sizeof *endings; j++)
            if (fnmatch(endings[j], ending, 0) == 0)
                return (size_t)(ending - path);
    }
    return 0;
}

char *dvb_path_join(const char *folder, const char *name)
{
    return format_path("%s%s%s", folder, *dvb_path_name(folder) ? "/" : "", name);
}

char *dvb_path_beside(const char *path, const char *name)
{
    return format_path("%.*s%s", (int)(dvb_path_name(path) - path), path, name);
}

bool dvb_path_exists(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0;
}

bool dvb_path_is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool dvb_path_follow_link(char **path)
{
    char target[PATH_MAX] = "";
    if (readlink(*path, target, sizeof target - 1) <= 0)
        return false;
    char *next = *target == '/' ? strdup(target) : dvb_path_beside(*path, target);
    if (!next)
        return false;
    free(*path);
    *path = next;
    return true;
}
