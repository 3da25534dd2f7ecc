#include "env.h"

#include "output.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The --plugin that is being loaded. If it fails, the command prints an error, so the core's warning is left out. */
static _Thread_local const char *named_plugin;

static void log_warning(void *user, devbuf_log_level level, const char *message)
{
    (void)user;
    if (level == DEVBUF_LOG_WARNING && !(named_plugin && strstr(message, named_plugin)))
        cli_fail("warning: %s", message);
}

devbuf_status cli_empty_env(devbuf_env **out)
{
    return devbuf_env_create(&(devbuf_env_options){.struct_size = sizeof(devbuf_env_options), .log = log_warning}, out);
}

devbuf_status cli_load_plugin(devbuf_env *env, const char *file)
{
    named_plugin = file;
    devbuf_status status = devbuf_env_load_plugin(env, file);
    named_plugin = NULL;
    return status;
}

devbuf_env *cli_env(const cli_common *common)
{
    devbuf_env *env = NULL;
    devbuf_status status = cli_empty_env(&env);
    for (size_t i = 0; status == DEVBUF_OK && i < common->plugins.count; i++)
        status = cli_load_plugin(env, common->plugins.items[i]);
    if (status == DEVBUF_OK && devbuf_env_load_plugins(env, NULL) == DEVBUF_OK)
        return env;
    cli_fail_last_error();
    devbuf_env_release(env);
    return NULL;
}

devbuf_status cli_open_in(devbuf_env *env, const char *spec, devbuf_device **out)
{
    devbuf_status status = devbuf_device_open(env, spec, out);
    size_t failures = status == DEVBUF_ERR_NOT_FOUND ? devbuf_env_failed_plugin_count(env) : 0;
    if (failures)
        return devbuf_fail(status, "%s (%zu plugin%s failed to load; \"devbuf list\" says why)", devbuf_last_error(),
                           failures, failures == 1 ? "" : "s");
    return status;
}

static bool names_auto(const char *spec)
{
    return strcspn(spec, ":?") == strlen("auto") && strncasecmp(spec, "auto", strlen("auto")) == 0;
}

bool cli_tell_choice(const char *spec, const devbuf_device_info *opened)
{
    if (!names_auto(spec) || names_auto(opened->spec))
        return false;
    cli_note("auto chose %s (%s)", opened->spec, opened->name);
    return true;
}

devbuf_device *cli_open(const cli_common *common, const char *spec)
{
    spec = spec ? spec : CLI_DEFAULT_DEVICE;
    devbuf_env *env = cli_env(common);
    devbuf_device *device = NULL;
    devbuf_device_info info = {.struct_size = sizeof info};
    if (env && cli_open_in(env, spec, &device) != DEVBUF_OK)
        cli_fail_last_error();
    if (device && devbuf_device_get_info(device, &info) == DEVBUF_OK)
        cli_tell_choice(spec, &info);
    devbuf_env_release(env);
    return device;
}

devbuf_status cli_open_with_thresholds(devbuf_env *env, const char *spec, uint64_t threshold, devbuf_device **out)
{
    char *changed = NULL;
    size_t size = 0, length = strcspn(spec, "?");
    FILE *stream = open_memstream(&changed, &size);
    if (!stream)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of memory");

    fprintf(stream, "%.*s?put_threshold=%ju&get_threshold=%ju", (int)length, spec, (uintmax_t)threshold,
            (uintmax_t)threshold);
    for (const char *option = spec + length; *option++; option += length) {
        length = strcspn(option, "&");
        if (length && strstr(option, "put_threshold=") != option && strstr(option, "get_threshold=") != option)
            fprintf(stream, "&%.*s", (int)length, option);
    }
    devbuf_status status =
        fclose(stream) == 0 ? cli_open_in(env, changed, out) : devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of memory");
    free(changed);
    return status;
}
