/* Creating and destroying an environment. */
#include "base/fork_local.h"
#include "device/services.h"
#include "registry/backend.h"
#include "registry/plugins.h"

#include <stdlib.h>
#include <unistd.h>

static pid_t loading_process;

__attribute__((constructor)) static void note_loading_process(void)
{
    loading_process = getpid();
}

/* A forked child inherits DEVBUF_PROFILE, so the name is not its own even if it makes its own environment. */
static pid_t owner_of_profile_name(bool is_from_variable)
{
    return is_from_variable && loading_process ? loading_process : getpid();
}

devbuf_status devbuf_env_create(const devbuf_env_options *options, devbuf_env **out)
{
    if (!out)
        return dvb_fail_null("out");
    *out = NULL;
    devbuf_env_options known;
    const devbuf_status status = dvb_struct_import(&known, sizeof known, options, "devbuf_env_options");
    if (status != DEVBUF_OK)
        return status;
    const char *profile_file = known.profile_file ? known.profile_file : secure_getenv("DEVBUF_PROFILE");
    profile_file = profile_file ? profile_file : "";
    const size_t profile_file_size = strlen(profile_file) + 1;
    devbuf_env *env = malloc(sizeof *env + profile_file_size);
    dvb_env_process *process = env ? dvb_fork_local_alloc(sizeof *process) : NULL;
    if (!process) {
        free(env);
        return dvb_fail_memory("an environment");
    }
    *env = (devbuf_env){.services = &dvb_services,
                        .refs = 1,
                        .options = known,
                        .process = process,
                        .profile_name_owner = owner_of_profile_name(!known.profile_file),
                        .profile_is_from_variable = !known.profile_file};
    env->options.profile_file = memcpy(env->profile_file, profile_file, profile_file_size);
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
    dvb_env_stop_workers(env);
    dvb_backends_free(&env->backends);
    dvb_plugins_free(&env->plugins);
    pthread_cond_destroy(&env->process->load_ended);
    pthread_mutex_destroy(&env->process->lock);
    dvb_fork_local_free(env->process, sizeof *env->process);
    free(env);
}
