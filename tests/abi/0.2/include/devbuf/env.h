/** @file
 * An environment: a named registry of backends, and the plugins that filled it. Environments share nothing. */
#ifndef DEVBUF_ENV_H
#define DEVBUF_ENV_H

#include <devbuf/status.h>

/** The major version of these headers. devbuf_version() gives the running library's. */
#define DEVBUF_VERSION_MAJOR 0

/** Their minor version. */
#define DEVBUF_VERSION_MINOR 2

/** Their patch level. */
#define DEVBUF_VERSION_PATCH 0

/** As max_helper_threads: do every copy on the thread that asks for it. */
#define DEVBUF_NO_HELPER_THREADS UINT32_MAX

DEVBUF_BEGIN_DECLS

/** How much a log message matters. */
typedef enum devbuf_log_level {
    DEVBUF_LOG_WARNING = 1, /**< Something failed, such as a plugin's load. */
    DEVBUF_LOG_INFO = 2     /**< Normal progress. */
} devbuf_log_level;

/** Receives a log message, which is valid only during the call. Runs on any thread, also on several at once. */
typedef void devbuf_log_fn(void *user, devbuf_log_level level, const char *message);

/** Options of devbuf_env_create(). */
typedef struct devbuf_env_options {
    size_t struct_size; /**< The size of this struct. */
    devbuf_log_fn *log; /**< NULL: nothing is logged. */
    void *log_user;     /**< Passed to `log`. */
    /** Threads that share large copies with the caller. By default 1 to 3, by cores, and up to 7 for direct file
     * I/O. */
    uint32_t max_helper_threads;

    /** Where to write a profile, from the first device on; see docs/profiling.md. `%p` stands for the process's id.
     * NULL means $DEVBUF_PROFILE, and "" none. If the file cannot be written, that is logged once, and no call
     * fails. */
    const char *profile_file;
} devbuf_env_options;

/** An installed backend. The strings live as long as the environment. */
typedef struct devbuf_backend_info {
    size_t struct_size; /**< The size of this struct. */
    const char *name;   /**< The name that a spec starts with. */
    const char *plugin; /**< The file that installed it; NULL if the program did. */
} devbuf_backend_info;

/** A plugin that could not be loaded. The strings live as long as the environment. */
typedef struct devbuf_failed_plugin {
    size_t struct_size;   /**< The size of this struct. */
    const char *file;     /**< Its path. */
    const char *reason;   /**< The text of the failure. */
    devbuf_status status; /**< What devbuf_env_load_plugin() gave for it. */
} devbuf_failed_plugin;

/** The running library's version, as a static string of the form MAJOR.MINOR.PATCH. */
DEVBUF_API const char *devbuf_version(void);

/** Makes an empty environment. Loads no plugin and starts no thread. The log function and its `log_user` must stay
 * valid until the environment ends. */
DEVBUF_API devbuf_status devbuf_env_create(const devbuf_env_options *options, devbuf_env **out);

/** Adds a reference. */
DEVBUF_API devbuf_env *devbuf_env_retain(devbuf_env *env);

/** Removes a reference. With the last one, which a device may hold, the environment ends: it cancels its notifications,
 * blocks until its threads have stopped, completes the profile, and runs each backend's `release_user`. */
DEVBUF_API void devbuf_env_release(devbuf_env *env);

/** Loads one plugin, and runs its entry point on this thread; loading it again does nothing. A plugin that fails
 * installs nothing and is listed with its reason: NOT_FOUND for no such file, FORMAT for one that is no plugin,
 * UNAVAILABLE if it lacks a library, VERSION for another ABI, or the status that it returned itself. */
DEVBUF_API devbuf_status devbuf_env_load_plugin(devbuf_env *env, const char *file);

/** Loads every `*.so` of a folder, in name order. NULL means the search path: the folders of DEVBUF_PLUGIN_PATH,
 * separated by ':', then the folder "devbuf" beside the library. A plugin that fails is listed and does not fail
 * this call; a `dir` that cannot be read does. */
DEVBUF_API devbuf_status devbuf_env_load_plugins(devbuf_env *env, const char *dir);

/** Installs a backend: checks its table (backend.h) and copies it, groups included. The copy lives as long as the
 * environment. A name has 1 to 63 letters, digits, '_', '-' or '.', and letter case is ignored.
 * @retval DEVBUF_ERR_INVALID The name is bad, or callbacks are missing; the last error names each.
 * @retval DEVBUF_ERR_EXISTS The name is taken. */
DEVBUF_API devbuf_status devbuf_install(devbuf_env *env, const char *name, const devbuf_callbacks *callbacks);

/** Borrows the installed copy of a backend's table, or gives NULL with the installed names in the last error. */
DEVBUF_API const devbuf_callbacks *devbuf_find_callbacks(devbuf_env *env, const char *name);

/** The number of installed backends. */
DEVBUF_API size_t devbuf_env_backend_count(devbuf_env *env);

/** Describes a backend. They are numbered in the order of installation, and an index past the end is NOT_FOUND. */
DEVBUF_API devbuf_status devbuf_env_get_backend(devbuf_env *env, size_t index, devbuf_backend_info *out);

/** The number of plugins whose latest load failed. Each counts once. */
DEVBUF_API size_t devbuf_env_failed_plugin_count(devbuf_env *env);

/** Describes a plugin whose latest load failed. An index past the end is NOT_FOUND. */
DEVBUF_API devbuf_status devbuf_env_get_failed_plugin(devbuf_env *env, size_t index, devbuf_failed_plugin *out);

DEVBUF_END_DECLS
#endif
