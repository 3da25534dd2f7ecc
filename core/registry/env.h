/* The inside of an environment. */
#ifndef CORE_REGISTRY_ENV_H
#define CORE_REGISTRY_ENV_H

#include "base/crew.h"
#include "base/refs.h"
#include "condition/reaper.h"

#include <devbuf/backend.h>

/* The threads that an environment's devices share, in one process. */
typedef struct dvb_workers {
    dvb_crew crew;
    dvb_reaper *reaper;
} dvb_workers;

struct devbuf_env {
    const devbuf_services *services;
    dvb_refs refs;
    devbuf_env_options options;

    /* Points into a page that fork wipes: a child finds no workers, and so knows the devices that it inherited. */
    dvb_workers *_Atomic *workers;

    pthread_mutex_t lock; /* for all below */
    dvb_list backends, plugins;

    /* One plugin loads at a time. What its thread installs is staged until it has succeeded. */
    pthread_cond_t load_ended;
    const char *loading_file;
    pthread_t loading_thread;
    dvb_list staged_backends;
};

/* devbuf_env_create, but for the services, which reach into the layers above. */
devbuf_status dvb_env_create(const devbuf_services *services, const devbuf_env_options *options, devbuf_env **out);

/* This process's workers, made on first need. */
devbuf_status dvb_env_workers(devbuf_env *env, dvb_workers **out);

void dvb_env_log_va(devbuf_env *env, devbuf_log_level level, const char *format, va_list arguments);

/* In plugins.c. */
void dvb_plugins_free(dvb_list *plugins);

#endif
