#include "registry/env.h"

#include "base/status.h"
#include "condition/request.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TEXT_OF(token) #token
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *devbuf_version(void)
{
    return VERSION_TEXT(DEVBUF_VERSION_MAJOR, DEVBUF_VERSION_MINOR, DEVBUF_VERSION_PATCH);
}

static void free_workers(dvb_workers *workers)
{
    dvb_notifier_destroy(workers->notifier);
    dvb_executor_destroy(workers->reaper);
    dvb_thread_pool_deinit(&workers->helpers);
    dvb_file_scratch_pool_deinit(&workers->file_scratch);
    if (workers->profile)
        dvb_profile_stop(workers->profile);
    pthread_mutex_destroy(&workers->exclusive_use_lock);
    free(workers);
}

/* Whoever set DEVBUF_PROFILE must hear that it has failed, even if the program knows nothing of it and has no log. */
static void warn_of_profile(void *user, const char *message)
{
    const devbuf_env *env = user;
    if (env->options.log)
        env->options.log(env->options.log_user, DEVBUF_LOG_WARNING, message);
    else if (env->profile_is_from_variable)
        dprintf(STDERR_FILENO, "devbuf: %s\n", message);
}

static dvb_workers *make_workers(devbuf_env *env)
{
    dvb_workers *workers = malloc(sizeof *workers);
    if (!workers)
        return NULL;
    *workers = (dvb_workers){.reaper = dvb_executor_create("devbuf-reaper"),
                             .notifier = dvb_notifier_create(),
                             .exclusive_use_lock = PTHREAD_MUTEX_INITIALIZER};
    dvb_thread_pool_init(&workers->helpers, env->options.max_helper_threads);
    dvb_file_scratch_pool_init(&workers->file_scratch);
    if (*env->profile_file)
        workers->profile =
            dvb_profile_start(&(dvb_writer_options){.pattern = env->profile_file,
                                                    .is_forked_child = getpid() != env->profile_name_owner,
                                                    .warn = warn_of_profile,
                                                    .user = env});
    if (workers->reaper && workers->notifier && (workers->profile || !*env->profile_file))
        return workers;
    free_workers(workers);
    return NULL;
}

devbuf_status dvb_env_workers(devbuf_env *env, dvb_workers **out)
{
    dvb_env_process *process = env->process;
    if (!process->workers) {
        pthread_mutex_lock(&process->lock);
        if (!process->workers)
            process->workers = make_workers(env);
        pthread_mutex_unlock(&process->lock);
    }
    *out = process->workers;
    return *out ? DEVBUF_OK : dvb_fail_memory("an environment's threads");
}

void dvb_env_stop_workers(devbuf_env *env)
{
    if (env->process->workers)
        free_workers(env->process->workers);
}

devbuf_status devbuf_request_notify(devbuf_env *env, devbuf_request request, devbuf_notify_fn *fn, void *user)
{
    if (!env || !fn)
        return dvb_fail_null(env ? "fn" : "env");
    dvb_workers *workers = NULL;
    devbuf_status status = dvb_request_check_process(request);
    if (status == DEVBUF_OK)
        status = dvb_env_workers(env, &workers);
    return status == DEVBUF_OK ? dvb_notifier_add(workers->notifier, request, fn, user) : status;
}

void devbuf_notify_cancel(devbuf_env *env, devbuf_notify_fn *fn, void *user)
{
    dvb_workers *workers = env ? env->process->workers : NULL;
    if (workers)
        dvb_notifier_cancel(workers->notifier, fn, user);
}

void dvb_env_log_va(devbuf_env *env, devbuf_log_level level, const char *format, va_list arguments)
{
    if (!env->options.log)
        return;
    char message[DVB_ERROR_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    env->options.log(env->options.log_user, level, message);
}
