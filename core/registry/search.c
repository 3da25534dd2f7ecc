/* Finding plugins: in one folder, or along the search path. */
#include "base/status.h"

#include <devbuf/backend.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

static int is_plugin_name(const struct dirent *entry)
{
    return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

/* alphasort would follow the locale. */
static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static devbuf_status load_folder(devbuf_env *env, const char *dir)
{
    struct dirent **entries = NULL;
    const int count = scandir(dir, &entries, is_plugin_name, by_name);
    if (count < 0) {
        const int error = errno;
        return devbuf_fail(dvb_status_of_errno(error), "cannot read the plugin folder %s: %s", dir, strerror(error));
    }
    devbuf_status status = DEVBUF_OK;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX + sizeof entries[i]->d_name];
        snprintf(path, sizeof path, "%s/%s", dir, entries[i]->d_name);
        free(entries[i]);
        /* Other failures are listed; this one may have found no room even for that. */
        const size_t listed = devbuf_env_failed_plugin_count(env);
        if (devbuf_env_load_plugin(env, path) == DEVBUF_ERR_NO_MEMORY && devbuf_env_failed_plugin_count(env) == listed)
            status = DEVBUF_ERR_NO_MEMORY;
    }
    free(entries);
    return status == DEVBUF_OK ? DEVBUF_OK : dvb_fail_memory("a plugin");
}

/* A folder of the search path need not exist. */
static devbuf_status search_folder(devbuf_env *env, const char *start, size_t length, const char *suffix)
{
    char dir[PATH_MAX];
    if (snprintf(dir, sizeof dir, "%.*s%s", (int)length, start, suffix) >= (int)sizeof dir)
        return DEVBUF_OK;
    const devbuf_status status = load_folder(env, dir);
    if (status == DEVBUF_OK || status == DEVBUF_ERR_NO_MEMORY)
        return status;
    devbuf_backend_log(env, DEVBUF_LOG_INFO, "%s", devbuf_last_error());
    return DEVBUF_OK;
}

/* The absolute folder of the library, or of the program that links it statically. The loader's own record is used,
 * which a later change of the working directory does not touch. */
static bool find_own_folder(char folder[PATH_MAX])
{
    static const char anchor = 0;
    Dl_info info;
    struct link_map *module = NULL;
    if (dladdr1(&anchor, &info, (void **)&module, RTLD_DL_LINKMAP) && module->l_name[0])
        return dlinfo(module, RTLD_DI_ORIGIN, folder) == 0;
    if (!realpath("/proc/self/exe", folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

devbuf_status devbuf_env_load_plugins(devbuf_env *env, const char *dir)
{
    if (!env)
        return dvb_fail_null("env");
    if (dir)
        return load_folder(env, dir);

    /* An empty entry, which in other search paths means the working directory, is skipped. */
    devbuf_status status = DEVBUF_OK;
    for (const char *entry = secure_getenv("DEVBUF_PLUGIN_PATH"); entry && *entry && status == DEVBUF_OK;) {
        const size_t length = strcspn(entry, ":");
        if (length)
            status = search_folder(env, entry, length, "");
        entry += length ? length : 1;
    }
    char own[PATH_MAX];
    if (status == DEVBUF_OK && find_own_folder(own))
        status = search_folder(env, own, strlen(own), "/devbuf");
    return status;
}
