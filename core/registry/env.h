/* The fields of an environment. device/env_lifetime.c creates and destroys one, because the table of services that it
 * carries reaches into the layers above this one. */
#ifndef CORE_REGISTRY_ENV_H
#define CORE_REGISTRY_ENV_H

#include "base/file_scratch.h"
#include "base/refs.h"
#include "base/thread_pool.h"
#include "condition/executor.h"
#include "condition/notifier.h"
#include "profile/profile.h"

#include <devbuf/backend.h>

/* The threads that an environment's devices share, in one process. */
typedef struct dvb_workers {
    dvb_thread_pool helpers;
    dvb_file_scratch_pool file_scratch;
    dvb_executor *reaper;
    dvb_notifier *notifier;
    dvb_profile *profile;               /* NULL while profiling is off */
    pthread_mutex_t exclusive_use_lock; /* guards dvb_memory.last_exclusive_use */
} dvb_workers;

/* The part of an environment that a forked child finds zeroed (see base/fork_local.h). */
typedef struct dvb_env_process {
    dvb_workers *_Atomic workers; /* a device that has other workers was opened by the parent process */
    pthread_mutex_t lock;         /* guards the fields below, and the environment's two lists */

    /* One plugin loads at a time. The backends that its thread installs are set aside until it has succeeded. */
    pthread_cond_t load_ended;
    const char *loading_file;
    pthread_t loading_thread;
    dvb_list staged_backends;
} dvb_env_process;

struct devbuf_env {
    const devbuf_services *services; /* first, where plugins look for it */
    dvb_refs refs;
    devbuf_env_options options;
    dvb_env_process *process;
    dvb_list backends, plugins;
    pid_t profile_name_owner; /* its forked children write to other files */
    bool profile_is_from_variable;
    char profile_file[]; /* options.profile_file points here; empty while profiling is off */
};

/* This process's workers, which are made on first need. */
devbuf_status dvb_env_workers(devbuf_env *env, dvb_workers **out);
void dvb_env_stop_workers(devbuf_env *env);

void dvb_env_log_va(devbuf_env *env, devbuf_log_level level, const char *format, va_list arguments);

#endif
