/* Loading one plugin, all or nothing, and remembering how that went. */
#include "registry/plugins.h"
#include "registry/backend.h"
#include "registry/module.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

/* Records never change their strings and stay until the environment ends, since callers borrow them. */
typedef struct plugin {
    dvb_link link;
    dvb_plugin_fn *entry; /* set once it is loaded */
    bool is_latest_failure;
    dvb_error error;
    char file[];
} plugin;

static plugin *plugin_at(dvb_link *link)
{
    return DVB_CONTAINER(link, plugin, link);
}

void dvb_plugins_free(dvb_list *plugins)
{
    for (dvb_link *link = plugins->first; link;) {
        plugin *record = plugin_at(link);
        link = link->next;
        free(record);
    }
}

/* Tells whether the plugin has yet to run here; if so, this thread's installs are staged from now on. */
static bool begin_load(devbuf_env *env, const char *file, dvb_plugin_fn *entry)
{
    bool is_new = true;
    pthread_mutex_lock(&env->process->lock);
    while (env->process->loading_file)
        pthread_cond_wait(&env->process->load_ended, &env->process->lock);
    for (dvb_link *link = env->plugins.first; link; link = link->next)
        is_new &= plugin_at(link)->entry != entry;
    if (is_new) {
        env->process->loading_file = file;
        env->process->loading_thread = pthread_self();
    }
    pthread_mutex_unlock(&env->process->lock);
    return is_new;
}

static void end_load(devbuf_env *env, plugin *record)
{
    pthread_mutex_lock(&env->process->lock);
    dvb_list staged = env->process->staged_backends;
    env->process->staged_backends = (dvb_list){0};
    if (record->entry)
        dvb_list_append(&env->plugins, &record->link);
    while (record->entry && staged.first) {
        dvb_link *link = staged.first;
        dvb_list_remove(&staged, link);
        dvb_list_append(&env->backends, link);
    }
    env->process->loading_file = NULL;
    pthread_cond_broadcast(&env->process->load_ended);
    pthread_mutex_unlock(&env->process->lock);
    dvb_backends_free(&staged);
}

static void run_plugin(devbuf_env *env, plugin *record)
{
    dvb_plugin_fn *entry = NULL;
    devbuf_status status = dvb_module_open(record->file, &entry);
    if (status != DEVBUF_OK) {
        dvb_error_keep(&record->error, status);
        return;
    }
    if (!begin_load(env, record->file, entry))
        return;
    dvb_error_forget();
    status = entry(env);
    if (status == DEVBUF_OK)
        record->entry = entry;
    else
        dvb_error_keep(&record->error, dvb_fail_context(status, "the plugin failed"));
    end_load(env, record);
}

/* Makes this the file's latest outcome, and takes the record. The same failure again takes no more memory. */
static void note_outcome(devbuf_env *env, plugin *record)
{
    bool is_needed = record->error.status != DEVBUF_OK;
    pthread_mutex_lock(&env->process->lock);
    for (dvb_link *link = env->plugins.first; link; link = link->next) {
        plugin *older = plugin_at(link);
        if (older->entry || strcmp(older->file, record->file) != 0)
            continue;
        older->is_latest_failure =
            older->error.status == record->error.status && strcmp(older->error.text, record->error.text) == 0;
        is_needed &= !older->is_latest_failure;
    }
    record->is_latest_failure = is_needed;
    if (is_needed)
        dvb_list_append(&env->plugins, &record->link);
    pthread_mutex_unlock(&env->process->lock);
    if (!is_needed && !record->entry)
        free(record);
}

devbuf_status devbuf_env_load_plugin(devbuf_env *env, const char *file)
{
    if (!env || !file)
        return dvb_fail_null(env ? "file" : "env");

    /* An absolute path also keeps dlopen from searching for the name. */
    char resolved[PATH_MAX];
    const int path_error = realpath(file, resolved) ? 0 : errno;
    const char *path = path_error ? file : resolved;
    const size_t path_size = strlen(path) + 1;
    plugin *record = calloc(1, sizeof *record + path_size);
    if (!record)
        return dvb_fail_memory("a plugin");
    memcpy(record->file, path, path_size);

    if (path_error)
        dvb_error_keep(&record->error, devbuf_fail(dvb_status_of_errno(path_error), "%s", strerror(path_error)));
    else
        run_plugin(env, record);
    const dvb_error error = record->error;
    note_outcome(env, record);
    if (error.status == DEVBUF_OK) {
        devbuf_backend_log(env, DEVBUF_LOG_INFO, "loaded the plugin %s", path);
        return DEVBUF_OK;
    }
    devbuf_backend_log(env, DEVBUF_LOG_WARNING, "cannot load %s: %s", path, error.text);
    return dvb_fail(error.status, "cannot load %s: %s", path, error.text);
}

/* Counts the failed plugins, and finds the one at `index` on the way. */
static size_t walk_failures(devbuf_env *env, size_t index, const plugin **found)
{
    size_t count = 0;
    pthread_mutex_lock(&env->process->lock);
    for (dvb_link *link = env->plugins.first; link; link = link->next)
        if (plugin_at(link)->is_latest_failure && count++ == index)
            *found = plugin_at(link);
    pthread_mutex_unlock(&env->process->lock);
    return count;
}

size_t devbuf_env_failed_plugin_count(devbuf_env *env)
{
    const plugin *first = NULL;
    return env ? walk_failures(env, 0, &first) : 0;
}

devbuf_status devbuf_env_get_failed_plugin(devbuf_env *env, size_t index, devbuf_failed_plugin *out)
{
    const plugin *record = NULL;
    if (!env)
        return dvb_fail_null("env");
    walk_failures(env, index, &record);
    if (!record)
        return dvb_fail(DEVBUF_ERR_NOT_FOUND, "there is no failed plugin number %zu", index);
    const devbuf_failed_plugin failed = {sizeof failed, record->file, record->error.text, record->error.status};
    return dvb_struct_export(out, &failed, sizeof failed, "devbuf_failed_plugin");
}
