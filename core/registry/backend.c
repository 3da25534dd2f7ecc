/* Installing, finding and listing backends. */
#include "registry/backend.h"

#include "base/fork_local.h"
#include "base/names.h"

#include <stdlib.h>
#include <strings.h>

static dvb_backend *backend_at(dvb_link *link)
{
    return DVB_CONTAINER(link, dvb_backend, link);
}

static devbuf_status check_name(const char *name)
{
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (length == 0 || length >= DVB_NAME_SIZE || name[length])
        return dvb_fail(DEVBUF_ERR_INVALID, "a name has 1 to %d letters, digits, '_', '-' or '.'", DVB_NAME_SIZE - 1);
    return DEVBUF_OK;
}

#define IMPORT_GROUP(group, type)                                                                                      \
    if (status == DEVBUF_OK && table->group) {                                                                         \
        status = dvb_struct_import(&backend->group, sizeof(type), table->group, #type);                                \
        table->group = &backend->group;                                                                                \
    }

static devbuf_status copy_table(dvb_backend *backend, const devbuf_callbacks *callbacks)
{
    devbuf_callbacks *table = &backend->callbacks;
    devbuf_status status = dvb_struct_import(table, sizeof *table, callbacks, "devbuf_callbacks");
    IMPORT_GROUP(devices, devbuf_device_ops)
    IMPORT_GROUP(memory, devbuf_memory_ops)
    IMPORT_GROUP(streams, devbuf_stream_ops)
    IMPORT_GROUP(ranges, devbuf_range_ops)
    IMPORT_GROUP(sharing, devbuf_share_ops)
    return status;
}

#define OWN(slot) #slot, table->slot != NULL
#define GROUP(group, slot) #group "." #slot, !table->group || table->group->slot != NULL

static devbuf_status check_slots(const devbuf_callbacks *table)
{
    const struct {
        const char *name;
        bool present;
    } required[] = {
        {OWN(create)},
        {OWN(destroy)},
        {OWN(malloc)},
        {OWN(free)},
        {OWN(memcpy_cpu_to_device)},
        {OWN(memcpy_device_to_cpu)},
        {GROUP(devices, count)},
        {GROUP(devices, describe)},
        {GROUP(devices, open)},
        {GROUP(devices, close)},
        {GROUP(memory, describe)},
        {GROUP(streams, create)},
        {GROUP(streams, destroy)},
        {GROUP(streams, submit)},
        {GROUP(streams, record)},
        {GROUP(streams, poll)},
        {GROUP(streams, release_event)},
        {GROUP(ranges, reserve)},
        {GROUP(ranges, commit)},
        {GROUP(ranges, decommit)},
        {"sharing.alloc", !table->sharing || table->sharing->use_host || table->sharing->alloc},
        {"sharing.import", !table->sharing || table->sharing->use_host || table->sharing->import},
    };
    dvb_names missing = {""};
    for (size_t i = 0; i < sizeof required / sizeof *required; i++)
        if (!required[i].present)
            dvb_names_add(&missing, required[i].name);
    return missing.text[0] ? dvb_fail(DEVBUF_ERR_INVALID, "missing callbacks: %s", missing.text) : DEVBUF_OK;
}

static dvb_backend *find_in(const dvb_list *backends, const char *name)
{
    for (dvb_link *link = backends->first; link; link = link->next)
        if (strcasecmp(backend_at(link)->name, name) == 0)
            return backend_at(link);
    return NULL;
}

static bool is_loading_thread(const devbuf_env *env)
{
    return env->process->loading_file && pthread_equal(env->process->loading_thread, pthread_self());
}

static devbuf_status add(devbuf_env *env, dvb_backend *backend)
{
    devbuf_status status = DEVBUF_OK;
    pthread_mutex_lock(&env->process->lock);
    const dvb_backend *holder = find_in(&env->backends, backend->name);
    if (!holder)
        holder = find_in(&env->process->staged_backends, backend->name);
    if (holder) {
        status =
            dvb_fail(DEVBUF_ERR_EXISTS, "the name is taken by %s", holder->plugin ? holder->plugin : "the program");
    } else if (is_loading_thread(env)) {
        backend->plugin = env->process->loading_file;
        dvb_list_append(&env->process->staged_backends, &backend->link);
    } else {
        dvb_list_append(&env->backends, &backend->link);
    }
    pthread_mutex_unlock(&env->process->lock);
    return status;
}

static void free_backend(dvb_backend *backend)
{
    dvb_fork_local_free(backend->lock, sizeof *backend->lock);
    free(backend);
}

devbuf_status devbuf_install(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks)
{
    if (!env || !name || !callbacks)
        return dvb_fail_null(!env ? "env" : !name ? "name" : "callbacks");
    dvb_backend *backend = malloc(sizeof *backend);
    if (!backend)
        return dvb_fail_memory("a backend");
    *backend = (dvb_backend){0};
    snprintf(backend->name, sizeof backend->name, "%s", name);

    devbuf_status status = check_name(name);
    if (status == DEVBUF_OK)
        status = copy_table(backend, callbacks);
    if (status == DEVBUF_OK)
        status = check_slots(&backend->callbacks);
    if (status == DEVBUF_OK && !dvb_backend_is_thread_safe(backend) &&
        !(backend->lock = dvb_fork_local_alloc(sizeof *backend->lock)))
        status = dvb_fail_memory("its lock");
    if (status == DEVBUF_OK)
        status = add(env, backend);
    if (status == DEVBUF_OK)
        return DEVBUF_OK;
    free_backend(backend);
    return dvb_fail_context(status, "cannot install the backend \"%.100s\"", name);
}

dvb_backend *dvb_backend_find(devbuf_env *env, const char *name)
{
    pthread_mutex_lock(&env->process->lock);
    dvb_backend *backend = find_in(&env->backends, name);
    if (!backend && is_loading_thread(env))
        backend = find_in(&env->process->staged_backends, name);
    if (!backend) {
        dvb_names installed = {""};
        for (dvb_link *link = env->backends.first; link; link = link->next)
            dvb_names_add(&installed, backend_at(link)->name);
        devbuf_fail(DEVBUF_ERR_NOT_FOUND, "no backend \"%.100s\"; installed: %s", name,
                    installed.text[0] ? installed.text : "none (devbuf_env_load_plugins loads them)");
    }
    pthread_mutex_unlock(&env->process->lock);
    return backend;
}

const devbuf_callbacks *devbuf_find_callbacks(devbuf_env *env, const char *name)
{
    if (!env || !name) {
        (void)dvb_fail_null(env ? "name" : "env");
        return NULL;
    }
    const dvb_backend *backend = dvb_backend_find(env, name);
    return backend ? &backend->callbacks : NULL;
}

size_t devbuf_env_backend_count(devbuf_env *env)
{
    size_t count = 0;
    if (!env)
        return 0;
    pthread_mutex_lock(&env->process->lock);
    for (const dvb_link *link = env->backends.first; link; link = link->next)
        count++;
    pthread_mutex_unlock(&env->process->lock);
    return count;
}

devbuf_status devbuf_env_get_backend(devbuf_env *env, size_t index, devbuf_backend_info *out)
{
    if (!env)
        return dvb_fail_null("env");
    pthread_mutex_lock(&env->process->lock);
    dvb_link *link = env->backends.first;
    for (size_t i = 0; link && i < index; i++)
        link = link->next;
    pthread_mutex_unlock(&env->process->lock);
    if (!link)
        return dvb_fail(DEVBUF_ERR_NOT_FOUND, "there is no backend number %zu", index);
    const devbuf_backend_info info = {
        .struct_size = sizeof info, .name = backend_at(link)->name, .plugin = backend_at(link)->plugin};
    return dvb_struct_export(out, &info, sizeof info, "devbuf_backend_info");
}

void dvb_backends_free(dvb_list *backends)
{
    for (dvb_link *link = backends->last; link;) {
        dvb_backend *backend = backend_at(link);
        link = link->previous;
        if (backend->callbacks.release_user)
            backend->callbacks.release_user(backend->callbacks.user);
        free_backend(backend);
    }
    *backends = (dvb_list){0};
}
