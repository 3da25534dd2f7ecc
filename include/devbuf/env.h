/* An environment: a named registry of backends, and the plugins that filled it. Environments share nothing. */
#ifndef DEVBUF_ENV_H
#define DEVBUF_ENV_H

#include <devbuf/status.h>

#define DEVBUF_VERSION_MAJOR 0
#define DEVBUF_VERSION_MINOR 1
#define DEVBUF_VERSION_PATCH 0

/* As max_helper_threads: do every copy on the thread that asks for it. */
#define DEVBUF_NO_HELPER_THREADS UINT32_MAX

DEVBUF_BEGIN_DECLS

typedef enum devbuf_log_level { DEVBUF_LOG_WARNING = 1, DEVBUF_LOG_INFO = 2 } devbuf_log_level;

/* Called on any thread. */
typedef void devbuf_log_fn(void *user, devbuf_log_level level, const char *message);

typedef struct devbuf_env_options {
    size_t struct_size;
    devbuf_log_fn *log; /* NULL: nothing is logged */
    void *log_user;
    /* Threads that share large copies with the caller. By default 1 to 3, by cores, and up to 7 for direct file I/O. */
    uint32_t max_helper_threads;

    /* Where to write a profile, from the first device on; see docs/profiling.md. %p stands for the process's id. NULL
     * means $DEVBUF_PROFILE, and "" none. If the file cannot be written, that is logged once, and no call fails. */
    const char *profile_file;
} devbuf_env_options;

/* The strings of these two structs live as long as the environment. */
typedef struct devbuf_backend_info {
    size_t struct_size;
    const char *name;
    const char *plugin; /* the file that installed it; NULL if the program did */
} devbuf_backend_info;

typedef struct devbuf_failed_plugin {
    size_t struct_size;
    const char *file;
    const char *reason;
    devbuf_status status;
} devbuf_failed_plugin;

/* The running library's version, as "0.1.0". */
DEVBUF_API const char *devbuf_version(void);

/* Makes an empty environment. Loads no plugin and starts no thread. */
DEVBUF_API devbuf_status devbuf_env_create(const devbuf_env_options *options, devbuf_env **out);
DEVBUF_API devbuf_env *devbuf_env_retain(devbuf_env *env);
DEVBUF_API void devbuf_env_release(devbuf_env *env);

/* Loads one plugin; loading it again does nothing. A plugin that fails installs nothing and is listed with its
 * reason: NOT_FOUND for no such file, FORMAT for one that is no plugin, UNAVAILABLE if it lacks a library, VERSION
 * for another ABI, or the status that it returned itself. */
DEVBUF_API devbuf_status devbuf_env_load_plugin(devbuf_env *env, const char *file);

/* Loads every *.so of a folder, in name order. NULL means the search path: the folders of DEVBUF_PLUGIN_PATH,
 * separated by ':', then the folder "devbuf" beside the library. A plugin that fails is listed and does not fail
 * this call; a `dir` that cannot be read does. */
DEVBUF_API devbuf_status devbuf_env_load_plugins(devbuf_env *env, const char *dir);

/* Checks the table (devbuf/backend.h) and copies it, groups included; the copy lives as long as the environment.
 * A name has 1 to 63 letters, digits, '_', '-' or '.', and letter case is ignored. Fails with INVALID, naming each
 * missing callback, or with EXISTS. */
DEVBUF_API devbuf_status devbuf_install(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks);

/* The installed copy, or NULL with the installed names in the last error. */
DEVBUF_API const devbuf_callbacks *devbuf_find_callbacks(devbuf_env *env, const char *name);

/* Backends in the order in which they were installed. An index past the end is NOT_FOUND. */
DEVBUF_API size_t devbuf_env_backend_count(devbuf_env *env);
DEVBUF_API devbuf_status devbuf_env_get_backend(devbuf_env *env, size_t index, devbuf_backend_info *out);

/* Plugins whose latest load failed, once each. An index past the end is NOT_FOUND. */
DEVBUF_API size_t devbuf_env_failed_plugin_count(devbuf_env *env);
DEVBUF_API devbuf_status devbuf_env_get_failed_plugin(devbuf_env *env, size_t index, devbuf_failed_plugin *out);

DEVBUF_END_DECLS
#endif
