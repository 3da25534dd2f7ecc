#include "registry/env.h"

#include "base/status.h"
#include "registry/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define TEXT_OF(token) #token
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *devbuf_version(void)
{
    return VERSION_TEXT(DEVBUF_VERSION_MAJOR, DEVBUF_VERSION_MINOR, DEVBUF_VERSION_PATCH);
}

devbuf_status dvb_env_create(const devbuf_services *services, const devbuf_env_options *options, devbuf_env **out)
{
    devbuf_env_options known;
    devbuf_status status = dvb_struct_import(&known, sizeof known, options, "devbuf_env_options");
    if (status != DEVBUF_OK)
        return status;
    devbuf_env *env = malloc(sizeof *env);
    if (!env)
        return dvb_fail_memory("an environment");
    void *page = mmap(NULL, sizeof *env->workers, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        free(env);
        return dvb_fail_memory("an environment");
    }
    madvise(page, sizeof *env->workers, MADV_WIPEONFORK);
    *env = (devbuf_env){services, 1, known, page, PTHREAD_MUTEX_INITIALIZER, .load_ended = PTHREAD_COND_INITIALIZER};
    *out = env;
    return DEVBUF_OK;
}

devbuf_env *devbuf_env_retain(devbuf_env *env)
{
    if (env)
        dvb_refs_add(&env->refs);
    return env;
}

void devbuf_env_release(devbuf_env *env)
{
    if (!env || !dvb_refs_drop(&env->refs))
        return;
    dvb_workers *workers = *env->workers;
    if (workers) {
        dvb_reaper_destroy(workers->reaper);
        dvb_crew_end(&workers->crew);
        free(workers);
    }
    dvb_backends_free(&env->backends);
    dvb_plugins_free(&env->plugins);
    munmap((void *)env->workers, sizeof *env->workers);
    pthread_cond_destroy(&env->load_ended);
    pthread_mutex_destroy(&env->lock);
    free(env);
}

static dvb_workers *make_workers(uint32_t helpers)
{
    dvb_workers *workers = malloc(sizeof *workers);
    dvb_reaper *reaper = workers ? dvb_reaper_create() : NULL;
    if (!reaper) {
        free(workers);
        return NULL;
    }
    workers->reaper = reaper;
    dvb_crew_init(&workers->crew, helpers);
    return workers;
}

devbuf_status dvb_env_workers(devbuf_env *env, dvb_workers **out)
{
    pthread_mutex_lock(&env->lock);
    if (!*env->workers)
        *env->workers = make_workers(env->options.max_helper_threads);
    *out = *env->workers;
    pthread_mutex_unlock(&env->lock);
    return *out ? DEVBUF_OK : dvb_fail_memory("an environment's threads");
}

void dvb_env_log_va(devbuf_env *env, devbuf_log_level level, const char *format, va_list arguments)
{
    if (!env->options.log)
        return;
    char message[DVB_ERROR_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    env->options.log(env->options.log_user, level, message);
}
